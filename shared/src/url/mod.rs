//! Page URLs. The URL holds all of a page's state, and [`PageUrl`] is the only code that parses or formats it.

mod mistake;
mod request;
mod wish;

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use percent_encoding::percent_decode_str;

pub use self::mistake::{repeated, scope_mistake};
pub use self::request::Request;
pub use self::wish::Wish;
use crate::api::Destination;
use crate::chart::Lens;
use crate::domain::Setting;
use crate::ids::{AllocId, JobKey, RunId};
use crate::text::{encode, is_on, parameter, parameters};

/// A parsed page URL: the route and all of its parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Link {
    pub place: Place,
    /// The region to show. `None` means the region of the Nomad agent that Plimsoll connects to.
    pub region: Option<String>,
    pub lens: Lens,
    /// Whether coverage also counts excluded and unavailable nodes.
    pub all_nodes: bool,
    /// Whether the page is embedded: it then has no navigation, and no control that changes anything.
    pub embed: bool,
}

/// Which page a URL names, with the parameters that belong only to that page.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Place {
    #[default]
    Overview,
    Placement,
    Coverage,
    JobCoverage(JobKey),
    Job(JobKey),
    /// A node's page, by name or by ID.
    Node(String),
    /// An allocation's page, by ID or by ID prefix.
    Alloc(AllocId),
    WhatIf(Wish),
    /// The what-if page for draining or losing these nodes.
    Drain(Vec<String>),
    Rebalance(Request),
    Runs,
    Run(RunId),
    /// The scheduler page, with the unvalidated values of the settings to preview.
    Scheduler(BTreeMap<Setting, String>),
    /// A URL with a mistake that would otherwise show the wrong region or namespace. `url` is the original text.
    Invalid {
        address: String,
        mistake: String,
    },
    Nowhere,
}

impl Link {
    /// Parses a path and its query string. Unknown parameters are ignored, unless they look like a
    /// misspelt region or namespace.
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
            ["what-if"] => match Wish::parse(query) {
                wish if wish != Wish::default() || parameter("ask").is_some() => Place::WhatIf(wish),
                _ => Place::Drain(drained(query)),
            },
            ["nodes", name] => Place::Node(name.to_owned()),
            ["allocations", id] => Place::Alloc(id.into()),
            ["rebalance"] => Place::Rebalance(Request::parse(query)),
            ["rebalance", "runs"] => Place::Runs,
            ["rebalance", "runs", id] => Place::Run(id.into()),
            ["scheduler"] => Place::Scheduler(wanted_settings(query)),
            _ => Place::Nowhere,
        };
        let is_meant = |namespace: &str| match &place {
            Place::JobCoverage(key) | Place::Job(key) => *key.namespace == *namespace,
            place => matches!(place, Place::Rebalance(_)),
        };
        let place = match scope_mistake(query, is_meant) {
            Some(mistake) if place != Place::Nowhere => Place::Invalid { address: address.to_owned(), mistake },
            _ => place,
        };
        Self {
            lens: if place == Place::Placement { Lens::parse(query) } else { Lens::parse(query).plain() },
            place,
            region: parameter("region"),
            all_nodes: parameter("scope").as_deref() == Some("all"),
            embed: is_on(query, "embed"),
        }
    }

    /// The URL of another page in the same region. All other parameters are dropped.
    pub fn to(&self, place: Place) -> Self {
        Self { place, region: self.region.clone(), ..Self::default() }
    }

    /// This URL without the parameters that only the browser uses. URLs with the same key get the same view.
    pub fn subject(&self) -> Self {
        let lens = if self.place == Place::Placement { self.lens.for_server() } else { Lens::default() };
        Self { lens, embed: self.embed, ..self.to(self.place.clone()) }
    }

    /// This URL with changed heatmap parameters.
    pub fn with(&self, change: impl FnOnce(&mut Lens)) -> Self {
        let mut link = self.clone();
        change(&mut link.lens);
        link
    }
}

impl From<Place> for Link {
    fn from(place: Place) -> Self {
        Self { place, ..Self::default() }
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
                query.push(("ask", (*wish == Wish::default()).then_some("size")));
                f.write_str("/what-if")?;
            }
            Place::Drain(nodes) => {
                query = nodes.iter().map(|name| ("drain", Some(name.as_str()))).collect();
                f.write_str("/what-if")?;
            }
            Place::Node(name) => write!(f, "/nodes/{}", encode(name))?,
            Place::Alloc(id) => write!(f, "/allocations/{}", encode(id.as_str()))?,
            Place::Rebalance(request) => {
                query = request.parameters().map(|(name, value)| (name, Some(value))).collect();
                f.write_str("/rebalance")?;
            }
            Place::Runs => f.write_str("/rebalance/runs")?,
            Place::Run(id) => write!(f, "/rebalance/runs/{}", encode(id.as_str()))?,
            Place::Scheduler(wanted) => {
                query = wanted.iter().map(|(setting, value)| (setting.word(), Some(value.as_str()))).collect();
                f.write_str("/scheduler")?;
            }
            Place::Invalid { address, .. } => return f.write_str(address),
            Place::Nowhere => f.write_str("/nowhere")?,
        }
        query.push(("region", self.region.as_deref()));
        query.extend(self.lens.parameters());
        query.extend([("scope", self.all_nodes.then_some("all")), ("embed", self.embed.then_some("1"))]);
        let query = query.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", encode(value?)))).join("&");
        if query.is_empty() { Ok(()) } else { write!(f, "?{query}") }
    }
}

/// The node names in the `drain` parameters of a what-if query.
pub fn drained(query: &str) -> Vec<String> {
    parameters(query, "drain").collect()
}

/// The settings to preview, from the scheduler page's query.
pub fn wanted_settings(query: &str) -> BTreeMap<Setting, String> {
    Setting::CHANGEABLE.into_iter().filter_map(|setting| Some((setting, parameter(query, setting.word())?))).collect()
}

fn decode(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into_owned()
}

impl From<Destination> for Place {
    fn from(destination: Destination) -> Self {
        match destination {
            Destination::Node(name) => Self::Node(name),
            Destination::Job(key) => Self::Job(key),
            Destination::Alloc(id) => Self::Alloc(id),
        }
    }
}
