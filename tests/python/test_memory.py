"""Lessons and recall through the client."""

import pytest

import rrsi
from conftest import eventually, free_port


def test_an_agent_proposes_recalls_and_reports(server):
    server.configure("regularization.yaml", {"rollout": {"settle_seconds": 0, "check_seconds": 1}})
    server.start()
    client, task = rrsi.Client("shop", server.url, timeout=90), "Refund a damaged order"
    with pytest.raises(ValueError, match="needs `do`"):
        client.propose_lesson(when="Always", do="", verification="It works")
    texts = {"when": "Refunding an order", "do": "Ask for a photo", "verification": "No second refund"}
    assert client.propose_lesson(**texts, kind="workflow_step", tenant="north")["decision"] == "hold"
    server.command("approve", "l1")
    with client.session("earlier", task=task, tenant="north") as session:
        session.answer("Refunded.")
        session.score(1)
        session.signal("thumbs_up")
    assert client.flush()

    def with_both():
        session = client.session(task=task, tenant="north")
        recalled = session.recall()
        return recalled.lessons and recalled.episodes and (session, recalled)

    session, recalled = eventually(with_both)
    assert recalled.advice == "When: Refunding an order\nDo: Ask for a photo\nCheck: No second refund"
    assert recalled.episodes[0].summary.startswith(f"Goal: {task}\n") and recalled.working_memory is None
    assert client.session(task=task, tenant="south").recall() == rrsi.Recalled()
    session.used(*recalled.lessons, *recalled.episodes)
    session.tool_call("query", output="1 row")
    assert client.flush() and "1. query: 1 row" in session.recall("").working_memory
    judged = "SELECT sessions_with, round(value, 1), is_kept FROM lessons, memories WHERE session_id = 'earlier'"
    eventually(lambda: server.rows(judged) == [[1, 1.3, True]])


def test_nothing_is_recalled_while_rrsi_is_down():
    client = rrsi.Client("shop", f"http://127.0.0.1:{free_port()}")
    assert client.session(task="Go").recall() == rrsi.Recalled()
    assert client.propose_lesson(when="a", do="b", verification="c") is None
