//! Where one more allocation of each group of a job would fit, and why not on the other nodes.

use itertools::Itertools;
use plimsoll_cluster::coverage::Cause;
use plimsoll_cluster::fit::{Ask, Reason};
use plimsoll_cluster::model::{Group, Job, Node};
use plimsoll_shared::api::{Alike, Answer, BlockedJob, Candidate, FitReport, GroupFit, Outlook, Sorting, labels};
use plimsoll_shared::domain::{ReasonKind, Tone};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{self, agree};

use crate::{Presenter, idle};

/// How many groups of nodes with the same reasons a sentence names, after the closest node.
const KINDS_TOLD: usize = 2;

/// Which of a node's reasons are reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// For an excluded or unavailable node, only the reasons that exclude it or make it unavailable.
    Decisive,
    /// Every reason, in the order in which Nomad checks them.
    Full,
}

impl Presenter<'_> {
    pub fn job_fit(&self, key: &JobKey, detail: Detail) -> Result<FitReport, Answer> {
        let job = self.job(key)?;
        let mut groups = job.wanted_groups().map(|group| self.group_fit(job, group, detail)).collect_vec();
        groups.sort_by_key(|group| (group.unplaced == 0, group.with(Outlook::Fits).next().is_some()));
        let blocked = !job.kind.is_per_node() && self.cluster().is_blocked(key);
        let Some(worst) = groups.first() else {
            return Err(idle(job));
        };
        let unplaced: usize = groups.iter().map(|group| group.unplaced).sum();
        let waiting = format!(
            "{} {} not placed",
            text::number(unplaced as i64),
            agree(unplaced, "allocation is", "allocations are")
        );
        let is_canary = blocked && self.cluster().is_canarying(job, &worst.group);
        let (tone, headline) = match (blocked, unplaced) {
            (true, 0) if is_canary => (Tone::Bad, format!("The canary of {key} is blocked")),
            (true, 0) => (Tone::Bad, format!("{key} is blocked")),
            (true, _) => (Tone::Bad, format!("{key} is blocked: {waiting}")),
            _ if job.kind.is_per_node() => (Tone::Neutral, format!("{key} on the nodes that do not run it yet")),
            (false, 0) => (Tone::Neutral, format!("{key} is not waiting for capacity")),
            (false, _) => (Tone::Warning, format!("{key}: {waiting}")),
        };
        let what = match is_canary {
            true => format!("a canary of {} next to the old allocations", worst.group),
            false => format!("another allocation of {}", worst.group),
        };
        let prospect = prospect(worst, &what);
        let answer = match self.why_short(job).filter(|_| !blocked) {
            Some(short) => Answer::new(self.temper(short.tone), short.headline, format!("{} {prospect}", short.detail)),
            None => Answer::new(self.temper(tone), headline, prospect),
        };
        Ok(FitReport {
            key: Some(key.clone()),
            blocked,
            ui: Some(self.job_ui(key)),
            groups,
            ..FitReport::without_groups(answer, self.is_complete())
        })
    }

    pub fn blocked_jobs(&self) -> Vec<BlockedJob> {
        let jobs = self.cluster().blocked_jobs().filter(|job| self.audience.sees(&job.key));
        let row = |job: &Job| BlockedJob {
            id: job.key.path(),
            key: job.key.clone(),
            unplaced: job.wanted_groups().map(|group| self.cluster().unplaced(job, group)).sum(),
        };
        jobs.map(row).collect()
    }

    pub(crate) fn group_fit(&self, job: &Job, group: &Group, detail: Detail) -> GroupFit {
        let analysis = self.analysis.while_placing(job, group);
        let fit = self.supposing(&analysis).fit_of(&Ask::new(analysis.cluster(), job, group), detail);
        GroupFit { unplaced: self.cluster().unplaced(job, group), ..fit }
    }

    pub(crate) fn fit_of(&self, ask: &Ask, detail: Detail) -> GroupFit {
        let (job, group) = (ask.job, ask.group);
        let has_its_copy = |node: &Node| {
            job.kind.is_per_node()
                && self
                    .analysis
                    .load(&node.id)
                    .allocs()
                    .any(|alloc| alloc.wanted && alloc.is_copy_of(&job.key, &group.name))
        };
        let ranked = self
            .cluster()
            .nodes
            .values()
            .filter(|node| !has_its_copy(node))
            .map(|node| self.candidate(ask, node, detail))
            .sorted_by(|(a, far), (b, further)| {
                a.outlook.cmp(&b.outlook).then(far.total_cmp(further)).then_with(|| a.name.cmp(&b.name))
            });
        let nodes = ranked.map(|(candidate, _)| candidate).collect();
        GroupFit { group: group.name.clone(), unplaced: self.cluster().unplaced(job, group), copies: None, nodes }
    }

    /// Runs the placement check on one node. Also returns how far the node is from fitting, for ranking.
    fn candidate(&self, ask: &Ask, node: &Node, detail: Detail) -> (Candidate, f64) {
        let standing = self.cluster().standing(node);
        let closed = (!standing.is_open()).then_some(Reason::Unavailable(standing));
        let mut reasons = closed.into_iter().chain(ask.fit(node, self.analysis.load(&node.id))).collect_vec();
        if reasons.is_empty() {
            reasons.extend(ask.caveat().map(Reason::Unknown));
        }
        let outlook = reasons.iter().map(outlook).max().unwrap_or(Outlook::Fits);
        let distance = reasons.iter().map(distance).sum();
        let fits_if_available = matches!(reasons[..], [Reason::Unavailable(_)]);
        if detail == Detail::Decisive && outlook >= Outlook::Unavailable {
            reasons.retain(|reason| self::outlook(reason) == outlook);
        }
        let explain =
            |reason| self.explain(ask.job, &Cause { group: Some(ask.group.name.clone()), reason }, node, false);
        let candidate = Candidate {
            name: node.name.clone(),
            id: node.id.clone(),
            outlook,
            fits_if_available,
            copies: None,
            reasons: reasons.into_iter().map(explain).collect(),
            preemption: (outlook == Outlook::Exhausted).then(|| self.preemption(ask, node)).flatten(),
        };
        (candidate, distance)
    }
}

/// The outlook that one reason gives a node. A node with several reasons gets the greatest of their outlooks.
fn outlook(reason: &Reason) -> Outlook {
    match reason {
        Reason::Unknown(_) => Outlook::Unknown,
        Reason::Unavailable(_) => Outlook::Unavailable,
        // These constraints filter a node only because of the job's other allocations. The job is still meant for it.
        Reason::DistinctHosts => Outlook::Filtered,
        Reason::DistinctProperty { holders, .. } if !holders.is_empty() => Outlook::Filtered,
        _ if reason.excludes() => Outlook::Excluded,
        _ if reason.is_lack_of_room() => Outlook::Exhausted,
        _ => Outlook::Filtered,
    }
}

/// The share of the request that the node is missing. A node outside the job's pool or datacenters ranks last.
fn distance(reason: &Reason) -> f64 {
    match (reason, reason.short()) {
        _ if reason.is_untargeted() => 1e6,
        (Reason::Short { needs, .. }, Some(short)) => short as f64 / (*needs).max(1) as f64,
        _ => 1.0,
    }
}

/// Says on which nodes `what` fits, or else which nodes come closest.
pub(crate) fn prospect(group: &GroupFit, what: &str) -> String {
    let names =
        |outlook| Some(text::list(group.with(outlook).map(|node| &node.name), 3)).filter(|names| !names.is_empty());
    if let Some(names) = names(Outlook::Fits) {
        return format!("There is capacity for {what} on {names}.");
    }
    if let Some(names) = names(Outlook::Unknown) {
        return format!("Plimsoll cannot tell whether {what} fits on {names}.");
    }
    let unavailable = group.nodes.iter().filter(|node| node.fits_if_available);
    let unavailable = Alike::group_in(Sorting::AsRanked, unavailable, |node| &node.reasons).into_iter().map(|alike| {
        let state = agree(alike.nodes.len(), "has the capacity, but is", "have the capacity, but are");
        format!("{} {state} {}.", names_of(&alike), alike.labels)
    });
    let rest = match unavailable.chain(closest(group)).join(" ") {
        rest if rest.is_empty() => "There is no other node.".to_owned(),
        rest => rest,
    };
    format!("No node can run {what}. {rest}")
}

/// Describes the closest available node in full, and the next few reasons briefly. Nodes in other pools and
/// datacenters are mentioned only if there is nothing else to say.
fn closest(group: &GroupFit) -> Option<String> {
    let is_untargeted = |node: &&Candidate| {
        node.reasons.iter().any(|reason| matches!(reason.kind, ReasonKind::Datacenter | ReasonKind::NodePool))
    };
    let available = group.nodes.iter().filter(|node| node.outlook != Outlook::Unavailable);
    let (untargeted, targeted): (Vec<_>, Vec<_>) = available.partition(is_untargeted);
    let is_all_told = group.nodes.iter().any(|node| node.fits_if_available);
    let nodes = if targeted.is_empty() && !is_all_told { untargeted } else { targeted };
    let (best, others) = nodes.split_first()?;
    let lead = format!("Closest: {}", best.reasons.iter().map(|reason| &reason.message).join(" "));
    let others = Alike::group_in(Sorting::AsRanked, others.iter().copied(), |node| &node.reasons);
    let others = others.iter().take(KINDS_TOLD).map(|alike| match alike.labels == labels(&best.reasons) {
        true => format!("The same applies to {}.", names_of(alike)),
        false => format!("{}: {}.", names_of(alike), alike.labels),
    });
    Some([lead].into_iter().chain(others).join(" "))
}

fn names_of(alike: &Alike<&Candidate>) -> String {
    text::list(alike.nodes.iter().map(|node| &node.name), 3)
}
