//! A running `rrsi serve` on loopback, and a fleet of agents for it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::Request;

use crate::site::{Site, as_arrays, lines, with};

const TIMEOUT: Duration = Duration::from_secs(120);
/// Settings under which a test need not wait for minutes.
pub const QUICK_ROLLOUTS: (&str, &str) = ("regularization.yaml", "rollout: {settle_seconds: 0, check_seconds: 1}");
pub const QUICK_REFLECTION: (&str, &str) = ("harness_config.yaml", "reflect_seconds: 1");

pub struct Server<'s> {
    pub site: &'s Site,
    pub url: String,
    process: Child,
    agent: Agent,
}

/// Only a bound on a test that has gone wrong; nothing is asserted about time.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match look() {
            Some(found) => return found,
            None => assert!(Instant::now() < deadline, "it never happened: {what}"),
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

impl Site {
    pub fn serve(&self, sources: &[&str]) -> Server<'_> {
        let mut command = self.command(&[&["serve", "--listen", "127.0.0.1:0", "--format", "json"], sources].concat());
        let log = File::options().create(true).append(true).open(self.path("serve.log")).unwrap();
        let mut process = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let url =
            line.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["url"].as_str().unwrap().to_owned());
        let agent = Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT))
            .build()
            .into();
        let server = Server { site: self, url: url.unwrap_or_default(), process, agent };
        assert!(!server.url.is_empty(), "serve did not start");
        eventually("serve is ready", || {
            (server.url.starts_with("https") || server.request("GET", "/healthz", &[], "").0 == 200).then_some(())
        });
        server
    }
}

impl Server<'_> {
    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> (u16, Value) {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut reply = self.agent.run(request.body(body.as_ref()).unwrap()).unwrap();
        let text = reply.body_mut().read_to_string().unwrap();
        (reply.status().as_u16(), serde_json::from_str(&text).unwrap_or(text.into()))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: impl ToString) -> Value {
        let (status, answer) = self.request("POST", path, &[], body.to_string());
        assert_eq!(status, 200, "{path}: {answer}");
        answer
    }

    pub fn get(&self, path: &str) -> Value {
        self.request("GET", path, &[], "").1
    }

    pub fn send(&self, records: impl IntoIterator<Item = Value>) -> Value {
        self.post("/v1/steps", lines(records))
    }

    /// Each row as an array.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Value {
        as_arrays(&self.post("/v1/sql", json!({"query": query})))
    }

    #[track_caller]
    pub fn await_rows(&self, query: &str, expected: Value) {
        let deadline = Instant::now() + TIMEOUT;
        while self.rows(query) != expected && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(200));
        }
        assert_eq!(self.rows(query), expected, "{query}");
    }

    pub fn flag(&self, session: &str) -> Value {
        self.post("/ofrep/v1/evaluate/flags/shop", json!({"context": {"targetingKey": session}}))
    }

    /// How many of 400 sessions get this value.
    pub fn served(&self, module: &str, parameter: &str, value: Value) -> usize {
        (0..400).filter(|number| self.flag(&format!("probe-{number}"))["value"][module][parameter] == value).count()
    }

    pub fn propose(&self, target: &str, parameters: Value, verification: &str) -> Value {
        self.post("/v1/suggestions", suggestion(target, parameters, verification))
    }

    pub fn drive(&self, id: &str, phase: &str, act: impl Fn(&Value, u64) -> Value) -> String {
        self.drive_until(&format!("phase = '{phase}'"), id, act)
    }

    /// Runs sessions of one step, which `act` makes from the config and a number that counts up
    /// within that config, until the suggestion's rollout meets the condition. Returns its reason.
    pub fn drive_until(&self, condition: &str, id: &str, act: impl Fn(&Value, u64) -> Value) -> String {
        let (batch, mut counts) = (rand::random::<u32>(), std::collections::HashMap::<String, u64>::new());
        let mut numbers = 0..;
        eventually(&format!("{id} has {condition}"), || {
            let now = self.rows(&format!("SELECT {condition}, reason FROM rollouts WHERE suggestion_id = '{id}'"));
            if now[0][0] == true {
                return now[0][1].as_str().map(str::to_owned);
            }
            self.send(numbers.by_ref().take(400).map(|number: u64| {
                let session = format!("{batch}-{number}");
                let flag = self.flag(&session);
                let count = counts.entry(flag["variant"].to_string()).or_default();
                *count += 1;
                let labels =
                    json!({"session_id": session, "step_id": 1, "agent": "shop", "config_version": flag["variant"]});
                with(labels, act(&flag["value"], *count))
            }));
            None
        })
    }

    /// The name and data of each server-sent event.
    pub fn events(&self, query: &str) -> impl Iterator<Item = (String, Value)> + use<> {
        let reply = self.agent.get(format!("{}/v1/events{query}", self.url)).call().unwrap();
        let mut name = String::new();
        BufReader::new(reply.into_body().into_reader()).lines().map(Result::unwrap).filter_map(move |line| {
            if let Some(event) = line.strip_prefix("event: ") {
                event.clone_into(&mut name);
            }
            Some((name.clone(), serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
        })
    }

    pub fn control(&self) -> Option<Pid> {
        self.control_process("regulator")
    }

    /// The child of this server that has this role, if there is one now.
    pub fn control_process(&self, role: &str) -> Option<Pid> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let children: String =
            threads.flatten().flat_map(|thread| std::fs::read_to_string(thread.path().join("children"))).collect();
        let is_control = |id: &&str| {
            std::fs::read_to_string(format!("/proc/{id}/cmdline"))
                .is_ok_and(|line| line.contains(&format!("\0control\0{role}\0")))
        };
        children.split_whitespace().find(is_control).and_then(|id| Pid::from_raw(id.parse().unwrap()))
    }

    /// Waits until `/healthz` lists a problem of this part that has this text.
    #[track_caller]
    pub fn await_problem(&self, part: &str, text: &str) {
        eventually(text, || {
            self.get("/healthz")["problems"][part].as_str().filter(|problem| problem.contains(text)).map(drop)
        });
    }

    #[track_caller]
    pub fn await_health(&self) {
        eventually("all is well", || (self.get("/healthz")["status"] == "ok").then_some(()));
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.site.path("serve.log")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn end_with(mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.process.wait().unwrap()
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
            self.process.wait().unwrap();
        }
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

pub fn suggestion(target: &str, parameters: Value, verification: &str) -> Value {
    json!({
        "agent": "shop", "target_module": target, "action": "tune", "parameters": parameters,
        "trigger": "t", "expected_gain": "g", "risk": "r", "verification": verification,
    })
}

pub fn call(output: &str, duration_ms: u64) -> Value {
    json!({"tool_call": {"name": "query", "output": output, "duration_ms": duration_ms}})
}

/// A step with no timestamp, which counts as it arrives.
pub fn fresh(session: impl ToString, fields: Value) -> Value {
    with(json!({"session_id": session.to_string(), "step_id": 1, "agent": "shop"}), fields)
}

pub fn unix_now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}
