//! Who may call. Loopback is not private: any page in a browser on this machine can send to it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use rrsi_config::{Config, Role, Tokens};

use super::{ApiError, Shared};
use crate::Server;

pub fn check_exposure(address: SocketAddr, config: &Config) -> Result<()> {
    ensure!(
        address.ip().is_loopback() || config.harness.tokens.are_required(),
        "other machines can reach {address}, so harness_config.yaml must set `tokens` for agents or readers"
    );
    Ok(())
}

fn is_loopback_name(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
    authority.host().eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

pub async fn refuse_other_sites(State(server): Shared, request: Request, next: Next) -> Result<Response, ApiError> {
    check_site(&server.context.borrow().config.harness.tokens, &request)?;
    Ok(next.run(request).await)
}

/// A foreign `Host` is a site that has pointed its own name here. With tokens, any name may be in use.
fn check_site(tokens: &Tokens, request: &Request) -> Result<(), ApiError> {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).or(request.uri().authority().map(Authority::as_str));
    if !tokens.are_required() && !host.is_none_or(is_loopback_name) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "without `tokens`, the Host header must name this machine"));
    }
    let is_own = |origin: &str| {
        origin.split_once("://").zip(host).is_some_and(|((_, site), host)| site.eq_ignore_ascii_case(host))
    };
    if !text(header::ORIGIN).is_none_or(is_own) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "the Origin header names another site"));
    }
    Ok(())
}

pub async fn admit(
    State((server, role)): State<(Arc<Server>, Role)>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    require(role, &server, request.headers())?;
    Ok(next.run(request).await)
}

pub fn require(role: Role, server: &Server, headers: &HeaderMap) -> Result<(), ApiError> {
    let tokens = &server.context.borrow().config.harness.tokens;
    let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let given = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    match tokens.by_role().find(|(_, token)| given.is_some_and(|given| is_same_secret(given, token))) {
        _ if role != Role::Admin && !tokens.are_required() => Ok(()),
        Some((held, _)) if held == role || held == Role::Admin => Ok(()),
        Some((held, _)) => Err(ApiError::new(
            StatusCode::FORBIDDEN,
            format!("this route needs the {role} token, not the {held} token"),
        )),
        None => Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            format!("this route needs tokens.{role} of harness_config.yaml, as `Authorization: Bearer TOKEN`"),
        )),
    }
}

/// Takes as long wherever the first difference is.
fn is_same_secret(a: &str, b: &str) -> bool {
    a.len() == b.len()
        && a.bytes().zip(b.bytes()).fold(0, |differences, (a, b)| std::hint::black_box(differences | (a ^ b))) == 0
}
