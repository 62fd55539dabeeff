//! Who is asking, and what is kept from them.

use std::borrow::Cow;
use std::collections::BTreeSet;

use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::state::Situation;
use plimsoll_shared::api::{Admission, Answer, Reads, Role};
use plimsoll_shared::domain::Tone;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::Place;

/// Equal audiences get equal views, so they can share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Audience {
    pub role: Role,
    pub admission: Admission,
    /// The namespaces whose jobs may be named. Unset: all.
    pub namespaces: Option<BTreeSet<String>>,
    pub reads: Reads,
    pub redaction: Redaction,
}

/// What a page or a route shows, and so what its caller's token must be able to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// Only the caller's own jobs and their allocations.
    Jobs,
    Nodes,
    /// These two show nodes too.
    Scheduler,
    Runs,
}

impl Resource {
    /// What a page shows, for a token that reads nodes.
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

    /// One whose namespaces are all that have work sees everything. Any other cannot operate, since
    /// a run may stop, and its checks may name, the work of any namespace. Nor can one that
    /// does not read nodes.
    pub fn within(&self, situation: &Situation) -> Self {
        // What cannot be read may be of any namespace.
        let is_known = situation.analysis.as_ref().is_some_and(|it| it.cluster().facts.unreadable.is_empty());
        let namespaces = self.namespaces.clone().filter(|own| !is_known || !situation.namespaces().is_subset(own));
        let is_limited = namespaces.is_some() || !self.reads.nodes;
        let role = if is_limited && self.role == Role::Operator { Role::Viewer } else { self.role };
        Self { role, namespaces, ..self.clone() }
    }

    /// Without the settings and the runs that it may not read, so that no finding or plan can reveal them.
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

    /// Fails with the right that its token is missing.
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

    /// The token to blame where the scheduler's settings are unknown.
    pub(crate) fn scheduler_token(&self) -> &'static str {
        if self.reads.scheduler { "NOMAD_TOKEN" } else { "Your token" }
    }

    /// The same for the settings of node pools.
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

    /// What is out of sight still shows as load, under one name for all of it.
    pub fn name_of(&self, job: &JobKey) -> String {
        self.key_of(job).to_string()
    }

    pub fn key_of(&self, job: &JobKey) -> JobKey {
        if self.sees(job) { job.clone() } else { JobKey::unseen() }
    }
}
