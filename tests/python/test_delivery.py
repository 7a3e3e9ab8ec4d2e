"""Alerts reach a real SMTP server and a webhook, both on loopback and over TLS."""

import email
import email.policy
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from conftest import eventually, free_port


@pytest.fixture
def tls(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context


class Inbox:
    def __init__(self, tls):
        self.port, self.messages = free_port(), []
        self.smtp = Controller(
            self, "127.0.0.1", self.port, tls_context=tls, require_starttls=True, auth_required=True,
            authenticator=lambda *given: AuthResult(success=given[-1].password == b"mail-secret", handled=False),
        )  # fmt: skip

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address.startswith("gone"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def inbox(tls):
    inbox = Inbox(tls)
    yield inbox
    inbox.smtp.stop(no_assert=True)


@pytest.fixture
def web(tls):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            web.requests.append((self.headers, body))
            status, answer = web.answer(body)
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer.encode())

    web = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    web.socket, web.requests = tls.wrap_socket(web.socket, server_side=True), []
    web.url = f"https://127.0.0.1:{web.server_port}/url-secret"
    threading.Thread(target=web.serve_forever, daemon=True).start()
    yield web
    web.shutdown()


def mail_settings(inbox, *recipients):
    login = {"username": "rrsi", "password": "mail-secret"}
    return {"host": "127.0.0.1", "port": inbox.port, "from": "rrsi@shop.test", "to": recipients} | login


def cause_a_report(server):
    call = {"name": "query", "output": "Error: bad password hunter2"}
    server.post("/v1/steps", {"session_id": "s", "step_id": 1, "agent": "shop", "tool_call": call})
    for limit in (20_000, 30_000, 40_000):
        server.propose({"timeout_ms": limit})


def test_a_report_is_retried_until_delivered_and_never_repeated(server, inbox, web):
    web.answer = lambda _: (503, "")
    webhook = {"url": web.url, "headers": {"X-Key": "header-secret"}}
    notify = {"email": mail_settings(inbox, "gone@shop.test", "Ops <ops@shop.test>"), "webhook": webhook}
    server.configure("harness_config.yaml", {"reflect_seconds": 1, "notify": notify})
    server.start()
    cause_a_report(server)
    eventually(lambda: server.rows("SELECT count(*) FROM deliveries WHERE attempts > 1 AND error IS NOT NULL") == [[3]])

    server.stop()
    refused = len(web.requests)
    inbox.smtp.start()
    web.answer = lambda _: (200, "")
    server.start()
    delivered = "SELECT channel FROM deliveries WHERE delivered_at IS NOT NULL ORDER BY 1"
    eventually(lambda: server.rows(delivered) == [["email:ops@shop.test"], ["webhook"]])
    server.stop()

    server.start()
    tool = "<!channel> 工具\r\nBcc: all@shop.test"
    server.post("/v1/steps", {"session_id": "t", "step_id": 1, "agent": "shop", "tool_call": {"name": tool}})
    eventually(lambda: len(server.rows(delivered)) == 4)

    report, invented = inbox.messages
    assert report["Subject"] == "[rrsi] shop: 3 suggestions in a row to x query were refused"
    assert "What was tried" in report.get_content() and "hunter2" not in report.get_content()
    assert "工具" in invented["Subject"] and invented["Bcc"] is None

    (headers, posted), (_, posted_later) = web.requests[refused:]
    assert (posted["kind"], headers["X-Key"]) == ("escalation", "header-secret")
    assert headers["Idempotency-Key"] == web.requests[0][0]["Idempotency-Key"]
    assert "hunter2" not in json.dumps(posted) and "<!channel>" not in posted_later["text"]
    assert "secret" not in server.log() + str(server.rows("SELECT * FROM deliveries"))


def test_samples_are_sent_if_the_user_opts_in(server, inbox):
    inbox.smtp.start()
    notify = {"email": mail_settings(inbox, "ops@shop.test"), "include_samples": True}
    server.configure("harness_config.yaml", {"notify": notify})
    server.start()
    cause_a_report(server)
    assert "hunter2" in eventually(lambda: inbox.messages)[0].get_content()


def test_an_untrusted_server_gets_nothing(server, inbox, web, monkeypatch):
    inbox.smtp.start()
    monkeypatch.delenv("SSL_CERT_FILE")
    notify = {"email": mail_settings(inbox, "ops@shop.test"), "webhook": {"url": web.url}}
    server.configure("harness_config.yaml", {"notify": notify})
    server.start()
    cause_a_report(server)
    eventually(lambda: server.rows("SELECT count(*) FROM deliveries WHERE error LIKE '%certificate%'") == [[2]])
    assert not inbox.messages and not web.requests


def test_the_regression_suite_can_be_a_url(server, web):
    score = lambda request: float(request["config"]["query"]["timeout_ms"] >= 4000)  # noqa: E731
    web.answer = lambda request: (200, json.dumps({"cases": [{"id": 1, "score": score(request)}]}))
    server.configure("harness_config.yaml", {"suite": {"url": web.url}})
    server.start()
    for limit in (200, 6000):
        server.propose({"timeout_ms": limit})
    eventually(lambda: server.rows("SELECT status FROM rollouts") == [["rolled_back"], ["running"]])
    assert len(web.requests) == 4
