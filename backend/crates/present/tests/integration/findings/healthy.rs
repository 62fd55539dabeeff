//! Tests that a healthy cluster raises no finding.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec, service, system};
use plimsoll_cluster::model::{Affinity, Algorithm, Constraint, Deployment, DeploymentStatus, Job, JobKind};
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::api::{Finding, FindingKind, FindingsReport};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::DrainQuery;

use super::{findings_report, render_finding, state_after};
use crate::job_builders::{edit_job, pinned_to, with_distinct_hosts, with_group};
use crate::scenario::ScenarioSteps;
use crate::with_presenter;

#[test]
fn intended_temporary_or_minor_unevenness_raises_no_finding() {
    let cases: &[(&str, ScenarioSteps)] = &[
        ("even", |s| s),
        ("one allocation off", |s| s.run_job(service("extra", 2, 600), &["a", "b"])),
        ("two of four allocations together", |s| s.run_job(service("pair", 4, 100), &["a", "a", "b", "c"])),
        ("more allocations than nodes", |s| {
            s.run_job(service("many", 9, 10), &["a", "a", "a", "b", "b", "c", "c", "d", "d"])
        }),
        ("stacked on the only feasible node", |s| s.run_job(pinned_to(service("db", 3, 100), "a"), &["a"; 3])),
        ("stacked because of an affinity", |s| {
            let near = Affinity { rule: Constraint::new("${node.unique.name}", "=", "a"), weight: 100 };
            s.run_job(with_group(service("db", 3, 100), |group| group.affinities.push(near)), &["a"; 3])
        }),
        ("one on every node, by distinct_hosts", |s| {
            s.run_job(with_distinct_hosts(service("each", 4, 100)), &["a", "b", "c", "d"])
        }),
        ("a batch job", |s| s.run_job(Job { kind: JobKind::Batch, ..service("report", 8, 280) }, &["a"; 8])),
        ("binpack", |s| s.join(&["e", "f"]).edit_scheduler(|scheduler| scheduler.algorithm = Algorithm::Binpack)),
        ("three of four together under binpack", |s| {
            s.run_job(service("quad", 4, 100), &["a", "a", "a", "b"])
                .edit_scheduler(|scheduler| scheduler.algorithm = Algorithm::Binpack)
        }),
        ("an empty node in another pool", |s| s.join(&["e"]).edit_node("e", |node| node.pool = "spare".into())),
        ("an empty node in a datacenter that no job names", |s| {
            for job in ["api", "mail", "queue", "web"] {
                edit_job(&mut s.cluster, JobKey::new("default", job), |job| job.datacenters = vec!["dc1".into()]);
            }
            s.join(&["e"]).edit_node("e", |node| node.datacenter = "dc2".into())
        }),
        ("an ineligible node that still runs services", |s| s.mark_ineligible("d")),
        ("a system job at the default priority", |s| s.run_job(system("agent", 100), &["a", "b", "c", "d"])),
        ("preemption off, and no gap", |s| s.edit_scheduler(|scheduler| scheduler.system_jobs_preempt = false)),
        ("a violated constraint during a deployment", |s| {
            let key = JobKey::new("default", "gpu");
            s.cluster.put_deployment(Deployment {
                key,
                create_index: 1,
                status: DeploymentStatus::Active,
                ..Deployment::default()
            });
            s.run_job(pinned_to(service("gpu", 2, 100), "c"), &["a", "c"])
        }),
    ];
    for (name, steps) in cases {
        let FindingsReport { answer, findings, .. } = findings_report(&state_after(*steps));
        assert_eq!(
            (findings.iter().map(render_finding).join("\n"), answer.tone),
            (String::new(), Status::Good),
            "{name}"
        );
    }
}

/// The clusters are filled as Nomad would fill them, by sampling nodes. A headroom finding is allowed if a drain
/// what-if confirms it.
#[test]
fn undisturbed_clusters_raise_no_finding() {
    for (algorithm, seed) in [Algorithm::Spread, Algorithm::Binpack].into_iter().cartesian_product(0..150) {
        let spec = ClusterSpec { history: ClusterHistory::Undisturbed(algorithm), ..ClusterSpec::unbalanced(seed) };
        let state = region_state(spec.build());
        let is_confirmed = |finding: &Finding| {
            finding.kind == FindingKind::Headroom
                && with_presenter(&state, |presenter| presenter.drain_report(&DrainQuery::of(finding.nodes.clone())))
                    .unwrap()
                    .fits
                    == Some(false)
        };
        let unexpected = findings_report(&state)
            .findings
            .iter()
            .filter(|finding| !is_confirmed(finding))
            .map(render_finding)
            .join("\n");
        assert_eq!(unexpected, "", "{spec:?}");
    }
}
