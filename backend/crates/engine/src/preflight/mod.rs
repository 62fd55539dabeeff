//! The pre-flight: the checks before a run's first write, and a summary of what the run would change.

mod cluster;
mod footprint;
mod health;
mod token;

use plimsoll_cluster::acl::Token;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::Health;
use plimsoll_shared::domain::{Check, Feed, Pace, Preflight, Tone, Topic};
use plimsoll_shared::ids::RunId;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use self::footprint::Footprint;
pub use self::health::groups_to_read;
use crate::plan::Approved;
use crate::run::Run;

pub struct Circumstances<'a> {
    /// The cluster state that was just read, and that the plan was approved against.
    pub analysis: &'a Analysis,
    /// The health of the groups returned by [`groups_to_read`].
    pub health: &'a Health,
    pub reads_consul: bool,
    /// The status of the mirror that the plan was previewed on.
    pub feed: &'a Feed,
    pub token: &'a Token,
    /// The namespace of the Variables that hold the lock and the journals.
    pub state_namespace: &'a str,
    /// Another run that is not over, if there is one.
    pub other: Option<&'a Run>,
    /// The paused run that this one should replace.
    pub replaces: Option<&'a RunId>,
    pub pace: Pace,
    pub now: Timestamp,
}

pub fn preflight(approved: &Approved, circumstances: &Circumstances) -> Preflight {
    let Circumstances { analysis, token, state_namespace, pace, now, .. } = *circumstances;
    let (cluster, footprint) = (analysis.cluster(), Footprint::of(approved, analysis, pace));
    let checks = [
        vec![token::rights(token, approved.plan(), state_namespace), token::expiry(token, &footprint, now)],
        vec![picture(circumstances), lock(circumstances)],
        vec![cluster::drains(approved, cluster), cluster::deployments(approved)],
        cluster::moves(approved),
        health::checks(approved, circumstances),
        cluster::launches(cluster),
        cluster::releases(approved, cluster, token),
    ];
    let checks = checks.concat();
    Preflight {
        ready: checks.iter().all(|check| check.tone != Tone::Bad),
        checks,
        touches: footprint.in_words(),
        stops: footprint.stops,
        fences: footprint.fences,
    }
}

fn check(topic: Topic, tone: Tone, text: impl Into<String>) -> Check {
    Check { topic, tone, text: text.into() }
}

/// Checks that the preview's data is current. Incomplete data is not checked here: plan approval already rejects it.
fn picture(Circumstances { analysis, feed, .. }: &Circumstances) -> Check {
    if let Feed::Away { cause, .. } = feed {
        let text = format!("The preview may be out of date: {cause}. Wait until Plimsoll has reconnected to Nomad.");
        return check(Topic::Picture, Tone::Bad, text);
    }
    let nodes = text::count(analysis.cluster().nodes.len(), "node");
    check(Topic::Picture, Tone::Good, format!("The complete cluster state was read just now: {nodes}."))
}

fn lock(Circumstances { analysis, other, replaces, .. }: &Circumstances) -> Check {
    let Some(run @ Run { id, owner, .. }) = other else {
        let stranded = text::list(analysis.cluster().fenced_nodes().map(|node| &node.name), 5);
        if !stranded.is_empty() {
            return check(
                Topic::Lock,
                Tone::Bad,
                format!("An earlier run has left {stranded} fenced. Run plimsoll recover."),
            );
        }
        return check(Topic::Lock, Tone::Good, "No other run holds the lock.");
    };
    if run.is_paused() && *replaces == Some(id) {
        return check(Topic::Lock, Tone::Warning, format!("The paused run {id} of {owner} ends when this one starts."));
    }
    let advice = match run.is_paused() {
        true => "It is paused; resume it or stop it",
        false => "Wait for it to end; if its process has died, run plimsoll recover",
    };
    check(Topic::Lock, Tone::Bad, format!("The run {id}, started by {owner}, holds the lock. {advice}."))
}
