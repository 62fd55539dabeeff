//! Generates the aliases that replace names in an anonymized snapshot.
//!
//! Equal names get equal aliases. Names of one kind keep their sort order, because the planner breaks ties by it.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use itertools::Itertools;
use plimsoll_shared::ids::JobKey;
use regex::Regex;

use crate::model::{REDACTED, Target};

/// Words that are kept, because they mean something to Nomad or Plimsoll and do not identify a cluster.
const COMMON_WORDS: &str = "* all amd64 arch arm64 bridge bytesfree bytestotal cni connect consul consul-cni cpu \
    darwin default docker driver exec firewall frequency global grpc host host-local hostname ip-address java kernel \
    linux loopback memory modelname move name network never nomad none numcores os partition plimsoll plugins podman \
    portmap qemu raw_exec revision secrets service_discovery signals storage totalbytes totalcompute unique vault \
    version windows";

/// Values that are kept: small numbers, versions, booleans and signals. Long numbers may be account IDs and four
/// dotted numbers are an IP address, so those are replaced.
static COMMON_VALUES: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r"^(|[-v]?\d{1,6}(\.\d{1,4}){0,2}(-dev|-a|-(beta|rc)\.?\d*)?(\+ent)?|(?i:t|f|true|false)|SIG(ABRT|ALRM|HUP|INT|KILL|QUIT|TERM|USR1|USR2|WINCH))$",
    )
});

/// What a name refers to. The variant's name, in lower case, is the prefix of the alias.
///
/// A constraint can compare any two of the kinds from `Node` on, so a text must have one alias across all of them. It
/// gets the alias of the first of those kinds that it is used as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NameKind {
    Namespace,
    Job,
    Group,
    Task,
    Port,
    Volume,
    Plugin,
    Region,
    Quota,
    Key,
    Id,
    Node,
    NodeId,
    Datacenter,
    Pool,
    Class,
    Network,
    Value,
}

impl NameKind {
    fn alias_group(self) -> Self {
        if self >= Self::Node { Self::Value } else { self }
    }

    fn alias(self, text: &str, number: usize, width: usize) -> String {
        let stem = match self {
            Self::Id => return format!("{number:08x}-0000-4000-8000-000000000000"),
            Self::NodeId => return format!("{number:08x}-0000-4000-9000-000000000000"),
            Self::Value if text.parse::<IpAddr>().is_ok() => {
                return Ipv4Addr::from(10 << 24 | number as u32).to_string();
            }
            // `default` is kept, so the other namespaces must still sort before or after it.
            Self::Namespace if text < JobKey::DEFAULT_NAMESPACE => "area".to_owned(),
            Self::Namespace => "space".to_owned(),
            other => format!("{other:?}").to_lowercase(),
        };
        format!("{stem}-{number:0width$}")
    }
}

/// Maps names to aliases, in two passes over the same names. The first pass collects them. After
/// [`Aliases::assign_aliases`], the second pass returns their aliases.
#[derive(Default)]
pub struct Aliases(BTreeMap<(NameKind, String), (NameKind, String)>);

impl Aliases {
    pub fn assign_aliases(&mut self) {
        for (kind, names) in self.0.iter_mut().into_group_map_by(|(_, (kind, _))| *kind) {
            let width = names.len().to_string().len();
            for (number, ((_, text), (_, alias))) in (1..).zip(names) {
                *alias = kind.alias(text, number, width);
            }
        }
    }

    pub fn name(&mut self, kind: NameKind, text: &str) -> String {
        let (alias_kind, alias) = self.0.entry((kind.alias_group(), text.to_owned())).or_insert((kind, String::new()));
        *alias_kind = kind.min(*alias_kind);
        alias.clone()
    }

    /// Returns the alias of a name, or the name itself if it is a common word.
    pub fn name_unless_common(&mut self, kind: NameKind, text: &str) -> String {
        if is_common(text) { text.to_owned() } else { self.name(kind, text) }
    }

    /// Aliases a value that a constraint can test. Lists are aliased item by item, so `set_contains` still works.
    pub fn value(&mut self, kind: NameKind, text: &str) -> String {
        let item = |item: &str| item.replacen(item.trim(), &self.name_unless_common(kind, item.trim()), 1);
        text.split(',').map(item).join(",")
    }

    /// Aliases a key part by part, so that `driver.NAME` and `cni/NAME` still refer to the same `NAME`.
    pub fn key(&mut self, text: &str) -> String {
        text.split('.')
            .map(|part| part.split('/').map(|word| self.name_unless_common(NameKind::Key, word)).join("/"))
            .join(".")
    }

    /// Aliases a volume name, keeping the `[index]` suffix that `per_alloc` adds.
    pub fn volume(&mut self, text: &str) -> String {
        let mut stem = text;
        while let Some((start, number)) = stem.strip_suffix(']').and_then(|open| open.rsplit_once('['))
            && number.parse::<usize>().is_ok()
        {
            stem = start;
        }
        self.name(NameKind::Volume, stem) + &text[stem.len()..]
    }

    pub fn target(&mut self, text: &str) -> String {
        match Target::parse(text) {
            Target::Literal(literal) => self.value(NameKind::Value, literal),
            Target::Attribute(key) => format!("${{attr.{}}}", self.key(key)),
            Target::Meta(key) => format!("${{meta.{}}}", self.key(key)),
            Target::Node(
                "${node.unique.id}" | "${node.unique.name}" | "${node.datacenter}" | "${node.class}" | "${node.pool}",
            ) => text.to_owned(),
            Target::Node(unknown) => format!("${{{}}}", self.name(NameKind::Key, unknown)),
        }
    }

    pub fn namespace(&mut self, text: &str) -> String {
        if text == JobKey::DEFAULT_NAMESPACE { text.to_owned() } else { self.name(NameKind::Namespace, text) }
    }

    pub fn job(&mut self, key: &JobKey) -> JobKey {
        JobKey::new(&self.namespace(&key.namespace), &self.name(NameKind::Job, &key.job))
    }
}

pub fn is_common(text: &str) -> bool {
    text == REDACTED
        || COMMON_WORDS.split(' ').contains(&text)
        || COMMON_VALUES.as_ref().is_ok_and(|plain| plain.is_match(text))
}
