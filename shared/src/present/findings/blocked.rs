//! Jobs that wait for a node to take them.

use super::{TIGHT_PACKING, some};
use crate::findings::{Blocked, Fragments, Lack};
use crate::link::{Place, Scope};
use crate::present::fit::prospect;
use crate::present::{Detail, Presenter};
use crate::view::{Cure, Finding, FindingCause, FindingKind, Sentence, Severity, Span};
use crate::words::{agree, copies, count, number};

impl Presenter<'_> {
    pub(super) fn blocked(&self, jobs: &[Blocked]) -> Option<Finding> {
        let (first, others) = jobs.split_first()?;
        let title = match others.len() {
            0 if first.is_update => format!("The update of {} is blocked", first.job.key),
            0 => format!("{} is blocked", first.job.key),
            others => format!("{} and {} are blocked", first.job.key, count(others, "more job")),
        };
        let consequence = match jobs.iter().filter(|each| !each.is_update).map(|each| each.copies).sum() {
            0 => "The old version runs on, and a deployment fails when its deadline passes.".to_owned(),
            waiting => format!("{} {} not run meanwhile.", copies(waiting), agree(waiting, "does", "do")),
        };
        let severity = if first.is_outage() { Severity::Critical } else { Severity::Warning };
        Some(Finding {
            cause: matches!(first.lack, Lack::OnePiece(_)).then_some(FindingCause::Fragmentation),
            jobs: jobs.iter().map(|each| each.job.key.clone()).collect(),
            evidence: some(others, "job", |each| self.waiting(each)),
            consequence,
            remedy: self.way_in(first),
            ..Finding::new(FindingKind::Blocked, "", severity, title, self.waiting(first))
        })
    }

    fn way_in(&self, Blocked { job, lack, .. }: &Blocked) -> Cure {
        let (text, mut links) = match lack {
            Lack::OnePiece(fragments) if fragments.yields_to_packing => {
                let scope = if job.pool == "all" { Scope::default() } else { Scope::pool(&job.pool) };
                let preview = self.rebalance("Preview a tighter packing", &TIGHT_PACKING, scope);
                ("Pack other work together to free a node, add a node, or ask for less.", preview)
            }
            Lack::Node => (
                "Freeing room would not help. Add a node that suits it, or change the job's rules, size or count.",
                Vec::new(),
            ),
            _ => ("Add a node that suits it, free some room on one, or ask for less.", Vec::new()),
        };
        links.push(self.shortcut("See the closest nodes", Place::Job(job.key.clone())));
        Cure { text: text.to_owned(), links, commands: Vec::new() }
    }

    fn waiting(&self, blocked @ Blocked { job, group, .. }: &Blocked) -> Sentence {
        let why = match &blocked.lack {
            Lack::OnePiece(Fragments { dimension, needs, free, largest, nodes, .. }) => format!(
                "There is room in total, but on no single node: a copy needs {} {} of {}, and the {} that suit it have \
                 {} free between them, but at most {} each.",
                number(*needs),
                dimension.unit(),
                dimension.name(),
                count(*nodes, "node"),
                number(*free),
                number(*largest)
            ),
            _ => prospect(&self.group_fit(job, group, Detail::Decisive), "one more"),
        };
        let verb = if blocked.is_update { "update" } else { "place" };
        Sentence::from(Span::job(&job.key)).and(format!(" waits to {verb} {}. {why}", copies(blocked.copies)))
    }
}
