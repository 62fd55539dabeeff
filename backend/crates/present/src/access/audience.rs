//! The audience of a view: who is asking, and what their token may read.

use std::borrow::Cow;
use std::collections::BTreeSet;

use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::state::Situation;
use plimsoll_shared::api::{Admission, Answer, Reads, Role};
use plimsoll_shared::domain::Tone;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::Place;

/// A caller's role and read permissions. Equal audiences get equal views, so the server can share one between them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Audience {
    pub role: Role,
    pub admission: Admission,
    /// The namespaces whose jobs may be named. `None` means all of them.
    pub namespaces: Option<BTreeSet<String>>,
    pub reads: Reads,
    pub redaction: Redaction,
}

/// What a page or route shows, and therefore what the caller's token must be able to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// Only the caller's own jobs and their allocations.
    Jobs,
    Nodes,
    /// The scheduler's settings. Also requires permission to read nodes.
    Scheduler,
    /// The journals of runs. Also requires permission to read nodes.
    Runs,
}

impl Resource {
    /// What a page shows to a token that can read nodes.
    pub(crate) fn of(place: &Place) -> Self {
        match place {
            Place::Scheduler(_) => Self::Scheduler,
            Place::Runs | Place::Run(_) => Self::Runs,
            _ => Self::Nodes,
        }
    }
}

impl Audience {
    pub fn everything(role: Role, redaction: Redaction) -> Self {
        Self { role, admission: Admission::Anonymous, namespaces: None, reads: Reads::ALL, redaction }
    }

    /// The audience as it applies to this region. A token that reads every namespace in use sees everything. Any other
    /// token is only a viewer, because a run may stop or name allocations of any namespace. So is a token that cannot
    /// read nodes.
    pub fn within(&self, situation: &Situation) -> Self {
        // An object that Plimsoll could not read may belong to any namespace.
        let is_known = situation.analysis.as_ref().is_some_and(|it| it.cluster().facts.unreadable.is_empty());
        let namespaces = self.namespaces.clone().filter(|own| !is_known || !situation.namespaces().is_subset(own));
        let is_limited = namespaces.is_some() || !self.reads.nodes;
        let role = if is_limited && self.role == Role::Operator { Role::Viewer } else { self.role };
        Self { role, namespaces, ..self.clone() }
    }

    /// Removes the settings and runs that this audience may not read, so that no finding or plan can reveal them.
    pub fn restrict<'a>(&self, situation: &'a Situation) -> Cow<'a, Situation> {
        let Reads { scheduler, pools, runs, .. } = self.reads;
        if scheduler && pools && runs {
            return Cow::Borrowed(situation);
        }
        Cow::Owned(Situation {
            analysis: situation.analysis.as_ref().map(|analysis| analysis.without_settings(!scheduler, !pools)),
            runs: if runs { situation.runs.clone() } else { Default::default() },
            ..situation.clone()
        })
    }

    /// Checks that the token may read a resource. The error names the missing permission.
    pub fn may_read(&self, resource: Resource) -> Result<(), Answer> {
        let (what, right) = match resource {
            Resource::Jobs => return Ok(()),
            _ if !self.reads.nodes && self.reads_no_jobs() => {
                ("jobs or nodes", "read-job in a namespace, or node read")
            }
            _ if !self.reads.nodes => ("nodes", "node read"),
            Resource::Scheduler if !self.reads.scheduler => ("the scheduler's settings", "operator read"),
            Resource::Runs if !self.reads.runs => ("runs", "read access to the Variables under plimsoll/"),
            _ => return Ok(()),
        };
        let detail = format!("Plimsoll shows only what Nomad would show you. Sign in with a token that has {right}.");
        Err(Answer::new(Tone::Neutral, format!("Your token cannot read {what}"), detail))
    }

    /// Names the token that is missing a permission when the scheduler's settings are unknown.
    pub(crate) fn scheduler_token(&self) -> &'static str {
        if self.reads.scheduler { "NOMAD_TOKEN" } else { "Your token" }
    }

    /// Names the token that is missing a permission when the settings of node pools are unknown.
    pub(crate) fn pools_token(&self) -> &'static str {
        if self.reads.pools { "NOMAD_TOKEN" } else { "Your token" }
    }

    pub(crate) fn reads_no_jobs(&self) -> bool {
        self.namespaces.as_ref().is_some_and(BTreeSet::is_empty)
    }

    pub fn sees(&self, job: &JobKey) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(&*job.namespace))
    }

    pub fn sees_all(&self) -> bool {
        self.namespaces.is_none()
    }

    /// The job's name, or one shared placeholder for all hidden jobs. A hidden job still shows as load on its node.
    pub fn name_of(&self, job: &JobKey) -> String {
        self.key_of(job).to_string()
    }

    pub fn key_of(&self, job: &JobKey) -> JobKey {
        if self.sees(job) { job.clone() } else { JobKey::unseen() }
    }
}
