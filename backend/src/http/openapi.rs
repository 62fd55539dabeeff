//! Generates the OpenAPI description from the route table.

use itertools::Itertools;
use plimsoll_shared::api::ErrorBody;
use plimsoll_shared::domain::RunCommand;
use schemars::generate::SchemaSettings;
use schemars::{SchemaGenerator, schema_for};
use serde_json::{Value, json};

use super::caller::Permission;
use super::parameters::{Parameter, as_parameter};
use super::route::{ResponseKind, Route};

pub fn describe(routes: &[Route], base_path: &str) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut schemas = settings.for_serialize().into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[route.path.replace('*', "")][route.method.as_str().to_lowercase()] = operation(route, &mut schemas);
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
    let as_json = |schema| json!({"application/json": {"schema": schema}});
    let mut success = json!({"description": route.summary});
    match route.response {
        ResponseKind::Empty => {}
        ResponseKind::Json(schema) => success["content"] = as_json(schema(schemas)),
        ResponseKind::Other(media_type) => success["content"] = json!({media_type: {}}),
    }
    let mut operation = json!({
        "operationId": operation_id(route),
        "summary": route.summary,
        "x-needs": route.access.permission,
        "security": match route.access.permission {
            Permission::Public => json!([]),
            Permission::OptionalSignIn => json!([{}, {"cookie": []}]),
            Permission::Badge => json!([{"bearer": []}, {"cookie": []}, {"badgeKey": []}]),
            Permission::Viewer | Permission::Metrics | Permission::Operator => json!([{"bearer": []}, {"cookie": []}]),
        },
        "parameters": parameters(route),
        "responses": {
            route.status.to_string(): success,
            "default": {"description": "An error", "content": as_json(schemas.subschema_for::<ErrorBody>())},
        },
    });
    if route.access.permission == Permission::Badge {
        // The error is an image if it asks the caller to sign in, or if there is no such job.
        operation["responses"]["default"]["content"]["image/svg+xml"] = json!({});
    }
    if let Some(schema) = route.body {
        operation["requestBody"] = json!({"required": true, "content": as_json(schema(schemas))});
    }
    operation
}

/// An ID made of the method and the path, such as `get_coverage_namespace_job`.
fn operation_id(route: &Route) -> String {
    let segments = route.path.split(['/', '.', '-']).filter(|segment| !["", "api", "v1"].contains(segment));
    format!("{}_{}", route.method.as_str().to_lowercase(), segments.map(without_braces).join("_"))
}

fn parameters(route: &Route) -> Vec<Value> {
    let mut parameters = Vec::new();
    for variable in route.path.split('/').filter(|segment| segment.starts_with('{')) {
        let name = without_braces(variable);
        let schema = match name {
            "order" => as_parameter(schema_for!(RunCommand).as_value()),
            _ => json!({"type": "string"}),
        };
        parameters.push(parameter(name, "path", true, schema));
    }
    let uses_region = route.access.permission != Permission::Public || route.body.is_some();
    for Parameter { name, is_required, schema } in
        route.parameters.accepted.iter().chain(&uses_region.then(Parameter::region))
    {
        parameters.push(parameter(name, "query", *is_required, schema.clone()));
    }
    parameters
}

fn parameter(name: &str, place: &str, is_required: bool, mut schema: Value) -> Value {
    let description = schema.as_object_mut().and_then(|schema| schema.remove("description"));
    let mut parameter = json!({"name": name, "in": place, "required": is_required, "schema": schema});
    if let Some(description) = description {
        parameter["description"] = description;
    }
    parameter
}

/// The name of a path variable such as `{job}` or `{*file}`.
fn without_braces(segment: &str) -> &str {
    segment.trim_matches(['{', '*', '}'])
}
