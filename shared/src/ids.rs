//! Identifiers of nodes, allocations, runs and jobs. Each kind has its own type, and all are cheap to clone.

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

/// Identifies a job. A job's ID is unique only within its namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobKey {
    pub namespace: Arc<str>,
    pub job: Arc<str>,
}

impl JobKey {
    pub const DEFAULT_NAMESPACE: &str = "default";

    /// The placeholder for any job that a token cannot read. No real job has an empty namespace.
    /// The text is part of the API.
    pub fn hidden() -> Self {
        Self::new("", "other work")
    }

    pub fn is_hidden(&self) -> bool {
        self.namespace.is_empty()
    }

    pub fn new(namespace: &str, job: &str) -> Self {
        Self { namespace: namespace.into(), job: job.into() }
    }

    /// Formats the key as `NAMESPACE/ID`, which is unambiguous even if the ID contains a slash.
    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.job)
    }

    /// Prefixes `name` with this job's namespace, unless that is the default namespace.
    pub fn qualify(&self, name: &str) -> String {
        let has_no_prefix = &*self.namespace == Self::DEFAULT_NAMESPACE || self.is_hidden();
        if has_no_prefix { name.to_owned() } else { format!("{}/{name}", self.namespace) }
    }

    /// Whether `input` is the name, the ID or the short ID of the given allocation of this job.
    pub fn matches_alloc(&self, name: &str, id: &AllocId, input: &str) -> bool {
        self.matches_name(name, input) || input == id.as_str() || input == id.short()
    }

    /// Whether `input` is `name`, with or without this job's namespace and a slash in front.
    pub fn matches_name(&self, name: &str, input: &str) -> bool {
        input == name || input.strip_prefix(&*self.namespace).and_then(|rest| rest.strip_prefix('/')) == Some(name)
    }
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.qualify(&self.job))
    }
}

/// An allocation's name, such as `web.main[0]`, with its job. A replacement keeps the name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AllocName {
    #[serde(flatten)]
    pub key: JobKey,
    pub name: String,
}

impl fmt::Display for AllocName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key.qualify(&self.name))
    }
}
