//! Builds the report of `plimsoll doctor`: checks of the connection and the token, and a policy that grants the missing
//! permissions.

mod diagnose;
mod oidc;

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::acl::{AclPermission, AclRules, JOURNAL_CAPABILITIES, PolicyLevel, Token, TokenRights};
use plimsoll_cluster::model::NomadRelease;
use plimsoll_shared::domain::Method;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use serde::Serialize;

const MIN_TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 3_600);

/// The raw results of the requests that `plimsoll doctor` makes.
pub struct Diagnosis {
    pub agents: Vec<Reachability>,
    /// The regions that the agents answer for.
    pub regions: BTreeSet<String>,
    /// The checks of the token, or `None` if no agent answers.
    pub access: Option<Result<AccessChecks, String>>,
    pub state_namespace: String,
    pub now: Timestamp,
}

/// Whether an agent or a federated region answers.
pub struct Reachability {
    pub name: String,
    pub error: Option<String>,
}

/// What Nomad reports about its region and the token, and which reads the token was allowed to make.
pub struct AccessChecks {
    /// The region's name. Like `versions` and `other_regions`, it is empty unless the token has node read.
    pub region: String,
    pub versions: BTreeSet<String>,
    pub other_regions: Vec<Reachability>,
    pub has_acls: bool,
    pub has_token: bool,
    pub is_token_rejected: bool,
    /// The token's name and the start of its accessor ID, or `None` for a workload identity.
    pub token_name: Option<String>,
    pub token: Token,
    /// The `can_*` fields are the results of real requests, and are not derived from policies.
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

/// A permission that the token is checked for.
struct Requirement {
    topic: &'static str,
    permission: AclPermission,
    /// Completes the sentence "The token may …".
    purpose: &'static str,
    /// Whether a real request that needs the permission succeeded. `None` if no such request was made.
    test_result: Option<bool>,
}

impl Requirement {
    fn new(topic: &'static str, permission: AclPermission, purpose: &'static str) -> Self {
        Self { topic, permission, purpose, test_result: None }
    }

    fn tested(self, succeeded: bool) -> Self {
        Self { test_result: Some(succeeded), ..self }
    }

    /// Returns whether the token has the permission, or `None` if that cannot be determined.
    fn is_met(&self, rights: &TokenRights, state_namespace: &str) -> Option<bool> {
        match rights {
            // Nomad filters the journal list silently, so a successful read does not prove the complete permission.
            TokenRights::Granted(rules) if matches!(self.permission, AclPermission::Journal(_)) => {
                Some(self.test_result != Some(false) && rules.allow(self.permission, state_namespace)?)
            }
            _ if self.test_result.is_some() => self.test_result,
            TokenRights::All => Some(true),
            TokenRights::Granted(rules) => rules.allow(self.permission, state_namespace),
            TokenRights::Unknown => None,
        }
    }
}

impl Diagnosis {
    /// Builds the report. The permissions for applying plans with these methods are required too.
    pub fn report(&self, methods: &[Method]) -> DoctorReport {
        let mut report = DoctorReport::default();
        let any_agent_answers = self.agents.iter().any(|agent| agent.error.is_none());
        let outcome_on_error = if any_agent_answers { CheckOutcome::Warning } else { CheckOutcome::Failed };
        for agent in &self.agents {
            report.add_reachability("connection", agent, outcome_on_error);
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
            Some(Err(cause)) => report.add("connection", CheckOutcome::Failed, text::capitalised_sentence(cause)),
            Some(Ok(access)) => {
                report.add_version(access);
                for region in &access.other_regions {
                    report.add_reachability("region", region, CheckOutcome::Warning);
                }
                if report.add_token(access, self.now) {
                    report.add_permissions(access, &self.state_namespace, methods);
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
    /// Adds checks of something other than the connection and the token.
    pub fn extend(&mut self, checks: Vec<DoctorCheck>) {
        if checks.iter().any(|check| check.outcome == CheckOutcome::Failed) {
            self.ready = self.ready.map(|_| false);
        }
        self.checks.extend(checks);
    }

    /// Marks an optional permission as one that is going to be used.
    pub fn warn_unless_ok(&mut self, topic: &str) {
        let unmet = self.checks.iter_mut().filter(|check| check.topic == topic && check.outcome == CheckOutcome::Off);
        unmet.for_each(|check| check.outcome = CheckOutcome::Warning);
    }

    fn add(&mut self, topic: &'static str, outcome: CheckOutcome, text: impl Into<String>) {
        self.checks.push(DoctorCheck { topic, outcome, text: text.into() });
    }

    fn add_reachability(
        &mut self,
        topic: &'static str,
        Reachability { name, error }: &Reachability,
        outcome_on_error: CheckOutcome,
    ) {
        match error {
            None => self.add(topic, CheckOutcome::Ok, format!("{name} answers.")),
            Some(cause) if cause.contains(name.as_str()) => self.add(topic, outcome_on_error, text::sentence(cause)),
            Some(cause) => self.add(topic, outcome_on_error, format!("{name}: {cause}.")),
        }
    }

    fn add_version(&mut self, AccessChecks { region, versions, .. }: &AccessChecks) {
        let releases = || versions.iter().filter_map(|version| NomadRelease::parse(version));
        let summary = format!("The region {region} runs Nomad {}", text::list(versions, 4));
        match releases().minmax().into_option() {
            None => self.add("version", CheckOutcome::Off, "The token needs node read to see Nomad's version."),
            Some((oldest, _)) if !oldest.has_variable_locks() => {
                self.add(
                    "version",
                    CheckOutcome::Warning,
                    format!("{summary}. Viewing works, but applying a plan needs 1.7."),
                );
            }
            Some((_, newest)) if newest.is_newer_than(NomadRelease::BASELINE) => {
                self.add(
                    "version",
                    CheckOutcome::Warning,
                    format!("{summary}, which is newer than any version that Plimsoll is tested with."),
                );
            }
            Some(_) => self.add("version", CheckOutcome::Ok, format!("{summary}.")),
        }
    }

    /// Adds the token check. Returns false if Nomad rejects the token, which makes permission checks pointless.
    fn add_token(&mut self, access: &AccessChecks, now: Timestamp) -> bool {
        let name = access.token_name.as_deref().unwrap_or("a workload identity");
        let (outcome, text) = match access.token.expires.flatten().map(|at| at.since(now)) {
            _ if !access.has_acls => {
                (CheckOutcome::Ok, "ACLs are off: everything is allowed, and nobody can sign in with a token.".into())
            }
            _ if !access.has_token => {
                (CheckOutcome::Warning, "NOMAD_TOKEN is not set, so the anonymous policy applies.".into())
            }
            _ if access.is_token_rejected => (
                CheckOutcome::Failed,
                "Nomad rejects NOMAD_TOKEN: it is mistyped, revoked, expired, or from another region.".into(),
            ),
            Some(remaining) if remaining < MIN_TOKEN_LIFETIME => (
                CheckOutcome::Warning,
                format!("The token is {name}. It expires in {}.", text::format_duration(remaining)),
            ),
            _ => (CheckOutcome::Ok, format!("The token is {name}.")),
        };
        self.add("token", outcome, text);
        outcome != CheckOutcome::Failed
    }

    fn add_permissions(&mut self, access: &AccessChecks, state_namespace: &str, methods: &[Method]) {
        let oldest = access.versions.iter().filter_map(|version| NomadRelease::parse(version)).min();
        let release = oldest.unwrap_or(NomadRelease::BASELINE);
        let mut missing = Vec::new();
        let sections = [
            (view_requirements(access), true),
            (stop_first_requirements(), methods.contains(&Method::StopFirst)),
            (start_first_requirements(), methods.contains(&Method::StartFirst)),
            (run_requirements(release), !methods.is_empty()),
            (optional_requirements(release), false),
        ];
        for (requirements, is_required) in sections {
            for requirement in requirements {
                let (outcome, prefix) = match requirement.is_met(&access.token.rights, state_namespace) {
                    Some(true) => (CheckOutcome::Ok, "The token may"),
                    Some(false) => (CheckOutcome::Failed, "The token may not"),
                    None => (CheckOutcome::Unknown, "The token's policies cannot be read, so it may be unable to"),
                };
                let outcome = if is_required || outcome == CheckOutcome::Ok { outcome } else { CheckOutcome::Off };
                if matches!(outcome, CheckOutcome::Failed | CheckOutcome::Unknown) {
                    missing.push(requirement.permission);
                }
                self.add(requirement.topic, outcome, format!("{prefix} {}.", requirement.purpose));
            }
        }
        if access.can_stream {
            self.add("events", CheckOutcome::Ok, "The event stream is open.");
        } else {
            self.add("events", CheckOutcome::Warning, "The event stream is off or denied, so Plimsoll polls.");
        }
        let rules = if let TokenRights::Granted(rules) = &access.token.rights { rules } else { &AclRules::default() };
        let denials = text::list(rules.deny_blocks(), usize::MAX);
        if !missing.is_empty() && !denials.is_empty() {
            self.add(
                "policies",
                CheckOutcome::Warning,
                format!("No policy can override the deny rule in {denials}. Remove that rule."),
            );
        }
        self.policy = Some(rules.missing_policy(&missing, state_namespace)).filter(|policy| !policy.is_empty());
    }
}

fn view_requirements(access: &AccessChecks) -> Vec<Requirement> {
    vec![
        Requirement::new("nodes", AclPermission::Node(PolicyLevel::Read), "read nodes and their usage")
            .tested(access.can_read_nodes),
        Requirement::new("jobs", AclPermission::Jobs(&["list-jobs", "read-job"]), "read the jobs of every namespace")
            .tested(access.can_read_jobs),
        Requirement::new("scheduler", AclPermission::Operator(PolicyLevel::Read), "read the scheduler's settings")
            .tested(access.can_read_scheduler),
        Requirement::new("pools", AclPermission::Pools, "read node pools").tested(access.can_read_pools),
        Requirement::new("journal", AclPermission::Journal(&["list", "read"]), "read the journals of runs")
            .tested(access.can_read_journals),
    ]
}

fn stop_first_requirements() -> Vec<Requirement> {
    vec![
        Requirement::new(
            "fence",
            AclPermission::Node(PolicyLevel::Write),
            "fence nodes (make them briefly ineligible)",
        ),
        Requirement::new("stop", AclPermission::Jobs(&["alloc-lifecycle"]), "stop allocations in every namespace"),
    ]
}

fn start_first_requirements() -> Vec<Requirement> {
    let purpose = "register jobs in every namespace, for start-first moves (deploy/start-first.policy.hcl)";
    vec![Requirement::new("start-first", AclPermission::Jobs(&["submit-job"]), purpose)]
}

/// What a run needs with either method.
fn run_requirements(release: NomadRelease) -> Vec<Requirement> {
    let lock = "acquire the run lock and write a run's journal";
    let mut requirements = vec![Requirement::new("lock", AclPermission::Journal(JOURNAL_CAPABILITIES), lock)];
    if release.skips_node_evaluations() {
        requirements.push(evaluate_requirement());
    }
    requirements
}

/// Returns the optional permissions. Capabilities that this Nomad release does not have are omitted, because it would
/// reject a policy that contains them.
fn optional_requirements(release: NomadRelease) -> Vec<Requirement> {
    let volumes = "read dynamic host volumes (deploy/host-volumes.policy.hcl)";
    let configure = "change the scheduler's settings (deploy/scheduler.policy.hcl)";
    let sign_out = "save sign-outs, which a server with PLIMSOLL_COOKIE_KEY must do (deploy/sign-out.policy.hcl)";
    let notify =
        "record notifications, which keeps several processes from sending the same one (deploy/notify.policy.hcl)";
    let mut requirements = vec![
        Requirement::new("sign-out", AclPermission::SignOuts, sign_out),
        Requirement::new("notify", AclPermission::Notifications, notify),
    ];
    if release.has_evaluate_job_capability() && !release.skips_node_evaluations() {
        requirements.push(evaluate_requirement());
    }
    if release.has_dynamic_volumes() {
        requirements.push(Requirement::new("volumes", AclPermission::Jobs(&["host-volume-read"]), volumes));
    }
    requirements.push(Requirement::new("configure", AclPermission::Operator(PolicyLevel::Write), configure));
    requirements
}

fn evaluate_requirement() -> Requirement {
    let purpose = "evaluate jobs again (deploy/evaluate.policy.hcl)";
    Requirement::new("evaluate", AclPermission::Jobs(&["evaluate-job"]), purpose)
}
