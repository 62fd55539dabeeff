//! The what-if for maintenance: these nodes are drained or lost.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::fit::prospect;
use super::{Detail, Presenter};
use crate::fit::Ask;
use crate::model::{Alloc, Group, Job, JobKind, Node, Trait, VolumeKind};
use crate::names::NodeId;
use crate::plan::{Evacuation, Fate, evacuate};
use crate::view::{Answer, Displaced, DrainPage, DrainReport, Tone};
use crate::words::{self, agree, count};

/// For how many groups the reason is worked out; that takes a look at every node.
const EXPLAINED: usize = 24;

impl Presenter<'_> {
    /// Fails with what is wrong with the question.
    pub fn drain(&self, names: &[String]) -> Result<DrainReport, Answer> {
        self.evacuation(names).map(|(report, _)| report)
    }

    pub(super) fn drain_page(&self, names: &[String]) -> DrainPage {
        let cells = self.cells();
        match self.evacuation(names) {
            Ok((report, evacuation)) => {
                let (answer, changed) = (report.answer.clone(), self.changed_cells(&evacuation.after));
                DrainPage { answer, report: Some(report), cells, changed }
            }
            Err(answer) => DrainPage { answer, report: None, cells, changed: Vec::new() },
        }
    }

    fn evacuation(&self, names: &[String]) -> Result<(DrainReport, Evacuation), Answer> {
        let nodes = self.named_nodes(names)?;
        let ids: BTreeSet<_> = nodes.iter().map(|node| node.id.clone()).collect();
        let evacuation = evacuate(self.analysis, &ids);
        let any = |wanted: Fate| evacuation.fates.iter().any(|(_, fate)| *fate == wanted);
        let fits = match (any(Fate::Stranded), any(Fate::Doubtful)) {
            _ if !self.is_complete() => None,
            (true, _) => Some(false),
            (false, doubtful) => (!doubtful).then_some(true),
        };
        let (nodes, allocations) =
            (nodes.iter().map(|node| node.name.clone()).dedup().collect_vec(), self.displaced(&evacuation));
        let report = DrainReport {
            answer: self.drain_answer(&nodes, &allocations, fits, evacuation.tight),
            region: self.cluster().facts.region.clone(),
            nodes,
            fits,
            tight: evacuation.tight,
            allocations,
            warnings: self.drain_warnings(&ids, &evacuation),
        };
        Ok((report, evacuation))
    }

    /// Each by its name, or the start of its ID. A text that is neither may be a list, with commas.
    fn named_nodes(&self, names: &[String]) -> Result<Vec<&Node>, Answer> {
        let find = |typed: &str| self.cluster().nodes_named(typed);
        let split = names.iter().flat_map(|typed| match find(typed).is_empty() {
            true => typed.split(',').map(str::trim).filter(|name| !name.is_empty()).collect(),
            false => vec![typed.as_str()],
        });
        let found = split.map(|typed| {
            Some(find(typed)).filter(|nodes| !nodes.is_empty()).ok_or_else(|| {
                let detail = "Give a node's name or its ID. It may have been purged, or belong to another region.";
                Answer::new(Tone::Unknown, format!("There is no node named {typed}"), detail)
            })
        });
        let nodes: Vec<_> = found.flatten_ok().try_collect()?;
        let detail = "Name the nodes that would be drained or lost, to see whether their work fits elsewhere.";
        Some(nodes.into_iter().unique_by(|node| &node.id).sorted_by_key(|node| &node.name).collect_vec())
            .filter(|nodes| !nodes.is_empty())
            .ok_or_else(|| Answer::new(Tone::Neutral, "Which nodes would go?", detail))
    }

    fn displaced(&self, Evacuation { fates, after, .. }: &Evacuation) -> Vec<Displaced> {
        let (then, mut reasons) = (self.supposing(after), HashMap::new());
        let rows = fates.iter().map(|(alloc, fate)| {
            let alloc = self.audience.alloc(alloc);
            let (to, why) = match fate {
                Fate::Fits(node) => (Some(self.cluster().node_name(node).to_owned()), None),
                _ => {
                    let is_explained = reasons.len() < EXPLAINED;
                    let why = reasons.entry((alloc.key.clone(), alloc.group.clone())).or_insert_with(|| {
                        let why = is_explained.then(|| then.why_stranded(&alloc)).flatten();
                        why.unwrap_or_else(|| "No node can take it.".to_owned())
                    });
                    (None, Some(why.clone()))
                }
            };
            Displaced {
                id: alloc.id.clone(),
                name: alloc.name.clone(),
                key: alloc.key.clone(),
                cpu: alloc.size.cpu,
                memory: alloc.size.memory,
                from: self.cluster().node_name(&alloc.node).to_owned(),
                to,
                why,
            }
        });
        rows.sorted_by_cached_key(|row| (row.to.is_some(), row.from.clone(), row.label())).collect()
    }

    fn why_stranded(&self, alloc: &Alloc) -> Option<String> {
        let job = self.cluster().jobs.get(&alloc.key)?;
        let ask = Ask::replacing(self.cluster(), job, job.group(&alloc.group)?, Some(&alloc.id));
        Some(prospect(&self.fit_of(&ask, Detail::Decisive), "it"))
    }

    fn drain_answer(&self, nodes: &[String], rows: &[Displaced], fits: Option<bool>, tight: bool) -> Answer {
        let (names, left) = (words::list(nodes, 3), rows.iter().filter(|row| row.to.is_none()).collect_vec());
        let first = left.first().map(|row| format!("{}: {}", row.label(), row.why.as_deref().unwrap_or_default()));
        let hosts = rows.iter().filter_map(|row| row.to.as_ref()).unique().count();
        let spread = format!("{} would move to {}.", count(rows.len(), "allocation"), count(hosts, "other node"));
        match fits {
            None => {
                let incomplete =
                    "The picture of the cluster is incomplete or out of date, so nodes may be fuller than they look.";
                let detail = first.filter(|_| self.is_complete()).unwrap_or(incomplete.to_owned());
                Answer::new(
                    Tone::Unknown,
                    format!("It cannot be told whether the work of {names} fits elsewhere"),
                    detail,
                )
            }
            Some(false) => {
                let headline = format!("Without {names}, {} would have no node", count(left.len(), "allocation"));
                Answer::new(Tone::Bad, headline, first.unwrap_or_default())
            }
            Some(true) if rows.is_empty() => {
                let runs = agree(nodes.len(), "It runs", "They run");
                Answer::new(
                    Tone::Good,
                    format!("Nothing would have to leave {names}"),
                    format!("{runs} no service or batch work."),
                )
            }
            Some(true) if tight => {
                let risk = "Nomad places one copy at a time, and could fill the room so that a later one is blocked.";
                Answer::new(
                    Tone::Warning,
                    format!("The work of {names} fits elsewhere, but only just"),
                    format!("{spread} {risk}"),
                )
            }
            Some(true) => Answer::new(Tone::Good, format!("The work of {names} fits elsewhere"), spread),
        }
    }

    fn drain_warnings(&self, named: &BTreeSet<NodeId>, evacuation: &Evacuation) -> Vec<String> {
        let (cluster, allocs) = (self.cluster(), || evacuation.fates.iter().map(|(alloc, _)| &**alloc));
        let gone: BTreeSet<_> = allocs().map(|alloc| &alloc.id).collect();
        let groups = allocs().unique_by(|alloc| (&alloc.key, &alloc.group)).filter_map(|alloc| {
            let job = cluster.jobs.get(&alloc.key)?;
            Some((job, job.group(&alloc.group)?))
        });
        let groups = groups.collect_vec();
        let jobs = |applies: &dyn Fn(&Job, &Group) -> bool| {
            let named = groups.iter().filter(|(job, group)| self.audience.sees(&job.key) && applies(job, group));
            words::list(named.map(|(job, _)| &job.key).unique(), 4)
        };
        let dark = jobs(&|job, group| {
            let mut copies = cluster.allocs_of(&job.key).filter(|copy| copy.group == group.name && copy.is_live());
            job.kind == JobKind::Service && copies.all(|copy| gone.contains(&copy.id))
        });
        let tied = jobs(&|_, group| {
            group.has(Trait::StickyDisk)
                || group.has(Trait::LocalMounts)
                || group.volumes.iter().any(|v| v.kind == VolumeKind::Host && !v.read_only)
        });
        let batch = jobs(&|job, _| job.kind != JobKind::Service);
        let others = allocs().map(|alloc| &alloc.node).filter(|node| !named.contains(node)).unique();
        let blocked = self.blocked_jobs();
        let warnings = [
            ("These have no copy on any other node, so they could be down for a while", dark),
            ("These have data or mounts on their node, which may not follow them", tied),
            ("This batch work would hold up a drain, or start again", batch),
            (
                "These nodes are draining already, and their work is counted too",
                words::list(others.map(|id| cluster.node_name(id)), 4),
            ),
            (
                "These jobs are waiting for room already, and could take it first",
                words::list(blocked.iter().map(|job| &job.key).filter(|_| !gone.is_empty()), 4),
            ),
        ];
        warnings
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(text, names)| format!("{text}: {names}."))
            .collect()
    }
}
