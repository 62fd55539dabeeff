//! Describes the problems that a plan does not fix, and why not.

use itertools::{Either, Itertools};
use plimsoll_cluster::model::Dimension;
use plimsoll_engine::plan::{Held, Options, Shortcoming, Stuck, Trouble, Waiting};
use plimsoll_shared::domain::{Consent, Goal, LeftOpen, Offer, Pinned, Unmet};
use plimsoll_shared::text::{self, number};

use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn shortcoming(&self, shortcoming: &Shortcoming, options: &Options) -> Either<LeftOpen, Unmet> {
        let (name, offer) = (|id| self.cluster().node_name(id), offers(&shortcoming.offer));
        let (goal, what) = match &shortcoming.trouble {
            Trouble::Gap(key, node) => {
                let staying = match &shortcoming.why {
                    Stuck::Staying(all) => all.iter().map(|(alloc, why)| format!("{} {why}.", alloc.label())).collect(),
                    _ => Vec::new(),
                };
                let why = self.why_open(shortcoming, options);
                return Either::Left(LeftOpen { key: key.clone(), node: name(node).to_owned(), why, staying, offer });
            }
            Trouble::Blocked { job, waiting } => {
                (Goal::Unblock, format!("{job} is blocked, with {} waiting.", text::count(*waiting, "allocation")))
            }
            Trouble::Stacked { job, group, stacked, off_spread } => {
                let faults = [
                    (*stacked > 0).then(|| format!("{} stacked", text::copies(*stacked))),
                    (*off_spread > 0).then(|| format!("{} violating its spread", text::copies(*off_spread))),
                ];
                let name = if *group == *job.job { job.to_string() } else { format!("{job}.{group}") };
                (Goal::Stacking, format!("{name} has {}.", faults.iter().flatten().join(" and ")))
            }
            Trouble::Drifted(alloc) => (Goal::Drift, format!("{} has drifted: {}", alloc.label(), self.drift(alloc))),
            Trouble::OutOfBand { node, memory, points } => {
                let (side, resource) =
                    (if *points > 0.0 { "above" } else { "below" }, if *memory { "memory" } else { "CPU" });
                (
                    Goal::Balance,
                    format!(
                        "{} is {:.1} percentage points {side} the {resource} average of comparable nodes.",
                        name(node),
                        points.abs()
                    ),
                )
            }
            Trouble::Occupied(node) => (Goal::Pack, format!("{} cannot be emptied.", name(node))),
        };
        Either::Right(Unmet { goal, what, why: text::statement(&cause(shortcoming, options)), offer })
    }

    /// A sentence on why the plan does not close a gap.
    pub(super) fn why_open(&self, shortcoming: &Shortcoming, options: &Options) -> String {
        let lead = match &shortcoming.why {
            _ if !shortcoming.offer.is_empty() => {
                let cautions =
                    shortcoming.offer.iter().map(|(alloc, consent)| Consent::caution(consent, &alloc.label()));
                let offer = format!("Capacity can be freed, but only with your consent: {}", cautions.format(" "));
                // In these cases other allocations on the node look movable, so explain why they are not moved instead.
                if !matches!(shortcoming.why, Stuck::WouldEvict(_) | Stuck::Undecided) {
                    return offer;
                }
                return format!("{offer} No other safe move was found: {}.", cause(shortcoming, options));
            }
            Stuck::NodeTooSmall | Stuck::ClusterShort(..) => "No move would help",
            Stuck::Staying(all) if all.iter().any(|(_, why)| why.is_passing()) => "No move can be made right now",
            Stuck::OutOfMoves => {
                return format!(
                    "Closing the gap would exceed the plan's limit of {}.",
                    text::count(options.max_moves, "move")
                );
            }
            Stuck::Undecided => "No safe move was found",
            _ => "No safe move frees enough capacity",
        };
        format!("{lead}: {}.", cause(shortcoming, options))
    }
}

/// Why a problem is not fixed, as a clause without a capital letter or a full stop.
fn cause(Shortcoming { why, trouble, .. }: &Shortcoming, options: &Options) -> String {
    match why {
        Stuck::NodeTooSmall => "the node is too small, even with only its system jobs".into(),
        Stuck::Staying(all) => match all.iter().max_by_key(|(alloc, why)| (why.is_passing(), alloc.size.memory)) {
            // A clause that will be capitalised must not start with a name, or the name would change.
            Some((alloc, why)) if matches!(trouble, Trouble::Gap(..)) => format!("{} {why}", alloc.label()),
            Some((alloc, why)) => format!("the allocation {} {why}", alloc.label()),
            None => "no allocation on the node can be moved".into(),
        },
        Stuck::ClusterShort(dimension, short) if matches!(trouble, Trouble::Occupied(_)) => {
            format!("the nodes that would stay in use are {} short of {}", amount(*dimension, *short), dimension.name())
        }
        Stuck::ClusterShort(dimension, short) => {
            let whole = if options.scope.pool.is_some()
                || options.scope.datacenter.is_some()
                || options.scope.class.is_some()
            {
                "the scope is"
            } else {
                "the cluster is"
            };
            format!(
                "{whole} {} short of {}, even counting the free capacity of all its nodes",
                amount(*dimension, *short),
                dimension.name()
            )
        }
        Stuck::NoRoomElsewhere => match trouble {
            Trouble::Stacked { off_spread: 0, .. } => {
                "every node with free capacity already has as many allocations of the group, or would go against the \
                 job's spread, affinity or memory_max"
            }
            Trouble::Stacked { .. } => {
                "no node with free capacity would improve the spread without stacking allocations"
            }
            Trouble::Blocked { .. } => "no node has enough allocations that can be moved and that fit elsewhere",
            _ => "the other nodes cannot run all the allocations that would have to move",
        }
        .into(),
        Stuck::Undecided => {
            "the other nodes have little free capacity, and the search reached its limit before trying every option"
                .into()
        }
        Stuck::Homeless(alloc) => {
            format!(
                "the allocation {} fits on no other node that is in use; its job's page explains why",
                alloc.label()
            )
        }
        Stuck::WouldEvict(eviction) => eviction.to_string(),
        Stuck::WouldWorsen(goal) => {
            format!("every move that would help would work against the “{goal}” goal, which has higher priority")
        }
        Stuck::TooCoarse => {
            "every move that would help would unbalance another node, or gain too little to be worth a restart".into()
        }
        Stuck::NothingSuits => "no movable allocation can run on that node".into(),
        Stuck::LeavesDatacenter(alloc) => {
            format!("the allocation {} fits only in another datacenter; --no-headroom allows that", alloc.label())
        }
        Stuck::GathersGroup(alloc) => {
            format!("the allocation {} fits only on the node that runs the rest of its group", alloc.label())
        }
        Stuck::NotPreferred => "every move that would help goes against a job's affinity or memory_max".into(),
        Stuck::NoHeadroom => {
            "the remaining nodes could then not survive losing the largest of them; --no-headroom allows that".into()
        }
        Stuck::Starved => "the node is missing a system job, so the plan gives it no more allocations".into(),
        Stuck::Unsteerable => format!(
            "every move that would help has to fence more than {}, because so many other nodes are eligible (--max-fence)",
            text::count(options.limits.max_fence, "node")
        ),
        Stuck::OutOfMoves => format!("the plan is limited to {}", text::count(options.max_moves, "move")),
    }
}

fn amount(dimension: Dimension, amount: i64) -> String {
    match dimension {
        Dimension::Memory | Dimension::Disk if amount >= 2_048 => {
            format!("{} GB", format!("{:.1}", amount as f64 / 1_024.0).trim_end_matches(".0"))
        }
        _ => format!("{} {}", number(amount), dimension.unit()),
    }
}

pub(super) fn pinned(Held { allocs, obstacle, offer }: &Held) -> Option<Pinned> {
    let first = allocs.first()?;
    let (key, group) = (first.key.clone(), first.group.clone());
    Some(Pinned { key, group, copies: allocs.len(), why: obstacle.to_string(), offer: offers(offer) })
}

fn offers(waiting: &[Waiting]) -> Vec<Offer> {
    let offer = |(alloc, consent): &Waiting| Offer {
        allow: format!("{}/{}", alloc.key.namespace, alloc.name),
        label: alloc.label(),
        consent: consent.clone(),
    };
    waiting.iter().map(offer).collect()
}
