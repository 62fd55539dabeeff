//! The audience of a view: who is asking, and what their token may read.

use std::borrow::Cow;
use std::collections::BTreeSet;

use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::{AuthStatus, Headline, ReadPermissions, Role};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::PageRoute;

/// A caller's role and read permissions. Equal audiences get equal views, so the server can share one between them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Audience {
    pub role: Role,
    pub auth_status: AuthStatus,
    /// The namespaces whose jobs may be named. `None` means all of them.
    pub namespaces: Option<BTreeSet<String>>,
    /// The namespaces that the token reads, if [`Self::effective_in`] has found that these are all that are in use.
    pub granted_namespaces: Option<BTreeSet<String>>,
    pub reads: ReadPermissions,
    pub redaction: Redaction,
}

/// What a page or route shows, and therefore what the caller's token must be able to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AclResource {
    /// Only the caller's own jobs and their allocations.
    Jobs,
    Nodes,
    /// The scheduler's settings. Also requires permission to read nodes.
    Scheduler,
    /// The journals of runs. Also requires permission to read nodes.
    Runs,
}

impl AclResource {
    /// What a page shows to a token that can read nodes.
    pub(crate) fn shown_by(route: &PageRoute) -> Self {
        match route {
            PageRoute::Scheduler(_) => Self::Scheduler,
            PageRoute::Runs | PageRoute::Run(_) => Self::Runs,
            PageRoute::Overview
            | PageRoute::Placement
            | PageRoute::Coverage
            | PageRoute::JobCoverage(_)
            | PageRoute::Jobs(_)
            | PageRoute::Job(_)
            | PageRoute::Node(_)
            | PageRoute::Alloc(_)
            | PageRoute::Move(..)
            | PageRoute::WhatIf(_)
            | PageRoute::Drain(_)
            | PageRoute::JobFile
            | PageRoute::MaintenancePlan(_)
            | PageRoute::Maintenance(_)
            | PageRoute::Rebalance(_)
            | PageRoute::History(_)
            | PageRoute::Gap { .. }
            | PageRoute::Compare(_)
            | PageRoute::Invalid { .. }
            | PageRoute::NotFound => Self::Nodes,
        }
    }
}

impl Audience {
    pub fn unrestricted(role: Role, redaction: Redaction) -> Self {
        Self {
            role,
            auth_status: AuthStatus::Anonymous,
            namespaces: None,
            granted_namespaces: None,
            reads: ReadPermissions::ALL,
            redaction,
        }
    }

    /// The audience as it applies to this region. A token that reads every namespace in use sees everything. Any other
    /// token is only a viewer, because a run may stop or name allocations of any namespace. So is a token that cannot
    /// read nodes.
    pub fn effective_in(&self, state: &RegionState) -> Self {
        // An object that Plimsoll could not read may belong to any namespace.
        let is_all_read =
            state.analysis.as_ref().is_some_and(|analysis| analysis.cluster().region_info.unreadable.is_empty());
        let namespaces =
            self.namespaces.clone().filter(|readable| !is_all_read || !state.namespaces().is_subset(readable));
        let is_limited = namespaces.is_some() || !self.reads.nodes;
        let role = if is_limited && self.role == Role::Operator { Role::Viewer } else { self.role };
        let granted_namespaces = self.granted_namespaces.clone().or_else(|| self.namespaces.clone());
        Self { role, namespaces, granted_namespaces, ..self.clone() }
    }

    /// The audience as it applies to the history, which may name namespaces that are no longer in use.
    pub(crate) fn for_history(&self) -> Self {
        Self { namespaces: self.namespaces.clone().or_else(|| self.granted_namespaces.clone()), ..self.clone() }
    }

    /// Removes the settings and runs that this audience may not read, so that no finding or plan can reveal them.
    pub fn restrict<'a>(&self, state: &'a RegionState) -> Cow<'a, RegionState> {
        let ReadPermissions { scheduler, pools, runs, .. } = self.reads;
        if scheduler && pools && runs {
            return Cow::Borrowed(state);
        }
        Cow::Owned(RegionState {
            analysis: state.analysis.as_ref().map(|analysis| analysis.without_settings(!scheduler, !pools)),
            runs: if runs { state.runs.clone() } else { Default::default() },
            ..state.clone()
        })
    }

    /// Checks that the token may read a resource. The error names the missing permission.
    pub fn may_read(&self, resource: AclResource) -> Result<(), Headline> {
        let (what, permission) = match resource {
            AclResource::Jobs => return Ok(()),
            _ if !self.reads.nodes && self.reads_no_jobs() => {
                ("jobs or nodes", "read-job in a namespace, or node read")
            }
            _ if !self.reads.nodes => ("nodes", "node read"),
            AclResource::Scheduler if !self.reads.scheduler => ("the scheduler's settings", "operator read"),
            AclResource::Runs if !self.reads.runs => ("runs", "read access to the Variables under plimsoll/"),
            AclResource::Nodes | AclResource::Scheduler | AclResource::Runs => return Ok(()),
        };
        let detail =
            format!("Plimsoll shows only what Nomad would show you. Sign in with a token that has {permission}.");
        Err(Headline::new(Status::Neutral, format!("Your token cannot read {what}"), detail))
    }

    /// Names the token that is missing a permission when the scheduler's settings are unknown.
    pub(crate) fn token_name_for_scheduler(&self) -> &'static str {
        if self.reads.scheduler { "NOMAD_TOKEN" } else { "Your token" }
    }

    /// Names the token that is missing a permission when the settings of node pools are unknown.
    pub(crate) fn token_name_for_pools(&self) -> &'static str {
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
    pub fn visible_name(&self, job: &JobKey) -> String {
        self.visible_key(job).to_string()
    }

    pub fn visible_key(&self, job: &JobKey) -> JobKey {
        if self.sees(job) { job.clone() } else { JobKey::hidden() }
    }
}
