//! Builds the report of `plimsoll doctor`: checks of the connection and the token, and a policy that grants the missing
//! permissions.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::acl::{AclPermission, AclRules, JOURNAL_CAPABILITIES, PolicyLevel, Token, TokenRights};
use plimsoll_cluster::model::NomadRelease;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use serde::Serialize;

const MIN_TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 3_600);

/// The raw results of the requests that `plimsoll doctor` makes.
pub struct Diagnosis {
    pub agents: Vec<Reachability>,
    /// The regions that the agents answer for.
    pub regions: BTreeSet<String>,
    /// `None` if no agent answers.
    pub access: Option<Result<AccessChecks, String>>,
    pub state_namespace: String,
    pub now: Timestamp,
}

/// Whether an agent or a federated region answers.
pub struct Reachability {
    pub name: String,
    pub error: Option<String>,
}

pub struct AccessChecks {
    /// This field, `versions` and `other_regions` are empty unless the token has node read.
    pub region: String,
    pub versions: BTreeSet<String>,
    pub other_regions: Vec<Reachability>,
    pub has_acls: bool,
    pub has_token: bool,
    pub is_token_rejected: bool,
    /// `None` for a workload identity.
    pub token_name: Option<String>,
    pub token: Token,
    /// This and the following fields are the results of real requests, and are not derived from policies.
    pub can_read_nodes: bool,
    pub can_read_jobs: bool,
    pub can_stream: bool,
    pub can_read_scheduler: bool,
    pub can_read_pools: bool,
    pub can_read_journals: bool,
}

/// The report, in the form that `plimsoll doctor --json` prints.
#[derive(Debug, Default, Serialize)]
pub struct DoctorReport {
    /// Whether all required checks passed, or `None` if that could not be determined.
    pub ready: Option<bool>,
    pub checks: Vec<DoctorCheck>,
    /// A policy to attach in addition to the token's current ones. `None` if no required permission is missing.
    pub policy: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct DoctorCheck {
    pub topic: &'static str,
    pub outcome: CheckOutcome,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Ok,
    /// An optional permission is missing.
    Off,
    Warning,
    Unknown,
    Failed,
}

/// A permission to check: its topic, the permission, its purpose, and the result of trying it, if it was tried.
struct Requirement(&'static str, AclPermission, &'static str, Option<bool>);

impl Diagnosis {
    /// Builds the report. With `operate`, the permissions for applying plans are required too.
    pub fn report(&self, operate: bool) -> DoctorReport {
        let mut report = DoctorReport::default();
        let is_reached = self.agents.iter().any(|agent| agent.error.is_none());
        for agent in &self.agents {
            report.add_reachability(
                "connection",
                agent,
                if is_reached { CheckOutcome::Warning } else { CheckOutcome::Failed },
            );
        }
        if self.regions.len() > 1 {
            let names = text::list(&self.regions, usize::MAX);
            let text = format!(
                "The addresses belong to the regions {names}. Set NOMAD_REGION, or the first to answer is used."
            );
            report.add("connection", CheckOutcome::Warning, text);
        }
        match &self.access {
            None => {}
            Some(Err(why)) => report.add("connection", CheckOutcome::Failed, text::capitalised_sentence(why)),
            Some(Ok(found)) => {
                report.add_version(found);
                found
                    .other_regions
                    .iter()
                    .for_each(|other| report.add_reachability("region", other, CheckOutcome::Warning));
                if report.add_token(found, self.now) {
                    report.add_permissions(found, &self.state_namespace, operate);
                }
                let has = |outcome| report.checks.iter().any(|check| check.outcome == outcome);
                report.ready =
                    if has(CheckOutcome::Failed) { Some(false) } else { (!has(CheckOutcome::Unknown)).then_some(true) };
            }
        }
        report
    }
}

impl DoctorReport {
    fn add(&mut self, topic: &'static str, outcome: CheckOutcome, text: impl Into<String>) {
        self.checks.push(DoctorCheck { topic, outcome, text: text.into() });
    }

    fn add_reachability(
        &mut self,
        topic: &'static str,
        Reachability { name, error }: &Reachability,
        if_silent: CheckOutcome,
    ) {
        match error {
            None => self.add(topic, CheckOutcome::Ok, format!("{name} answers.")),
            Some(why) if why.contains(name.as_str()) => self.add(topic, if_silent, text::sentence(why)),
            Some(why) => self.add(topic, if_silent, format!("{name}: {why}.")),
        }
    }

    fn add_version(&mut self, AccessChecks { region, versions, .. }: &AccessChecks) {
        let releases = || versions.iter().filter_map(|version| NomadRelease::parse(version));
        let runs = format!("The region {region} runs Nomad {}", text::list(versions, 4));
        match releases().minmax().into_option() {
            None => self.add("version", CheckOutcome::Off, "The token needs node read to see Nomad's version."),
            Some((oldest, _)) if !oldest.has_variable_locks() => {
                self.add(
                    "version",
                    CheckOutcome::Warning,
                    format!("{runs}. Viewing works, but applying a plan needs 1.7."),
                );
            }
            Some((_, newest)) if newest.is_newer_than(NomadRelease::BASELINE) => {
                self.add(
                    "version",
                    CheckOutcome::Warning,
                    format!("{runs}, which is newer than any version that Plimsoll is tested with."),
                );
            }
            Some(_) => self.add("version", CheckOutcome::Ok, format!("{runs}.")),
        }
    }

    /// Adds the token check. Returns false if Nomad rejects the token, which makes permission checks pointless.
    fn add_token(&mut self, found: &AccessChecks, now: Timestamp) -> bool {
        let name = found.token_name.as_deref().unwrap_or("a workload identity");
        let (outcome, text) = match found.token.expires.flatten().map(|at| at.since(now)) {
            _ if !found.has_acls => {
                (CheckOutcome::Ok, "ACLs are off: everything is allowed, and nobody can sign in with a token.".into())
            }
            _ if !found.has_token => {
                (CheckOutcome::Warning, "NOMAD_TOKEN is not set, so the anonymous policy applies.".into())
            }
            _ if found.is_token_rejected => (
                CheckOutcome::Failed,
                "Nomad rejects NOMAD_TOKEN: it is mistyped, revoked, expired, or from another region.".into(),
            ),
            Some(left) if left < MIN_TOKEN_LIFETIME => {
                (CheckOutcome::Warning, format!("The token is {name}. It expires in {}.", text::format_duration(left)))
            }
            _ => (CheckOutcome::Ok, format!("The token is {name}.")),
        };
        self.add("token", outcome, text);
        outcome != CheckOutcome::Failed
    }

    fn add_permissions(&mut self, found: &AccessChecks, state: &str, operate: bool) {
        let oldest = found.versions.iter().filter_map(|version| NomadRelease::parse(version)).min();
        let release = oldest.unwrap_or(NomadRelease::BASELINE);
        let allows = |Requirement(_, right, _, tried): &Requirement| match &found.token.rights {
            // Nomad filters the journal list silently, so a successful read does not prove the complete permission.
            TokenRights::Granted(grants) if matches!(right, AclPermission::Journal(_)) => {
                Some(*tried != Some(false) && grants.allow(*right, state)?)
            }
            _ if tried.is_some() => *tried,
            TokenRights::All => Some(true),
            TokenRights::Granted(grants) => grants.allow(*right, state),
            TokenRights::Unknown => None,
        };
        let mut lacking = Vec::new();
        let tiers = [
            (view_requirements(found), true),
            (operate_requirements(release), operate),
            (optional_requirements(release), false),
        ];
        for (want, counts) in tiers.iter().flat_map(|(wants, counts)| wants.iter().map(move |want| (want, *counts))) {
            let Requirement(topic, right, purpose, _) = want;
            let (outcome, lead) = match (allows(want), counts) {
                (Some(true), _) => (CheckOutcome::Ok, "The token may"),
                (Some(false), true) => (CheckOutcome::Failed, "The token may not"),
                (Some(false), false) => (CheckOutcome::Off, "The token may not"),
                (None, true) => (CheckOutcome::Unknown, "The token's policies cannot be read, so it may be unable to"),
                (None, false) => (CheckOutcome::Off, "The token's policies cannot be read, so it may be unable to"),
            };
            lacking.extend(matches!(outcome, CheckOutcome::Failed | CheckOutcome::Unknown).then_some(*right));
            self.add(topic, outcome, format!("{lead} {purpose}."));
        }
        match found.can_stream {
            true => self.add("events", CheckOutcome::Ok, "The event stream is open."),
            false => self.add("events", CheckOutcome::Warning, "The event stream is off or denied, so Plimsoll polls."),
        }
        let grants = if let TokenRights::Granted(grants) = &found.token.rights { grants } else { &AclRules::default() };
        let denials = text::list(grants.deny_blocks(), usize::MAX);
        if !lacking.is_empty() && !denials.is_empty() {
            self.add(
                "policies",
                CheckOutcome::Warning,
                format!("No policy can override the deny rule in {denials}. Remove that rule."),
            );
        }
        self.policy = Some(grants.missing_policy(&lacking, state)).filter(|policy| !policy.is_empty());
    }
}

fn view_requirements(found: &AccessChecks) -> Vec<Requirement> {
    vec![
        Requirement(
            "nodes",
            AclPermission::Node(PolicyLevel::Read),
            "read nodes and their usage",
            Some(found.can_read_nodes),
        ),
        Requirement(
            "jobs",
            AclPermission::Jobs(&["list-jobs", "read-job"]),
            "read the jobs of every namespace",
            Some(found.can_read_jobs),
        ),
        Requirement(
            "scheduler",
            AclPermission::Operator(PolicyLevel::Read),
            "read the scheduler's settings",
            Some(found.can_read_scheduler),
        ),
        Requirement("pools", AclPermission::Pools, "read node pools", Some(found.can_read_pools)),
        Requirement(
            "journal",
            AclPermission::Journal(&["list", "read"]),
            "read the journals of runs",
            Some(found.can_read_journals),
        ),
    ]
}

fn operate_requirements(release: NomadRelease) -> Vec<Requirement> {
    let wants = [
        Requirement(
            "fence",
            AclPermission::Node(PolicyLevel::Write),
            "fence nodes (make them briefly ineligible)",
            None,
        ),
        Requirement("stop", AclPermission::Jobs(&["alloc-lifecycle"]), "stop allocations in every namespace", None),
        Requirement(
            "lock",
            AclPermission::Journal(JOURNAL_CAPABILITIES),
            "acquire the run lock and write a run's journal",
            None,
        ),
    ];
    wants.into_iter().chain(release.skips_node_evaluations().then(evaluate_requirement)).collect()
}

/// Returns the optional permissions. Capabilities that this Nomad release does not have are omitted, because it would
/// reject a policy that contains them.
fn optional_requirements(release: NomadRelease) -> Vec<Requirement> {
    let volumes = "read dynamic host volumes (deploy/host-volumes.policy.hcl)";
    let configure = "change the scheduler's settings (deploy/scheduler.policy.hcl)";
    let sign_out = "save sign-outs, which a server with PLIMSOLL_COOKIE_KEY must do (deploy/sign-out.policy.hcl)";
    let wants = [
        Some(Requirement("sign-out", AclPermission::SignOuts, sign_out, None)),
        (release.has_evaluate_job_capability() && !release.skips_node_evaluations()).then(evaluate_requirement),
        release.has_dynamic_volumes().then_some(Requirement(
            "volumes",
            AclPermission::Jobs(&["host-volume-read"]),
            volumes,
            None,
        )),
        Some(Requirement("configure", AclPermission::Operator(PolicyLevel::Write), configure, None)),
    ];
    wants.into_iter().flatten().collect()
}

fn evaluate_requirement() -> Requirement {
    Requirement(
        "evaluate",
        AclPermission::Jobs(&["evaluate-job"]),
        "evaluate jobs again (deploy/evaluate.policy.hcl)",
        None,
    )
}
