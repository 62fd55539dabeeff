//! Cuts a page's long lists down to a little more than it shows at first.

use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_shared::api::pages::{LongList, Page};
use plimsoll_shared::api::{FitReport, join_labels};
use plimsoll_shared::domain::Plan;

const MAX_ROWS: usize = 100;
/// Lower than [`MAX_ROWS`], because each node's row lists all its allocations of the job.
const MAX_HOSTS: usize = 24;

/// Returns how many rows it has removed from each list.
pub fn shorten(page: &mut Page) -> Vec<(LongList, usize)> {
    let mut lists = RowCounts::default();
    match page {
        Page::Job(page) => {
            lists.keep_first(MAX_HOSTS, &mut page.hosts, |_| [LongList::Hosts]);
            lists.shorten_fit(&mut page.fit);
        }
        Page::WhatIf(report) => lists.shorten_fit(report),
        Page::Drain(page) => {
            if let Some(report) = &mut page.report {
                lists.keep_first(MAX_ROWS, &mut report.allocations, LongList::of_displaced);
            }
        }
        Page::Rebalance(page) => page.plan.iter_mut().for_each(|plan| lists.shorten_plan(plan)),
        _ => {}
    }
    lists.omitted.into_iter().collect()
}

#[derive(Default)]
struct RowCounts {
    kept: BTreeMap<LongList, usize>,
    omitted: BTreeMap<LongList, usize>,
}

impl RowCounts {
    /// Keeps the rows that are among the first of any of their lists.
    fn keep_first<T, L: IntoIterator<Item = LongList>>(
        &mut self,
        limit: usize,
        rows: &mut Vec<T>,
        lists_of: impl Fn(&T) -> L,
    ) {
        rows.retain(|row| {
            let lists = lists_of(row).into_iter().collect_vec();
            let is_kept = lists.iter().any(|list| self.kept.get(list).is_none_or(|kept| *kept < limit));
            let counts = if is_kept { &mut self.kept } else { &mut self.omitted };
            lists.into_iter().for_each(|list| *counts.entry(list).or_default() += 1);
            is_kept
        });
    }

    /// A run reads none of these lists, so the plan can still be applied.
    fn shorten_plan(&mut self, plan: &mut Plan) {
        self.keep_first(MAX_ROWS, &mut plan.left, |_| [LongList::GapsLeftOpen]);
        self.keep_first(MAX_ROWS, &mut plan.unmet, |_| [LongList::UnmetGoals]);
        self.keep_first(MAX_ROWS, &mut plan.pinned, |group| [LongList::Immovable(group.why.clone())]);
    }

    fn shorten_fit(&mut self, report: &mut FitReport) {
        for fit in &mut report.groups {
            self.keep_first(MAX_ROWS, &mut fit.nodes, |node| {
                [LongList::Fit { group: fit.group.clone(), status: node.outlook, labels: join_labels(&node.reasons) }]
            });
        }
    }
}
