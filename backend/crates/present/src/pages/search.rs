//! Search: finds nodes, jobs and allocations by part of their name, or by an ID prefix.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Job, Node};
use plimsoll_shared::api::{LinkTarget, SearchHit, SearchResults};

use super::cells::status_label;
use crate::Presenter;

const MAX_HITS: usize = 12;
/// A shorter ID prefix would often match by chance.
const MIN_ID_PREFIX_LENGTH: usize = 4;

#[derive(Clone, Copy)]
enum Matched<'a> {
    Node(&'a Node),
    Job(&'a Job),
    Alloc(&'a Alloc),
}

/// How well a name matches the search text, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MatchQuality {
    Exact,
    Prefix,
    Substring,
}

impl Presenter<'_> {
    /// Returns the best matches. Every word must match, ignoring case.
    pub fn search(&self, typed: &str) -> SearchResults {
        let cluster = self.cluster();
        let typed = typed.trim().to_lowercase();
        let words = typed.split_whitespace().collect_vec();
        let likeness = |name: &str, label: &str, id: &str| match (name.to_lowercase(), label.to_lowercase()) {
            _ if words.is_empty() => None,
            (name, label) if name == typed || label == typed || id == typed => Some(MatchQuality::Exact),
            (name, _) if name.starts_with(&typed) => Some(MatchQuality::Prefix),
            _ if typed.len() >= MIN_ID_PREFIX_LENGTH && id.starts_with(&typed) => Some(MatchQuality::Prefix),
            (_, label) => words.iter().all(|word| label.contains(word)).then_some(MatchQuality::Substring),
        };
        let nodes = cluster.nodes.values().filter(|_| self.audience.reads.nodes).filter_map(|node| {
            let rank = (likeness(&node.name, &node.name, node.id.as_str())?, 0);
            Some(((false, rank, node.name.as_str()), Matched::Node(node)))
        });
        let jobs = cluster.jobs.values().filter(|job| self.audience.sees(&job.key)).filter_map(|job| {
            let rank = (likeness(&job.key.job, &job.key.to_string(), "")?, 1 + usize::from(job.stopped));
            Some(((false, rank, &*job.key.job), Matched::Job(job)))
        });
        let allocs = cluster.allocs().filter(|alloc| self.audience.sees(&alloc.key)).filter_map(|alloc| {
            let likeness = likeness(&alloc.name, &alloc.label(), alloc.id.as_str())?;
            // Allocations are numerous and contain their job's name, so they rank below nodes and jobs.
            let yields = likeness > MatchQuality::Exact;
            Some(((yields, (likeness, 3 + usize::from(!alloc.is_live())), alloc.name.as_str()), Matched::Alloc(alloc)))
        });
        let found = nodes.chain(jobs).chain(allocs).collect_vec();
        let best =
            found.iter().k_smallest_by_key(MAX_HITS, |((yields, rank, name), _)| (*yields, *rank, name.len(), *name));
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
                let detail = format!("{}{}", job.kind.as_str(), if job.stopped { " · stopped" } else { "" });
                (job.key.to_string(), detail, LinkTarget::Job(job.key.clone()))
            }
            Matched::Alloc(alloc) => {
                let node = self.cluster().node_name(&alloc.node);
                let detail = format!("{} on {node} · {}", status_label(alloc), alloc.id.short());
                (alloc.label(), detail, LinkTarget::Alloc(alloc.id.clone()))
            }
        };
        SearchHit { name, detail, to }
    }
}
