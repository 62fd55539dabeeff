//! The URL is the state. A [`Link`] is a page's whole address, read and written in this one place.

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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Link {
    pub place: Place,
    /// Unset: the region of the agent that Plimsoll talks to.
    pub region: Option<String>,
    pub lens: Lens,
    /// Count excluded and unavailable nodes too.
    pub all_nodes: bool,
    /// Without the chrome, and without anything that writes.
    pub embed: bool,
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
    /// By its name, or else its ID.
    Node(String),
    /// By its ID, or the start of that.
    Alloc(AllocId),
    WhatIf(Wish),
    /// The nodes that would be drained or lost.
    Drain(Vec<String>),
    Rebalance(Request),
    Runs,
    Run(RunId),
    /// With the settings to preview, as they were typed.
    Scheduler(BTreeMap<Setting, String>),
    /// An address, as it was typed, that would show the wrong region or namespace.
    Invalid {
        address: String,
        mistake: String,
    },
    Nowhere,
}

impl Link {
    /// Reads a path with its query, as it stands in the address bar. Unknown parameters are ignored,
    /// unless they look like a region or a namespace.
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

    /// Another place in the same region.
    pub fn to(&self, place: Place) -> Self {
        Self { place, region: self.region.clone(), ..Self::default() }
    }

    /// This link without what only the browser acts on.
    pub fn subject(&self) -> Self {
        let lens = if self.place == Place::Placement { self.lens.for_server() } else { Lens::default() };
        Self { lens, embed: self.embed, ..self.to(self.place.clone()) }
    }

    /// This page, looked at in another way.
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

/// The nodes that a what-if's query names.
pub fn drained(query: &str) -> Vec<String> {
    parameters(query, "drain").collect()
}

/// The settings that the scheduler page's query asks for.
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
