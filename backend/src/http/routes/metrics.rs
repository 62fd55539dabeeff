//! `GET /metrics`, for Prometheus. To limit the number of series, no label names a node or an allocation, and the
//! numbers of jobs and pools are capped.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{Uri, header};
use axum::response::IntoResponse;
use plimsoll_cluster::balance::imbalance;
use plimsoll_cluster::model::{Job, Resources};
use plimsoll_engine::state::RegionState;
use plimsoll_present::{NodeListing, Presenter};
use plimsoll_shared::api::JobCoverage;
use prometheus::{GaugeVec, Opts, Registry, Result, TEXT_FORMAT, TextEncoder};

use crate::http::app::App;
use crate::http::caller::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::requested_region;
use crate::http::workers::Pool;

/// If there are more jobs than this, the jobs in the worst state are kept.
const MAX_JOBS: usize = 500;
const MAX_POOLS: usize = 100;
/// The job's label is `nomad_job`, because Prometheus uses `job` itself.
const JOB_LABELS: [&str; 4] = ["region", "namespace", "nomad_job", "type"];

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
    let text = app.run_blocking(Pool::Views, move |app| {
        let state = RegionState { now: app.clock.now(), ..region.state() };
        let state = audience.restrict(&state);
        let presenter = Presenter::new(&state, &audience, &app.plan_options);
        let scrape = Scrape(Registry::new_custom(Some("plimsoll".to_owned()), None)?);
        scrape.add_mirror(&state, presenter.as_ref())?;
        if let Some(presenter) = &presenter {
            scrape.add_pins(&state)?;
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

    fn add_pins(&self, state: &RegionState) -> Result<()> {
        let help = "Jobs that an interrupted start-first move has left pinned.";
        self.gauge("leftover_pins", help, &["region"])?(&[&state.region], state.leftover_pins.len() as f64)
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
        for summary in jobs.take(MAX_JOBS) {
            let job = presenter.cluster().jobs.get(&summary.key);
            let Some((job, coverage)) = job.zip(presenter.analysis().coverage(&summary.key)) else { continue };
            // Each launch of a periodic job has an ID of its own, and would be a new series.
            let parent = Job::root_key(job);
            let labels = [&report.region, &*parent.namespace, &*parent.job, job.kind.as_str()];
            counts.iter().try_for_each(|(gauge, count)| gauge(&labels, count(summary) as f64))?;
            for (kind, nodes) in presenter.missing_by_reason(job, coverage) {
                let kind = serde_json::json!(kind);
                by_reason(&[&labels[..], &[kind.as_str().unwrap_or_default()]].concat(), nodes as f64)?;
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
