//! Removes from plans and runs what belongs to namespaces that the audience cannot read. This happens on typed data,
//! before any wording. A hidden allocation keeps only its size and its node.

use std::borrow::Cow;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::Alloc;
use plimsoll_engine::plan::{Eviction, Held, Obstacle, Proposal, Purpose, Shortcoming, Step, Stuck, Trouble};
use plimsoll_engine::run::Run;
use plimsoll_shared::domain::{Aims, Gap, Move, Outcome, Scope};
use plimsoll_shared::ids::{AllocId, JobKey};

use crate::Audience;

/// Replaces a run's own messages, which are stored as text and may name any job.
const WITHHELD: &str = "the cause is visible only to a token that can read every namespace";

impl Audience {
    pub(crate) fn alloc(&self, alloc: &Arc<Alloc>) -> Arc<Alloc> {
        if self.sees(&alloc.key) {
            return alloc.clone();
        }
        let key = JobKey::unseen();
        Arc::new(Alloc { name: key.to_string(), key, node: alloc.node.clone(), size: alloc.size, ..Alloc::default() })
    }

    pub(crate) fn proposal(&self, proposal: Proposal) -> Proposal {
        if self.sees_all() {
            return proposal;
        }
        let shortcomings = proposal.shortcomings.into_iter().filter(|shortcoming| match &shortcoming.trouble {
            Trouble::Gap(job, _) | Trouble::Blocked { job, .. } | Trouble::Stacked { job, .. } => self.sees(job),
            Trouble::Drifted(alloc) => self.sees(&alloc.key),
            Trouble::OutOfBand { .. } | Trouble::Occupied(_) => true,
        });
        let held = proposal.held.into_iter().filter(|held| held.allocs.iter().all(|alloc| self.sees(&alloc.key)));
        Proposal {
            steps: proposal.steps.into_iter().map(|step| self.step(step)).collect(),
            closed: proposal.closed.into_iter().map(|gap| self.gap(gap)).collect(),
            unblocked: proposal.unblocked.iter().map(|job| self.key_of(job)).unique().collect(),
            last_hosts: proposal.last_hosts.iter().map(|(node, job)| (node.clone(), self.key_of(job))).collect(),
            shortcomings: shortcomings.map(|shortcoming| self.shortcoming(shortcoming)).collect(),
            held: held.map(|held| Held { obstacle: self.obstacle(held.obstacle), ..held }).collect(),
            ..proposal
        }
    }

    /// Hides the jobs named in the reason and the offer. The problem itself must be visible to the audience.
    pub(crate) fn shortcoming(&self, Shortcoming { trouble, why, mut offer }: Shortcoming) -> Shortcoming {
        let staying = |(alloc, obstacle): (Arc<Alloc>, Obstacle)| {
            (self.alloc(&alloc), if self.sees(&alloc.key) { self.obstacle(obstacle) } else { Obstacle::Unseen })
        };
        let why = match why {
            Stuck::Staying(all) => Stuck::Staying(all.into_iter().map(staying).collect()),
            Stuck::Homeless(alloc) => Stuck::Homeless(self.alloc(&alloc)),
            Stuck::LeavesDatacenter(alloc) => Stuck::LeavesDatacenter(self.alloc(&alloc)),
            Stuck::GathersGroup(alloc) => Stuck::GathersGroup(self.alloc(&alloc)),
            Stuck::WouldEvict(Eviction { job, victim }) => {
                Stuck::WouldEvict(Eviction { job: self.key_of(&job), victim: self.alloc(&victim) })
            }
            nameless => nameless,
        };
        // Consent for only the visible allocations would not be enough, so offer none.
        if offer.iter().any(|(alloc, _)| !self.sees(&alloc.key)) {
            offer.clear();
        }
        Shortcoming { trouble, why, offer }
    }

    fn step(&self, step: Step) -> Step {
        let is_seen = self.sees(&step.alloc.key);
        let purpose = match step.purpose {
            Purpose::Frees(jobs) => Purpose::Frees(jobs.iter().map(|job| self.key_of(job)).unique().collect()),
            Purpose::GivesWay(next) => Purpose::GivesWay(next.map(|next| self.alloc(&next))),
            Purpose::Spreads(_) if !is_seen => Purpose::Spreads("the nodes".to_owned()),
            nameless => nameless,
        };
        let (lowers_affinity, is_below_memory_max) =
            (is_seen && step.lowers_affinity, is_seen && step.is_below_memory_max);
        Step { alloc: self.alloc(&step.alloc), purpose, lowers_affinity, is_below_memory_max, ..step }
    }

    fn gap(&self, gap: Gap) -> Gap {
        if self.sees(&gap.key) { gap } else { Gap { key: JobKey::unseen(), groups: Vec::new(), ..gap } }
    }

    fn obstacle(&self, obstacle: Obstacle) -> Obstacle {
        match obstacle {
            Obstacle::Rollout { job, node } => Obstacle::Rollout { job: self.key_of(&job), node },
            Obstacle::SideEffect(effect) if !self.sees(&effect.job) => Obstacle::Unseen,
            nameless => nameless,
        }
    }

    /// A filtered run, for display only. It must never be passed to the executor.
    pub(crate) fn run<'a>(&self, run: &'a Run) -> Cow<'a, Run> {
        if self.sees_all() {
            return Cow::Borrowed(run);
        }
        let mut run = run.clone();
        for record in &mut run.moves {
            record.result.remark = record.result.remark.as_ref().map(|_| WITHHELD.to_owned());
            if !self.sees(&record.planned.key) {
                let (key, alloc) = (JobKey::unseen(), AllocId::default());
                record.planned = Move { alloc, name: key.to_string(), key, ..record.planned.clone() };
                record.replacement.iter_mut().for_each(|new| new.alloc = AllocId::default());
            }
        }
        if let Some(pause) = &mut run.pause {
            (pause.why, pause.proposal) = (WITHHELD.to_owned(), None);
        }
        if let Some(ending) = &mut run.ending {
            ending.why = if ending.outcome == Outcome::Done { "the plan was applied" } else { WITHHELD }.to_owned();
        }
        if let Some(review) = run.review.as_mut().filter(|review| !review.harms.is_empty()) {
            review.harms = vec![format!("Something is worse than before; {WITHHELD}.")];
        }
        if let Some(review) = run.review.as_mut().filter(|review| !review.remarks.is_empty()) {
            review.remarks = vec![format!("A moved group is not fully working; {WITHHELD}.")];
        }
        let scope = Scope { namespace: None, job: None, ..run.aims.scope.clone() };
        (run.aims, run.log) = (Aims { scope, exclude: Vec::new(), ..run.aims.clone() }, Vec::new());
        Cow::Owned(run)
    }
}
