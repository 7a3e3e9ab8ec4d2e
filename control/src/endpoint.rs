//! A URL of the user's that is sent JSON. It may hold a secret, so no error repeats it.

use std::collections::BTreeMap;
use std::time::Duration;

use ureq::http::{HeaderMap, HeaderName, HeaderValue, Request, Uri, header};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Body};

#[derive(Clone)]
pub struct Endpoint {
    uri: Uri,
    headers: HeaderMap,
    agent: Agent,
}

impl Endpoint {
    /// `key` is the setting's name, for errors.
    pub fn new(key: &str, url: &str, headers: &BTreeMap<String, String>, timeout: Duration) -> Result<Self, String> {
        let is_web = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some_and(|host| !host.is_empty())
        };
        let uri = url.parse().ok().filter(is_web).ok_or_else(|| format!("{key}.url is not an http or https URL"))?;
        let parse = |(name, value): (&String, &String)| {
            let parsed = name.parse::<HeaderName>().ok().zip(value.parse::<HeaderValue>().ok());
            parsed.ok_or_else(|| format!("{key}.headers: `{name}` is not a valid header"))
        };
        let mut headers: HeaderMap = headers.iter().map(parse).collect::<Result<_, _>>()?;
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier).build();
        // A redirect would drop the body, or carry the headers elsewhere.
        let settings = Agent::config_builder().tls_config(tls).max_redirects(0).http_status_as_error(false);
        Ok(Self { uri, headers, agent: settings.timeout_global(Some(timeout)).build().into() })
    }

    /// `key` is the same for each attempt to send one thing.
    pub fn post(&self, json: &serde_json::Value, key: &str) -> Result<Body, String> {
        let mut request = Request::post(&self.uri)
            .header("Idempotency-Key", key)
            .body(json.to_string())
            .map_err(|error| error.to_string())?;
        request.headers_mut().extend(self.headers.clone());
        let reply = self.agent.run(request).map_err(|error| match error {
            ureq::Error::BadUri(_) => "the URL cannot be used".to_owned(),
            other => other.to_string(),
        })?;
        match reply.status() {
            status if status.is_success() => Ok(reply.into_body()),
            status => Err(format!("it answered {status}")),
        }
    }
}
