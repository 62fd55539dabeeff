//! The OpenAPI description: the table of routes, with a schema made from each type.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use itertools::Itertools;
use plimsoll_shared::api::ErrorBody;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::App;
use super::auth::Permission;
use super::parameters::is_list;
use super::routes::{self, ResponseKind, Route};

pub async fn serve(State(app): State<Arc<App>>) -> Json<Value> {
    Json(describe(&app.config.base_path))
}

pub fn describe(base_path: &str) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut schemas = settings.for_serialize().into_generator();
    let mut paths = json!({});
    for route in routes::all() {
        paths[route.path.replace('*', "")][route.method.as_str().to_lowercase()] = operation(&route, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Plimsoll",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A dashboard for HashiCorp Nomad. Fields may be added, and sentences may be reworded. \
                            With `--viewers anyone`, only the writes need a credential.",
            "license": {"name": "MIT", "identifier": "MIT"},
        },
        "servers": [{"url": if base_path.is_empty() { "/" } else { base_path }}],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": {
                "bearer": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "A Nomad token or the operator key; for badges and metrics, also their own key",
                },
                "cookie": {"type": "apiKey", "in": "cookie", "name": "plimsoll_session"},
                "badgeKey": {"type": "apiKey", "in": "query", "name": "key"},
            },
        },
    })
}

fn operation(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    let segments = route.path.split(['/', '.', '-']).filter(|part| !["", "api", "v1"].contains(part));
    let variable = |segment: &'static str| segment.trim_matches(['{', '*', '}']);
    let in_path = segments.clone().filter(|segment| segment.starts_with('{')).map(|it| (variable(it), "path"));
    let region = (route.permission != Permission::Nothing || route.body.is_some()).then_some("region");
    let in_query = route.parameters.names.iter().copied().chain(region).map(|name| (name, "query"));
    let parameters = in_path.chain(in_query).map(|(name, place)| {
        let schema = match is_list(name) {
            true => json!({"type": "array", "items": {"type": "string"}}),
            false => json!({"type": "string"}),
        };
        let required = place == "path" || matches!(name, "q" | "link" | "drain");
        json!({"name": name, "in": place, "required": required, "schema": schema})
    });
    let as_json = |schema| json!({"application/json": {"schema": schema}});
    let mut success = json!({"description": route.summary});
    match route.response {
        ResponseKind::Empty => {}
        ResponseKind::Json(describe) => success["content"] = as_json(describe(schemas)),
        ResponseKind::Other(media_type) => success["content"] = json!({media_type: {}}),
    }
    let mut operation = json!({
        "operationId": format!("{}_{}", route.method.as_str().to_lowercase(), segments.map(variable).join("_")),
        "summary": route.summary,
        "x-needs": route.permission,
        "security": match route.permission {
            Permission::Nothing => json!([]),
            Permission::Anybody => json!([{}, {"cookie": []}]),
            Permission::Badge => json!([{"bearer": []}, {"cookie": []}, {"badgeKey": []}]),
            Permission::Viewer | Permission::Metrics | Permission::Operator => json!([{"bearer": []}, {"cookie": []}]),
        },
        "parameters": parameters.collect_vec(),
        "responses": {
            route.status.to_string(): success,
            "default": {"description": "A refusal", "content": as_json(schemas.subschema_for::<ErrorBody>())},
        },
    });
    if route.permission == Permission::Badge {
        // One that says to sign in, or that there is no such job.
        operation["responses"]["default"]["content"]["image/svg+xml"] = json!({});
    }
    if let Some(describe) = route.body {
        operation["requestBody"] = json!({"required": true, "content": as_json(describe(schemas))});
    }
    operation
}
