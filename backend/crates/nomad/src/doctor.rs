//! What a check of the connection and the token comes to, and the policy that would mend it.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::acl::{Grants, JOURNAL_KEEPING, Level, Right, Rights, Token};
use plimsoll_cluster::model::Release;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use serde::Serialize;

const SOON: Duration = Duration::from_secs(24 * 3_600);

/// What Nomad has answered.
pub struct Checkup {
    pub agents: Vec<Contact>,
    /// Those that the agents would each show.
    pub regions: BTreeSet<String>,
    /// Unset if no agent answers.
    pub examination: Option<Result<Examination, String>>,
    pub state_namespace: String,
    pub now: Timestamp,
}

/// An agent, or another region.
pub struct Contact {
    pub name: String,
    pub trouble: Option<String>,
}

pub struct Examination {
    /// These three are empty without node read.
    pub region: String,
    pub versions: BTreeSet<String>,
    pub others: Vec<Contact>,
    pub has_acls: bool,
    pub has_token: bool,
    pub is_refused: bool,
    /// Unset for a workload identity.
    pub token_name: Option<String>,
    pub token: Token,
    /// Each of these has been tried.
    pub reads_nodes: bool,
    pub reads_jobs: bool,
    pub streams: bool,
    pub reads_scheduler: bool,
    pub reads_pools: bool,
    pub reads_journal: bool,
}

/// `plimsoll doctor --json`
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Unset if it cannot be told.
    pub ready: Option<bool>,
    pub checks: Vec<Check>,
    /// To be attached beside the token's own policies. Unset if nothing that was asked about is lacking.
    pub policy: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub topic: &'static str,
    pub outcome: Outcome,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    /// Something is lacking that was not asked about.
    Off,
    Warning,
    Unknown,
    Failed,
}

/// A right, what it is for, and whether a read has shown the token to have it.
struct Want(&'static str, Right, &'static str, Option<bool>);

impl Checkup {
    /// With `operate`, what a run takes counts too.
    pub fn report(&self, operate: bool) -> Report {
        let mut report = Report::default();
        let is_reached = self.agents.iter().any(|agent| agent.trouble.is_none());
        for agent in &self.agents {
            report.contact("connection", agent, if is_reached { Outcome::Warning } else { Outcome::Failed });
        }
        if self.regions.len() > 1 {
            let names = text::list(&self.regions, usize::MAX);
            let text =
                format!("The addresses are of the regions {names}. Set NOMAD_REGION, or the first to answer decides.");
            report.add("connection", Outcome::Warning, text);
        }
        match &self.examination {
            None => {}
            Some(Err(why)) => report.add("connection", Outcome::Failed, text::statement(why)),
            Some(Ok(found)) => {
                report.version(found);
                found.others.iter().for_each(|other| report.contact("region", other, Outcome::Warning));
                if report.token(found, self.now) {
                    report.rights(found, &self.state_namespace, operate);
                }
                let has = |outcome| report.checks.iter().any(|check| check.outcome == outcome);
                report.ready =
                    if has(Outcome::Failed) { Some(false) } else { (!has(Outcome::Unknown)).then_some(true) };
            }
        }
        report
    }
}

impl Report {
    fn add(&mut self, topic: &'static str, outcome: Outcome, text: impl Into<String>) {
        self.checks.push(Check { topic, outcome, text: text.into() });
    }

    fn contact(&mut self, topic: &'static str, Contact { name, trouble }: &Contact, if_silent: Outcome) {
        match trouble {
            None => self.add(topic, Outcome::Ok, format!("{name} answers.")),
            Some(why) if why.contains(name.as_str()) => self.add(topic, if_silent, text::sentence(why)),
            Some(why) => self.add(topic, if_silent, format!("{name}: {why}.")),
        }
    }

    fn version(&mut self, Examination { region, versions, .. }: &Examination) {
        let releases = || versions.iter().filter_map(|version| Release::parse(version));
        let runs = format!("The region {region} runs Nomad {}", text::list(versions, 4));
        match releases().minmax().into_option() {
            None => self.add("version", Outcome::Off, "It takes node read to see Nomad's version."),
            Some((oldest, _)) if !oldest.locks_variables() => {
                self.add("version", Outcome::Warning, format!("{runs}. It can be viewed, and a run takes 1.7."));
            }
            Some((_, newest)) if newest.is_newer_than(Release::BASELINE) => {
                self.add(
                    "version",
                    Outcome::Warning,
                    format!("{runs}, which is newer than any that Plimsoll is tested on."),
                );
            }
            Some(_) => self.add("version", Outcome::Ok, format!("{runs}.")),
        }
    }

    /// False if there is no point in asking for its rights.
    fn token(&mut self, found: &Examination, now: Timestamp) -> bool {
        let name = found.token_name.as_deref().unwrap_or("a workload identity");
        let (outcome, text) = match found.token.expires.flatten().map(|at| at.since(now)) {
            _ if !found.has_acls => {
                (Outcome::Ok, "ACLs are off: all is allowed, and nobody can sign in with a token.".into())
            }
            _ if !found.has_token => {
                (Outcome::Warning, "NOMAD_TOKEN is not set, so the anonymous policy holds.".into())
            }
            _ if found.is_refused => (
                Outcome::Failed,
                "Nomad does not accept NOMAD_TOKEN: it is mistyped, revoked or expired, or of another region.".into(),
            ),
            Some(left) if left < SOON => {
                (Outcome::Warning, format!("It is {name}, and expires in {}.", text::span(left)))
            }
            _ => (Outcome::Ok, format!("It is {name}.")),
        };
        self.add("token", outcome, text);
        outcome != Outcome::Failed
    }

    fn rights(&mut self, found: &Examination, state: &str, operate: bool) {
        let oldest = found.versions.iter().filter_map(|version| Release::parse(version)).min();
        let release = oldest.unwrap_or(Release::BASELINE);
        let allows = |Want(_, right, _, tried): &Want| match &found.token.rights {
            // A list of the journals is filtered without a word, so a read does not prove the whole right.
            Rights::Granted(grants) if matches!(right, Right::Journal(_)) => {
                Some(*tried != Some(false) && grants.allow(*right, state)?)
            }
            _ if tried.is_some() => *tried,
            Rights::All => Some(true),
            Rights::Granted(grants) => grants.allow(*right, state),
            Rights::Unknown => None,
        };
        let mut lacking = Vec::new();
        let tiers = [(viewing(found), true), (operating(release), operate), (extras(release), false)];
        for (want, counts) in tiers.iter().flat_map(|(wants, counts)| wants.iter().map(move |want| (want, *counts))) {
            let Want(topic, right, purpose, _) = want;
            let (outcome, lead) = match (allows(want), counts) {
                (Some(true), _) => (Outcome::Ok, "It may"),
                (Some(false), true) => (Outcome::Failed, "It may not"),
                (Some(false), false) => (Outcome::Off, "It may not"),
                (None, true) => (Outcome::Unknown, "Its policies cannot be read, so it may be unable to"),
                (None, false) => (Outcome::Off, "Its policies cannot be read, so it may be unable to"),
            };
            lacking.extend(matches!(outcome, Outcome::Failed | Outcome::Unknown).then_some(*right));
            self.add(topic, outcome, format!("{lead} {purpose}."));
        }
        match found.streams {
            true => self.add("events", Outcome::Ok, "The event stream is open."),
            false => self.add("events", Outcome::Warning, "The event stream is off or denied, so Plimsoll polls."),
        }
        let grants = if let Rights::Granted(grants) = &found.token.rights { grants } else { &Grants::default() };
        let denials = text::list(grants.denials(), usize::MAX);
        if !lacking.is_empty() && !denials.is_empty() {
            self.add(
                "policies",
                Outcome::Warning,
                format!("No policy can overrule the deny in {denials}. Take it out."),
            );
        }
        self.policy = Some(grants.supplement(&lacking, state)).filter(|policy| !policy.is_empty());
    }
}

fn viewing(found: &Examination) -> Vec<Want> {
    vec![
        Want("nodes", Right::Node(Level::Read), "read nodes and their usage", Some(found.reads_nodes)),
        Want(
            "jobs",
            Right::Jobs(&["list-jobs", "read-job"]),
            "read the jobs of every namespace",
            Some(found.reads_jobs),
        ),
        Want("scheduler", Right::Operator(Level::Read), "read the scheduler's settings", Some(found.reads_scheduler)),
        Want("pools", Right::Pools, "read node pools", Some(found.reads_pools)),
        Want("journal", Right::Journal(&["list", "read"]), "read the journals of runs", Some(found.reads_journal)),
    ]
}

fn operating(release: Release) -> Vec<Want> {
    let wants = [
        Want("fence", Right::Node(Level::Write), "fence nodes", None),
        Want("stop", Right::Jobs(&["alloc-lifecycle"]), "stop allocations in every namespace", None),
        Want("lock", Right::Journal(JOURNAL_KEEPING), "take the lock and keep a journal", None),
    ];
    wants.into_iter().chain(release.skips_node_evaluations().then(evaluating)).collect()
}

/// A server refuses a policy with a capability that it lacks, so those are not spoken of.
fn extras(release: Release) -> Vec<Want> {
    let volumes = "judge dynamic host volumes (deploy/host-volumes.policy.hcl)";
    let configure = "change the scheduler's settings (deploy/scheduler.policy.hcl)";
    let sign_out = "save sign-outs, which a server with PLIMSOLL_COOKIE_KEY must do (deploy/sign-out.policy.hcl)";
    let wants = [
        Some(Want("sign-out", Right::SignOuts, sign_out, None)),
        (release.knows_evaluate_job() && !release.skips_node_evaluations()).then(evaluating),
        release.has_dynamic_volumes().then_some(Want("volumes", Right::Jobs(&["host-volume-read"]), volumes, None)),
        Some(Want("configure", Right::Operator(Level::Write), configure, None)),
    ];
    wants.into_iter().flatten().collect()
}

fn evaluating() -> Want {
    Want("evaluate", Right::Jobs(&["evaluate-job"]), "evaluate jobs again (deploy/evaluate.policy.hcl)", None)
}
