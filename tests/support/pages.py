"""Reading the pages without a browser."""

import html
import re


def text_of(answer, status=200):
    assert answer.status_code == status, answer.text
    body = answer.text.partition("<main>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def _links(pattern, answer):
    assert answer.status_code == 200, answer.text
    return [html.unescape(link) for link in re.findall(pattern, answer.text)]


def listed(client, path, **query):
    """Return the text of each trial's link, through all of a list's pages."""
    names, answer = [], client.get(path, params=query)
    while True:
        names += _links(r'<a href="/case\?[^"]*">([^<]*)</a>', answer)
        if not (older := _links(r'rel="next" href="([^"]*)"', answer)):
            return names
        answer = client.get(older[0])


def submit(client, action, case_id="c", **values):
    values.setdefault("nonce", "n")
    return client.post(
        f"/case/{action}", params={"id": case_id}, data=values, follow_redirects=True
    )
