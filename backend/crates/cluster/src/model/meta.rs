//! The `plimsoll.*` meta keys, with which an owner says how a job, a group or a node may be moved.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use plimsoll_shared::domain::{Consent, Method};

use super::{Group, GroupFeature, Job};

const MOVE_KEY: &str = "plimsoll.move";
const ACCEPT_KEY: &str = "plimsoll.accept";
const STICKY_DISK_KEY: &str = "plimsoll.sticky_disk";
const EXPENDABLE: &str = "expendable";
/// The `meta` key and value that exclude a job, group or node from every plan.
pub const OPT_OUT: (&str, &str) = (MOVE_KEY, "never");

/// Whether a job, group or node has the meta key that tells Plimsoll to leave it alone.
pub fn opts_out(meta: &BTreeMap<String, String>) -> bool {
    meta.get(MOVE_KEY).is_some_and(|value| value.trim().eq_ignore_ascii_case(OPT_OUT.1))
}

/// Whether a group has a sticky disk whose loss needs consent.
pub fn has_protected_sticky_disk(job: &Job, group: &Group) -> bool {
    group.has(GroupFeature::StickyDisk) && !MoveMeta::of(job, group).sticky_disk_is_expendable
}

/// What the meta of a job or a group says about moves. A value that is not understood is ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MoveMeta {
    pub opts_out: bool,
    pub start_first_only: bool,
    pub sticky_disk_is_expendable: bool,
    /// The risks that the owner accepts.
    pub accepts: BTreeSet<Consent>,
}

impl MoveMeta {
    /// Reads a group's meta and its job's. As in Nomad, a group's key replaces the job's, but a job's opt-out stands.
    pub fn of(job: &Job, group: &Group) -> Self {
        let meta = Self::parse(|key| group.meta.get(key).or(job.meta.get(key)));
        Self { opts_out: opts_out(&job.meta) || opts_out(&group.meta), ..meta }
    }

    fn parse<'a>(value_of: impl Fn(&str) -> Option<&'a String>) -> Self {
        let words = value_of(ACCEPT_KEY).into_iter().flat_map(|list| list.split([',', ' ']));
        Self {
            opts_out: false,
            start_first_only: value_of(MOVE_KEY).is_some_and(|value| value.parse() == Ok(Method::StartFirst)),
            sticky_disk_is_expendable: value_of(STICKY_DISK_KEY)
                .is_some_and(|value| value.trim().eq_ignore_ascii_case(EXPENDABLE)),
            // A sticky neighbour is another job's risk, so this owner cannot accept it.
            accepts: words
                .filter_map(|word| word.parse().ok())
                .filter(|risk| *risk != Consent::StickyNeighbour)
                .collect(),
        }
    }

    /// Rewrites a `meta` block so that it means the same, and holds nothing but Plimsoll's own words.
    pub fn keep_only_known_words(meta: &mut BTreeMap<String, String>) {
        let Self { start_first_only, sticky_disk_is_expendable, accepts, .. } = Self::parse(|key| meta.get(key));
        let method = if start_first_only { Method::StartFirst.word() } else { "" };
        let method = if opts_out(meta) { OPT_OUT.1 } else { method };
        let sticky_disk = if sticky_disk_is_expendable { EXPENDABLE } else { "" };
        let known = [
            (MOVE_KEY, method.to_owned()),
            (STICKY_DISK_KEY, sticky_disk.to_owned()),
            (ACCEPT_KEY, accepts.iter().join(",")),
        ];
        *meta = known
            .into_iter()
            .filter(|(key, _)| meta.contains_key(*key))
            .map(|(key, value)| (key.to_owned(), value))
            .collect();
    }
}
