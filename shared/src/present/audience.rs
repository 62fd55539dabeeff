//! Who is asking, and what is kept from them.

use std::collections::BTreeSet;

use crate::names::JobKey;
use crate::redaction::Redaction;
use crate::situation::Situation;
use crate::view::{Admission, Role};

/// Equal audiences get equal views, so they can share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Audience {
    pub role: Role,
    pub admission: Admission,
    /// The namespaces whose jobs may be named. Unset: all.
    pub namespaces: Option<BTreeSet<String>>,
    pub redaction: Redaction,
}

impl Audience {
    pub fn everything(role: Role, redaction: Redaction) -> Self {
        Self { role, admission: Admission::Anonymous, namespaces: None, redaction }
    }

    /// One whose namespaces are all that have work sees everything. Any other cannot operate, since
    /// a run may stop, and its checks may name, the work of any namespace.
    pub fn within(&self, situation: &Situation) -> Self {
        let Some(namespaces) = &self.namespaces else { return self.clone() };
        // What cannot be read may be of any namespace.
        let is_known = situation.analysis.as_ref().is_some_and(|it| it.cluster().facts.unreadable.is_empty());
        match self.role {
            _ if is_known && situation.namespaces().is_subset(namespaces) => Self { namespaces: None, ..self.clone() },
            Role::Operator => Self { role: Role::Viewer, ..self.clone() },
            _ => self.clone(),
        }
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
