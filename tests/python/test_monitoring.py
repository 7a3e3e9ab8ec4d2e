"""A real Prometheus scrapes a running server, and the shipped rules and dashboard work on what it gets."""

import json
import os
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import pytest
import yaml
from confluent_kafka import Producer

from conftest import ROOT, TASKS, eventually, free_port

RULES = ROOT / "deploy/prometheus/rules.yaml"
ODD_NAME = 'a "b"\\\n} 1'


def promtool(*arguments, **options):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def prometheus(server, tmp_path):
    job = {"job_name": "rrsi", "static_configs": [{"targets": [server.address]}]}
    periods = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config, address = tmp_path / "prometheus.yaml", f"127.0.0.1:{free_port()}"
    config.write_text(json.dumps({"global": periods, "rule_files": [str(RULES)], "scrape_configs": [job]}))

    def query(expression):
        try:
            url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
            with urllib.request.urlopen(url, timeout=60) as reply:
                return [(row["metric"], float(row["value"][1])) for row in json.load(reply)["data"]["result"]]
        except urllib.error.URLError as error:
            assert getattr(error, "code", 503) == 503, expression

    command = ["prometheus", f"--config.file={config}", f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        yield query
        process.terminate()


def test_prometheus_gets_the_right_figures_and_every_panel_has_data(server, prometheus):
    server.configure("prices.yaml", {"models": {"mid": [{"from": "2026-01-01", "input": 3}]}})
    server.configure("harness_config.yaml", {"drift": {"baseline_sessions": 10, "window_sessions": 10}})
    server.configure("task_config.yaml", TASKS + "    capabilities: {default: {baseline: 0.9}}\n")
    topic = os.environ["MONITORED_TOPIC"]
    server.start(topic)
    blocked = 'rrsi_regulator_safety_check_total{result="blocked"}'
    assert f"\n{blocked} 0\n" in server.get("/metrics")
    promtool("check", "metrics", input=server.get("/metrics"))
    eventually(lambda: prometheus(blocked))

    broker, name = topic.removeprefix("kafka://").split("/")
    producer = Producer({"bootstrap.servers": broker})
    for number in range(100):
        call = {
            "name": "query",
            "output": "[1]" if number % 4 else "Error: timed out",
            "duration_ms": 10 * (number + 1),
        }
        usage = {"model": "mid" if number % 10 else ODD_NAME, "input_tokens": 1000, "eval_score": 0.7}
        producer.produce(
            name, json.dumps({"session_id": number, "step_id": 1, "agent": "shop", "tool_call": call} | usage)
        )
    for number in range(10):
        call = {"duration_ms": 2000, "error": "429 rate limit reached"} if number < 3 else {"duration_ms": 2000}
        step = {"session_id": number, "step_id": 2, "agent": "shop", "model": "tiny", "model_call": call}
        producer.produce(name, json.dumps(step))
    producer.produce(name, "not JSON")
    assert producer.flush(60) == 0
    assert server.propose({"timeout_ms": 8000, "role": "admin"})["decision"] == "reject"

    expected = {
        'rrsi_tool_calls_total{agent="shop",tool="query",failure_class="TIMEOUT"}': 25,
        'rrsi_tool_call_duration_seconds_bucket{le="0.5"}': 50,
        "rrsi_tool_call_duration_seconds_sum": pytest.approx(50.5, rel=0.01),
        'rrsi_tool_latency_seconds{percentile="95"}': pytest.approx(0.95, rel=0.01),
        'rrsi_model_calls_total{agent="shop",model="tiny",failure_class="MODEL_ERROR"}': 3,
        'rrsi_model_latency_seconds{model="tiny",percentile="95"}': pytest.approx(2, rel=0.01),
        'rrsi_cost_dollars{model="mid",period="month"}': 0.27,
        f'rrsi_unpriced_steps{{model={json.dumps(ODD_NAME)},period="month"}}': 10,
        f'rrsi_records_total{{source="{topic}",result="accepted"}}': 110,
        'rrsi_rejections_total{cause="not a JSON object"}': 1,
        "rrsi_consumer_lag_messages": 0,
        "rrsi_drifting": 1,
        'rrsi_regulator_verdicts_total{anchor="safety",outcome="reject"}': 1,
        blocked: 1,
        'ALERTS{alertname="UnsafeSuggestionBlocked",alertstate="firing"}': 1,
    }
    for series, value in expected.items():
        eventually(lambda: [found for _, found in prometheus(series)] == [value], series)  # noqa: B023
    promtool("check", "metrics", input=server.get("/metrics"))

    for panel in json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            expression = re.sub(r"\$(instance|agent)", ".*", target["expr"]).replace("$__rate_interval", "5m")
            eventually(lambda: prometheus(expression), expression)  # noqa: B023
    for series in set(re.findall(r"\brrsi_\w+", RULES.read_text())):
        assert prometheus(series), series


def test_each_rule_fires_on_its_trouble_and_on_no_other(tmp_path):
    promtool("check", "rules", RULES)
    well_and_ill = {
        "RrsiDown": [('up{job="rrsi"}', "1+0x70", "0+0x70")],
        "RrsiProblem": [('rrsi_problem{part="intake"}', "0+0x70", "1+0x70")],
        "RrsiBehind": [("rrsi_catching_up", "0+0x60 1+0x9", "1+0x70")],
        "RrsiNotCommitting": [
            ("rrsi_commit_age_seconds", "0+60x70", "0+60x70"),
            ('rrsi_consumer_lag_messages{source="t"}', "0+0x70", "9+0x70"),
        ],
        "RrsiRejectingRecords": [
            ('rrsi_records_total{result="accepted"}', "0+1000x70", "0+1000x70"),
            ('rrsi_records_total{result="rejected"}', "0+5x70", "0+20x70"),
        ],
        "AgentToolFailing": [('rrsi_tool_calls_total{failure_class="TIMEOUT"}', "0+1x70", "0+9x70")],
        "AgentModelFailing": [
            ('rrsi_model_calls_total{failure_class="OK"}', "0+100x70", "0+100x70"),
            ('rrsi_model_calls_total{failure_class="MODEL_ERROR"}', "0+5x70", "0+20x70"),
        ],
        "AgentAnswersTruncated": [('rrsi_model_calls_total{failure_class="TRUNCATED"}', "0+5x70", "0+20x70")],
        "AgentScoreDrifting": [("rrsi_drifting", "0+0x70", "1+0x70")],
        "AgentCostUnknown": [('rrsi_unpriced_steps{period="day"}', "0+0x70", "1+0x70")],
        "UnsafeSuggestionBlocked": [('rrsi_regulator_safety_check_total{result="blocked"}', "3+0x70", "0+0x65 1+0x4")],
        "RefinementBudgetNearlySpent": [
            ("rrsi_budget_spent_dollars", "9+0x70", "45+0x70"),
            ("rrsi_budget_limit_dollars", "50+0x70", "50+0x70"),
        ],
    }
    groups = yaml.safe_load(RULES.read_text())["groups"]
    assert list(well_and_ill) == [rule["alert"] for group in groups for rule in group["rules"]]

    def case(ill):
        series = [
            (name, sick if alert == ill else well) for alert, all_ in well_and_ill.items() for name, well, sick in all_
        ]
        firing = [{"labels": f'{{alertname="{ill}"}}', "value": 1}] if ill else []
        check = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "70m",
            "exp_samples": firing,
        }
        given = [{"series": name, "values": values} for name, values in series]
        return {"interval": "1m", "input_series": given, "promql_expr_test": [check]}

    cases = {"rule_files": [str(RULES)], "tests": [case(ill) for ill in [None, *well_and_ill]]}
    (tmp_path / "cases.yaml").write_text(json.dumps(cases))
    promtool("test", "rules", tmp_path / "cases.yaml")
