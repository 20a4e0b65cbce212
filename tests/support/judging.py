"""A stand-in for a model, on loopback, whose verdicts follow from the text."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.records import label, match, trace


def completion(content):
    usage = {"prompt_tokens": 400, "completion_tokens": 50}
    return 200, {"choices": [{"message": {"content": content}}], "usage": usage}


def by_the_text(request):
    """The first criterion is met if the text names the ground truth; the others always are."""
    data = json.loads(request["messages"][1]["content"])
    truth = data["ground_truth"]
    wanted = truth if isinstance(truth, str) else truth["allocations"][0]["invoiceId"]
    _, first, *others = request["response_format"]["json_schema"]["schema"]["required"]
    verdict = {"reason": f"<b>Looked</b> for {wanted}.", first: wanted in data["text"]}
    return completion(json.dumps(verdict | dict.fromkeys(others, True)))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        self.server.paths.append(self.path)
        self.server.requests.append(request)
        self.server.keys.append(self.headers["Authorization"])
        reply = self.server.script.pop(0) if self.server.script else self.server.answer
        if reply is None:
            self.server.released.wait()
            return
        status, body = reply(request) if callable(reply) else reply
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    # So that a redirect which is followed shows among the requests.
    do_GET = do_POST

    def log_message(self, *_):
        pass


class FakeModel(ThreadingHTTPServer):
    """`script` has the next replies, where None hangs. After those, `answer` replies."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.paths, self.keys = [], [], []
        self.script, self.answer = [], by_the_text
        self.released = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    @property
    def texts(self):
        return [json.loads(r["messages"][1]["content"])["text"] for r in self.requests]

    def config(self, cli, **settings):
        settings = {"endpoint": self.url, "model": "qwen3", "sample": 1} | settings
        return ["--config", cli.write(json.dumps(settings), "judge.yaml")]


def explained(case_id, text="It is INV-1.", **more):
    return trace(case_id, final=match() | {"explanation": text}, **more)


def labelled(count):
    """The texts of the even cases name the right invoice."""
    texts = (f"INV-{1 + n % 2} for case {n}" for n in range(count))
    return [r for n, text in enumerate(texts) for r in (explained(f"c{n}", text), label(f"c{n}"))]
