//! What a plan leaves undone, in words.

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
                (Goal::Unblock, format!("{job} is blocked, and waits for {}.", text::count(*waiting, "allocation")))
            }
            Trouble::Stacked { job, group, stacked, off_spread } => {
                let faults = [
                    (*stacked > 0).then(|| format!("{} stacked", text::copies(*stacked))),
                    (*off_spread > 0).then(|| format!("{} off its spread", text::copies(*off_spread))),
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
                    format!("{} is {:.1} points {side} its peers' mean in {resource}.", name(node), points.abs()),
                )
            }
            Trouble::Occupied(node) => (Goal::Pack, format!("{} cannot be emptied.", name(node))),
        };
        Either::Right(Unmet { goal, what, why: text::statement(&cause(shortcoming, options)), offer })
    }

    /// Of a gap.
    pub(super) fn why_open(&self, shortcoming: &Shortcoming, options: &Options) -> String {
        let lead = match &shortcoming.why {
            _ if !shortcoming.offer.is_empty() => {
                let cautions =
                    shortcoming.offer.iter().map(|(alloc, consent)| Consent::caution(consent, &alloc.label()));
                let offer = format!("Room can be made, but only with consent: {}", cautions.format(" "));
                // Other work there looks free to move, so the reader would wonder why it is not moved instead.
                if !matches!(shortcoming.why, Stuck::WouldEvict(_) | Stuck::Undecided) {
                    return offer;
                }
                return format!("{offer} No other safe move was found: {}.", cause(shortcoming, options));
            }
            Stuck::NodeTooSmall | Stuck::ClusterShort(..) => "No move would help",
            Stuck::Staying(all) if all.iter().any(|(_, why)| why.is_passing()) => "No move can be made just now",
            Stuck::OutOfMoves => {
                return format!("Closing it would take the plan past {}.", text::count(options.max_moves, "move"));
            }
            Stuck::Undecided => "No safe move was found",
            _ => "No safe move makes room",
        };
        format!("{lead}: {}.", cause(shortcoming, options))
    }
}

/// A clause.
fn cause(Shortcoming { why, trouble, .. }: &Shortcoming, options: &Options) -> String {
    match why {
        Stuck::NodeTooSmall => "the node is too small, even with only its system jobs".into(),
        Stuck::Staying(all) => match all.iter().max_by_key(|(alloc, why)| (why.is_passing(), alloc.size.memory)) {
            // A name keeps its case, so it does not open the sentence.
            Some((alloc, why)) if matches!(trouble, Trouble::Gap(..)) => format!("{} {why}", alloc.label()),
            Some((alloc, why)) => format!("the allocation {} {why}", alloc.label()),
            None => "nothing there may move".into(),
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
                "{whole} {} short of {}, even with all its free room put together",
                amount(*dimension, *short),
                dimension.name()
            )
        }
        Stuck::NoRoomElsewhere => match trouble {
            Trouble::Stacked { off_spread: 0, .. } => {
                "each node with room has as many copies, or would go against the job's spread, affinity or memory_max"
            }
            Trouble::Stacked { .. } => "no node with room would serve the spread without stacking copies",
            Trouble::Blocked { .. } => "no node has enough allocations that may move and that fit elsewhere",
            _ => "the other nodes cannot take all that would have to leave",
        }
        .into(),
        Stuck::Undecided => {
            "room on the other nodes is tight, and the search reached its limit before it had tried every way".into()
        }
        Stuck::Homeless(alloc) => {
            format!("the allocation {} fits on no other node that is in use; its job's page says why", alloc.label())
        }
        Stuck::WouldEvict(eviction) => eviction.to_string(),
        Stuck::WouldWorsen(goal) => format!("each move that would help would worsen {goal}, which ranks higher"),
        Stuck::TooCoarse => {
            "each move that would help would push another node out, or gain too little to be worth a restart".into()
        }
        Stuck::NothingSuits => "nothing that may move can run there".into(),
        Stuck::LeavesDatacenter(alloc) => {
            format!("the allocation {} fits only in another datacenter; --no-headroom allows that", alloc.label())
        }
        Stuck::GathersGroup(alloc) => {
            format!("the allocation {} fits only on the node that has all the others of its group", alloc.label())
        }
        Stuck::NotPreferred => "each move that would help goes against a job's affinity or memory_max".into(),
        Stuck::NoHeadroom => {
            "the nodes that stay in use could then not lose the largest of them; --no-headroom allows that".into()
        }
        Stuck::Starved => "it lacks a system job, so it is given no more work".into(),
        Stuck::Unsteerable => format!(
            "no move that helps could be steered among so many peers with a fence of {} (--max-fence)",
            text::count(options.limits.max_fence, "node")
        ),
        Stuck::OutOfMoves => format!("the plan stops at {}", text::count(options.max_moves, "move")),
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
