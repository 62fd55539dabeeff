//! `Route`, one row of the route table, and the methods that build one.

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{self, MethodRouter};
use plimsoll_present::AclResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::app::App;
use super::caller::{Permission, RouteAccess};
use super::parameters::{Parameter, Parameters, Strictness};

/// 8 MiB, which is enough for a plan of several thousand moves.
const DEFAULT_BODY_LIMIT: usize = 8 << 20;

/// A function that returns the JSON schema of a body.
pub type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub access: RouteAccess,
    /// The summary in the OpenAPI description.
    pub summary: &'static str,
    pub parameters: Parameters,
    pub body: Option<SchemaFn>,
    pub body_limit: usize,
    /// The status of a successful response.
    pub status: u16,
    pub response: ResponseKind,
    pub handler: MethodRouter<Arc<App>>,
}

pub enum ResponseKind {
    Empty,
    Json(SchemaFn),
    /// A body with this media type and no schema.
    Other(&'static str),
}

/// A `GET` route. By default it requires a viewer who may read nodes.
pub fn get<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<App>>, summary: &'static str) -> Route {
    Route::new(Method::GET, path, routing::get(handler), summary).requires(Permission::Viewer)
}

/// A `POST` route. By default it requires an operator.
pub fn post<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<App>>, summary: &'static str) -> Route {
    Route::new(Method::POST, path, routing::post(handler), summary)
}

/// A `DELETE` route. By default it requires an operator.
pub fn delete<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<App>>, summary: &'static str) -> Route {
    Route::new(Method::DELETE, path, routing::delete(handler), summary)
}

impl Route {
    fn new(method: Method, path: &'static str, handler: MethodRouter<Arc<App>>, summary: &'static str) -> Self {
        let strictness = if method == Method::GET { Strictness::Read } else { Strictness::Write };
        Self {
            method,
            path,
            access: RouteAccess {
                permission: Permission::Operator,
                resource: AclResource::Nodes,
                gives_operators_more: false,
            },
            summary,
            parameters: Parameters { accepted: Vec::new(), strictness },
            body: None,
            body_limit: DEFAULT_BODY_LIMIT,
            status: 200,
            response: ResponseKind::Empty,
            handler,
        }
    }

    pub fn is_health_check(&self) -> bool {
        matches!(self.path, "/healthz" | "/readyz")
    }

    pub fn requires(mut self, permission: Permission) -> Self {
        self.access.permission = permission;
        self
    }

    /// Sets what a viewer's token must be able to read.
    pub fn reads(mut self, resource: AclResource) -> Self {
        self.access.resource = resource;
        self
    }

    pub fn gives_operators_more(mut self) -> Self {
        self.access.gives_operators_more = true;
        self
    }

    /// Accepts a query parameter for each field of `T`, which is the struct that the handler parses.
    pub fn query<T: JsonSchema>(mut self) -> Self {
        self.parameters.accepted.extend(Parameter::from_fields::<T>());
        self
    }

    /// Accepts query parameters that are the fields of no struct.
    pub fn parameters(mut self, parameters: impl IntoIterator<Item = Parameter>) -> Self {
        self.parameters.accepted.extend(parameters);
        self
    }

    /// Accepts `at`, for a handler that answers through a [`ReadContext`](super::read_context::ReadContext).
    pub fn has_past(self) -> Self {
        self.parameters([Parameter::at()])
    }

    /// Ignores unknown parameters. Wikis and monitors add their own to the URLs of images and health checks.
    pub fn lenient(mut self) -> Self {
        self.parameters.strictness = Strictness::Lenient;
        self
    }

    /// Sets the type of the request's JSON body.
    pub fn accepts<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn body_limit(self, body_limit: usize) -> Self {
        Self { body_limit, ..self }
    }

    /// Sets the type of the response's JSON body.
    pub fn returns<T: JsonSchema>(self) -> Self {
        Self { response: ResponseKind::Json(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn returns_media_type(self, media_type: &'static str) -> Self {
        Self { response: ResponseKind::Other(media_type), ..self }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }
}
