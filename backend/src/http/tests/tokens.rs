//! Tests of what each route returns to a Nomad token with limited permissions.

use std::collections::BTreeSet;

use async_trait::async_trait;
use plimsoll_cluster::model::{Algorithm, Scheduler};
use plimsoll_nomad::{self, Bearer, Secret};
use plimsoll_runtime::bearers::Authority;
use plimsoll_shared::api::Reads;

use super::*;

const TOKEN: (&str, &str) = ("x-nomad-token", "00000000-0000-4000-8000-000000000000");

/// A validator that accepts every token, with the same permissions.
struct Accepting(Bearer);

#[async_trait]
impl Authority for Accepting {
    async fn has_acls(&self) -> plimsoll_nomad::Result<bool> {
        Ok(true)
    }

    async fn rule(
        &self,
        _: &Secret,
        _: BTreeSet<String>,
        _: Option<&Bearer>,
    ) -> plimsoll_nomad::Result<Option<Bearer>> {
        Ok(Some(self.0.clone()))
    }
}

/// Returns the path and the response body of every route that does not refuse the token with 403.
async fn walk(cluster: &Cluster, bearer: &Bearer) -> Vec<(String, String)> {
    let regions = |settings: &_| Regions::of_demo(cluster.clone(), settings).with_authority(Accepting(bearer.clone()));
    let (app, mut answers) = (app_of(Role::Stranger, keys(), site(), regions), Vec::new());
    for route in routes::all().iter().filter(|route| route.need != Need::Nothing) {
        let line = (example(route).replace("/view", "/view?link=/").replace("/search", "/search?q=e"))
            .replace("/allocations/id", "/allocations/autoscaler-0");
        let response = send(&app, &line, &[TOKEN], &Value::Null).await;
        answers.extend((response.status() != 403).then(|| (route.path.to_owned(), response.body().to_string())));
    }
    answers
}

#[tokio::test(start_paused = true)]
async fn a_token_that_cannot_read_nodes_gets_only_its_own_allocations() {
    let open = [
        "/api/v1/allocations/{id}",
        "/api/v1/search",
        "/badge/{namespace}/{*file}",
        "/api/v1/session",
        "/api/v1/view",
        "/api/v1/live",
    ];
    for (namespaces, hidden) in [(vec![], "node-"), (vec!["default".to_owned()], "node-12")] {
        let (namespaces, reads) = (Some(namespaces.into_iter().collect()), Reads { nodes: false, ..Reads::ALL });
        let answers =
            walk(&eleven_of_twelve(), &Bearer { namespaces, reads, may_operate: true, ..Bearer::default() }).await;
        assert_eq!(answers.iter().map(|(path, _)| path).collect_vec(), open);
        for (path, body) in answers {
            assert!(![hidden, "cache", "/12"].iter().any(|word| body.contains(word)), "{path}: {body}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_answer_depends_on_settings_that_the_token_cannot_read() {
    let (plain, mut other) = (eleven_of_twelve(), eleven_of_twelve());
    let settings =
        Scheduler { algorithm: Algorithm::Spread, paused: true, system_jobs_preempt: true, ..Scheduler::default() };
    Arc::make_mut(&mut other.facts).scheduler = Some(settings);
    let bearer = Bearer { reads: Reads { nodes: true, ..Reads::default() }, ..Bearer::default() };
    let answers = walk(&plain, &bearer).await;
    answers.iter().zip_eq(&walk(&other, &bearer).await).for_each(|(plain, other)| assert_eq!(plain, other));
    assert!(answers.iter().all(|(path, _)| !path.contains("scheduler") && !path.contains("runs")));
    assert!(
        answers.iter().any(|(path, body)| path == "/api/v1/plan" && body.contains("Your token lacks operator read"))
    );
}
