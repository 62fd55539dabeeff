//! The URL is the state. A [`Link`] is a page's whole address, read and written in this one place.

use std::fmt;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::chart::{Grouping, Metric};
use crate::names::{JobKey, RunId};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Link {
    pub place: Place,
    /// Unset: the region of the agent that Plimsoll talks to.
    pub region: Option<String>,
    pub metric: Metric,
    pub grouping: Grouping,
    /// Count excluded and unavailable nodes too.
    pub all_nodes: bool,
}

/// The part of a link that decides what the server sends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Place {
    #[default]
    Overview,
    Placement,
    Coverage,
    JobCoverage(JobKey),
    Job(JobKey),
    Node(String),
    WhatIf(Wish),
    Rebalance(Scope),
    Run(RunId),
    Nowhere,
}

/// Which gaps a plan is for. An unset field matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scope {
    pub namespace: Option<String>,
    pub job: Option<String>,
    pub node: Option<String>,
}

impl Scope {
    pub fn job(key: &JobKey) -> Self {
        Self { namespace: Some(key.namespace.to_string()), job: Some(key.job.to_string()), node: None }
    }

    pub fn gap(job: &JobKey, node: &str) -> Self {
        Self { node: Some(node.to_owned()), ..Self::job(job) }
    }

    /// A job is named by its ID, or as it is printed: with its namespace and a slash before.
    pub fn has_job(&self, key: &JobKey) -> bool {
        self.namespace.as_deref().is_none_or(|wanted| wanted == &*key.namespace)
            && self
                .job
                .as_deref()
                .is_none_or(|wanted| wanted == &*key.job || wanted == format!("{}/{}", key.namespace, key.job))
    }

    pub fn has_node(&self, name: &str) -> bool {
        self.node.as_deref().is_none_or(|wanted| wanted == name)
    }
}

/// A group that does not exist yet, as it was typed. An unset field has Nomad's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wish {
    pub cpu: Option<String>,
    pub memory: Option<String>,
    pub disk: Option<String>,
    pub datacenter: Option<String>,
    pub pool: Option<String>,
    pub driver: Option<String>,
}

impl Wish {
    pub fn parse(query: &str) -> Self {
        Self::read(|name| parameter(query, name))
    }

    /// Fills each field from the parameter of its name.
    pub fn read(parameter: impl Fn(&str) -> Option<String>) -> Self {
        let [cpu, memory, disk, datacenter, pool, driver] = Self::default().fields().map(|(name, _)| parameter(name));
        Self { cpu, memory, disk, datacenter, pool, driver }
    }

    pub fn fields(&self) -> [(&'static str, Option<&str>); 6] {
        let Self { cpu, memory, disk, datacenter, pool, driver } = self;
        [
            ("cpu", cpu),
            ("memory", memory),
            ("disk", disk),
            ("datacenter", datacenter),
            ("pool", pool),
            ("driver", driver),
        ]
        .map(|(name, value)| (name, value.as_deref()))
    }
}

impl Link {
    /// Reads a path with its query, as it stands in the address bar. Unknown parameters are ignored.
    pub fn parse(address: &str) -> Self {
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let parameter = |name| parameter(query, name);
        let segments = path.split('/').filter(|segment| !segment.is_empty()).map(decode).collect_vec();
        let place = match segments.iter().map(String::as_str).collect_vec()[..] {
            [] => Place::Overview,
            ["placement"] => Place::Placement,
            ["coverage"] => Place::Coverage,
            ["coverage", namespace, job] => Place::JobCoverage(JobKey::new(namespace, job)),
            ["jobs", namespace, job] => Place::Job(JobKey::new(namespace, job)),
            ["what-if"] => Place::WhatIf(Wish::parse(query)),
            ["nodes", name] => Place::Node(name.to_owned()),
            ["rebalance"] => Place::Rebalance(Scope {
                namespace: parameter("namespace"),
                job: parameter("job"),
                node: parameter("node"),
            }),
            ["rebalance", "runs", id] => Place::Run(id.into()),
            _ => Place::Nowhere,
        };
        Self {
            place,
            region: parameter("region"),
            metric: Metric::ALL
                .into_iter()
                .find(|m| parameter("metric").as_deref() == Some(m.key()))
                .unwrap_or_default(),
            grouping: Grouping::ALL
                .into_iter()
                .find(|g| parameter("group").as_deref() == Some(g.key()))
                .unwrap_or_default(),
            all_nodes: parameter("scope").as_deref() == Some("all"),
        }
    }

    /// Another place in the same region.
    pub fn to(&self, place: Place) -> Self {
        Self { place, region: self.region.clone(), ..Self::default() }
    }

    /// This link without what only the browser acts on.
    pub fn subject(&self) -> Self {
        self.to(self.place.clone())
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut query = Vec::new();
        match &self.place {
            Place::Overview => f.write_str("/")?,
            Place::Placement => f.write_str("/placement")?,
            Place::Coverage => f.write_str("/coverage")?,
            Place::JobCoverage(key) => write!(f, "/coverage/{}/{}", encode(&key.namespace), encode(&key.job))?,
            Place::Job(key) => write!(f, "/jobs/{}/{}", encode(&key.namespace), encode(&key.job))?,
            Place::WhatIf(wish) => {
                query = wish.fields().to_vec();
                f.write_str("/what-if")?;
            }
            Place::Node(name) => write!(f, "/nodes/{}", encode(name))?,
            Place::Rebalance(Scope { namespace, job, node }) => {
                query = vec![("namespace", namespace.as_deref()), ("job", job.as_deref()), ("node", node.as_deref())];
                f.write_str("/rebalance")?;
            }
            Place::Run(id) => write!(f, "/rebalance/runs/{}", encode(id.as_str()))?,
            Place::Nowhere => f.write_str("/nowhere")?,
        }
        query.extend([
            ("region", self.region.as_deref()),
            ("metric", (self.metric != Metric::default()).then_some(self.metric.key())),
            ("group", (self.grouping != Grouping::default()).then_some(self.grouping.key())),
            ("scope", self.all_nodes.then_some("all")),
        ]);
        let query = query.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", encode(value?)))).join("&");
        if query.is_empty() { Ok(()) } else { write!(f, "?{query}") }
    }
}

/// Makes any text safe as one path segment or query value.
pub fn encode(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, SEGMENT)
}

fn parameter(query: &str, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(query.as_bytes());
    pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into_owned())
}

fn decode(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into_owned()
}
