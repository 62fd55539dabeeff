//! The finding about stacking: too many allocations of one group on one node.

use itertools::Itertools;
use plimsoll_engine::findings::AbsenceKind;
use plimsoll_engine::plan::{Obstacle, StackedGroup};
use plimsoll_shared::api::{Finding, FindingKind, FindingRemedy, Prevention, Sentence, Severity, TextSpan};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{alloc_count, count, hcl_string, percent};

use super::{MAX_NAMES_IN_SENTENCE, describe_cases, node_spans, scope_for_jobs};
use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn stacking_finding(&self, stacks: &[StackedGroup], why: Option<AbsenceKind>) -> Option<Finding> {
        let (worst, others) = stacks.split_first()?;
        let cluster = self.cluster();
        let node = |stack: &StackedGroup| cluster.node_name(&stack.newest.node).to_owned();
        let describe = |stack: &StackedGroup| {
            let part = match (stack.on_node, stack.total) {
                (2, 2) => "both allocations".to_owned(),
                (on_node, all) if on_node == all => format!("all {}", alloc_count(all)),
                (on_node, all) => format!("{on_node} of the {}", alloc_count(all)),
            };
            let destinations = node_spans(stack.destinations.iter().map(|id| cluster.node_name(id)));
            let lead = Sentence::from(TextSpan::node(&node(stack))).and(format!(" runs {part} of "));
            lead.and_all(self.group_spans(&stack.newest.key, &stack.newest.group))
                .and(", although ")
                .and_all(destinations)
                .and(" could run one.")
        };
        let because = why.map(|why| match why {
            AbsenceKind::New => " Those nodes had not joined yet when the last allocation was placed.",
            _ => " Those nodes were ineligible, draining or down when the last allocation was placed.",
        });
        let key = &worst.newest.key;
        let title = match others.len() {
            0 => format!("{key} is stacked on {}", node(worst)),
            others => format!("{key} and {} are stacked", count(others, "more group")),
        };
        let cost = match worst.total - worst.on_node {
            0 => format!("would take down every allocation of {key}"),
            left => format!(
                "would take down {} of {key} and leave {}",
                percent(worst.on_node as f64 / worst.total as f64),
                alloc_count(left)
            ),
        };
        let obstacles = stacks.iter().map(|stack| (&stack.newest.key, stack.permanent_obstacle.as_ref()));
        Some(Finding {
            cause: why.map(super::imbalance::cause_of_absence),
            jobs: stacks.iter().map(|stack| stack.newest.key.clone()).collect(),
            nodes: stacks.iter().map(node).collect(),
            evidence: describe_cases(others, "group", describe),
            consequence: format!("Losing {} {cost}, until Nomad notices and places replacements.", node(worst)),
            remedy: self.rebalance_remedy(
                "Spread the allocations over more nodes, one move at a time.",
                Goal::Stacking,
                &obstacles.collect_vec(),
            ),
            prevention: stacks.iter().take(MAX_NAMES_IN_SENTENCE).map(anti_stacking_constraint).collect(),
            ..Finding::new(
                FindingKind::Stacking,
                "",
                Severity::Warning,
                title,
                describe(worst).and(because.unwrap_or_default()),
            )
        })
    }

    /// A link to the job, followed by the group's name if the job has several groups.
    pub(super) fn group_spans(&self, key: &JobKey, group: &str) -> Vec<TextSpan> {
        let has_several = self.cluster().jobs.get(key).is_some_and(|job| job.groups.len() > 1);
        [TextSpan::job(key)].into_iter().chain(has_several.then(|| format!(" (group {group})").into())).collect()
    }

    /// A remedy that links to a plan. `jobs` pairs each job with the obstacle that keeps it from moving, if any.
    pub(super) fn rebalance_remedy(
        &self,
        text: &str,
        goal: Goal,
        jobs: &[(&JobKey, Option<&Obstacle>)],
    ) -> FindingRemedy {
        let immovable = jobs
            .iter()
            .find_map(|(job, obstacle)| Some(format!("Plimsoll cannot move {job}: each allocation {}.", (*obstacle)?)));
        let movable = || jobs.iter().filter(|(_, obstacle)| obstacle.is_none()).map(|(job, _)| *job);
        match movable().next() {
            Some(_) => FindingRemedy {
                text: [text.to_owned()].into_iter().chain(immovable).join(" "),
                links: self.rebalance_links("Preview the moves", &[goal], scope_for_jobs(movable())),
                commands: Vec::new(),
            },
            None => FindingRemedy {
                text: format!("{} Move the allocations yourself.", immovable.unwrap_or_default()),
                ..FindingRemedy::default()
            },
        }
    }
}

/// Suggests a constraint against stacking. A `spread` block is not enough: Nomad ignores it if only one node is left.
fn anti_stacking_constraint(
    &StackedGroup { ref newest, total, usable_nodes, suggested_limit, .. }: &StackedGroup,
) -> Prevention {
    let (rule, lines) = match suggested_limit {
        1 => ("one allocation".to_owned(), "operator = \"distinct_hosts\"\n    value    = \"true\"".to_owned()),
        suggested_limit => (
            alloc_count(suggested_limit),
            format!(
                "operator  = \"distinct_property\"\n    attribute = \"${{node.unique.id}}\"\n    \
                 value     = \"{suggested_limit}\""
            ),
        ),
    };
    let drawback = match suggested_limit * (usable_nodes - 1) < total {
        true => format!(
            "With only {}, an allocation is then blocked whenever one node is unavailable.",
            count(usable_nodes, "node")
        ),
        false => "If no other node is available, an allocation is then blocked instead of stacked.".to_owned(),
    };
    Prevention {
        text: format!("In {}, allow at most {rule} per node. {drawback}", newest.key),
        hcl: Some(format!("group {} {{\n  constraint {{\n    {lines}\n  }}\n}}", hcl_string(&newest.group))),
        command: None,
    }
}
