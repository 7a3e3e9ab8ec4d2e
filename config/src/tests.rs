use rrsi_model::money::Nanos;
use rrsi_model::pane::ledger::Usage;
use rrsi_model::time::Time;

use crate::*;

fn parse(file: &str, text: &str) -> Result<Config, ConfigError> {
    Config::parse(&[(file.to_owned(), text.to_owned())].into())
}

#[test]
fn empty_files_and_keys_take_their_defaults() {
    for text in
        ["", "# nothing yet\n", "---\n", "budget:\nthresholds:\n", "\u{feff}budget: {defense_usd: 1}\r\nreview:\r\n"]
    {
        let config = parse(REGULARIZATION_FILE, text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(config.regularization.budget.optimization_usd.0, 50.0);
    }
    let tasks = parse(TASKS_FILE, "agents:\n  a:\n    tools:\n      bash:\n  b:\n").unwrap().tasks;
    assert!(tasks.tool("a", "bash").is_some() && tasks.agents.contains_key("b"));
}

#[test]
fn an_error_names_file_line_and_cause() {
    let parameter = |fields: &str| format!("agents:\n  a:\n    parameters:\n      p: {{{fields}}}\n");
    for (file, text, expected) in [
        (REGULARIZATION_FILE, "review: {}\nbudgte: {}\n".to_owned(), ["line 2", "budgte"]),
        (REGULARIZATION_FILE, "utility:\n  max_cut_share: 5\n".to_owned(), ["line 2", "5 is not from 0 to 1"]),
        (REGULARIZATION_FILE, "anchors: {safty: false}".to_owned(), ["safty", "no such anchor"]),
        (TASKS_FILE, parameter("type: integer, default: 1.5"), ["line 4", "not of type integer"]),
        (TASKS_FILE, parameter("type: integer, default: 9, max: 5"), ["line 4", "`max`"]),
        (TASKS_FILE, parameter("type: choice, default: x, choices: [y]"), ["line 4", "`choices`"]),
        (TASKS_FILE, "agents: {a: {tools: {t: {error_patterns: ['(']}}}}".to_owned(), ["line 1", "unclosed group"]),
        (PRICES_FILE, "models:\n  m: [{from: 2026-01-01, input: -3}]".to_owned(), ["line 2", "-3"]),
        (TASKS_FILE, "agents:\n\u{a0}\u{a0}a:\n".to_owned(), ["line 2", "no-break space"]),
        (TASKS_FILE, "agents:\n  a:\u{a0}{}\n".to_owned(), ["line 2", "no-break space"]),
        ("price.yaml", String::new(), ["not a config file", PRICES_FILE]),
    ] {
        let message = parse(file, &text).expect_err(&text).to_string();
        assert!(message.starts_with(file) && expected.iter().all(|part| message.contains(part)), "{message}");
    }
}

#[test]
fn credentials_reach_neither_errors_nor_the_serialized_config() {
    let text =
        "kafka:\n  sasl.password: hunter2\n  fetch.max.bytes: 1000000\n  enable.ssl.certificate.verification: true\n";
    let config = parse(HARNESS_FILE, text).unwrap();
    assert_eq!(config.harness.kafka["fetch.max.bytes"], "1000000");
    let json = serde_json::to_string(&config).unwrap();
    assert!(!json.contains("hunter2"));
    assert!(serde_json::from_str::<Config>(&json).is_ok());
    assert!(!parse(HARNESS_FILE, &format!("{text}typo: 1\n")).unwrap_err().to_string().contains("hunter2"));
}

#[test]
fn prices_are_dated_and_never_guessed() {
    let text = "models:\n  m: [{from: 2026-03-01, input: 1}, {from: 2026-01-01, input: 3, cache_read: 0.0375, output: 15}]\n\
                tools:\n  search: [{from: 2026-01-01, per_call: 0.005}]";
    let prices = parse(PRICES_FILE, text).unwrap().prices;
    let cost = |date: &str, tool, [input_tokens, cache_read_tokens, output_tokens]: [i64; 3]| {
        let usage = Usage { steps: 2, input_tokens, cache_read_tokens, output_tokens, ..Usage::default() };
        prices.cost(Time::start_of(date.parse().unwrap()), Some("m"), tool, &usage, 0).map(|Nanos(nanos)| nanos)
    };
    assert_eq!(cost("2026-02-28", None, [13, 3, 1]), Some(30_000 + 113 + 15_000));
    assert_eq!(cost("2026-03-01", None, [10, 0, 0]), Some(10_000));
    assert_eq!(cost("2026-03-01", Some("search"), [10, 0, 0]), Some(10_010_000));
    assert_eq!(cost("2026-03-01", Some("search"), [0, 0, 0]), Some(10_000_000));
    assert_eq!(cost("2026-03-01", Some("search"), [10, 0, 1]), None);
    assert_eq!(cost("2025-12-31", None, [10, 0, 0]), None);
    assert_eq!(cost("2026-03-01", None, [0, 0, 0]), None);
}

#[test]
fn a_slip_beside_a_credential_does_not_put_it_in_the_error() {
    for text in [
        "tokens: hunter2",
        "tokens:\n  agent:hunter2",
        "tokens: {agent:hunter2}",
        "tokens: {agent hunter2}",
        "tokens: {agent=hunter2}",
        "tokens: {agent: [hunter2]}",
        "tokens: {agent: hunter2}",
        "tokens: {agent: hunter2-hunter2-hunter2, admin: hunter2-hunter2-hunter2}",
        "tokens:\n  agent: *hunter2",
        "tokens:\n  agent: !hunter2",
        "tokens:\n  agent: \"hunter2\\q\"",
        "tokens:\n  agent: ${hunter2}",
        "kafka: {sasl.password:hunter2}",
        "kafka: {sasl.password:hunter2: a, sasl.password:hunter2: b}",
        "kafka: sasl.password=hunter2",
        "notify: {email: {host: h, from: a, to: [], password:hunter2}}",
        "notify: {email: {host: h, from: a, to: [], port: hunter2}}",
        "notify: {webhook: 'https://h/hunter2'}",
        "storage: {cold: 's3://key:hunter2@bucket'}",
        "storage: {warm: 'https://key:hunter2@bucket'}",
    ] {
        let message =
            parse(HARNESS_FILE, text).map(drop).map_or_else(|error| error.to_string(), |()| "accepted".into());
        assert!(message.starts_with(HARNESS_FILE) && !message.contains("hunter2"), "{text}: {message}");
    }
    let typo = parse(HARNESS_FILE, "tokens:\n  raeder: x").unwrap_err().to_string();
    assert!(typo.contains("`raeder`") && typo.contains("line 2"), "{typo}");
}

#[test]
fn a_file_that_would_grow_without_end_is_refused() {
    let doubling: String = (1..40).map(|level| format!("  a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    for text in
        [format!("thresholds:\n  a0: &a0 [1]\n{doubling}"), format!("thresholds: {{a: {}}}", "[".repeat(100_000))]
    {
        assert!(parse(REGULARIZATION_FILE, &text).is_err());
    }
}
