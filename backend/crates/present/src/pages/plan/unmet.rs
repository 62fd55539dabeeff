//! Describes the problems that a plan does not fix, and why not.

use itertools::{Either, Itertools};
use plimsoll_cluster::model::{Alloc, Dimension};
use plimsoll_engine::plan::{
    ConsentOffer, ImmovableAllocs, Obstacle, PlacementProblem, PlanOptions, StartFirstObstacle, UnmetGoal, UnmetReason,
};
use plimsoll_shared::domain::{Consent, GapLeftOpen, Goal, HostData, OfferedMove, PinnedGroup, UnmetGoalReport};
use plimsoll_shared::text::{self, number};

use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn describe_unmet(
        &self,
        unmet: &UnmetGoal,
        options: &PlanOptions,
    ) -> Either<GapLeftOpen, UnmetGoalReport> {
        let name = |id| self.cluster().node_name(id);
        let offer = self.consent_offers(&unmet.offer);
        let (goal, what) = match &unmet.problem {
            PlacementProblem::Gap(key, node) => {
                let staying = match &unmet.reason {
                    UnmetReason::Immovable(all) => {
                        all.iter().map(|(alloc, why)| format!("{} {why}.", alloc.label())).collect()
                    }
                    _ => Vec::new(),
                };
                let why = self.why_gap_stays_open(unmet, options);
                return Either::Left(GapLeftOpen {
                    key: key.clone(),
                    node: name(node).to_owned(),
                    why,
                    staying,
                    offer,
                });
            }
            PlacementProblem::Blocked { job, waiting } => {
                (Goal::Unblock, format!("{job} is blocked, with {} waiting.", text::count(*waiting, "allocation")))
            }
            PlacementProblem::Stacked { job, group, stacked, off_spread } => {
                let problems = [
                    (*stacked > 0).then(|| format!("{} stacked", text::alloc_count(*stacked))),
                    (*off_spread > 0).then(|| format!("{} violating its spread", text::alloc_count(*off_spread))),
                ];
                let name = if *group == *job.job { job.to_string() } else { format!("{job}.{group}") };
                (Goal::Stacking, format!("{name} has {}.", problems.iter().flatten().join(" and ")))
            }
            PlacementProblem::Drifted(alloc) => {
                (Goal::Drift, format!("{} has drifted: {}", alloc.label(), self.describe_drift(alloc)))
            }
            PlacementProblem::Imbalanced { node, memory, points } => {
                let side = if *points > 0.0 { "above" } else { "below" };
                let resource = if *memory { "memory" } else { "CPU" };
                (
                    Goal::Balance,
                    format!(
                        "{} is {:.1} percentage points {side} the {resource} average of comparable nodes.",
                        name(node),
                        points.abs()
                    ),
                )
            }
            PlacementProblem::NotEmptied(node) => (Goal::Pack, format!("{} cannot be emptied.", name(node))),
        };
        Either::Right(UnmetGoalReport {
            goal,
            what,
            why: text::capitalised_sentence(&unmet_reason_clause(unmet, options)),
            offer,
        })
    }

    pub(super) fn pinned_group(
        &self,
        ImmovableAllocs { allocs, obstacle, start_first_obstacle, offer }: &ImmovableAllocs,
    ) -> Option<PinnedGroup> {
        let first = allocs.first()?;
        let why = describe_obstacle(obstacle, *start_first_obstacle);
        Some(PinnedGroup {
            key: first.key.clone(),
            group: first.group.clone(),
            allocs: allocs.len(),
            why,
            offer: self.consent_offers(offer),
        })
    }

    fn consent_offers(&self, waiting: &[ConsentOffer]) -> Vec<OfferedMove> {
        let offer = |(alloc, consent): &ConsentOffer| OfferedMove {
            allow: format!("{}/{}", alloc.key.namespace, alloc.name),
            label: alloc.label(),
            consent: consent.clone(),
            data: self.host_data(alloc),
        };
        waiting.iter().map(offer).collect()
    }

    fn host_data(&self, alloc: &Alloc) -> Option<HostData> {
        self.cluster().group_of(alloc)?.host_data()
    }

    /// A sentence on why the plan does not close a gap.
    pub(super) fn why_gap_stays_open(&self, unmet: &UnmetGoal, options: &PlanOptions) -> String {
        let lead = match &unmet.reason {
            _ if !unmet.offer.is_empty() => {
                let warnings = unmet
                    .offer
                    .iter()
                    .map(|(alloc, consent)| Consent::warning(consent, self.host_data(alloc), &alloc.label()));
                let offer = format!("Capacity can be freed, but only with your consent: {}", warnings.format(" "));
                // In these cases other allocations on the node look movable, so explain why they are not moved instead.
                if !matches!(unmet.reason, UnmetReason::WouldPreempt(_) | UnmetReason::BudgetExhausted) {
                    return offer;
                }
                return format!("{offer} No other safe move was found: {}.", unmet_reason_clause(unmet, options));
            }
            UnmetReason::NodeTooSmall | UnmetReason::ClusterOutOf(..) => "No move would help",
            UnmetReason::Immovable(all) if all.iter().any(|(_, why)| why.is_temporary()) => {
                "No move can be made right now"
            }
            UnmetReason::OutOfMoves => {
                return format!(
                    "Closing the gap would exceed the plan's limit of {}.",
                    text::count(options.max_moves, "move")
                );
            }
            UnmetReason::BudgetExhausted => "No safe move was found",
            _ => "No safe move frees enough capacity",
        };
        format!("{lead}: {}.", unmet_reason_clause(unmet, options))
    }
}

/// Why an allocation cannot move, worded to follow its name.
pub(super) fn describe_obstacle(obstacle: &Obstacle, start_first: Option<StartFirstObstacle>) -> String {
    match start_first {
        Some(why) => format!("{obstacle}; it cannot start first, because {why}"),
        None => obstacle.to_string(),
    }
}

/// Why a problem is not fixed, as a clause without a capital letter or a full stop.
fn unmet_reason_clause(UnmetGoal { reason, problem, .. }: &UnmetGoal, options: &PlanOptions) -> String {
    match reason {
        UnmetReason::NodeTooSmall => "the node is too small, even with only its system jobs".into(),
        UnmetReason::Immovable(all) => {
            match all.iter().max_by_key(|(alloc, reason)| (reason.is_temporary(), alloc.size.memory)) {
                // A clause that will be capitalised must not start with a name, or the name would change.
                Some((alloc, reason)) if matches!(problem, PlacementProblem::Gap(..)) => {
                    format!("{} {reason}", alloc.label())
                }
                Some((alloc, reason)) => format!("the allocation {} {reason}", alloc.label()),
                None => "no allocation on the node can be moved".into(),
            }
        }
        UnmetReason::ClusterOutOf(dimension, missing) if matches!(problem, PlacementProblem::NotEmptied(_)) => {
            format!(
                "the nodes that would stay in use are {} short of {}",
                format_amount(*dimension, *missing),
                dimension.name()
            )
        }
        UnmetReason::ClusterOutOf(dimension, missing) => {
            let scope = &options.scope;
            let is_limited = scope.pool.is_some() || scope.datacenter.is_some() || scope.class.is_some();
            let subject = if is_limited { "the scope" } else { "the cluster" };
            format!(
                "{subject} is {} short of {}, even counting the free capacity of all its nodes",
                format_amount(*dimension, *missing),
                dimension.name()
            )
        }
        UnmetReason::NoCapacityElsewhere => match problem {
            PlacementProblem::Stacked { off_spread: 0, .. } => {
                "every node with free capacity already has as many allocations of the group, or would go against the \
                 job's spread, affinity or memory_max"
            }
            PlacementProblem::Stacked { .. } => {
                "no node with free capacity would improve the spread without stacking allocations"
            }
            PlacementProblem::Blocked { .. } => {
                "no node has enough allocations that can be moved and that fit elsewhere"
            }
            _ => "the other nodes cannot run all the allocations that would have to move",
        }
        .into(),
        UnmetReason::BudgetExhausted => {
            "the other nodes have little free capacity, and the search reached its limit before trying every option"
                .into()
        }
        UnmetReason::FitsNowhereElse(alloc) => {
            format!(
                "the allocation {} fits on no other node that is in use; its job's page explains why",
                alloc.label()
            )
        }
        UnmetReason::WouldPreempt(risk) => risk.to_string(),
        UnmetReason::WouldWorsen(goal) => {
            format!("every move that would help would work against the “{goal}” goal, which has higher priority")
        }
        UnmetReason::NoSuitableSize => {
            "every move that would help would unbalance another node, or gain too little to be worth a restart".into()
        }
        UnmetReason::NothingFeasible => "no movable allocation can run on that node".into(),
        UnmetReason::LeavesDatacenter(alloc) => {
            format!("the allocation {} fits only in another datacenter; --no-headroom allows that", alloc.label())
        }
        UnmetReason::StacksEntireGroup(alloc) => {
            format!("the allocation {} fits only on the node that runs the rest of its group", alloc.label())
        }
        UnmetReason::NotPreferred => "every move that would help goes against a job's affinity or memory_max".into(),
        UnmetReason::NoHeadroom => {
            "the remaining nodes could then not survive losing the largest of them; --no-headroom allows that".into()
        }
        UnmetReason::HasGap => "the node is missing a system job, so the plan gives it no more allocations".into(),
        UnmetReason::FenceTooSmall => format!(
            "every move that would help has to fence more than {}, because so many other nodes are eligible \
             (--max-fence)",
            text::count(options.limits.max_fence, "node")
        ),
        UnmetReason::OutOfMoves => format!("the plan is limited to {}", text::count(options.max_moves, "move")),
    }
}

fn format_amount(dimension: Dimension, amount: i64) -> String {
    match dimension {
        Dimension::Memory | Dimension::Disk if amount >= 2_048 => {
            format!("{} GB", format!("{:.1}", amount as f64 / 1_024.0).trim_end_matches(".0"))
        }
        _ => format!("{} {}", number(amount), dimension.unit()),
    }
}
