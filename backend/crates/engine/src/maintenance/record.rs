//! Converts a maintenance to and from its record, the JSON in one Nomad Variable, and checks that a request will fit.

use itertools::Itertools;
use plimsoll_cluster::model::{Cluster, FenceWrite, WriteIndex};
use plimsoll_shared::domain::{Consent, MaintenanceOptions, MaintenanceRequest};
use serde::Deserialize;
use serde_json::Value;

use super::Maintenance;
use crate::run::JOURNAL_LIMIT;

/// The rest of a Variable is for the progress and the log.
const MAX_REQUEST_BYTES: usize = 36 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum UnreadableRecord {
    #[error("it is from a newer release (format {0}; this release reads up to {known})", known = Maintenance::FORMAT)]
    NewerFormat(u64),
    #[error("it is damaged")]
    Damaged,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidRequest {
    #[error("it is for the region {requested}, but this region is {actual}; preview it again")]
    Region { requested: String, actual: String },
    #[error("it names no node")]
    Empty,
    #[error(
        "it is too large: it may name {} nodes, or fewer with long names; take one pool or zone at a time",
        MaintenanceRequest::MAX_NODES
    )]
    TooLarge,
    #[error("it names {0} twice")]
    Repeated(String),
    #[error("this cluster has no node {0} with that ID; preview it again")]
    UnknownNode(String),
    #[error("the risk {0} is never accepted for every allocation; name the job with allow")]
    OnlyByName(Consent),
    #[error("parallel must be a number from 1 to {}", MaintenanceOptions::MAX_PARALLEL)]
    Parallel,
    #[error("the reason may have at most {} characters", MaintenanceOptions::MAX_REASON_LENGTH)]
    LongReason,
}

/// A request arrives from a browser or a script, so nothing in it is trusted.
pub fn check_request(request: &MaintenanceRequest, cluster: &Cluster) -> Result<(), InvalidRequest> {
    let MaintenanceRequest { region, nodes, options } = request;
    if *region != cluster.region_info.region {
        return Err(InvalidRequest::Region { requested: region.clone(), actual: cluster.region_info.region.clone() });
    } else if nodes.is_empty() {
        return Err(InvalidRequest::Empty);
    } else if let Some(node) = nodes.iter().duplicates_by(|node| &node.id).next() {
        return Err(InvalidRequest::Repeated(node.name.clone()));
    }
    match nodes.iter().find(|named| cluster.nodes.get(&named.id).is_none_or(|node| node.name != named.name)) {
        Some(named) => Err(InvalidRequest::UnknownNode(named.name.clone())),
        None => check_size(request).and_then(|()| check_options(options)),
    }
}

pub(super) fn check_size(request: &MaintenanceRequest) -> Result<(), InvalidRequest> {
    let bytes = serde_json::to_vec(request).map_or(usize::MAX, |json| json.len());
    let fits = request.nodes.len() <= MaintenanceRequest::MAX_NODES && bytes <= MAX_REQUEST_BYTES;
    fits.then_some(()).ok_or(InvalidRequest::TooLarge)
}

pub(super) fn check_options(options: &MaintenanceOptions) -> Result<(), InvalidRequest> {
    match options.accept.iter().find(|risk| !risk.is_plan_wide()) {
        Some(risk) => Err(InvalidRequest::OnlyByName(*risk)),
        None if !(1..=MaintenanceOptions::MAX_PARALLEL).contains(&options.parallel) => Err(InvalidRequest::Parallel),
        None if options.reason.chars().count() > MaintenanceOptions::MAX_REASON_LENGTH => {
            Err(InvalidRequest::LongReason)
        }
        None => Ok(()),
    }
}

impl Maintenance {
    /// Drops the oldest log lines until the record fits in a Variable.
    pub fn to_record(&mut self) -> String {
        loop {
            let text = serde_json::to_string(self).unwrap_or_default();
            if text.len() <= JOURNAL_LIMIT || self.log.is_empty() {
                return text;
            }
            self.drop_oldest_log_lines(self.log.len().div_ceil(4));
        }
    }

    pub fn from_record(text: &str, written: WriteIndex) -> Result<Self, UnreadableRecord> {
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        if let Some(format) = json["format"].as_u64().filter(|format| *format > u64::from(Self::FORMAT)) {
            return Err(UnreadableRecord::NewerFormat(format));
        }
        let mut maintenance = Self::deserialize(&json).map_err(|_| UnreadableRecord::Damaged)?;
        let in_round = maintenance.round_nodes().map(|entry| &entry.index);
        let finished = [&maintenance.done, &maintenance.skipped, &maintenance.kept_ineligible].into_iter().flatten();
        if in_round.chain(finished).any(|index| *index >= maintenance.request.nodes.len()) {
            return Err(UnreadableRecord::Damaged);
        }
        // A Variable cannot contain its own index, which shows that a later event on a node can be the intended write.
        for entry in maintenance.round.iter_mut().flat_map(|round| &mut round.nodes) {
            if entry.eligibility_write == Some(FenceWrite::Intended(None)) {
                entry.eligibility_write = Some(FenceWrite::Intended(Some(written)));
            }
        }
        Ok(maintenance)
    }
}
