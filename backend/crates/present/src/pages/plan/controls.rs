//! Checks a plan's options against the cluster, so that a mistyped name is an error and not "nothing to move".

use itertools::Itertools;
use plimsoll_cluster::model::{Job, JobKind, Node};
use plimsoll_engine::plan::PlanOptions;
use plimsoll_shared::api::Headline;
use plimsoll_shared::api::pages::ScopeChoices;
use plimsoll_shared::domain::{Scope, Status};
use plimsoll_shared::text;
use plimsoll_shared::url::PlanQuery;

use super::options_from_query;
use crate::Presenter;
use crate::pages::MAX_MENU_ITEMS;

impl Presenter<'_> {
    /// Turns a plan query into planner options. Fails if a value is invalid or a name is unknown.
    pub fn options_for_query(&self, query: &PlanQuery) -> Result<PlanOptions, Headline> {
        let options = options_from_query(self.plan_options, query).map_err(|invalid| {
            Headline::new(Status::Unknown, invalid.to_string(), text::capitalised_sentence(&invalid.advice))
        })?;
        self.check_names(&options)?;
        Ok(options)
    }

    /// Checks that every name in the options exists. Skipped if the data is incomplete: the name may just be hidden,
    /// and no plan is offered anyway.
    pub fn check_names(&self, PlanOptions { scope, exclude, allow, .. }: &PlanOptions) -> Result<(), Headline> {
        if self.check_can_plan().is_err() {
            return Ok(());
        }
        let cluster = self.cluster();
        let menus = self.menus();
        let unknown = |headline: String, detail: &str| Err(Headline::new(Status::Unknown, headline, detail));
        let filters = [
            ("pool", &scope.pool, &menus.pools),
            ("datacenter", &scope.datacenter, &menus.datacenters),
            ("class", &scope.class, &menus.classes),
        ];
        if !cluster.nodes.values().any(|node| node.is_in(scope)) {
            let named =
                filters.iter().filter_map(|(kind, value, known)| Some((kind, value.as_ref()?, known))).collect_vec();
            let detail = match named.iter().find(|(_, value, known)| !known.contains(value)) {
                Some((kind, _, known)) if known.is_empty() => format!("No node has a {kind}. Leave it out."),
                Some((_, _, known)) => format!("Leave it out, or give one of these: {}.", text::list(known.iter(), 8)),
                None => "Leave one of them out.".to_owned(),
            };
            let filter_text = text::list(named.iter().map(|(kind, value, _)| format!("the {kind} “{value}”")), 3);
            if !filter_text.is_empty() {
                return unknown(format!("No node is in {filter_text}"), &detail);
            }
        }
        if let Some(name) = &scope.node
            && !cluster.nodes.values().any(|node| node.name == *name && node.is_in(scope))
        {
            return unknown(format!("There is no node “{name}” in scope"), "Check the node's name.");
        }
        let jobs = Scope {
            namespace: scope.namespace.clone().filter(|name| name != "*"),
            job: scope.job.clone(),
            ..Scope::default()
        };
        if let Some(name) = jobs.job.as_ref().or(jobs.namespace.as_ref())
            && !self.visible_jobs().any(|key| jobs.includes_job(key))
        {
            return unknown(format!("No job matches “{name}”"), "Check the job's name and its namespace.");
        }
        let allocs = || cluster.allocs().filter(|alloc| alloc.is_live() && self.audience.sees(&alloc.key));
        let is_alloc = |input: &str| allocs().any(|alloc| alloc.matches_name_or_id(input));
        let is_job = |input: &str| self.visible_jobs().any(|key| key.matches_name(&key.job, input));
        if let Some(input) = exclude.iter().find(|input| !is_job(input) && !is_alloc(input)) {
            let detail = "Exclude a job by its ID, or an allocation by its ID or by a name such as shop/web.main[0].";
            return unknown(format!("“{input}” cannot be excluded: no job or allocation has that name"), detail);
        }
        allow.iter().try_for_each(|input| {
            let named = allocs().filter(|alloc| alloc.matches_alloc_or_job(input));
            match named.map(|alloc| &alloc.key.namespace).unique().collect_vec()[..] {
                [_] => Ok(()),
                [] => unknown(
                    format!("“{input}” cannot be allowed: no running job or allocation has that name"),
                    "Give a job's ID, an allocation's ID, or a name such as shop/web.main[0].",
                ),
                ref many => unknown(
                    format!("“{input}” is in each of the namespaces {}", text::list(many, 4)),
                    "Consent is for one job at a time. Put its namespace and a slash before the name.",
                ),
            }
        })
    }

    pub(super) fn menus(&self) -> ScopeChoices {
        fn menu(values: impl Iterator<Item = String>) -> Vec<String> {
            values.filter(|value| !value.is_empty()).unique().sorted().take(MAX_MENU_ITEMS).collect()
        }
        let of_nodes = |pick: fn(&Node) -> &String| menu(self.cluster().nodes.values().map(|node| pick(node).clone()));
        let is_offered =
            |job: &Job| matches!(job.kind, JobKind::Service | JobKind::System) && self.audience.sees(&job.key);
        let jobs = || self.cluster().jobs.values().filter(|job| is_offered(job) && !job.stopped);
        ScopeChoices {
            pools: of_nodes(|node| &node.pool),
            datacenters: of_nodes(|node| &node.datacenter),
            classes: of_nodes(|node| &node.class),
            nodes: of_nodes(|node| &node.name),
            namespaces: menu(jobs().map(|job| job.key.namespace.to_string())),
            jobs: menu(jobs().map(|job| job.key.to_string())),
        }
    }
}
