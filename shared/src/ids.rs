//! Identifiers of nodes, allocations, runs and jobs. Each kind has its own type, and all are cheap to clone.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize, Serializer};

/// Text that sorts as a `str` does. Its first bytes are kept inline, and decide most comparisons of UUIDs. Following
/// the pointer instead would be a cache miss at each step of a search in a large map.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "String")]
struct Id {
    prefix: u64,
    text: ArcStr,
}

impl<T: AsRef<str>> From<T> for Id {
    fn from(text: T) -> Self {
        let text = text.as_ref();
        let prefix = std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0));
        Self { prefix: u64::from_be_bytes(prefix), text: text.into() }
    }
}

impl Ord for Id {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let by_text =
            || if ArcStr::ptr_eq(&self.text, &other.text) { Ordering::Equal } else { self.text.cmp(&other.text) };
        self.prefix.cmp(&other.prefix).then_with(by_text)
    }
}

impl PartialOrd for Id {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Id {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.prefix == other.prefix && self.text == other.text
    }
}

impl Eq for Id {}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

macro_rules! identifiers {
    ($($name:ident),*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[cfg_attr(feature = "schema", schemars(inline))]
        #[serde(transparent)]
        pub struct $name(#[cfg_attr(feature = "schema", schemars(with = "String"))] Id);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0.text
            }

            /// The first eight characters, as Nomad's own tools show an ID.
            pub fn short(&self) -> &str {
                self.as_str().get(..8).unwrap_or(self.as_str())
            }
        }

        impl<T: AsRef<str> + ?Sized> From<&T> for $name {
            fn from(text: &T) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.as_str())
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

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::NodeId;

    #[test]
    fn ids_compare_as_their_text_does() {
        let texts = ["", "\0", "a", "a\0", "abcdefg", "abcdefgh", "abcdefgh\0", "abcdefghi", "abcdefgé", "b", "é"];
        for (one, other) in texts.into_iter().cartesian_product(texts) {
            let [one_id, other_id] = [one, other].map(NodeId::from);
            assert_eq!((one_id.cmp(&other_id), one_id == other_id), (one.cmp(other), one == other));
        }
    }
}
