//! Five simulated weeks of a second agent, which writes reports in a batch each morning. It grows, and rests
//! at weekends, so that the dashboard has a forecast and a limit to show.

use chrono::Datelike;
use rand::Rng;
use rrsi_model::time::{DAY, Time};
use serde_json::{Value, json};

const DAYS: u32 = 35;
const FIRST_DAY_SESSIONS: f64 = 70.0;
const GROWTH_PER_DAY: f64 = 1.015;
const TENANTS: [&str; 4] = ["northwind", "northwind", "fabrikam", "contoso"];

/// As JSON Lines.
pub fn records(now: Time) -> String {
    let mut random = rand::rng();
    let mut lines = String::new();
    for age in 0..=DAYS {
        let day = now.floor(DAY) - age * DAY;
        let rhythm = if day.utc().weekday().num_days_from_monday() >= 5 { 0.4 } else { 1.0 };
        let sessions =
            FIRST_DAY_SESSIONS * GROWTH_PER_DAY.powi((DAYS - age) as i32) * rhythm * random.random_range(0.94..1.06);
        for number in 0..sessions as u32 {
            let began = Time(day.0 + Time::from_seconds(6 * 3600 + random.random_range(0..100)).0);
            let tenant = TENANTS[random.random_range(0..TENANTS.len())];
            for (step_id, mut step) in (1..).zip(session()).filter(|_| began < now) {
                step["session_id"] = format!("report-{age}-{number}").into();
                step["step_id"] = Value::from(step_id);
                step["agent"] = "reports".into();
                step["tenant"] = tenant.into();
                step["timestamp"] = json!(Time(began.0 + Time::from_seconds(4 * step_id).0).min(now));
                lines += &format!("{step}\n");
            }
        }
    }
    lines
}

fn session() -> [Value; 2] {
    let mut random = rand::rng();
    // `preview` has no price.
    let model = if random.random_bool(0.03) { "preview" } else { "large" };
    let search = json!({"name": "web_search", "output": "8 pages", "duration_ms": random.random_range(300..2500)});
    let answer = json!({
        "model": model, "input_tokens": random.random_range(20_000..60_000), "output_tokens": random.random_range(1000..4000),
        "final_output": "The report is attached.", "eval_score": f64::from(random.random_range(70..100)) / 100.0,
    });
    [json!({"task": "Write the daily market report.", "tool_call": search}), answer]
}
