//! Groups whose copies are stacked.

use itertools::Itertools;
use plimsoll_engine::findings::AbsenceKind;
use plimsoll_engine::plan::{Obstacle, Stack};
use plimsoll_shared::api::{Cure, Finding, FindingKind, Prevention, Sentence, Severity, Span};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{copies, count, hcl_string, percent};

use super::{NAMED, node_spans, scope_of, some};
use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn stacking(&self, stacks: &[Stack], why: Option<AbsenceKind>) -> Option<Finding> {
        let ((worst, others), cluster) = (stacks.split_first()?, self.cluster());
        let node = |stack: &Stack| cluster.node_name(&stack.newest.node).to_owned();
        let tell = |stack: &Stack| {
            let part = match (stack.here, stack.all) {
                (2, 2) => "both copies".to_owned(),
                (here, all) if here == all => format!("all {}", copies(all)),
                (here, all) => format!("{here} of the {}", copies(all)),
            };
            let takers = node_spans(stack.takers.iter().map(|id| cluster.node_name(id)));
            let lead = Sentence::from(Span::node(&node(stack))).and(format!(" holds {part} of "));
            lead.and_all(self.group_spans(&stack.newest.key, &stack.newest.group))
                .and(", although ")
                .and_all(takers)
                .and(" could take one.")
        };
        let because = why.map(|why| match why {
            AbsenceKind::New => " No such node had joined when the last copy was placed.",
            _ => " Each such node was out of service when the last copy was placed.",
        });
        let key = &worst.newest.key;
        let title = match others.len() {
            0 => format!("{key} is stacked on {}", node(worst)),
            others => format!("{key} and {} are stacked", count(others, "more group")),
        };
        let cost = match worst.all - worst.here {
            0 => format!("would take every copy of {key} down"),
            left => format!(
                "would take {} of {key} down, and leave {}",
                percent(worst.here as f64 / worst.all as f64),
                copies(left)
            ),
        };
        let anchors = stacks.iter().map(|stack| (&stack.newest.key, stack.anchor.as_ref()));
        Some(Finding {
            cause: why.map(super::imbalance::cause_of_absence),
            jobs: stacks.iter().map(|stack| stack.newest.key.clone()).collect(),
            nodes: stacks.iter().map(node).collect(),
            evidence: some(others, "group", tell),
            consequence: format!("Losing {} {cost}, until Nomad has noticed and replaced them.", node(worst)),
            remedy: self.cure_by_moves("Part the copies, one at a time.", Goal::Stacking, &anchors.collect_vec()),
            prevention: stacks.iter().take(NAMED).map(apart).collect(),
            ..Finding::new(
                FindingKind::Stacking,
                "",
                Severity::Warning,
                title,
                tell(worst).and(because.unwrap_or_default()),
            )
        })
    }

    /// The job, and the group where it has several.
    pub(super) fn group_spans(&self, key: &JobKey, group: &str) -> Vec<Span> {
        let has_several = self.cluster().jobs.get(key).is_some_and(|job| job.groups.len() > 1);
        [Span::job(key)].into_iter().chain(has_several.then(|| format!(" (group {group})").into())).collect()
    }

    /// `jobs` has each with what keeps its copies in place.
    pub(super) fn cure_by_moves(&self, text: &str, goal: Goal, jobs: &[(&JobKey, Option<&Obstacle>)]) -> Cure {
        let held =
            jobs.iter().find_map(|(job, anchor)| Some(format!("No plan moves {job}: each copy {}.", (*anchor)?)));
        let movable = || jobs.iter().filter(|(_, anchor)| anchor.is_none()).map(|(job, _)| *job);
        match movable().next() {
            Some(_) => Cure {
                text: [text.to_owned()].into_iter().chain(held).join(" "),
                links: self.rebalance("Preview the moves", &[goal], scope_of(movable())),
                commands: Vec::new(),
            },
            None => {
                Cure { text: format!("{} Move them in your own way.", held.unwrap_or_default()), ..Cure::default() }
            }
        }
    }
}

/// A hard rule, since a `spread` block gives way when one node is all there is.
fn apart(&Stack { ref newest, all, hosts, cap, .. }: &Stack) -> Prevention {
    let (rule, lines) = match cap {
        1 => ("one copy".to_owned(), "operator = \"distinct_hosts\"\n    value    = \"true\"".to_owned()),
        cap => (
            copies(cap),
            format!(
                "operator  = \"distinct_property\"\n    attribute = \"${{node.unique.id}}\"\n    value     = \"{cap}\""
            ),
        ),
    };
    let price = match cap * (hosts - 1) < all {
        true => format!("With only {}, a copy then waits whenever one is away.", count(hosts, "node")),
        false => "A copy then waits rather than stack.".to_owned(),
    };
    Prevention {
        text: format!("In {}, allow {rule} on a node. {price}", newest.key),
        hcl: Some(format!("group {} {{\n  constraint {{\n    {lines}\n  }}\n}}", hcl_string(&newest.group))),
        command: None,
    }
}
