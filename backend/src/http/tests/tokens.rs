//! Tests of what each route returns to a Nomad token with limited permissions.

use std::collections::BTreeSet;

use async_trait::async_trait;
use plimsoll_cluster::model::{Algorithm, SchedulerConfiguration};
use plimsoll_nomad::{SecretId, TokenAccess};
use plimsoll_runtime::token_cache::TokenValidator;
use plimsoll_shared::api::ReadPermissions;

use super::*;

const TOKEN: (&str, &str) = ("x-nomad-token", "00000000-0000-4000-8000-000000000000");

/// A validator that accepts every token, with the same permissions.
struct AcceptAll(TokenAccess);

#[async_trait]
impl TokenValidator for AcceptAll {
    async fn has_acls(&self) -> plimsoll_nomad::Result<bool> {
        Ok(true)
    }

    async fn validate(
        &self,
        _: &SecretId,
        _: BTreeSet<String>,
        _: Option<&TokenAccess>,
    ) -> plimsoll_nomad::Result<Option<TokenAccess>> {
        Ok(Some(self.0.clone()))
    }
}

/// Returns the path and the response body of every route that does not refuse the token with 403.
async fn call_every_route(cluster: &Cluster, access: &TokenAccess) -> Vec<(String, String)> {
    let regions = |settings: &_| {
        Regions::simulated(cluster.clone(), settings, |_| {}).with_token_validator(AcceptAll(access.clone()))
    };
    let app = app_with(Role::Unauthenticated, keys(), server_config(), regions);
    let mut responses = Vec::new();
    for route in routes::all().iter().filter(|route| route.access.permission != Permission::Public) {
        let line = (example_request(route).replace("/view", "/view?link=/").replace("/search", "/search?q=e"))
            .replace("/allocations/id", "/allocations/autoscaler-0");
        let response = send(&app, &line, &[TOKEN], &Value::Null).await;
        // The size of the heap differs between any two scrapes.
        let body = response.body().to_string().split("\\n").filter(|line| !line.contains("plimsoll_heap_")).join("\n");
        responses.extend((response.status() != 403).then(|| (route.path.to_owned(), body)));
    }
    responses
}

#[tokio::test(start_paused = true)]
async fn a_token_that_cannot_read_nodes_gets_only_its_own_allocations() {
    let open = [
        "/api/v1/allocations/{id}",
        "/api/v1/search",
        "/jobs.csv",
        "/badge/{namespace}/{*file}",
        "/api/v1/session",
        "/api/v1/view",
        "/api/v1/live",
    ];
    for (namespaces, hidden) in [(vec![], "node-"), (vec!["default".to_owned()], "node-12")] {
        let namespaces = Some(namespaces.into_iter().collect());
        let reads = ReadPermissions { nodes: false, ..ReadPermissions::ALL };
        let responses = call_every_route(
            &eleven_of_twelve(),
            &TokenAccess { namespaces, reads, may_operate: true, ..TokenAccess::default() },
        )
        .await;
        assert_eq!(responses.iter().map(|(path, _)| path).collect_vec(), open);
        for (path, body) in responses {
            assert!(![hidden, "cache", "/12"].iter().any(|word| body.contains(word)), "{path}: {body}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_answer_depends_on_settings_that_the_token_cannot_read() {
    let plain = eleven_of_twelve();
    let mut other = eleven_of_twelve();
    let settings = SchedulerConfiguration {
        algorithm: Algorithm::Spread,
        paused: true,
        system_jobs_preempt: true,
        ..SchedulerConfiguration::default()
    };
    Arc::make_mut(&mut other.region_info).scheduler = Some(settings);
    let access =
        TokenAccess { reads: ReadPermissions { nodes: true, ..ReadPermissions::default() }, ..TokenAccess::default() };
    let responses = call_every_route(&plain, &access).await;
    responses
        .iter()
        .zip_eq(&call_every_route(&other, &access).await)
        .for_each(|(plain, other)| assert_eq!(plain, other));
    assert!(responses.iter().all(|(path, _)| !path.contains("scheduler") && !path.contains("runs")));
    assert!(
        responses
            .iter()
            .any(|(path, body)| path == "/api/v1/plan" && body.contains("Your token is missing operator read"))
    );
}
