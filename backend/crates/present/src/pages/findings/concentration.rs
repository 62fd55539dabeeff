//! The findings about services that would go down completely if one datacenter or one node were lost.

use itertools::Itertools;
use plimsoll_engine::plan::{IneffectiveSpread, SingleDatacenterGroup};
use plimsoll_shared::api::{Finding, FindingKind, FindingRemedy, Prevention, Sentence, Severity, TextSpan};
use plimsoll_shared::text::{self, count, hcl_string, singular_or_plural};

use super::{MAX_NAMES_IN_SENTENCE, describe_cases, node_spans};
use crate::Presenter;

const SPREAD_OVER_DATACENTERS: &str = "spread {\n  attribute = \"${node.datacenter}\"\n}";

impl Presenter<'_> {
    pub(super) fn single_datacenter_finding(&self, groups: &[SingleDatacenterGroup]) -> Option<Finding> {
        let (first, others) = groups.split_first()?;
        let describe =
            |SingleDatacenterGroup { job, group, allocs, datacenter, other_datacenters }: &SingleDatacenterGroup| {
                let all = if *allocs == 2 { "Both".to_owned() } else { format!("All {allocs}") };
                let rest = format!(
                    " are in {datacenter}, although {} could run one.",
                    text::list(other_datacenters, MAX_NAMES_IN_SENTENCE)
                );
                Sentence::from(format!("{all} allocations of ")).and_all(self.group_spans(job, group)).and(rest)
            };
        let jobs = groups.iter().map(|group| &group.job).unique().collect_vec();
        let in_same_datacenter =
            groups.iter().filter(|group| group.datacenter == first.datacenter).map(|group| &group.job).unique();
        let title = format!(
            "{} {} in only one datacenter",
            text::list(&jobs, MAX_NAMES_IN_SENTENCE),
            singular_or_plural(jobs.len(), "runs", "run")
        );
        Some(Finding {
            jobs: jobs.into_iter().cloned().collect(),
            evidence: describe_cases(others, "group", describe),
            consequence: format!(
                "Losing {} would take down every allocation of {}.",
                first.datacenter,
                text::list(in_same_datacenter, 8)
            ),
            remedy: FindingRemedy {
                text: "Add a spread over ${node.datacenter} to each job, then rebalance.".to_owned(),
                ..FindingRemedy::default()
            },
            prevention: vec![Prevention {
                text: "Listing datacenters in a job only allows them. To use them all, add this block to the job or \
                       its group."
                    .to_owned(),
                hcl: Some(SPREAD_OVER_DATACENTERS.to_owned()),
                command: None,
            }],
            ..Finding::new(FindingKind::Stacking, "datacenter", Severity::Info, title, describe(first))
        })
    }

    pub(super) fn groups_not_spread_finding(&self, jobs: &[IneffectiveSpread]) -> Option<Finding> {
        let (first, others) = jobs.split_first()?;
        let cluster = self.cluster();
        let describe = |IneffectiveSpread { job, attribute, groups, nodes, destinations, .. }: &IneffectiveSpread| {
            Sentence::from(TextSpan::job(job))
                .and(format!(
                    " has a spread over {attribute}, but its {} all share one value of it. They run on ",
                    count(*groups, "group")
                ))
                .and_all(node_spans(nodes.iter().map(|id| cluster.node_name(id))))
                .and(". ")
                .and_all(node_spans(destinations.iter().map(|id| cluster.node_name(id))))
                .and(" could run one of them.")
        };
        let nodes = text::list(first.nodes.iter().map(|id| cluster.node_name(id)), MAX_NAMES_IN_SENTENCE);
        let value = first.nodes.iter().find_map(|id| self.visible_node_value(&first.attribute, cluster.nodes.get(id)?));
        let shared = match value.filter(|_| !is_per_node(&first.attribute)) {
            Some(value) => format!("the nodes with {} = {value}", first.attribute),
            None => nodes.clone(),
        };
        let remedy = match separating_operator(first) {
            Some(operator) => {
                format!("Add a {operator} constraint at the job level. Nomad then moves the groups to different nodes.")
            }
            None => format!("Give each group a constraint for a different value of {}.", first.attribute),
        };
        let title = match others.len() {
            0 => format!("The groups of {} all run on {nodes}", first.job),
            _ => format!("{} do not spread their groups", count(jobs.len(), "job")),
        };
        let message = describe(first)
            .and(" Nomad spreads each group separately, so a spread has no effect on a group with a count of 1.");
        Some(Finding {
            jobs: jobs.iter().map(|spread| spread.job.clone()).collect(),
            nodes: jobs.iter().flat_map(|spread| &spread.nodes).map(|id| cluster.node_name(id).to_owned()).collect(),
            evidence: describe_cases(others, "job", describe),
            consequence: format!("Losing {shared} would take down all of those groups at once."),
            remedy: FindingRemedy { text: remedy, ..FindingRemedy::default() },
            prevention: jobs.iter().take(MAX_NAMES_IN_SENTENCE).filter_map(constraint_to_separate_groups).collect(),
            ..Finding::new(FindingKind::Stacking, "groups", Severity::Warning, title, message)
        })
    }
}

fn is_per_node(attribute: &str) -> bool {
    attribute.contains(".unique.")
}

/// The constraint operator that would separate the groups. `None` if the job has so many other allocations that no
/// limit would.
fn separating_operator(IneffectiveSpread { attribute, groups, limit, .. }: &IneffectiveSpread) -> Option<&'static str> {
    (limit < groups).then(|| if is_per_node(attribute) && *limit == 1 { "distinct_hosts" } else { "distinct_property" })
}

fn constraint_to_separate_groups(
    spread @ IneffectiveSpread { job, attribute, limit, .. }: &IneffectiveSpread,
) -> Option<Prevention> {
    let lines = match separating_operator(spread)? {
        "distinct_hosts" => "operator = \"distinct_hosts\"\n    value    = \"true\"".to_owned(),
        other => {
            // Nomad must interpolate the attribute's own `${…}`, so undo that one escape.
            let attribute = hcl_string(attribute).replacen("$${", "${", 1);
            format!("operator  = \"{other}\"\n    attribute = {attribute}\n    value     = \"{limit}\"")
        }
    };
    Some(Prevention {
        text: format!(
            "In {job}, this constraint applies across all groups. A group stays blocked if no node is left for it."
        ),
        hcl: Some(format!("job {} {{\n  constraint {{\n    {lines}\n  }}\n}}", hcl_string(&job.job))),
        command: None,
    })
}
