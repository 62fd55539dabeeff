//! Identifiers. Each kind has its own type, and all are cheap to clone.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

macro_rules! identifiers {
    ($($name:ident),*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[cfg_attr(feature = "schema", schemars(inline))]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }

            /// The first eight characters, as Nomad's own tools show an ID.
            pub fn short(&self) -> &str {
                self.0.get(..8).unwrap_or(&self.0)
            }
        }

        impl<T: AsRef<str> + ?Sized> From<&T> for $name {
            fn from(text: &T) -> Self {
                Self(text.as_ref().into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

identifiers!(NodeId, AllocId, RunId);

/// A job's ID is unique only within its namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobKey {
    pub namespace: Arc<str>,
    pub job: Arc<str>,
}

impl JobKey {
    pub const DEFAULT_NAMESPACE: &str = "default";

    /// Stands for every job that an audience may not see. No real job has an empty namespace.
    pub fn unseen() -> Self {
        Self::new("", "other work")
    }

    pub fn is_unseen(&self) -> bool {
        self.namespace.is_empty()
    }

    pub fn new(namespace: &str, job: &str) -> Self {
        Self { namespace: namespace.into(), job: job.into() }
    }

    /// `NAMESPACE/ID`, which names one job whatever its ID holds.
    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.job)
    }

    /// `name`, led by this job's namespace unless that is the default one.
    pub fn qualify(&self, name: &str) -> String {
        let is_bare = &*self.namespace == Self::DEFAULT_NAMESPACE || self.is_unseen();
        if is_bare { name.to_owned() } else { format!("{}/{name}", self.namespace) }
    }

    /// Whether `typed` is the name of this job's allocation, or its ID, whole or short.
    pub fn names_alloc(&self, name: &str, id: &AllocId, typed: &str) -> bool {
        self.qualifies(name, typed) || typed == id.as_str() || typed == id.short()
    }

    /// Whether `typed` is `name`, alone or led by this job's namespace and a slash.
    pub fn qualifies(&self, name: &str, typed: &str) -> bool {
        typed == name || typed.strip_prefix(&*self.namespace).and_then(|rest| rest.strip_prefix('/')) == Some(name)
    }
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.qualify(&self.job))
    }
}
