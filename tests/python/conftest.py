"""A real `rrsi serve`. tests/kafka_serving.rs runs these tests, and sets RRSI and the topics."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TASKS = """
agents:
  shop:
    parameters:
      model: {type: choice, default: mid, choices: [tiny, mid]}
    tools:
      query:
        parameters:
          timeout_ms: {type: integer, default: 4000, min: 100, max: 9000}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(look, what="it"):
    deadline = time.monotonic() + 90
    while not (found := look()):
        assert time.monotonic() < deadline, f"{what} never happened"
        time.sleep(0.1)
    return found


class Server:
    def __init__(self, folder):
        self.folder, self.process = folder, None
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        (folder / "config").mkdir()
        self.configure("task_config.yaml", TASKS)

    def configure(self, name, content):
        (self.folder / "config" / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def start(self, *sources):
        command = [os.environ["RRSI"], "serve", *sources, "--listen", self.address, "--config", "config"]
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=log)
        assert self.process.stdout.readline(), self.log()

    def command(self, *arguments):
        command = [os.environ["RRSI"], *arguments, "--config", "config"]
        return subprocess.run(command, cwd=self.folder, input="", capture_output=True, text=True, check=True).stdout

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.communicate(timeout=60)
            self.process = None

    def log(self):
        return (self.folder / "log").read_text()

    def get(self, path):
        with urllib.request.urlopen(self.url + path, timeout=90) as reply:
            return reply.read().decode()

    def post(self, path, body):
        with urllib.request.urlopen(self.url + path, json.dumps(body).encode(), timeout=90) as reply:
            return json.load(reply)

    def rows(self, query):
        return [list(row.values()) for row in self.post("/v1/sql", {"query": query})]

    def propose(self, parameters, **more):
        texts = dict.fromkeys(["action", "trigger", "expected_gain", "risk"], "x")
        target = {"agent": "shop", "target_module": "query", "parameters": parameters, "verification": "timeout_rate"}
        return self.post("/v1/suggestions", texts | target | more)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    server = Server(tmp_path)
    yield server
    server.stop()
