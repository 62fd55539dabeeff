//! Search: finds nodes, jobs and allocations by part of their name, or by an ID prefix.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Job, Node};
use plimsoll_shared::api::{Destination, Hit, Hits};

use super::cells::status;
use crate::Presenter;

const SHOWN: usize = 12;
/// A shorter ID prefix would often match by chance.
const SHORTEST_ID: usize = 4;

#[derive(Clone, Copy)]
enum Found<'a> {
    Node(&'a Node),
    Job(&'a Job),
    Alloc(&'a Alloc),
}

/// How well a name matches the search text, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Whole,
    Start,
    Part,
}

impl Presenter<'_> {
    /// Returns the best matches. Every word must match, ignoring case.
    pub fn search(&self, typed: &str) -> Hits {
        let (cluster, typed) = (self.cluster(), typed.trim().to_lowercase());
        let words = typed.split_whitespace().collect_vec();
        let likeness = |name: &str, label: &str, id: &str| match (name.to_lowercase(), label.to_lowercase()) {
            _ if words.is_empty() => None,
            (name, label) if name == typed || label == typed || id == typed => Some(Likeness::Whole),
            (name, _) if name.starts_with(&typed) => Some(Likeness::Start),
            _ if typed.len() >= SHORTEST_ID && id.starts_with(&typed) => Some(Likeness::Start),
            (_, label) => words.iter().all(|word| label.contains(word)).then_some(Likeness::Part),
        };
        let nodes = cluster.nodes.values().filter(|_| self.audience.reads.nodes).filter_map(|node| {
            let rank = (likeness(&node.name, &node.name, node.id.as_str())?, 0);
            Some(((false, rank, node.name.as_str()), Found::Node(node)))
        });
        let jobs = cluster.jobs.values().filter(|job| self.audience.sees(&job.key)).filter_map(|job| {
            let rank = (likeness(&job.key.job, &job.key.to_string(), "")?, 1 + usize::from(job.stopped));
            Some(((false, rank, &*job.key.job), Found::Job(job)))
        });
        let allocs = cluster.allocs().filter(|alloc| self.audience.sees(&alloc.key)).filter_map(|alloc| {
            let likeness = likeness(&alloc.name, &alloc.label(), alloc.id.as_str())?;
            // Allocations are numerous and contain their job's name, so they rank below nodes and jobs.
            let yields = likeness > Likeness::Whole;
            Some(((yields, (likeness, 3 + usize::from(!alloc.is_live())), alloc.name.as_str()), Found::Alloc(alloc)))
        });
        let found = nodes.chain(jobs).chain(allocs).collect_vec();
        let best =
            found.iter().k_smallest_by_key(SHOWN, |((yields, rank, name), _)| (*yields, *rank, name.len(), *name));
        Hits { hits: best.map(|(_, found)| self.hit(*found)).collect(), matches: found.len() }
    }

    fn hit(&self, found: Found) -> Hit {
        let (name, detail, to) = match found {
            Found::Node(node) => {
                let detail =
                    format!("{} · {} · {}", self.cluster().standing(node).word(), node.datacenter, node.id.short());
                (node.name.clone(), detail, Destination::Node(node.name.clone()))
            }
            Found::Job(job) => {
                let detail = format!("{}{}", job.kind.word(), if job.stopped { " · stopped" } else { "" });
                (job.key.to_string(), detail, Destination::Job(job.key.clone()))
            }
            Found::Alloc(alloc) => {
                let node = self.cluster().node_name(&alloc.node);
                let detail = format!("{} on {node} · {}", status(alloc), alloc.id.short());
                (alloc.label(), detail, Destination::Alloc(alloc.id.clone()))
            }
        };
        Hit { name, detail, to }
    }
}
