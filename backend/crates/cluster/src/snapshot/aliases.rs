//! Made-up names. Equal names get equal aliases, and those of one kind keep their order, since
//! that settles a plan's ties.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use itertools::Itertools;
use plimsoll_shared::ids::JobKey;
use regex::Regex;

use crate::model::{MASK, Target};

/// Words that mean something to Nomad or to Plimsoll, and tell nothing of whose cluster it is.
const VOCABULARY: &str = "* all amd64 arch arm64 bridge bytesfree bytestotal cni connect consul consul-cni cpu darwin \
    default docker driver exec firewall frequency global grpc host host-local hostname ip-address java kernel linux \
    loopback memory modelname move name network never nomad none numcores os partition plimsoll plugins podman portmap \
    qemu raw_exec revision secrets service_discovery signals storage totalbytes totalcompute unique vault version windows";

/// Small numbers, versions, flags and signals. A long number may be an account's, and four parts are an address.
static PLAIN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r"^(|[-v]?\d{1,6}(\.\d{1,4}){0,2}(-dev|-a|-(beta|rc)\.?\d*)?(\+ent)?|(?i:t|f|true|false)|SIG(ABRT|ALRM|HUP|INT|KILL|QUIT|TERM|USR1|USR2|WINCH))$",
    )
});

/// From `Node` on, a constraint can compare one kind with another, so a text has one alias among
/// them all: that of the first kind that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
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

impl Kind {
    fn family(self) -> Self {
        if self >= Self::Node { Self::Value } else { self }
    }

    fn alias(self, text: &str, number: usize, width: usize) -> String {
        let stem = match self {
            Self::Id => return format!("{number:08x}-0000-4000-8000-000000000000"),
            Self::NodeId => return format!("{number:08x}-0000-4000-9000-000000000000"),
            Self::Value if text.parse::<IpAddr>().is_ok() => {
                return Ipv4Addr::from(10 << 24 | number as u32).to_string();
            }
            // `default` stays, and the others keep their side of it.
            Self::Namespace if text < JobKey::DEFAULT_NAMESPACE => "area".to_owned(),
            Self::Namespace => "space".to_owned(),
            other => format!("{other:?}").to_lowercase(),
        };
        format!("{stem}-{number:0width$}")
    }
}

/// It takes two passes over the same names: one to learn them, and after [`Aliases::settle`], one to replace them.
#[derive(Default)]
pub struct Aliases(BTreeMap<(Kind, String), (Kind, String)>);

impl Aliases {
    pub fn settle(&mut self) {
        for (kind, names) in self.0.iter_mut().into_group_map_by(|(_, (kind, _))| *kind) {
            let width = names.len().to_string().len();
            for (number, ((_, text), (_, alias))) in (1..).zip(names) {
                *alias = kind.alias(text, number, width);
            }
        }
    }

    pub fn name(&mut self, kind: Kind, text: &str) -> String {
        let (first, alias) = self.0.entry((kind.family(), text.to_owned())).or_insert((kind, String::new()));
        *first = kind.min(*first);
        alias.clone()
    }

    /// As `name`, but a word that is nobody's own stays.
    pub fn word(&mut self, kind: Kind, text: &str) -> String {
        if is_common(text) { text.to_owned() } else { self.name(kind, text) }
    }

    /// What a constraint can be about. A list stays one, for `set_contains`.
    pub fn value(&mut self, kind: Kind, text: &str) -> String {
        let item = |item: &str| item.replacen(item.trim(), &self.word(kind, item.trim()), 1);
        text.split(',').map(item).join(",")
    }

    /// Part by part, so that `driver.NAME` and `cni/NAME` still speak of the same thing.
    pub fn key(&mut self, text: &str) -> String {
        text.split('.').map(|part| part.split('/').map(|word| self.word(Kind::Key, word)).join("/")).join(".")
    }

    /// With `per_alloc`, a number in brackets picks one of several.
    pub fn volume(&mut self, text: &str) -> String {
        let mut stem = text;
        while let Some((start, number)) = stem.strip_suffix(']').and_then(|open| open.rsplit_once('['))
            && number.parse::<usize>().is_ok()
        {
            stem = start;
        }
        self.name(Kind::Volume, stem) + &text[stem.len()..]
    }

    pub fn target(&mut self, text: &str) -> String {
        match Target::parse(text) {
            Target::Literal(literal) => self.value(Kind::Value, literal),
            Target::Attribute(key) => format!("${{attr.{}}}", self.key(key)),
            Target::Meta(key) => format!("${{meta.{}}}", self.key(key)),
            Target::Node(
                "${node.unique.id}" | "${node.unique.name}" | "${node.datacenter}" | "${node.class}" | "${node.pool}",
            ) => text.to_owned(),
            Target::Node(unknown) => format!("${{{}}}", self.name(Kind::Key, unknown)),
        }
    }

    pub fn namespace(&mut self, text: &str) -> String {
        if text == JobKey::DEFAULT_NAMESPACE { text.to_owned() } else { self.name(Kind::Namespace, text) }
    }

    pub fn job(&mut self, key: &JobKey) -> JobKey {
        JobKey::new(&self.namespace(&key.namespace), &self.name(Kind::Job, &key.job))
    }
}

pub fn is_common(text: &str) -> bool {
    text == MASK || VOCABULARY.split(' ').contains(&text) || PLAIN.as_ref().is_ok_and(|plain| plain.is_match(text))
}
