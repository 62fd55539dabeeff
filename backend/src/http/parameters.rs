//! The query parameters that a route accepts, and the middleware that rejects any others.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::Uri;
use itertools::Itertools;
use plimsoll_shared::url::{conflicting_values_error, find_scope_error};
use plimsoll_shared::{query_schema, text};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::error::{ApiError, ApiResult};

/// Parameters that cannot change a read route's data. `embed` and `scope` come from a pasted page URL, and `_` is
/// commonly added to bypass a cache.
const IGNORED_BY_READS: [&str; 4] = ["embed", "rows", "scope", "_"];

/// One query parameter of a route.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    pub is_required: bool,
    /// The JSON schema of its value, with its description if it has one.
    pub schema: Value,
}

impl Parameter {
    pub fn region() -> Self {
        let description = "The default is the region of the agent that Plimsoll connects to.";
        Self::optional("region", json!({"type": "string", "description": description}))
    }

    pub fn at() -> Self {
        let description = "Answers as it was at this moment of the history.";
        Self::optional("at", json!({"type": "string", "format": "date-time", "description": description}))
    }

    pub fn one_of(name: &str, words: &[&str]) -> Self {
        Self::optional(name, query_schema::one_of(words).to_value())
    }

    fn optional(name: &str, schema: Value) -> Self {
        Self { name: name.to_owned(), is_required: false, schema }
    }

    /// One parameter for each field of the struct `T`, in the order of the fields.
    pub fn from_fields<T: JsonSchema>() -> Vec<Self> {
        let settings = || SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
        let schema = |settings: SchemaSettings| settings.into_generator().into_root_schema_for::<T>().to_value();
        let input = schema(settings().for_deserialize());
        // A schema's `properties` are sorted by name. In the schema for serializing, `required` has them all in order.
        let output = schema(settings().for_serialize());
        required_fields(&output)
            .map(|name| Self {
                name: name.to_owned(),
                is_required: required_fields(&input).contains(&name),
                schema: as_parameter(&input["properties"][name]),
            })
            .collect()
    }

    /// Whether the parameter may be repeated with different values.
    pub fn is_list(&self) -> bool {
        self.schema["type"] == "array"
    }
}

/// Reduces a field's schema to the plain form that client generators understand. A query cannot have a null, and an
/// enum whose variants are documented comes as a list of alternatives.
pub(super) fn as_parameter(field: &Value) -> Value {
    let not_null = |values: &Value| {
        values
            .as_array()
            .into_iter()
            .flatten()
            .filter(|value| !value.is_null() && *value != "null" && value["type"] != "null")
            .cloned()
            .collect_vec()
    };
    let mut schema = not_null(&field["anyOf"]).first().map_or_else(|| field.clone(), as_parameter);
    let variants = not_null(&schema["oneOf"]);
    let words = variants
        .iter()
        .chain([&schema])
        .flat_map(|each| not_null(&each["enum"]).into_iter().chain(each.get("const").cloned()));
    let words = words.collect_vec();
    if !words.is_empty() {
        schema = query_schema::one_of(words).to_value();
    } else if let [only] = &not_null(&schema["type"])[..] {
        schema["type"] = only.clone();
    }
    if let Some(object) = schema.as_object_mut() {
        object.extend(field.get("description").map(|text| ("description".to_owned(), text.clone())));
        // Rust's own formats, such as `uint32`, are not OpenAPI's.
        object.retain(|key, value| key != "default" && (key != "format" || value == "date-time"));
    }
    schema
}

fn required_fields(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// How a route treats a parameter that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// Rejects every unknown parameter. Also rejects an empty value, which is usually an unset variable in a script.
    Write,
    /// Rejects unknown parameters, except for [`IGNORED_BY_READS`].
    Read,
    /// Rejects an unknown parameter only if it looks like a region or a namespace.
    Lenient,
}

/// The query parameters of one route.
#[derive(Clone)]
pub struct Parameters {
    /// The route's own parameters. Every route also accepts `region`.
    pub accepted: Vec<Parameter>,
    pub strictness: Strictness,
}

/// The middleware that checks a request's query before the handler runs.
pub async fn check(State(parameters): State<Arc<Parameters>>, request: Request) -> ApiResult<Request> {
    parameters.validate(request.uri())?;
    Ok(request)
}

impl Parameters {
    pub fn accepts(&self, name: &str) -> bool {
        self.accepted.iter().any(|parameter| parameter.name == name)
    }

    fn validate(&self, uri: &Uri) -> ApiResult<()> {
        if self.strictness == Strictness::Lenient {
            let error = find_scope_error(uri.query().unwrap_or_default(), |_| self.accepts("namespace"));
            return error.map_or(Ok(()), |message| Err(ApiError::bad_request(message)));
        }
        let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri)?;
        let region = Parameter::region();
        let accepted = self.accepted.iter().chain([&region]).collect_vec();
        let is_write = self.strictness == Strictness::Write;

        let mut single_values = Vec::new();
        for (key, value) in &pairs {
            // A name may be spelt with hyphens, like the matching CLI flag.
            let name = key.replace('-', "_");
            let Some(parameter) = accepted.iter().find(|parameter| parameter.name == name) else {
                if !is_write && IGNORED_BY_READS.contains(&key.as_str()) {
                    continue;
                }
                let names = text::list(accepted.iter().map(|parameter| &parameter.name), usize::MAX);
                return Err(ApiError::bad_request(format!("there is no parameter {key}; this route accepts {names}")));
            };
            if value.is_empty() && is_write {
                let message = format!("the parameter {name} is empty; give it a value, or remove it");
                return Err(ApiError::bad_request(message));
            }
            if !value.is_empty() && !parameter.is_list() {
                single_values.push((parameter.name.as_str(), value));
            }
        }
        match single_values.into_iter().unique().map(|(name, _)| name).duplicates().next() {
            Some(name) => Err(ApiError::bad_request(conflicting_values_error(name))),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_shared::url::PlanQuery;

    use super::*;
    use crate::http::extract::ViewParams;

    #[test]
    fn a_struct_gives_its_fields_in_order_with_lists_and_required_fields_marked() {
        let describe = |parameter: Parameter| {
            let list = if parameter.is_list() { "[]" } else { "" };
            let optional = if parameter.is_required { "" } else { "?" };
            format!("{}{list}{optional}", parameter.name)
        };
        assert_eq!(
            Parameter::from_fields::<PlanQuery>().into_iter().map(describe).join(" "),
            "pool? datacenter? class? namespace? job? node? goal[]? tolerance? max_moves? max_fence? exact? \
             no_headroom? exclude[]? allow[]? method? accept[]? swap[]?"
        );
        assert_eq!(Parameter::from_fields::<ViewParams>().into_iter().map(describe).join(" "), "link");
    }
}
