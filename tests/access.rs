//! Who is let in, and that no credential gets out.

use std::io::{Read, Write};
use std::net::TcpStream;

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslMethod, SslVersion};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};
use serde_json::json;

use crate::server::{QUICK_ROLLOUTS, eventually, suggestion};
use crate::site::{Site, TASKS, assert_has, healthy, lines};

const TOKENS: [&str; 3] = ["hunter2-of-the-agents", "hunter2-of-the-readers", "hunter2-of-the-admins"];
const QUERY: &str = r#"{"query": "SELECT 1"}"#;

#[test]
fn other_sites_are_refused_and_other_machines_need_tokens() {
    let site = Site::with_tasks();
    site.configure(json!({"tokens": {"admin": TOKENS[2]}}));
    // The address is for documentation, so not even a mistake here could open a port to others.
    assert_has(&site.error(&["serve", "--listen", "192.0.2.1:0"]), &["must set `tokens`"]);
    let server = site.serve(&[]);
    let status = |header: (&str, &str)| server.request("POST", "/v1/sql", &[header], QUERY).0;
    assert_eq!(status(("Origin", &server.url)), 200);
    for header in [
        ("Origin", "http://shop.test"),
        ("Origin", "null"),
        ("Origin", "http://127.0.0.1:1"),
        ("Host", "127.0.0.1.shop.test"),
    ] {
        assert_eq!(status(header), 403, "{header:?}");
    }
}

#[test]
fn each_token_opens_only_its_own_routes_and_none_is_open_to_approve() {
    let site = Site::with_tasks();
    let server = site.serve(&[]);
    let statuses = |method, path| {
        let status = |token: &str| server.request(method, path, &[("Authorization", &format!("bearer {token}"))], "").0;
        [status("not-one-of-the-tokens"), status(TOKENS[0]), status(TOKENS[1]), status(TOKENS[2])]
    };
    assert_eq!(statuses("POST", "/v1/agents/shop/rollback"), [401; 4]);

    site.configure(json!({"tokens": {"agent": TOKENS[0], "reader": TOKENS[1], "admin": TOKENS[2]}}));
    eventually("tokens are needed", || (statuses("POST", "/v1/sql")[0] == 401).then_some(()));
    for path in [
        "/v1/check",
        "/v1/suggestions",
        "/v1/lessons",
        "/v1/recall",
        "/ofrep/v1/evaluate/flags",
        "/ofrep/v1/evaluate/flags/shop",
    ] {
        assert_eq!(statuses("POST", path), [401, 400, 403, 400], "{path}");
    }
    assert_eq!(statuses("POST", "/v1/steps"), [401, 200, 403, 200]);
    for (method, path) in [("POST", "/v1/sql"), ("GET", "/v1/events?streams=none")] {
        assert_eq!(statuses(method, path), [401, 403, 400, 400], "{path}");
    }
    assert_eq!(statuses("GET", "/v1/live/drift"), [401, 403, 200, 200]);
    for path in [
        "suggestions/s1/approve",
        "suggestions/s1/reject",
        "suggestions/s1/promote",
        "agents/shop/rollback",
        "lessons/l1/widen",
    ] {
        assert_eq!(statuses("POST", format!("/v1/{path}").leak()), [401, 403, 403, 409], "{path}");
    }
    assert_eq!(server.get("/healthz"), json!({"status": "ok", "catching_up": false}));
}

#[test]
fn an_admin_approves_promotes_and_rolls_back_and_no_credential_is_kept_anywhere() {
    let site = Site::new(&[("task_config.yaml", TASKS), QUICK_ROLLOUTS]);
    let harness = json!({
        "reflect_seconds": 1, "tokens": {"admin": TOKENS[2]}, "kafka": {"ssl.key.password": "hunter2"},
        "notify": {
            "webhook": {"url": "http://someone:hunter2@127.0.0.1:1/hunter2?key=hunter2", "headers": {"Key": "hunter2"}},
            "email": {"host": "127.0.0.1", "port": 1, "username": "u", "password": "hunter2", "from": "a@a.test", "to": ["b@a.test"]},
        },
    });
    site.configure(harness);
    let server = site.serve(&[]);
    let authorization = format!("Bearer {}", TOKENS[2]);
    let act = |path: &str, body: &str| {
        server.request("POST", &format!("/v1/{path}"), &[("Authorization", &authorization)], body)
    };
    server.post("/v1/steps", lines(healthy(0..5)));
    for note in ["Be brief.", "Be long."] {
        assert_eq!(
            server.post("/v1/suggestions", suggestion("agent", json!({"note": note}), "score"))["decision"],
            "hold"
        );
    }
    server.await_rows("SELECT count(DISTINCT channel) FROM deliveries WHERE error IS NOT NULL", json!([[2]]));

    assert_eq!(act("suggestions/s2/reject", r#"{"reason": "too long"}"#).1["decision"], "reject");
    assert_eq!(act("suggestions/s1/approve", r#"{"by": "on call"}"#).1["decision"], "canary");
    server.await_rows("SELECT status FROM rollouts", json!([["running"]]));
    assert_eq!(act("suggestions/s1/promote", "").1["values"]["agent"]["note"], "Be brief.");
    assert_eq!(act("agents/shop/rollback", "").1["values"]["agent"]["note"], "Be kind to the admin.");
    let people = server.rows("SELECT DISTINCT person FROM journal WHERE person IS NOT NULL ORDER BY 1");
    assert_eq!(people, json!([["on call (admin token)"], ["the admin token"]]));

    site.write("config/harness_config.yaml", "tokens: {admin:hunter2-with-no-space}");
    server.await_problem("config", "admin");
    let mut said = vec![server.get("/healthz").to_string().into_bytes(), server.log().into_bytes()];
    drop(server);
    site.configure(json!({}));
    for source in ["kafkas://someone:hunter2@127.0.0.1:1/steps", "kafka://127.0.0.1:1/steps?password=hunter2"] {
        let output = site.run(&["ingest", source]);
        said.extend([output.stdout, output.stderr]);
    }
    for text in said.into_iter().chain(site.files_in("data").into_values()) {
        assert!(memchr::memmem::find(&text, b"hunter2").is_none(), "{:.2000}", String::from_utf8_lossy(&text));
    }
}

/// Writes it into the config folder, with its key in the older format that `openssl ecparam` gives.
fn new_certificate(site: &Site) -> X509 {
    let curve = EcKey::generate(&EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap()).unwrap();
    let (key, mut certificate, mut name) =
        (PKey::from_ec_key(curve.clone()).unwrap(), X509::builder().unwrap(), X509Name::builder().unwrap());
    name.append_entry_by_text("CN", "rrsi").unwrap();
    let (name, address) =
        (name.build(), SubjectAlternativeName::new().ip("127.0.0.1").build(&certificate.x509v3_context(None, None)));
    certificate.set_version(2).and(certificate.append_extension(address.unwrap())).unwrap();
    certificate
        .set_subject_name(&name)
        .and(certificate.set_issuer_name(&name))
        .and(certificate.set_pubkey(&key))
        .unwrap();
    certificate
        .set_not_before(&Asn1Time::from_unix(0).unwrap())
        .and(certificate.set_not_after(&Asn1Time::days_from_now(1).unwrap()))
        .unwrap();
    certificate.sign(&key, MessageDigest::sha256()).unwrap();
    let certificate = certificate.build();
    site.write("config/tls/key.pem", curve.private_key_to_pem().unwrap());
    site.write("config/tls/certificate.pem", certificate.to_pem().unwrap());
    certificate
}

fn health_over_tls(address: &str, trusted: &X509, version: SslVersion) -> Option<String> {
    let mut connector = SslConnector::builder(SslMethod::tls_client()).unwrap();
    connector.cert_store_mut().add_cert(trusted.clone()).and(connector.set_max_proto_version(Some(version))).unwrap();
    connector.set_min_proto_version(Some(version)).unwrap();
    let (mut stream, mut answer) =
        (connector.build().connect("127.0.0.1", TcpStream::connect(address).unwrap()).ok()?, String::new());
    stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    Some(answer).filter(|answer| answer.starts_with("HTTP/1.1 200"))
}

#[test]
fn with_tls_nothing_is_served_in_the_clear_and_a_renewed_certificate_is_taken_up() {
    let site = Site::new(&[("harness_config.yaml", "tls: {certificate: tls/certificate.pem, key: tls/key.pem}")]);
    assert_has(&site.error(&["serve", "--listen", "127.0.0.1:0"]), &["tls.certificate"]);
    let first = new_certificate(&site);
    let server = site.serve(&[]);
    let address = server.url.strip_prefix("https://").unwrap();
    for version in [SslVersion::TLS1_2, SslVersion::TLS1_3] {
        eventually("it answers", || health_over_tls(address, &first, version));
    }
    let (mut plain, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
    plain.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    drop(plain.read_to_end(&mut answer));
    assert!(!answer.starts_with(b"HTTP"));

    let second = new_certificate(&site);
    eventually("the new one is in use", || health_over_tls(address, &second, SslVersion::TLS1_3));
    assert_eq!(health_over_tls(address, &first, SslVersion::TLS1_3), None);
    site.write("config/tls/certificate.pem", first.to_pem().unwrap());
    eventually("the mismatch is told", || {
        health_over_tls(address, &second, SslVersion::TLS1_3).filter(|health| health.contains("is not the key of"))
    });
}

#[test]
fn an_event_stream_ends_when_its_token_no_longer_holds() {
    let site = Site::new(&[]);
    let server = site.serve(&[]);
    let mut events = server.events("?streams=decisions");
    server.post("/v1/suggestions", "{}");
    assert!(events.next().is_some());
    site.configure(json!({"tokens": {"reader": "reader-0123456789"}}));
    assert_eq!(events.next(), None);
}
