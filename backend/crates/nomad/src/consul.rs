//! Reads the health checks that Consul runs for allocations. Nomad does not report their results.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::health::{CheckProvider, HealthProblem};
use plimsoll_shared::ids::AllocId;
use reqwest::StatusCode;

use crate::connection::clean_env_value;
use crate::url_secrets::strip_url_secrets;
use crate::wire::wire;
use crate::{Connection, json};

const CONSUL_TIMEOUT: Duration = Duration::from_secs(3);
/// The allocation IDs are part of the URL, whose length is limited.
const MAX_ALLOCS_PER_REQUEST: usize = 32;
/// The ID of each service that Nomad registers starts with this prefix, followed by the allocation ID.
const SERVICE_PREFIX: &str = "_nomad-task-";

wire! {
    /// A Consul health check. Its output is not decoded, because it can contain anything the service returned.
    struct Check {
        node: String,
        status: String,
        #[serde(rename = "ServiceID")]
        service_id: String,
    }
}

pub struct ConsulClient {
    connection: Connection,
    /// The Consul Enterprise query parameters `ns` and `partition`, if they are set.
    scope: Vec<(&'static str, String)>,
}

impl ConsulClient {
    pub fn from_env() -> anyhow::Result<Option<Self>> {
        let lookup = |name: &str| std::env::var(name).ok();
        let scope = [("ns", "CONSUL_NAMESPACE"), ("partition", "CONSUL_PARTITION")];
        let scope = scope
            .into_iter()
            .filter_map(|(parameter, name)| Some((parameter, clean_env_value(lookup(name))?)))
            .collect();
        Ok(Connection::for_consul(lookup)?.map(|connection| Self { connection, scope }))
    }

    /// Returns a problem for each allocation whose checks do not all pass. Checks are matched by service ID, because
    /// a service name can contain interpolated variables.
    pub(crate) async fn check_problems(
        &self,
        datacenter: Option<&str>,
        allocs: &[&AllocId],
    ) -> HashMap<AllocId, HealthProblem> {
        let mut problems = HashMap::new();
        for chunk in allocs.chunks(MAX_ALLOCS_PER_REQUEST) {
            let checks = self.checks(datacenter, chunk).await;
            problems.extend(chunk.iter().filter_map(|id| {
                let problem = checks.as_ref().map_or_else(
                    |reason| Some(HealthProblem::ChecksUnknown(reason.clone())),
                    |checks| check_problem(id, checks),
                );
                Some((AllocId::clone(id), problem?))
            }));
        }
        problems
    }

    /// Fetches the allocations' checks, and all critical node-level checks. The error is a message for the user.
    async fn checks(&self, datacenter: Option<&str>, allocs: &[&AllocId]) -> Result<Vec<Check>, String> {
        let ids = allocs.iter().map(|id| {
            id.as_str().replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', ".")
        });
        let filter = format!(
            r#"ServiceID matches "{SERVICE_PREFIX}({})" or (ServiceID == "" and Status == "critical")"#,
            ids.format("|")
        );
        let clients = self.connection.http_clients();
        let address = &self.connection.addresses[0];
        let (http, base) = &clients.per_address[0];
        let mut request = http.get(format!("{base}v1/health/state/any")).timeout(CONSUL_TIMEOUT).query(&self.scope);
        request = request.query(&[("filter", Some(filter.as_str())), ("dc", datacenter)]);
        if let Some(token) = clients.token() {
            request = request.header("X-Consul-Token", token);
        }
        if let Some((user, password)) = &address.basic_auth {
            request = request.basic_auth(user, password.as_ref());
        }
        let no_answer = |error: reqwest::Error| {
            let cause = anyhow::Error::from(error.without_url());
            format!(
                "Consul at {} gave no answer: {}; check CONSUL_HTTP_ADDR",
                address.display,
                strip_url_secrets(&cause.root_cause().to_string())
            )
        };
        let response = request.send().await.map_err(no_answer)?;
        match response.status() {
            StatusCode::OK => json::read(&response.bytes().await.map_err(no_answer)?).map_err(|_| {
                format!("the server at {} does not look like Consul; check CONSUL_HTTP_ADDR", address.display)
            }),
            StatusCode::FORBIDDEN => Err("Consul denied permission; check CONSUL_HTTP_TOKEN".to_owned()),
            status => Err(format!("Consul at {} answered {}", address.display, status.as_u16())),
        }
    }
}

fn check_problem(alloc: &AllocId, checks: &[Check]) -> Option<HealthProblem> {
    let service = format!("{SERVICE_PREFIX}{alloc}");
    let alloc_checks = checks.iter().filter(|check| check.service_id.starts_with(&service)).collect_vec();
    let Some(node) = alloc_checks.first().map(|check| &check.node) else {
        // Consul silently omits the checks that a token may not read.
        let reason = "Consul returned no checks; check that CONSUL_HTTP_TOKEN has node read and service read";
        return Some(HealthProblem::ChecksUnknown(reason.to_owned()));
    };
    let node_checks = checks.iter().filter(|check| check.service_id.is_empty() && check.node == *node);
    alloc_checks
        .iter()
        .copied()
        .chain(node_checks)
        .any(|check| check.status != "passing")
        .then_some(HealthProblem::CheckFails(CheckProvider::Consul))
}
