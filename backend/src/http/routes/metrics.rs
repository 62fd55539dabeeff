//! `GET /metrics`, for Prometheus. To limit the number of series, no label names a node or an allocation, and the
//! numbers of jobs and pools are capped.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{Uri, header};
use axum::response::IntoResponse;
use itertools::Itertools;
use plimsoll_cluster::balance::imbalance;
use plimsoll_cluster::model::{Cluster, Job, JobKind, Resources};
use plimsoll_engine::findings::{Outage, service_outages, skipped_nodes};
use plimsoll_engine::run::{PauseReason, Run};
use plimsoll_engine::state::RegionState;
use plimsoll_present::{Audience, NodeListing, Presenter, maintenance_report};
use plimsoll_shared::api::{FindingKind, JobCoverage, MaintenanceState, Severity};
use plimsoll_shared::domain::Outcome;
use prometheus::{GaugeVec, IntCounterVec, Opts, Registry, Result, TEXT_FORMAT, TextEncoder};
use serde::Serialize;
use strum::{VariantArray, VariantNames};

use crate::heap;
use crate::http::app::App;
use crate::http::caller::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::requested_region;
use crate::http::workers::WorkerPool;

/// If there are more jobs than this, the jobs in the worst state are kept.
const MAX_JOBS: usize = 500;
const MAX_POOLS: usize = 100;
/// The job's label is `nomad_job`, because Prometheus uses `job` itself.
const JOB_LABELS: [&str; 4] = ["region", "namespace", "nomad_job", "type"];

const RUN_STATES: [&str; 7] = ["running", "stepping", "paused", "done", "halted", "stopped", "interrupted"];

/// A gauge's name, its help text, and how to get its value.
type CoverageGauge = (&'static str, &'static str, fn(&JobCoverage) -> usize);

const COVERAGE_GAUGES: [CoverageGauge; 9] = [
    ("covered", "Nodes on which the job runs, or for sysbatch, has completed.", |job| job.covered),
    ("expected", "Ready and eligible nodes that should have the job.", |job| job.expected),
    ("missing", "Expected nodes that the job is missing from.", JobCoverage::missing),
    ("starting", "Missing nodes on which the job is still given time to start.", |job| job.starting),
    ("doubtful", "Missing nodes that might be excluded by a rule that could not be checked.", |job| job.doubtful),
    ("unavailable", "Nodes without the job that are down, draining or ineligible.", |job| job.unavailable),
    ("excluded", "Nodes that the job's datacenters, pool or constraints rule out.", |job| job.excluded),
    ("outdated", "Covered nodes that run an older version.", |job| job.outdated),
    ("at_risk", "Covered nodes on which the job could not be placed again.", |job| job.at_risk),
];

/// Responds even before the cluster has been read, so that an alert can tell missing data from a dead server.
pub async fn metrics(
    State(app): State<Arc<App>>,
    Caller { audience, .. }: Caller,
    uri: Uri,
) -> ApiResult<impl IntoResponse> {
    let region = app.region(requested_region(&uri).as_deref())?.region;
    let clock = app.clock;
    let text = app.workers.run(WorkerPool::Views, move |plan_options| {
        let state = RegionState { now: clock.now(), ..region.state() };
        let state = audience.restrict(&state);
        let presenter = Presenter::new(&state, &audience, plan_options);
        let scrape = Scrape(Registry::new_custom(Some("plimsoll".to_owned()), None)?);
        scrape.add_mirror(&state, presenter.as_ref())?;
        scrape.add_heap()?;
        scrape.add_webhooks(&state)?;
        if let Some(presenter) = &presenter {
            // A run that could not be read must not count as zero.
            if audience.reads.runs && state.journal_read_error.is_none() {
                scrape.add_runs(&state)?;
            }
            scrape.add_fences_and_pins(&state, presenter.cluster())?;
            scrape.add_findings(presenter)?;
            scrape.add_outages(&state, presenter.cluster(), &audience)?;
            scrape.add_coverage(presenter)?;
            scrape.add_imbalance(presenter)?;
        }
        TextEncoder.encode_to_string(&scrape.0.gather())
    });
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text.await?.map_err(ApiError::internal)?))
}

/// The metrics of one scrape. Each scrape has a new registry, so that a removed job leaves no series behind.
struct Scrape(Registry);

impl Scrape {
    fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<impl Fn(&[&str], f64) -> Result<()> + use<>> {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(gauge.clone()))?;
        Ok(move |labels: &[&str], value| gauge.get_metric_with_label_values(labels).map(|series| series.set(value)))
    }

    fn add_mirror(&self, state: &RegionState, presenter: Option<&Presenter>) -> Result<()> {
        let region = [state.region.as_str()];
        let set = |name, help, value| self.gauge(name, help, &["region"])?(&region, value);
        let is_complete = presenter.is_some_and(|presenter| presenter.cluster().is_complete());
        set("mirror_current", "1 while Nomad answers.", state.sync_status.is_current().into())?;
        set("mirror_complete", "1 if the token sees everything, and all of it could be read.", is_complete.into())?;
        state.confirmed_at.map_or(Ok(()), |at| {
            let age = state.now.since(at).as_secs_f64();
            set("mirror_age_seconds", "Time since Nomad last confirmed that the data is current.", age)
        })
    }

    fn add_heap(&self) -> Result<()> {
        let gauge =
            self.gauge("heap_allocated_bytes", "The memory that this process has allocated and not freed.", &[])?;
        heap::allocated_bytes().map_or(Ok(()), |bytes| gauge(&[], bytes as f64))
    }

    fn counter(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
        let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(counter.clone())).map(|()| counter)
    }

    fn add_webhooks(&self, state: &RegionState) -> Result<()> {
        let labels = ["region", "webhook"];
        let sent = self.counter("notifications_sent_total", "Messages that the webhook has accepted.", &labels)?;
        let failed =
            self.counter("notifications_failed_total", "Attempts to deliver a message that failed.", &labels)?;
        let failing = self.gauge("notifications_failing", "1 if the last attempt has failed.", &labels)?;
        for (number, status) in &state.webhooks {
            let labels = [&*state.region, &number.to_string()];
            sent.get_metric_with_label_values(&labels)?.inc_by(status.sent);
            failed.get_metric_with_label_values(&labels)?.inc_by(status.failed_attempts);
            failing(&labels, status.is_failing.into())?;
        }
        Ok(())
    }

    fn add_runs(&self, state: &RegionState) -> Result<()> {
        let labels = ["region", "state"];
        let runs = self.gauge("runs", "The runs whose journals are kept.", &labels)?;
        let counts = state.runs.values().counts_by(|run| run_state(run));
        for name in RUN_STATES {
            runs(&[&state.region, name], counts.get(name).copied().unwrap_or(0) as f64)?;
        }
        let help = "When the latest run with this outcome ended.";
        let last_ended = self.gauge("run_last_ended_timestamp_seconds", help, &labels)?;
        for run in state.runs.values().filter(|run| run.is_over()).sorted_by_key(|run| run.since) {
            last_ended(&[&state.region, run_state(run)], run.since.0 as f64 / 1_000.0)?;
        }
        let maintenances = self.gauge("maintenances", "The drains and maintenances that are on record.", &labels)?;
        let states =
            state.maintenances.values().map(|each| maintenance_report(each, None, state.now).state).collect_vec();
        MaintenanceState::VARIANTS.iter().try_for_each(|wanted| {
            let count = states.iter().filter(|state| *state == wanted).count();
            maintenances(&[&state.region, &label(wanted)], count as f64)
        })
    }

    fn add_fences_and_pins(&self, state: &RegionState, cluster: &Cluster) -> Result<()> {
        let set = |name, help, count: usize| self.gauge(name, help, &["region"])?(&[&state.region], count as f64);
        // Only a run's journal tells a fence from any other ineligible node.
        if state.journal_read_error.is_none() {
            let fenced = cluster.fenced_nodes().count();
            set("fenced_nodes", "Nodes that a run has made ineligible.", fenced)?;
            let leftover = if state.fence_overdue { fenced } else { 0 };
            set("leftover_fenced_nodes", "Nodes that have been fenced for longer than a move takes.", leftover)?;
        }
        set(
            "pinned_jobs",
            "Jobs that have the temporary version of a start-first move.",
            cluster.pinned_jobs().count(),
        )?;
        set("leftover_pins", "Jobs that an interrupted start-first move has left pinned.", state.leftover_pins.len())
    }

    fn add_findings(&self, presenter: &Presenter) -> Result<()> {
        let gauge = self.gauge("findings", "The findings on the overview.", &["region", "kind", "severity"])?;
        let report = presenter.findings();
        let counts = report.findings.iter().counts_by(|finding| (finding.kind, finding.severity.into_str()));
        // Usage is measured only while a page shows it, so the findings about it would come and go with the viewers.
        let kinds = FindingKind::VARIANTS
            .iter()
            .filter(|kind| !matches!(kind, FindingKind::HotNode | FindingKind::SuspectUsage));
        kinds.cartesian_product(Severity::VARIANTS).try_for_each(|(kind, severity)| {
            gauge(
                &[&report.region, kind.into_str(), severity],
                counts.get(&(*kind, *severity)).copied().unwrap_or(0) as f64,
            )
        })
    }

    fn add_outages(&self, state: &RegionState, cluster: &Cluster, audience: &Audience) -> Result<()> {
        let outages = service_outages(cluster, state.now).into_iter();
        let down = outages.filter(|(job, outage)| *outage == Outage::Down && audience.sees(job)).collect_vec();
        let help = "Services with a group that has no working allocation.";
        self.gauge("services_down", help, &["region"])?(&[&state.region], down.len() as f64)?;
        let gauge = self.gauge("service_down", "1 for each service that is down.", &JOB_LABELS[..3])?;
        down.iter().take(MAX_JOBS).try_for_each(|(key, _)| gauge(&[&state.region, &key.namespace, &key.job], 1.0))
    }

    fn add_coverage(&self, presenter: &Presenter) -> Result<()> {
        let report = presenter.coverage_report(NodeListing::None);
        let jobs = report.jobs.iter().chain(&report.sysbatch);
        let omitted = jobs.clone().count().saturating_sub(MAX_JOBS);
        let help = "Jobs left out of these metrics, since there are too many.";
        self.gauge("coverage_omitted_jobs", help, &["region"])?(&[&report.region], omitted as f64)?;

        let counts = COVERAGE_GAUGES.iter().map(|(name, help, count)| {
            self.gauge(&format!("coverage_{name}_nodes"), help, &JOB_LABELS).map(|gauge| (gauge, count))
        });
        let counts = counts.collect::<Result<Vec<_>>>()?;
        let help = "Missing nodes that have this kind of reason. A node may have several.";
        let by_reason =
            self.gauge("coverage_missing_nodes_by_reason", help, &[&JOB_LABELS[..], &["reason"]].concat())?;
        let help = "Nodes on which a sysbatch launch of the last hour has no allocation, although it should.";
        let skipped = self.gauge("coverage_skipped_nodes", help, &JOB_LABELS)?;
        for summary in jobs.take(MAX_JOBS) {
            let job = presenter.cluster().jobs.get(&summary.key);
            let Some((job, coverage)) = job.zip(presenter.analysis().coverage(&summary.key)) else { continue };
            // Each launch of a periodic job has an ID of its own, and would be a new series.
            let parent = Job::root_key(job);
            let labels = [&report.region, &*parent.namespace, &*parent.job, job.kind.as_str()];
            counts.iter().try_for_each(|(gauge, count)| gauge(&labels, count(summary) as f64))?;
            for (kind, nodes) in presenter.missing_by_reason(job, coverage) {
                by_reason(&[&labels[..], &[&*label(kind)]].concat(), nodes as f64)?;
            }
            if job.kind == JobKind::Sysbatch {
                skipped(&labels, skipped_nodes(presenter.cluster(), job, coverage, presenter.as_of()) as f64)?;
            }
        }
        Ok(())
    }

    fn add_imbalance(&self, presenter: &Presenter) -> Result<()> {
        let help = "The largest distance of a node's allocated share from the average of its pool.";
        let gauge = self.gauge("pool_imbalance_ratio", help, &["region", "pool", "resource"])?;
        let set = |resource, amount: fn(Resources) -> i64| {
            let mut pools = imbalance(presenter.analysis(), amount).into_iter().take(MAX_POOLS);
            pools.try_for_each(|(pool, ratio)| gauge(&[&presenter.cluster().region_info.region, pool, resource], ratio))
        };
        set("cpu", |size| size.cpu).and(set("memory", |size| size.memory))
    }
}

fn run_state(run: &Run) -> &'static str {
    let outcome = run.ending.as_ref().filter(|_| run.is_over()).map(|ending| ending.outcome);
    match (outcome, run.pause.as_ref().filter(|_| run.is_paused())) {
        (Some(Outcome::Done), _) => "done",
        (Some(Outcome::Halted), _) => "halted",
        (Some(Outcome::Stopped), _) => "stopped",
        (Some(Outcome::Interrupted), _) => "interrupted",
        (None, Some(pause)) if pause.cause == PauseReason::Step => "stepping",
        (None, Some(_)) => "paused",
        (None, None) => "running",
    }
}

/// An enum's variant, by the name that it has in the API.
fn label(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}
