"""The example agents, exporting with the stock SDK. Each prints what it did, and rrsi must have just that."""

import os
import re
import subprocess
import sys

import grpc
import pytest
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2, logs_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from conftest import ROOT

TOKEN = "a-token-for-the-agents"
SESSIONS = """SELECT session_id, count(*), coalesce(sum(input_tokens), 0) AS i, coalesce(sum(output_tokens), 0) AS o
              FROM steps WHERE kind = 'model' GROUP BY session_id ORDER BY session_id"""
FAILURES = "SELECT DISTINCT tool, failure_class, error_line FROM steps WHERE errored AND kind = 'tool'"
MODEL_FAILURES = """SELECT failure_class, error_kind, succeeded FROM steps JOIN sessions USING (session_id)
                    WHERE kind <> 'tool' AND failure_class NOT IN ('OK', 'SCORE_LOW') ORDER BY 1"""


def run_agent(server, name, **settings):
    environment = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "PYTHONDONTWRITEBYTECODE": "1"}
    environment |= {f"OTEL_{key.upper()}": value for key, value in settings.items()}
    launcher = os.path.join(os.path.dirname(sys.executable), "opentelemetry-instrument")
    command = [launcher, sys.executable, ROOT / "examples/agents" / name]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "export" not in done.stderr.lower(), done.stderr

    told = re.findall(r"(\S+): (\d+) model calls, (\d+) tokens in, (\d+) out", done.stdout)
    sessions = [[session, *map(int, counts)] for session, *counts in told]
    assert server.rows(SESSIONS) == sessions != []
    tokens = [sum(session[column] for session in sessions) for column in (2, 3)]
    assert server.rows("SELECT sum(input_tokens), sum(output_tokens) FROM cost_ledger") == [tokens]
    calls = [int(count) for count in re.search(r"(\d+) tool calls, (\d+) failed", done.stdout).groups()]
    assert server.rows("SELECT count(*), count(*) FILTER (WHERE errored) FROM steps WHERE tool IS NOT NULL") == [calls]
    assert server.rows("SELECT count(*) FROM sessions") == [[len(sessions)]]
    assert server.rows("SELECT count(*) FROM rejected") == [[0]]
    assert server.rows(MODEL_FAILURES) == [["MODEL_ERROR", "rate_limit", False], ["TRUNCATED", None, False]]
    # Only an answer has the model's dated name.
    health = "SELECT model, calls, errors, truncated FROM model_health WHERE period = '1h'"
    assert server.rows(health) == [["gpt-4o-mini", sum(session[1] for session in sessions), 1, 1]]


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_pydantic_ai(server, protocol, compression):
    server.start()
    packing = {"exporter_otlp_compression": compression} if compression == "gzip" else {}
    run_agent(server, "pydantic_agent.py", exporter_otlp_protocol=protocol, **packing)
    assert server.rows(FAILURES) == [["find_order", "TIMEOUT", "ToolRetryError: the order database timed out"]]
    assert server.rows("SELECT agent, score FROM sessions ORDER BY 2") == [
        ["support", score] for score in (0.25, 0.75, 1, None, None)
    ]
    answers = "SELECT task, final_output FROM steps WHERE final_output LIKE 'Your%'"
    assert server.rows(answers) == [["Where is my order?", "Your order has shipped."]] * 3


def test_langgraph_with_openinference(server):
    server.start()
    run_agent(server, "langgraph_agent.py", service_name="refunds")
    assert server.rows(FAILURES) == [["find_order", "TOOL_ERROR", "LookupError: there is no order 0"]]
    refunds = "SELECT agent, failure_class, output FROM steps WHERE tool = 'refund' ORDER BY step_id"
    assert server.rows(refunds) == [["refunds", "OK", None], ["refunds", "OK", "refunded, as agreed"]] * 2


def test_openai_with_each_span_in_a_request_of_its_own(server):
    server.start()
    run_agent(server, "openai_agent.py", bsp_max_export_batch_size="1")
    assert server.rows(FAILURES) == [["weather", "TIMEOUT", "TimeoutError: the weather service timed out"]]
    billed = "SELECT DISTINCT agent, model FROM cost_ledger WHERE input_tokens > 0"
    assert server.rows(billed) == [["forecaster", "gpt-4o-mini-2024-07-18"]]


def test_grpc_is_refused_and_answered_in_its_own_terms(server):
    server.configure("harness_config.yaml", {"tokens": {"agent": TOKEN}})
    server.start()
    token = [("authorization", f"Bearer {TOKEN}")]

    def code_of(call, *arguments, **options):
        with pytest.raises(grpc.RpcError) as refusal:
            call(*arguments, timeout=60, **options)
        return refusal.value.code().name, refusal.value.details()

    with grpc.insecure_channel(server.address, options=[("grpc.enable_http_proxy", 0)]) as channel:
        export = trace_service_pb2_grpc.TraceServiceStub(channel).Export
        code, details = code_of(export, trace_service_pb2.ExportTraceServiceRequest())
        assert code == "UNAUTHENTICATED" and "tokens.agent" in details
        raw = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        assert code_of(raw, b"\n\x09cut", metadata=token)[0] == "INVALID_ARGUMENT"
        assert code_of(raw, bytes(65 << 20), metadata=token)[0] == "RESOURCE_EXHAUSTED"
        assert code_of(channel.unary_unary("/other.Service/Call"), b"", metadata=token)[0] == "UNIMPLEMENTED"

        request = logs_service_pb2.ExportLogsServiceRequest()
        records = request.resource_logs.add().scope_logs.add().log_records
        for score in (0.5, 7):
            record = records.add(event_name="gen_ai.evaluation.result", time_unix_nano=10**18)
            record.attributes.add(key="gen_ai.conversation.id").value.string_value = "chat"
            record.attributes.add(key="gen_ai.evaluation.score.value").value.double_value = score
        answer = logs_service_pb2_grpc.LogsServiceStub(channel).Export(request, metadata=token, timeout=60)
    assert answer.partial_success.rejected_log_records == 1 and "otlp.scores" in answer.partial_success.error_message
    assert server.command("sql", "SELECT session_id, eval_score FROM scores", "--format", "csv").split()[1:] == [
        "chat,0.5"
    ]
