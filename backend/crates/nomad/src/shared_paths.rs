//! The host paths that an operator has declared to be the same on every node, such as an NFS mount.

use std::str::FromStr;
use std::sync::Arc;

/// A path with one of these variables differs from node to node, or from one allocation to its replacement.
const VARYING_VARIABLES: [&str; 5] = ["${node.", "${attr.", "${meta.", "${NOMAD_ALLOC_ID", "${NOMAD_SHORT_ALLOC_ID"];

/// One value of `--shared-path`.
#[derive(Clone, Debug)]
pub struct SharedPath(String);

impl FromStr for SharedPath {
    type Err = &'static str;

    fn from_str(prefix: &str) -> Result<Self, Self::Err> {
        match prefix.trim() {
            prefix if !prefix.starts_with('/') => Err("give an absolute path, such as /mnt/nfs"),
            prefix if normalize(prefix).is_empty() => Err("that is every path; give the mount point, such as /mnt/nfs"),
            prefix => Ok(Self(prefix.to_owned())),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct SharedPaths(Arc<[SharedPath]>);

impl FromIterator<SharedPath> for SharedPaths {
    fn from_iter<I: IntoIterator<Item = SharedPath>>(prefixes: I) -> Self {
        Self(prefixes.into_iter().collect())
    }
}

impl SharedPaths {
    pub(crate) fn contains(&self, path: &str) -> bool {
        path.starts_with('/')
            && !VARYING_VARIABLES.iter().any(|variable| path.contains(variable))
            && self.0.iter().any(|SharedPath(prefix)| normalize(path).starts_with(&normalize(prefix)))
    }
}

/// The components of a path on a node, with `.` and `..` resolved. Only a relative path can keep a leading `..`.
pub(crate) fn normalize(path: &str) -> Vec<&str> {
    let mut components = Vec::new();
    for component in path.split('/') {
        match component {
            "" | "." => {}
            ".." if path.starts_with('/') || components.last().is_some_and(|last| *last != "..") => {
                _ = components.pop();
            }
            name => components.push(name),
        }
    }
    components
}
