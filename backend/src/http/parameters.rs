//! Checks a request's query against its row of the route table, before the handler runs.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::{StatusCode, Uri};
use itertools::Itertools;
use plimsoll_shared::text;
use plimsoll_shared::url::{conflicting_values_error, find_scope_error};

use super::error::{ApiError, ApiResult};

/// These may be given more than once.
const LISTS: [&str; 4] = ["drain", "exclude", "allow", "goal"];
/// A page's query may be pasted onto a reading route, and `_` defeats a cache. None of them changes the data.
const IGNORED_BY_READS: [&str; 3] = ["embed", "scope", "_"];

/// What a route does with a parameter that it does not take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// Refuses it, and also an empty value, which is usually an unset variable in a script.
    Write,
    /// Refuses it, unless it cannot change the answer.
    Read,
    /// Refuses it only if it looks like a region or a namespace.
    Lenient,
}

#[derive(Clone)]
pub struct Parameters {
    /// Beside `region`.
    pub names: Vec<&'static str>,
    pub strictness: Strictness,
}

pub fn is_list(name: &str) -> bool {
    LISTS.contains(&name)
}

pub async fn check(State(parameters): State<Arc<Parameters>>, request: Request) -> ApiResult<Request> {
    match parameters.find_error(request.uri())? {
        Some(mistake) => Err(ApiError::new(StatusCode::BAD_REQUEST, mistake)),
        None => Ok(request),
    }
}

impl Parameters {
    fn find_error(&self, uri: &Uri) -> ApiResult<Option<String>> {
        if self.strictness == Strictness::Lenient {
            return Ok(find_scope_error(uri.query().unwrap_or_default(), |_| self.names.contains(&"namespace")));
        }
        let Query(given) = Query::<Vec<(String, String)>>::try_from_uri(uri)?;
        let known = self.names.iter().chain(&["region"]);
        let is_write = self.strictness == Strictness::Write;
        let mut values = Vec::new();
        for (typed, value) in &given {
            // A name may be spelt like its flag, with hyphens.
            let name = typed.replace('-', "_");
            match known.clone().find(|known| **known == name) {
                None if !is_write && IGNORED_BY_READS.contains(&typed.as_str()) => {}
                None => {
                    let known = text::list(known, usize::MAX);
                    return Ok(Some(format!("there is no parameter {typed}; this route takes {known}")));
                }
                Some(name) if value.is_empty() && is_write => {
                    return Ok(Some(format!("the parameter {name} is empty; give it a value, or remove it")));
                }
                Some(name) if value.is_empty() || is_list(name) => {}
                Some(name) => values.push((*name, value)),
            }
        }
        Ok(values.into_iter().unique().map(|(name, _)| name).duplicates().next().map(conflicting_values_error))
    }
}
