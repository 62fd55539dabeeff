//! What is checked before a run's first write, and what the run would touch.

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
    /// Read a moment ago. The plan was approved on it.
    pub analysis: &'a Analysis,
    /// That of [`groups_to_read`].
    pub health: &'a Health,
    pub reads_consul: bool,
    /// That of the mirror on which the plan was previewed.
    pub feed: &'a Feed,
    pub token: &'a Token,
    /// Where the lock and the journals are.
    pub state_namespace: &'a str,
    /// The run that is not over, if there is one.
    pub other: Option<&'a Run>,
    /// The paused run that is to end when this one starts.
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

/// A picture that is not whole approves no plan, so it never gets this far.
fn picture(Circumstances { analysis, feed, .. }: &Circumstances) -> Check {
    if let Feed::Away { cause, .. } = feed {
        let text = format!("The preview may be out of date: {cause}. Wait until the banner has gone.");
        return check(Topic::Picture, Tone::Bad, text);
    }
    let nodes = text::count(analysis.cluster().nodes.len(), "node");
    check(Topic::Picture, Tone::Good, format!("The cluster was read just now, and whole: {nodes}."))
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
