//! Search: finds nodes, jobs and allocations by part of their name, or by an ID prefix.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Job, Node};
use plimsoll_shared::api::{LinkTarget, SearchHit, SearchResults};
use plimsoll_shared::ids::JobKey;

use super::cells::status_label;
use crate::Presenter;

const MAX_HITS: usize = 12;
/// A shorter ID prefix would often match by chance.
const MIN_ID_PREFIX_LENGTH: usize = 4;

#[derive(Clone, Copy)]
enum Matched<'a> {
    Node(&'a Node),
    Job(&'a Job),
    FinishedJob(&'a JobKey),
    Alloc(&'a Alloc),
}

/// How well a name matches the search text, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MatchQuality {
    Exact,
    Prefix,
    Substring,
}

/// The sort key of a search result. Lower is better, and earlier fields matter more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank<'a> {
    /// Allocations are numerous and contain their job's name, so they come last unless they match exactly.
    is_inexact_alloc: bool,
    quality: MatchQuality,
    /// Nodes come first, then jobs, stopped and finished jobs, live allocations and other allocations.
    kind_order: usize,
    name_length: usize,
    name: &'a str,
}

impl<'a> Rank<'a> {
    fn new(quality: MatchQuality, kind_order: usize, name: &'a str) -> Self {
        Self { is_inexact_alloc: false, quality, kind_order, name_length: name.len(), name }
    }
}

impl Presenter<'_> {
    /// Returns the best matches. Every word must match, ignoring case.
    pub fn search(&self, input: &str) -> SearchResults {
        let cluster = self.cluster();
        let input = input.trim().to_lowercase();
        let words = input.split_whitespace().collect_vec();
        let match_quality = |name: &str, label: &str, id: &str| match (name.to_lowercase(), label.to_lowercase()) {
            _ if words.is_empty() => None,
            (name, label) if name == input || label == input || id == input => Some(MatchQuality::Exact),
            (name, _) if name.starts_with(&input) => Some(MatchQuality::Prefix),
            _ if input.len() >= MIN_ID_PREFIX_LENGTH && id.starts_with(&input) => Some(MatchQuality::Prefix),
            (_, label) => words.iter().all(|word| label.contains(word)).then_some(MatchQuality::Substring),
        };
        let nodes = cluster.nodes.values().filter(|_| self.audience.reads.nodes).filter_map(|node| {
            let quality = match_quality(&node.name, &node.name, node.id.as_str())?;
            Some((Rank::new(quality, 0, &node.name), Matched::Node(node)))
        });
        // `default/web` matches too, but the name of the default namespace alone would match every job in it.
        let qualified = |key: &JobKey, name: &str| match input.contains('/') {
            true => format!("{}/{name}", key.namespace),
            false => key.qualify(name),
        };
        let job_quality = |key: &JobKey, name: &str| match_quality(name, &qualified(key, name), "");
        let finished = self
            .finished_jobs()
            .into_iter()
            .filter_map(|key| Some((Rank::new(job_quality(key, &key.job)?, 2, &key.job), Matched::FinishedJob(key))));
        let jobs = cluster.jobs.values().filter(|job| self.audience.sees(&job.key)).filter_map(|job| {
            let names = [&*job.key.job].into_iter().chain(job.name.as_deref());
            let quality = names.filter_map(|name| job_quality(&job.key, name)).min()?;
            Some((Rank::new(quality, if job.stopped { 2 } else { 1 }, &job.key.job), Matched::Job(job)))
        });
        let allocs = cluster.allocs().filter(|alloc| self.audience.sees(&alloc.key)).filter_map(|alloc| {
            let quality = match_quality(&alloc.name, &qualified(&alloc.key, &alloc.name), alloc.id.as_str())?;
            let rank = Rank::new(quality, if alloc.is_live() { 3 } else { 4 }, &alloc.name);
            Some((Rank { is_inexact_alloc: quality != MatchQuality::Exact, ..rank }, Matched::Alloc(alloc)))
        });
        let found = nodes.chain(jobs).chain(finished).chain(allocs).collect_vec();
        let best = found.iter().k_smallest_by_key(MAX_HITS, |(rank, _)| *rank);
        SearchResults { hits: best.map(|(_, found)| self.search_hit(*found)).collect(), matches: found.len() }
    }

    fn search_hit(&self, found: Matched) -> SearchHit {
        let (name, detail, to) = match found {
            Matched::Node(node) => {
                let detail = format!(
                    "{} · {} · {}",
                    self.cluster().scheduling_status(node).into_str(),
                    node.datacenter,
                    node.id.short()
                );
                (node.name.clone(), detail, LinkTarget::Node(node.name.clone()))
            }
            Matched::Job(job) => {
                let details = [job.name.as_deref(), Some(job.kind.as_str()), job.stopped.then_some("stopped")];
                (job.key.to_string(), details.into_iter().flatten().join(" · "), LinkTarget::Job(job.key.clone()))
            }
            Matched::FinishedJob(key) => (key.to_string(), "batch · finished".to_owned(), LinkTarget::Job(key.clone())),
            Matched::Alloc(alloc) => {
                let node = self.cluster().node_name(&alloc.node);
                let detail = format!("{} on {node} · {}", status_label(alloc), alloc.id.short());
                (alloc.label(), detail, LinkTarget::Alloc(alloc.id.clone()))
            }
        };
        SearchHit { name, detail, to }
    }
}
