//! The dashboard's files. They hold no data, so they need no token: the page asks for one.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::ApiError;

/// Only its own files run, nothing leaves for another site, and no text can become markup.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! compiled_in {
    ($($path:literal,)+) => {
        &[$(($path, include_str!(concat!("../../dashboard/", $path)))),+]
    };
}

const FILES: &[(&str, &str)] = compiled_in![
    "index.html",
    "style.css",
    "icon.svg",
    "main.js",
    "api.js",
    "dialog.js",
    "dom.js",
    "span.js",
    "format.js",
    "route.js",
    "panel.js",
    "charts.js",
    "pages/health.js",
    "pages/sessions.js",
    "pages/session.js",
    "pages/changes.js",
    "pages/suggestion.js",
    "pages/lessons.js",
    "pages/cost.js",
    "pages/capacity.js",
    "pages/sql.js",
    "vendor/uPlot.iife.min.js",
    "vendor/uPlot.min.css",
    "vendor/uPlot.LICENSE",
];

/// The dashboard
#[utoipa::path(get, path = "/", responses((status = 200, description = "Its page", body = String, content_type = "text/html")))]
pub async fn page() -> Result<Response, ApiError> {
    file(Path("index.html".into())).await
}

pub async fn file(Path(path): Path<String>) -> Result<Response, ApiError> {
    let found = FILES.iter().find(|(name, _)| *name == path);
    let (_, text) = found.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "there is no such file"))?;
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, *text).into_response())
}
