"""docker-compose.yml as Compose reads it, and its services' own commands as local processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from services.deployed import DEPLOY
from services.servers import PrometheusApi, alertmanager_program, copy_config, prometheus_program

from support.processes import STREAMGRADE
from support.records import ROOT
from support.services import Broker, Server, free_port, require


def compose_config(**variables):
    """Run `docker compose config`, which needs no Docker engine, without the user's settings."""
    plugin = ["docker", "compose"]
    if shutil.which("docker") and not _run([*plugin, "version"], os.environ).returncode:
        program = plugin
    else:
        program = [require("docker-compose", "install Docker Compose; no engine is needed")]
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    command = [*program, "--env-file", os.devnull, "config", "--format", "json"]
    return _run(command, inherited | variables)


def _run(command, env, folder=ROOT, stdin=""):
    return subprocess.run(command, cwd=folder, env=env, input=stdin, capture_output=True, text=True)


def compose_services(**variables):
    done = compose_config(GRAFANA_PASSWORD="chosen-by-the-test", **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


class LocalStack:
    """Runs each service but Grafana as Compose would, changing only addresses, paths and waits."""

    def __init__(self, folder, services):
        self._folder = folder
        self._services = services
        self._ports = {}
        self._programs = {
            "streamgrade": STREAMGRADE,
            "notifications": [sys.executable, DEPLOY / "local" / "notifications"],
            "python": [sys.executable],
            "prom/prometheus": [prometheus_program()],
            "prom/alertmanager": [alertmanager_program()],
        }
        self.servers = {name: self._server(name) for name in services if name != "grafana"}
        self.prometheus = PrometheusApi(self.port(9090))

    def port(self, in_container):
        if in_container not in self._ports:
            self._ports[in_container] = free_port()
        return self._ports[in_container]

    def exec(self, name, *command, stdin=""):
        """Like `docker compose exec`."""
        program = self._programs.get(command[0]) or [require(command[0], "install it")]
        arguments = [self._localised(part) for part in command[1:]]
        env = os.environ | {"no_proxy": "127.0.0.1"}
        return _run([*program, *arguments], env, self.servers[name].folder, stdin)

    def is_healthy(self, name):
        kind, *command = self._services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return self.exec(name, *command).returncode == 0

    def _localised(self, text):
        hosts = "|".join([*self._services, r"0\.0\.0\.0", r"127\.0\.0\.1"])
        return re.sub(
            rf"\b(?:{hosts})(?=[:/]\d{{4,5}}\b)|0\.0\.0\.0|(?<=[:/=])\d{{4,5}}\b",
            lambda found: str(self.port(int(found[0]))) if found[0].isdigit() else "127.0.0.1",
            text,
        )

    def _server(self, name):
        service, folder = self._services[name], self._folder / name
        if name == "kafka":
            settings = {
                key.removeprefix("KAFKA_").lower().replace("_", "."): self._localised(value)
                for key, value in service["environment"].items()
                if key != "KAFKA_LOG_DIRS"
            }
            return Broker(folder, settings, self.port(9092))

        command = [self._localised(part) for part in service["command"]]
        for number, volume in enumerate(service.get("volumes", ())):
            local = folder / f"volume{number}"
            if volume["type"] == "bind":
                copy_config(Path(volume["source"]), local, self._localised)
            elif volume["source"] == "store":
                shared = self._folder / "store"
                shared.mkdir(exist_ok=True)
                folder.mkdir()
                (folder / ".streamgrade").symlink_to(shared)
            command = [part.replace(f"={volume['target']}", f"={local}") for part in command]
        program = service["image"].partition(":")[0] if "image" in service else command.pop(0)
        env = os.environ | service.get("environment", {})
        return Server(folder, [*self._programs[program], *command], env)
