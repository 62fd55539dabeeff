//! Page URLs. The URL holds all of a page's state, and [`PageUrl`] is the only code that parses or formats it.

mod drain_query;
mod fit_query;
mod history_query;
mod jobs_query;
mod maintenance_query;
mod move_query;
mod plan_query;
mod scope_check;

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use percent_encoding::percent_decode_str;

pub use self::drain_query::DrainQuery;
pub use self::fit_query::FitQuery;
pub use self::history_query::{CompareQuery, EventsQuery};
pub use self::jobs_query::{JobColumn, JobOrder, JobsQuery};
pub use self::maintenance_query::MaintenanceQuery;
pub use self::move_query::MoveQuery;
pub use self::plan_query::PlanQuery;
pub use self::scope_check::{conflicting_values_error, find_scope_error};
use crate::api::{GapLink, LinkTarget};
use crate::chart::HeatmapQuery;
use crate::domain::{Setting, TimelineRange};
use crate::ids::{AllocId, JobKey, RunId};
use crate::query_string;
use crate::text::{is_on, parameter, url_encode};
use crate::time::Timestamp;

/// A parsed page URL: the route and all of its parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PageUrl {
    pub route: PageRoute,
    /// The region to show. `None` means the region of the Nomad agent that Plimsoll connects to.
    pub region: Option<String>,
    /// The moment to show, as it was typed. `None` means the present.
    pub at: Option<String>,
    pub range: TimelineRange,
    pub heatmap: HeatmapQuery,
    /// Whether coverage also counts excluded and unavailable nodes.
    pub all_nodes: bool,
    /// Whether long lists are sent and shown in full.
    pub all_rows: bool,
    /// Whether the page is embedded: it then has no navigation, and no control that changes anything.
    pub embed: bool,
    /// Whether the embedded overview fills a screen that nobody operates.
    pub wall: bool,
    /// The name of the node in the placement page's side panel.
    pub node: Option<String>,
    /// The ID of the finding that is open on the overview.
    pub finding: Option<String>,
}

/// Which page a URL names, with the parameters that belong only to that page.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant, reason = "routes are few and short-lived")]
pub enum PageRoute {
    #[default]
    Overview,
    Placement,
    Coverage,
    JobCoverage(JobKey),
    Jobs(JobsQuery),
    Job(JobKey),
    /// A node's page, by name or by ID.
    Node(String),
    /// An allocation's page, by ID or by ID prefix.
    Alloc(AllocId),
    /// The page that moves one allocation.
    Move(AllocId, MoveQuery),
    WhatIf(FitQuery),
    /// The what-if page for draining, losing or adding nodes.
    Drain(DrainQuery),
    /// The what-if page for a job file. The file is never part of a URL, because it may hold secrets.
    JobFile,
    /// The preview of a drain or a rolling maintenance. Without parameters, it shows the one in progress, if there is
    /// one.
    MaintenancePlan(MaintenanceQuery),
    Maintenance(RunId),
    Rebalance(PlanQuery),
    Runs,
    Run(RunId),
    /// The scheduler page, with the unvalidated values of the settings to preview.
    Scheduler(BTreeMap<Setting, String>),
    History(EventsQuery),
    /// The story of a job's gap on a node: the one that opened nearest to `opened`, or else the latest.
    Gap {
        job: JobKey,
        node: String,
        opened: Option<String>,
    },
    Compare(CompareQuery),
    /// A URL with a mistake that would otherwise show the wrong region or namespace. `url` is the original text.
    Invalid {
        url: String,
        error: String,
    },
    NotFound,
}

impl PageRoute {
    /// The main page of the navigation tab that this page belongs to, or `None` for an error page.
    pub fn tab(&self) -> Option<Self> {
        Some(match self {
            Self::Overview => Self::Overview,
            Self::Placement | Self::Node(_) => Self::Placement,
            Self::Jobs(_) | Self::Job(_) | Self::Alloc(_) => Self::Jobs(JobsQuery::default()),
            Self::Coverage | Self::JobCoverage(_) => Self::Coverage,
            Self::WhatIf(_) | Self::Drain(_) | Self::JobFile => Self::Drain(DrainQuery::default()),
            Self::MaintenancePlan(_) | Self::Maintenance(_) => Self::MaintenancePlan(MaintenanceQuery::default()),
            Self::Rebalance(_) | Self::Move(..) | Self::Runs | Self::Run(_) => Self::Rebalance(PlanQuery::default()),
            Self::Scheduler(_) => Self::Scheduler(BTreeMap::new()),
            Self::History(_) | Self::Gap { .. } | Self::Compare(_) => Self::History(EventsQuery::default()),
            Self::Invalid { .. } | Self::NotFound => return None,
        })
    }

    /// The page of the manual that explains this page, with the section if there is one.
    pub fn help_topic(&self) -> &'static str {
        match self {
            Self::Overview => "findings",
            Self::Placement => "heatmap",
            Self::Node(_) | Self::Job(_) | Self::Alloc(_) => "heatmap#nodes-jobs-and-allocations",
            Self::Coverage | Self::JobCoverage(_) => "coverage",
            Self::Jobs(_) => "jobs",
            Self::WhatIf(_) | Self::Drain(_) | Self::JobFile => "what-if",
            Self::MaintenancePlan(_) | Self::Maintenance(_) => "maintenance",
            Self::Rebalance(_) | Self::Move(..) => "rebalance",
            Self::Runs | Self::Run(_) => "runs",
            Self::Scheduler(_) => "scheduler",
            Self::History(_) | Self::Gap { .. } | Self::Compare(_) => "history",
            Self::Invalid { .. } | Self::NotFound => "api",
        }
    }

    /// Whether the page prepares a change to the cluster, so that it exists only in the present.
    pub fn prepares_a_change(&self) -> bool {
        match self {
            Self::Move(..) | Self::JobFile | Self::MaintenancePlan(_) | Self::Rebalance(_) => true,
            Self::Scheduler(settings) => !settings.is_empty(),
            _ => false,
        }
    }

    /// Whether the page has times of its own, so that `at` means nothing on it.
    fn has_own_times(&self) -> bool {
        matches!(self, Self::Gap { .. } | Self::Compare(_))
    }

    /// Whether the two routes differ at most in what the page's own controls set.
    fn is_same_page(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Move(alloc, _), Self::Move(other, _)) => alloc == other,
            (Self::Jobs(_), Self::Jobs(_))
            | (Self::WhatIf(_), Self::WhatIf(_))
            | (Self::Drain(_), Self::Drain(_))
            | (Self::MaintenancePlan(_), Self::MaintenancePlan(_))
            | (Self::History(_), Self::History(_))
            | (Self::Compare(_), Self::Compare(_))
            | (Self::Rebalance(_), Self::Rebalance(_)) => true,
            _ => self == other,
        }
    }

    /// Whether a `namespace` parameter with this value is valid on this page.
    fn accepts_namespace(&self, namespace: &str) -> bool {
        match self {
            Self::JobCoverage(key) | Self::Job(key) | Self::Gap { job: key, .. } => *key.namespace == *namespace,
            Self::Jobs(_) | Self::Rebalance(_) | Self::History(_) => true,
            Self::Overview
            | Self::Placement
            | Self::Coverage
            | Self::Node(_)
            | Self::Alloc(_)
            | Self::Move(..)
            | Self::WhatIf(_)
            | Self::Drain(_)
            | Self::JobFile
            | Self::MaintenancePlan(_)
            | Self::Maintenance(_)
            | Self::Runs
            | Self::Run(_)
            | Self::Scheduler(_)
            | Self::Compare(_)
            | Self::Invalid { .. }
            | Self::NotFound => false,
        }
    }
}

impl PageUrl {
    /// Parses a path and its query string. Unknown parameters are ignored, unless they look like a
    /// misspelt region or namespace.
    pub fn parse(url: &str) -> Self {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let parameter = |name| parameter(query, name);
        let embed = is_on(query, "embed");
        let wall = embed && is_on(query, "wall");
        let segments = path.split('/').filter(|segment| !segment.is_empty()).map(decode).collect_vec();
        let route = match segments.iter().map(String::as_str).collect_vec()[..] {
            [] => PageRoute::Overview,
            ["placement"] if wall => PageRoute::Overview,
            ["placement"] => PageRoute::Placement,
            ["coverage"] => PageRoute::Coverage,
            ["coverage", namespace, job] => PageRoute::JobCoverage(JobKey::new(namespace, job)),
            ["jobs"] => PageRoute::Jobs(JobsQuery::parse(query)),
            ["jobs", namespace, job] => PageRoute::Job(JobKey::new(namespace, job)),
            ["what-if"] => match FitQuery::parse(query) {
                fit_query if fit_query != FitQuery::default() || parameter("ask").is_some() => {
                    PageRoute::WhatIf(fit_query)
                }
                _ => PageRoute::Drain(query_string::parse(query)),
            },
            ["what-if", "job"] => PageRoute::JobFile,
            ["maintenance"] => PageRoute::MaintenancePlan(query_string::parse(query)),
            ["maintenance", id] => PageRoute::Maintenance(id.into()),
            ["nodes", name] => PageRoute::Node(name.to_owned()),
            ["allocations", id] => PageRoute::Alloc(id.into()),
            ["allocations", id, "move"] => PageRoute::Move(id.into(), MoveQuery::parse(query)),
            ["rebalance"] => PageRoute::Rebalance(PlanQuery::parse(query)),
            ["rebalance", "runs"] => PageRoute::Runs,
            ["rebalance", "runs", id] => PageRoute::Run(id.into()),
            ["scheduler"] => PageRoute::Scheduler(requested_settings(query)),
            ["history"] => PageRoute::History(query_string::parse(query)),
            ["history", "compare"] => PageRoute::Compare(query_string::parse(query)),
            ["history", "gaps", namespace, job, node] => {
                PageRoute::Gap { job: JobKey::new(namespace, job), node: node.to_owned(), opened: parameter("opened") }
            }
            _ => PageRoute::NotFound,
        };
        let accepts_namespace = |namespace: &str| route.accepts_namespace(namespace);
        let route = match find_scope_error(query, accepts_namespace) {
            Some(error) if route != PageRoute::NotFound => PageRoute::Invalid { url: url.to_owned(), error },
            _ => route,
        };
        Self {
            heatmap: match route {
                PageRoute::Placement => HeatmapQuery::parse(query),
                PageRoute::Overview if wall => HeatmapQuery::parse(query).for_wall(),
                PageRoute::Jobs(_) => HeatmapQuery::default(),
                _ => HeatmapQuery::parse(query).for_small_heatmap(),
            },
            wall: wall && route == PageRoute::Overview,
            node: parameter("node").filter(|_| route == PageRoute::Placement && !embed),
            finding: parameter("finding").filter(|_| route == PageRoute::Overview),
            at: parameter("at").filter(|_| !route.has_own_times()),
            range: parameter("range").and_then(|range| range.parse().ok()).unwrap_or_default(),
            route,
            region: parameter("region"),
            all_nodes: parameter("scope").as_deref() == Some("all"),
            all_rows: parameter("rows").as_deref() == Some("all"),
            embed,
        }
    }

    /// Parses a URL that may start with the server's base path.
    pub fn parse_with_base(base_path: &str, url: &str) -> Self {
        let rest = url.strip_prefix(base_path).filter(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
        Self::parse(rest.unwrap_or(url))
    }

    /// Whether a link from this page to `target` must open in a new tab. An embedded page may change only its own
    /// parameters, because a frame must never show a page that can change the cluster.
    pub fn needs_new_tab_for(&self, target: &Self) -> bool {
        self.embed && (!target.embed || !self.is_same_page(target))
    }

    /// Whether the page stays on screen, with its focus and scroll position, on the way to `other`.
    pub fn is_same_page(&self, other: &Self) -> bool {
        self.region == other.region && self.route.is_same_page(&other.route)
    }

    /// The URL of another page in the same region. The moment and the way of counting coverage are kept, where they
    /// apply.
    pub fn with_route(&self, route: PageRoute) -> Self {
        let all_nodes = self.all_nodes && matches!(route, PageRoute::Coverage | PageRoute::JobCoverage(_));
        let at = self.at.clone().filter(|_| !route.prepares_a_change() && !route.has_own_times());
        let range = if at.is_some() { self.range } else { TimelineRange::default() };
        Self { route, region: self.region.clone(), at, range, all_nodes, ..Self::default() }
    }

    /// This page at another moment, or in the present.
    pub fn with_time(&self, at: Option<Timestamp>) -> Self {
        Self { at: at.map(Timestamp::rfc3339_millis), ..self.clone() }
    }

    /// Whether `at` can be set on this page.
    pub fn has_past(&self) -> bool {
        self.route.tab().is_some() && !self.route.prepares_a_change() && !self.route.has_own_times()
    }

    /// This URL without the parameters that only the browser uses. URLs with the same key get the same view.
    pub fn subscription_key(&self) -> Self {
        let has_large_map = self.route == PageRoute::Placement || self.wall;
        let heatmap = if has_large_map { self.heatmap.for_server() } else { HeatmapQuery::default() };
        Self { heatmap, all_nodes: false, finding: None, ..self.clone() }
    }

    /// The text of the page's filter field.
    pub fn typed_filter(&self) -> &str {
        match &self.route {
            PageRoute::Jobs(query) => query.filter.as_deref().unwrap_or_default(),
            _ => &self.heatmap.filter,
        }
    }

    /// This URL with changed heatmap parameters.
    pub fn with_heatmap(&self, change: impl FnOnce(&mut HeatmapQuery)) -> Self {
        let mut url = self.clone();
        change(&mut url.heatmap);
        url
    }
}

impl From<PageRoute> for PageUrl {
    fn from(route: PageRoute) -> Self {
        Self { route, ..Self::default() }
    }
}

impl fmt::Display for PageUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pair = |name: &str, value: &str| (name.to_owned(), value.to_owned());
        let mut query = Vec::new();
        match &self.route {
            PageRoute::Overview => f.write_str("/")?,
            PageRoute::Placement => f.write_str("/placement")?,
            PageRoute::Coverage => f.write_str("/coverage")?,
            PageRoute::JobCoverage(key) => {
                write!(f, "/coverage/{}/{}", url_encode(&key.namespace), url_encode(&key.job))?;
            }
            PageRoute::Jobs(jobs_query) => {
                query = query_string::to_pairs(jobs_query);
                f.write_str("/jobs")?;
            }
            PageRoute::Job(key) => write!(f, "/jobs/{}/{}", url_encode(&key.namespace), url_encode(&key.job))?,
            PageRoute::WhatIf(fit_query) => {
                query = query_string::to_pairs(fit_query);
                // Without any parameter, this would be the URL of the drain page.
                if *fit_query == FitQuery::default() {
                    query.push(pair("ask", "size"));
                }
                f.write_str("/what-if")?;
            }
            PageRoute::Drain(drain_query) => {
                query = query_string::to_pairs(drain_query);
                f.write_str("/what-if")?;
            }
            PageRoute::JobFile => f.write_str("/what-if/job")?,
            PageRoute::MaintenancePlan(maintenance_query) => {
                query = query_string::to_pairs(maintenance_query);
                f.write_str("/maintenance")?;
            }
            PageRoute::Maintenance(id) => write!(f, "/maintenance/{}", url_encode(id.as_str()))?,
            PageRoute::Node(name) => write!(f, "/nodes/{}", url_encode(name))?,
            PageRoute::Alloc(id) => write!(f, "/allocations/{}", url_encode(id.as_str()))?,
            PageRoute::Move(id, move_query) => {
                query = query_string::to_pairs(move_query);
                write!(f, "/allocations/{}/move", url_encode(id.as_str()))?;
            }
            PageRoute::Rebalance(plan_query) => {
                query = query_string::to_pairs(plan_query);
                f.write_str("/rebalance")?;
            }
            PageRoute::Runs => f.write_str("/rebalance/runs")?,
            PageRoute::Run(id) => write!(f, "/rebalance/runs/{}", url_encode(id.as_str()))?,
            PageRoute::Scheduler(settings) => {
                query = settings.iter().map(|(setting, value)| pair(setting.into_str(), value)).collect();
                f.write_str("/scheduler")?;
            }
            PageRoute::History(events_query) => {
                query = query_string::to_pairs(events_query);
                f.write_str("/history")?;
            }
            PageRoute::Gap { job, node, opened } => {
                query.extend(opened.as_deref().map(|opened| pair("opened", opened)));
                let [namespace, job, node] = [&*job.namespace, &job.job, node].map(url_encode);
                write!(f, "/history/gaps/{namespace}/{job}/{node}")?;
            }
            PageRoute::Compare(compare_query) => {
                query = query_string::to_pairs(compare_query);
                f.write_str("/history/compare")?;
            }
            PageRoute::Invalid { url, .. } => return f.write_str(url),
            PageRoute::NotFound => f.write_str("/nowhere")?,
        }
        query.extend(self.region.as_deref().map(|region| pair("region", region)));
        query.extend(query_string::to_pairs(&self.heatmap.to_params()));
        query.extend(self.all_nodes.then(|| pair("scope", "all")));
        query.extend(self.all_rows.then(|| pair("rows", "all")));
        query.extend(self.node.as_deref().map(|node| pair("node", node)));
        query.extend(self.finding.as_deref().map(|finding| pair("finding", finding)));
        query.extend(self.at.as_deref().map(|at| pair("at", at)));
        query.extend((self.range != TimelineRange::default()).then(|| pair("range", &self.range.to_string())));
        query.extend(self.embed.then(|| pair("embed", "1")));
        query.extend(self.wall.then(|| pair("wall", "1")));
        let query = query.iter().map(|(name, value)| format!("{name}={}", url_encode(value))).join("&");
        if query.is_empty() { Ok(()) } else { write!(f, "?{query}") }
    }
}

/// The settings to preview, from the scheduler page's query.
pub fn requested_settings(query: &str) -> BTreeMap<Setting, String> {
    Setting::CHANGEABLE
        .into_iter()
        .filter_map(|setting| Some((setting, parameter(query, setting.into_str())?)))
        .collect()
}

fn decode(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into_owned()
}

impl From<LinkTarget> for PageRoute {
    fn from(target: LinkTarget) -> Self {
        match target {
            LinkTarget::Node(name) => Self::Node(name),
            LinkTarget::Job(key) => Self::Job(key),
            LinkTarget::Alloc(id) => Self::Alloc(id),
        }
    }
}

impl From<GapLink> for PageRoute {
    fn from(GapLink { key, node, opened_at }: GapLink) -> Self {
        Self::Gap { job: key, node, opened: Some(opened_at.rfc3339_millis()) }
    }
}
