"""Runs the commands of each guide, and the SQL shell on a terminal."""

import os
import pty
import re
import select
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from conftest import ROOT, free_port


@pytest.mark.parametrize("guide", sorted((ROOT / "docs/guides").glob("*.md")), ids=lambda path: path.stem)
def test_a_guide_runs_and_prints_what_it_shows(guide, tmp_path):
    text = guide.read_text().replace("8790", str(free_port()))
    script, shown = ("".join(re.findall(rf"^```{kind}\n(.*?)^```", text, re.S | re.M)) for kind in ["sh", "text"])
    assert script and shown
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(os.environ['RRSI']).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", "trap 'jobs -p | xargs -r kill' EXIT\n" + script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "no_proxy": "localhost,127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    printed = " ".join(done.stdout.split())
    for part in re.split(r"\n|\.\.\.", shown):
        assert " ".join(part.split()) in printed, done.stdout


class Terminal:
    def __init__(self, folder):
        self.keyboard, screen = pty.openpty()
        environment = os.environ | {"XDG_STATE_HOME": str(folder), "TERM": "xterm"}
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], screen)
        command = [os.environ["RRSI"], "sql"]
        self.process = subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **streams)
        os.close(screen)
        self.type("", "rrsi> ")

    def type(self, keys, expected):
        os.write(self.keyboard, keys.encode())
        seen = ""
        while not re.search(expected, seen, re.S):
            assert select.select([self.keyboard], [], [], 90)[0], seen
            seen += os.read(self.keyboard, 65536).decode(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)


def test_the_shell_completes_survives_errors_and_ctrl_c_and_remembers(tmp_path):
    with Terminal(tmp_path) as shell:
        shell.type("SELECT nope;\r", r"error: line 1, column 8.*rrsi> ")
        shell.type("SELECT sum(value) FROM range(100000000000000);\r", r"\?2004l")
        while not select.select([shell.keyboard], [], [], 0.5)[0] or b"error" not in os.read(shell.keyboard, 65536):
            os.killpg(shell.process.pid, signal.SIGINT)
        shell.type(" ", "rrsi> | ")
        shell.type("SELECT count(*) + 41 + 1\r", r"\.\.\. ")
        shell.type("FROM tool_hea\t;\r", r" 42 .*rrsi> ")
        shell.type("\x04", "")
        assert shell.process.wait(60) == 0
    assert (tmp_path / "rrsi/sql_history").stat().st_mode & 0o077 == 0
    with Terminal(tmp_path) as shell:
        shell.type("\x1b[A\r", r"tool_health.* 42 ")
