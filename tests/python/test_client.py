"""The Python client and the stock OpenFeature provider, against a real server."""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode

import rrsi
from conftest import eventually

ROOT = Path(__file__).parents[2]
BOUNDARY = {"boundary": {"rules": [{"name": "coins", "match": ["bitcoin", "比特币"], "reply": "Sorry."}]}}


@rrsi.tool
def query(text):
    if isinstance(text, Exception):
        raise text
    return text


def run_script(server, script):
    environment = os.environ | {"RRSI_URL": server.url, "PYTHONPATH": str(ROOT / "clients/python/src")}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=90)


def test_the_documented_example_joins_an_agent(server):
    server.configure("task_config.yaml", (ROOT / "examples/config/task_config.yaml").read_text())
    server.start()
    run_script(server, re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1])
    assert server.rows("SELECT steps, score, config_version IS NOT NULL FROM sessions") == [[2, 1.0, True]]


def test_tools_answers_and_scores_become_steps(server):
    server.configure("regularization.yaml", BOUNDARY)
    server.start()
    client, loop = rrsi.Client("shop", server.url), []
    loop.append(loop)
    with client.session(7, task="t", tenant="acme") as session:
        assert session.config["query"]["timeout_ms"] == 4000
        assert query({"rows": [1]}) == {"rows": [1]}
        for _ in range(2):
            with pytest.raises(TimeoutError):
                query(TimeoutError("no answer"))
        query("Error: no such table")
        query(loop)
        query("x" * 5_000_000 + "\ud83d")
        rrsi.tool(name="vault", log_text=False)(lambda secret: secret)("hunter2")
        session.model_call("mid", input_tokens=10, output_tokens=5, cost_usd=0.25)
        assert [session.answer("Hello."), session.answer("全仓比特币！")] == ["Hello.", "Sorry."]
        with pytest.raises(ValueError, match="0 to 1"):
            session.score(87)
    client.score(7, 0.5)
    assert query("outside any session") and client.flush()

    assert server.rows("SELECT step_id, tool, failure_class, left(output, 23) FROM steps ORDER BY ts") == [
        [1, "query", "OK", '{"rows": [1]}'],
        [2, "query", "TIMEOUT", "TimeoutError: no answer"],
        [2, "query", "TIMEOUT", "TimeoutError: no answer"],
        [3, "query", "TOOL_ERROR", "Error: no such table"],
        [4, "query", "OK", "<list>"],
        [5, "query", "OK", "x" * 23],
        [6, "vault", "OK", None],
        *([step, None, "OK", None] for step in (7, 8, 9)),
    ]
    assert server.rows("SELECT session_id, agent, tenant, score, cost_usd, config_version FROM sessions") == [
        ["7", "shop", "acme", 0.5, 0.25, session.config_version]
    ]
    assert server.rows("SELECT count(*) FROM steps WHERE input LIKE '%hunter2%' OR boundary_rule IS NOT NULL") == [[0]]


def test_model_calls_and_their_labels_become_steps(server):
    server.start()
    client = rrsi.Client("shop", server.url, environment="staging", release="4.2.0")
    with client.session("recovers", user="u1") as session:
        session.model_call("mid", provider="acme-ai", duration_ms=40, error=RuntimeError("429 rate limit reached"))
        session.model_call("mid", duration_ms=900, first_token_ms=200, finish_reason="stop", response_id="r1")
        assert session.recall("anything").lessons == ()
    with client.session("cut") as session:
        session.model_call("mid", finish_reason="length", output_tokens=16)
    assert client.flush()

    assert server.rows("SELECT failure_class, error_kind, duration_ms, provider FROM steps ORDER BY ts") == [
        ["MODEL_ERROR", "rate_limit", 40, "acme-ai"],
        ["OK", None, 900, None],
        ["TRUNCATED", None, None, None],
    ]
    assert server.rows('SELECT session_id, succeeded, environment, release, "user" FROM sessions ORDER BY 1') == [
        ["cut", False, "staging", "4.2.0", None],
        ["recovers", True, "staging", "4.2.0", "u1"],
    ]


def test_an_exception_that_ends_a_session_fails_it_once(server):
    server.start()
    client = rrsi.Client("shop", server.url)
    for name, given in [("in the agent", "fine"), ("in a tool", KeyError("id"))]:
        with pytest.raises(KeyError), client.session(name):
            query(given)
            raise KeyError("secret")
    assert client.flush()
    failures = (
        "SELECT session_id, kind, error_line, succeeded FROM steps JOIN sessions USING (session_id) WHERE errored"
    )
    assert server.rows(f"{failures} ORDER BY 1") == [
        ["in a tool", "tool", "KeyError: 'id'", False],
        ["in the agent", "agent", "KeyError", False],
    ]


def test_a_scoped_trial_reaches_its_tenant_only_also_while_rrsi_is_down(server, monkeypatch):
    monkeypatch.setattr("rrsi._http.PAUSE_SECONDS", 0)
    server.start()
    server.propose({"timeout_ms": 6000}, scope={"tenant": "acme"})
    client, in_trial_only = (rrsi.Client("shop", server.url, timeout=30) for _ in range(2))
    limit_of = lambda of, name, tenant: of.session(name, tenant=tenant).get("query", "timeout_ms", None)  # noqa: E731
    eventually(lambda: {limit_of(client, number, "acme") for number in range(30)} == {4000, 6000})
    assert {limit_of(client, number, "globex") for number in range(30)} == {4000}
    in_trial = next(number for number in range(30) if limit_of(client, number, "acme") == 6000)
    assert limit_of(in_trial_only, in_trial, "acme") == 6000
    server.stop()
    assert [limit_of(client, in_trial, "acme"), limit_of(in_trial_only, in_trial, "globex")] == [4000, None]


def test_async_sessions_keep_their_steps_apart(server):
    server.start()
    client = rrsi.Client("shop", server.url)

    @rrsi.tool(name="query")
    async def slow_query(number):
        await asyncio.sleep(0.05)
        return number

    async def work(number):
        async with client.session(number) as session:
            assert await asyncio.gather(slow_query(number), slow_query(number)) == [number, number]
            await session.answer_async("Done.")

    async def main():
        await asyncio.gather(*map(work, range(20)))

    asyncio.run(main())
    assert client.flush()
    assert server.rows(
        "SELECT count(*), count(*) FILTER (WHERE output = session_id AND duration_ms > 45) FROM steps"
    ) == [[60, 40]]


def test_while_rrsi_is_down_the_agent_goes_on_with_the_promoted_config_and_loses_no_step(server, monkeypatch):
    monkeypatch.setattr("rrsi._http.PAUSE_SECONDS", 0)
    client = rrsi.Client("shop", server.url, defaults={"query": {"timeout_ms": 1}}, timeout=30)
    limit_of = lambda name: client.session(name).get("query", "timeout_ms", None)  # noqa: E731
    assert limit_of("before any contact") == 1

    server.start()
    server.propose({"timeout_ms": 6000})
    eventually(lambda: {limit_of(number) for number in range(30)} == {4000, 6000})
    in_trial = next(number for number in range(30) if limit_of(number) == 6000)
    server.stop()

    for number in (in_trial, "other"):
        with client.session(number) as session:
            assert session.config["query"]["timeout_ms"] == 4000
            assert session.answer(query("Hello.")) == "Hello."
    assert not client.check("Hello.").checked
    assert rrsi.Client("shop", server.url, unchecked_reply="Later.").check("Hello.").reply == "Later."
    assert not client.flush()
    server.start()
    assert eventually(client.flush) and client.dropped == 0
    assert server.rows("SELECT count(*) FROM steps") == [[4]]


def test_a_full_buffer_drops_and_counts(server):
    client = rrsi.Client("shop", server.url, buffer_mib=0.01)
    with client.session():
        for _ in range(10):
            query("x" * 1500)
    server.start()
    assert eventually(client.flush)
    assert server.rows("SELECT count(*) FROM steps") == [[10 - client.dropped]] and 0 < client.dropped < 10


def test_a_forked_worker_sends_its_own_steps_and_not_its_parents(server):
    server.start()
    script = """
import os, rrsi
client = rrsi.Client("shop")
client.session("parent").tool_call("query")
if os.fork():
    assert os.wait()[1] == 0
else:
    client.session("child").tool_call("query")
"""
    run_script(server, script)
    assert server.rows("SELECT sum(accepted), sum(duplicates) FROM commits") == [[2, 0]]


def test_steps_go_over_kafka(server):
    server.start(os.environ["KAFKA_TOPIC"])
    client = rrsi.Client("shop", server.url, kafka=os.environ["KAFKA_TOPIC"])
    for number in range(50):
        with client.session() as session:
            session.score(query(number) % 2)
    assert client.flush()
    assert eventually(lambda: server.rows("SELECT count(config_version), sum(score) FROM sessions") == [[50, 25]])
    assert server.rows("SELECT count(*) FROM rejected") == [[0]]


def test_the_stock_openfeature_provider_gets_the_same_arms(server):
    server.start()
    server.propose({"timeout_ms": 6000})
    api.set_provider_and_wait(OFREPProvider(server.url))
    flags, client = api.get_client(), rrsi.Client("shop", server.url, timeout=30)
    details = lambda agent, name: flags.get_object_details(agent, {}, EvaluationContext(name))  # noqa: E731
    eventually(lambda: details("shop", "a").reason == "SPLIT")
    limits = set()
    for name in map(str, range(30)):
        flag, session = details("shop", name), client.session(name)
        assert (flag.value, flag.variant) == (session.config, session.config_version)
        limits.add(flag.value["query"]["timeout_ms"])
    assert limits == {4000, 6000}
    assert details("bank", "a").error_code == ErrorCode.FLAG_NOT_FOUND
