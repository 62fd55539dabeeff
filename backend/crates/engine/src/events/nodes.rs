//! The events of nodes. They come from Nomad's own events too, because an empty node is drained within one revision.

use plimsoll_cluster::model::{Cluster, Node, NodeEvent, NodeTransition};
use plimsoll_shared::domain::SchedulingStatus;

use super::Found;
use crate::history::event::Detail;
use crate::state::RegionState;

pub(super) fn find(state: &RegionState, old: &Cluster, new: &Cluster, found: &mut Found) {
    // A fence can arrive before the journal that explains it.
    let may_be_fence = state.runs.values().any(|run| !run.is_over());
    for change in new.changed_nodes(old) {
        match change {
            (None, Some(node)) if old.region_info.unreadable.is_empty() => {
                found.push(None, Some(&node.name), Detail::NodeJoined);
            }
            (Some(node), None) if new.region_info.unreadable.is_empty() => {
                found.push(None, Some(&node.name), Detail::NodeRemoved);
            }
            (Some(before), Some(after)) => {
                let statuses = [old.scheduling_status(before), new.scheduling_status(after)];
                for detail in changes(before, after, statuses, may_be_fence) {
                    found.push(None, Some(&after.name), detail);
                }
            }
            _ => {}
        }
    }
}

fn changes(before: &Node, after: &Node, [was, status]: [SchedulingStatus; 2], may_be_fence: bool) -> Vec<Detail> {
    let is_away = |status| matches!(status, SchedulingStatus::Down | SchedulingStatus::Disconnected);
    let new_events = after.events.iter().filter(|event| !before.events.contains(event));
    let mut details = Vec::new();
    let mut has_been_away = is_away(was);
    for transition in new_events.filter_map(NodeEvent::transition) {
        match transition {
            NodeTransition::DrainStarted => {
                details.push(Detail::NodeDraining { by: after.last_drain_mark().map(|mark| mark.by.clone()) });
            }
            NodeTransition::DrainCompleted => details.push(Detail::NodeDrained { was_cancelled: false }),
            NodeTransition::DrainCancelled => details.push(Detail::NodeDrained { was_cancelled: true }),
            NodeTransition::WentDown if !is_away(status) => {
                details.push(Detail::NodeDown { status: SchedulingStatus::Down });
                has_been_away = true;
            }
            _ => {}
        }
    }
    let is_only_eligibility = details.is_empty()
        && [was, status].iter().all(|status| status.is_schedulable() || *status == SchedulingStatus::Ineligible);
    details.extend(match status {
        _ if is_only_eligibility && may_be_fence => None,
        _ if is_away(status) => (was != status).then_some(Detail::NodeDown { status }),
        _ if has_been_away => Some(Detail::NodeReturned { status }),
        SchedulingStatus::Ineligible => (is_only_eligibility && was != status).then_some(Detail::NodeIneligible),
        _ if status.is_schedulable() && was != SchedulingStatus::Initializing => {
            (!was.is_schedulable() || !details.is_empty()).then_some(Detail::NodeReturned { status })
        }
        _ => None,
    });
    details
}
