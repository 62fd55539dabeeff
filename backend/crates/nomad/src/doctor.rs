//! Builds the report of `plimsoll doctor`: checks of the connection and the token, and a policy that grants the missing
//! permissions.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::acl::{Grants, JOURNAL_KEEPING, Level, Right, Rights, Token};
use plimsoll_cluster::model::Release;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use serde::Serialize;

const SOON: Duration = Duration::from_secs(24 * 3_600);

/// The raw results of the requests that `plimsoll doctor` makes.
pub struct Checkup {
    pub agents: Vec<Contact>,
    /// The regions that the agents answer for.
    pub regions: BTreeSet<String>,
    /// `None` if no agent answers.
    pub examination: Option<Result<Examination, String>>,
    pub state_namespace: String,
    pub now: Timestamp,
}

/// Whether an agent or a federated region answers.
pub struct Contact {
    pub name: String,
    pub trouble: Option<String>,
}

pub struct Examination {
    /// This field, `versions` and `other_regions` are empty unless the token has node read.
    pub region: String,
    pub versions: BTreeSet<String>,
    pub others: Vec<Contact>,
    pub has_acls: bool,
    pub has_token: bool,
    pub is_refused: bool,
    /// `None` for a workload identity.
    pub token_name: Option<String>,
    pub token: Token,
    /// This and the following fields are the results of real requests, and are not derived from policies.
    pub reads_nodes: bool,
    pub reads_jobs: bool,
    pub streams: bool,
    pub reads_scheduler: bool,
    pub reads_pools: bool,
    pub reads_journal: bool,
}

/// The report, in the form that `plimsoll doctor --json` prints.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Whether all required checks passed, or `None` if that could not be determined.
    pub ready: Option<bool>,
    pub checks: Vec<Check>,
    /// A policy to attach in addition to the token's current ones. `None` if no required permission is missing.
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
    /// An optional permission is missing.
    Off,
    Warning,
    Unknown,
    Failed,
}

/// A permission to check: its topic, the permission, its purpose, and the result of trying it, if it was tried.
struct Want(&'static str, Right, &'static str, Option<bool>);

impl Checkup {
    /// Builds the report. With `operate`, the permissions for applying plans are required too.
    pub fn report(&self, operate: bool) -> Report {
        let mut report = Report::default();
        let is_reached = self.agents.iter().any(|agent| agent.trouble.is_none());
        for agent in &self.agents {
            report.contact("connection", agent, if is_reached { Outcome::Warning } else { Outcome::Failed });
        }
        if self.regions.len() > 1 {
            let names = text::list(&self.regions, usize::MAX);
            let text = format!(
                "The addresses belong to the regions {names}. Set NOMAD_REGION, or the first to answer is used."
            );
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
            None => self.add("version", Outcome::Off, "The token needs node read to see Nomad's version."),
            Some((oldest, _)) if !oldest.locks_variables() => {
                self.add("version", Outcome::Warning, format!("{runs}. Viewing works, but applying a plan needs 1.7."));
            }
            Some((_, newest)) if newest.is_newer_than(Release::BASELINE) => {
                self.add(
                    "version",
                    Outcome::Warning,
                    format!("{runs}, which is newer than any version that Plimsoll is tested with."),
                );
            }
            Some(_) => self.add("version", Outcome::Ok, format!("{runs}.")),
        }
    }

    /// Adds the token check. Returns false if Nomad rejects the token, which makes permission checks pointless.
    fn token(&mut self, found: &Examination, now: Timestamp) -> bool {
        let name = found.token_name.as_deref().unwrap_or("a workload identity");
        let (outcome, text) = match found.token.expires.flatten().map(|at| at.since(now)) {
            _ if !found.has_acls => {
                (Outcome::Ok, "ACLs are off: everything is allowed, and nobody can sign in with a token.".into())
            }
            _ if !found.has_token => {
                (Outcome::Warning, "NOMAD_TOKEN is not set, so the anonymous policy applies.".into())
            }
            _ if found.is_refused => (
                Outcome::Failed,
                "Nomad rejects NOMAD_TOKEN: it is mistyped, revoked, expired, or from another region.".into(),
            ),
            Some(left) if left < SOON => {
                (Outcome::Warning, format!("The token is {name}. It expires in {}.", text::span(left)))
            }
            _ => (Outcome::Ok, format!("The token is {name}.")),
        };
        self.add("token", outcome, text);
        outcome != Outcome::Failed
    }

    fn rights(&mut self, found: &Examination, state: &str, operate: bool) {
        let oldest = found.versions.iter().filter_map(|version| Release::parse(version)).min();
        let release = oldest.unwrap_or(Release::BASELINE);
        let allows = |Want(_, right, _, tried): &Want| match &found.token.rights {
            // Nomad filters the journal list silently, so a successful read does not prove the complete permission.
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
                (Some(true), _) => (Outcome::Ok, "The token may"),
                (Some(false), true) => (Outcome::Failed, "The token may not"),
                (Some(false), false) => (Outcome::Off, "The token may not"),
                (None, true) => (Outcome::Unknown, "The token's policies cannot be read, so it may be unable to"),
                (None, false) => (Outcome::Off, "The token's policies cannot be read, so it may be unable to"),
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
                format!("No policy can override the deny rule in {denials}. Remove that rule."),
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
        Want("fence", Right::Node(Level::Write), "fence nodes (make them briefly ineligible)", None),
        Want("stop", Right::Jobs(&["alloc-lifecycle"]), "stop allocations in every namespace", None),
        Want("lock", Right::Journal(JOURNAL_KEEPING), "acquire the run lock and write a run's journal", None),
    ];
    wants.into_iter().chain(release.skips_node_evaluations().then(evaluating)).collect()
}

/// Returns the optional permissions. Capabilities that this Nomad release does not have are omitted, because it would
/// reject a policy that contains them.
fn extras(release: Release) -> Vec<Want> {
    let volumes = "read dynamic host volumes (deploy/host-volumes.policy.hcl)";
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
