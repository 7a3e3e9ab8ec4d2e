//! The OpenAPI document. Paths come from the handlers that the router is made of, and schemas from the types
//! that they read and write.

use std::collections::BTreeMap;

use axum::Json;
use serde_json::{Map, Value, json};
use utoipa::{PartialSchema, ToSchema};

use super::error::Problem;
use super::routes_by_role;

pub fn document() -> Value {
    let mut paths = Map::new();
    let mut schemas = BTreeMap::from([(Problem::name().into_owned(), Problem::schema())]);
    for (role, routes) in routes_by_role() {
        let described = routes.into_openapi();
        schemas.extend(described.components.into_iter().flat_map(|components| components.schemas));
        let Value::Object(of_role) = json!(described.paths) else { continue };
        for (path, mut methods) in of_role {
            for operation in methods.as_object_mut().into_iter().flat_map(Map::values_mut) {
                operation["tags"] = json!([role.map_or("anyone", |role| role.name())]);
                operation["security"] = if role.is_some() { json!([{"token": []}]) } else { json!([]) };
                let problem = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}});
                operation["responses"]["default"] =
                    json!({"description": "Refused. After 429 or 503, try again", "content": problem});
            }
            paths.insert(path.replace("{*", "{"), methods);
        }
    }
    let token =
        json!({"type": "http", "scheme": "bearer", "description": "That of the operation's tag, or the admin's"});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "rrsi", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION")},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": token}},
    })
}

/// This document
#[utoipa::path(get, path = "/openapi.json", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub async fn describe() -> Json<Value> {
    Json(document())
}
