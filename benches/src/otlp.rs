//! The same steps as OTLP in protobuf and as rrsi's own JSON, in one run.
//!
//! Each step of the usual log becomes a model call and a tool call, and each session a trace. Only its root, which
//! comes last, has the labels, so nearly every span waits.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Args;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::span::Event;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, TracesData};
use prost::Message;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::measure::{ingest, percentile};
use crate::workload::{Fleet, Tenants};

const MIN_RATIO: f64 = 0.5;
/// As the SDKs send them.
const SPANS_IN_A_REQUEST: usize = 512;
const START_MICROS: i64 = 1_785_542_400_000_000;
const MICROS_APART: i64 = 3600;
const HARNESS: &str = "otlp: {tenant_attribute: tenant, capability_attribute: capability}";
const ANSWERS: &str =
    "SELECT agent, capability, tenant, count(*), sum(steps), sum(input_tokens), sum(cost_nanos), count(score),
                       sum(failures) FROM sessions GROUP BY 1, 2, 3 ORDER BY 1, 2, 3";

#[derive(Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 1_000_000)]
    tool_calls: i64,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
}

fn attributes(pairs: Value) -> Vec<KeyValue> {
    let any = |value: Value| match value {
        Value::String(text) => any_value::Value::StringValue(text),
        number => number
            .as_i64()
            .map_or(any_value::Value::DoubleValue(number.as_f64().unwrap_or_default()), any_value::Value::IntValue),
    };
    let Value::Object(pairs) = pairs else { return Vec::new() };
    let pair =
        |(key, value)| KeyValue { key, value: Some(AnyValue { value: Some(any(value)) }), ..KeyValue::default() };
    pairs.into_iter().map(pair).collect()
}

/// The spans of a step that ends at this time, and the records that say the same.
fn translate(step: &Value, micros: i64, (trace, root): (u128, u64), random: &mut SmallRng) -> Vec<(Span, Value)> {
    let call = &step["tool_call"];
    let mut made = Vec::new();
    let mut add = |id: u64, ms: f64, pairs: Value, mut record: Value| {
        let end = micros as u64 * 1000 + made.len() as u64 * 1000;
        let start = end - (ms * 1e6) as u64;
        let span = Span {
            trace_id: trace.to_be_bytes().into(),
            span_id: id.to_be_bytes().into(),
            parent_span_id: if id == root { Vec::new() } else { root.to_be_bytes().into() },
            name: pairs["gen_ai.operation.name"].as_str().unwrap_or_default().into(),
            start_time_unix_nano: start,
            end_time_unix_nano: end,
            attributes: attributes(pairs),
            ..Span::default()
        };
        ["session_id", "agent", "capability", "tenant"]
            .into_iter()
            .for_each(|label| record[label] = step[label].clone());
        record["step_id"] = step["step_id"].clone();
        record["timestamp"] = (end / 1000).into();
        made.push((span, record));
    };
    let usage = json!({
        "gen_ai.operation.name": "chat", "gen_ai.provider.name": "maker", "gen_ai.request.model": step["model"], "llm.cost.total": step["cost_usd"],
        "gen_ai.usage.input_tokens": step["input_tokens"], "gen_ai.usage.output_tokens": step["output_tokens"],
    });
    add(
        random.random(),
        800.0,
        usage,
        Value::from_iter(
            ["model", "cost_usd", "input_tokens", "output_tokens"].map(|field| (field, step[field].clone())),
        ),
    );
    let tool = json!({
        "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call["name"],
        "gen_ai.tool.call.arguments": call["input"], "gen_ai.tool.call.result": call["output"],
    });
    add(random.random(), call["duration_ms"].as_f64().unwrap_or_default(), tool, json!({"tool_call": call}));
    if let Some(answer) = step.get("final_output") {
        let labels = json!({
            "gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": step["session_id"], "gen_ai.agent.name": step["agent"],
            "tenant": step["tenant"], "capability": step["capability"], "output.value": answer,
        });
        add(root, 60_000.0, labels, json!({"final_output": answer}));
        let attributes = attributes(json!({"gen_ai.evaluation.score.value": step["eval_score"]}));
        made[2].0.events.push(Event { name: "gen_ai.evaluation.result".into(), attributes, ..Event::default() });
    }
    made
}

/// Returns how many records each holds. Sessions that are open at the end are left out.
fn write_logs(tool_calls: i64, own: &Path, protobuf: &Path) -> Result<u64> {
    let steps = || {
        let mut fleet = Fleet::new(0, Tenants::Few);
        let times = (0..tool_calls).map(|number| START_MICROS + number * MICROS_APART);
        times.map(move |micros| anyhow::Ok((micros, serde_json::from_str::<Value>(&fleet.step(micros))?)))
    };
    let mut traces = HashMap::new();
    let random = &mut SmallRng::seed_from_u64(1);
    for step in steps() {
        let (_, step) = step?;
        traces.extend(step.get("final_output").map(|_| (step["session_id"].clone(), random.random())));
    }
    let mut own = BufWriter::new(File::create(own)?);
    let mut protobuf = BufWriter::new(File::create(protobuf)?);
    let mut write_request = |spans| {
        let scope_spans = vec![ScopeSpans { spans, ..ScopeSpans::default() }];
        let request = TracesData { resource_spans: vec![ResourceSpans { scope_spans, ..ResourceSpans::default() }] }
            .encode_to_vec();
        protobuf.write_all(&[&(request.len() as u32).to_be_bytes(), &request[..]].concat())
    };
    let mut spans = Vec::new();
    let mut records = 0;
    for step in steps() {
        let (micros, step) = step?;
        let Some(ids) = traces.get(&step["session_id"]) else { continue };
        let score = step
            .get("eval_score")
            .map(|score| json!({"session_id": step["session_id"], "eval_score": score, "timestamp": micros}));
        let (more, same): (Vec<_>, Vec<_>) = translate(&step, micros, *ids, random).into_iter().unzip();
        for record in same.into_iter().chain(score) {
            writeln!(own, "{record}")?;
            records += 1;
        }
        spans.extend(more);
        if spans.len() >= SPANS_IN_A_REQUEST {
            write_request(std::mem::take(&mut spans))?;
        }
    }
    write_request(spans)?;
    [own, protobuf].into_iter().try_for_each(|log| log.into_inner()?.sync_all())?;
    Ok(records)
}

pub fn run(&Arguments { tool_calls, rounds }: &Arguments) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let logs = ["own.jsonl", "otlp.bin"].map(|name| scratch.path().join(name));
    let records = write_logs(tool_calls, &logs[0], &logs[1])?;
    let mut runs = [Vec::new(), Vec::new()];
    let mut answers = Vec::new();
    for round in 0..rounds {
        for (log, runs) in logs.iter().zip(&mut runs) {
            let site = tempfile::tempdir_in(scratch.path())?;
            std::fs::write(crate::config_of(site.path())?.join("harness_config.yaml"), HARNESS)?;
            runs.push(ingest(site.path(), log.to_str().context("the path is not text")?, &[], records)?);
            if round == 0 {
                let answer = crate::rrsi_in(site.path())?.args(["sql", ANSWERS, "--format", "csv"]).output()?;
                ensure!(answer.status.success(), "{}", String::from_utf8_lossy(&answer.stderr));
                answers.push(answer.stdout);
            }
        }
    }
    ensure!(answers[0] == answers[1], "the two logs gave other sessions");

    println!(
        "{records} records, {rounds} rounds\n{:10}{:>14}{:>12}{:>10}{:>10}",
        "", "bytes each", "records/s", "CPU s", "peak MiB"
    );
    for ((name, log), runs) in ["JSON", "protobuf"].into_iter().zip(&logs).zip(&runs) {
        let median = |figure: fn(&_) -> f64| percentile(&mut Vec::from_iter(runs.iter().map(figure)), 0.5);
        let speed = records as f64 / median(|run| run.seconds);
        let cpu = median(|run| run.cpu_seconds);
        let peak = median(|run| run.peak_mib);
        println!("{name:10}{:>14}{speed:>12.0}{cpu:>10.1}{peak:>10.0}", log.metadata()?.len() / records);
    }
    let mut ratios = Vec::from_iter(runs[0].iter().zip(&runs[1]).map(|(own, otlp)| own.seconds / otlp.seconds));
    let [lowest, ratio, highest] = [0.0, 0.5, 1.0].map(|share| percentile(&mut ratios, share));
    println!("speed: {ratio:.2} of JSON's, from {lowest:.2} to {highest:.2} (target {MIN_RATIO})");
    ensure!(ratio >= MIN_RATIO, "the target was missed");
    Ok(())
}
