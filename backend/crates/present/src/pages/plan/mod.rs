//! Puts the planner's proposal into words for one reader. The engine makes the plan itself.

mod controls;
mod costs;
mod headline;
mod manual;
mod moves;
mod offer;
mod options;
mod unmet;
mod warnings;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Node;
use plimsoll_engine::plan::{PlanOptions, Proposal, moves_to_free, propose};
use plimsoll_shared::api::pages::PlanPreview;
use plimsoll_shared::api::{GapRemedy, Headline, NodeCell};
use plimsoll_shared::domain::{Goal, Plan, Scope, Status};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::url::PlanQuery;

pub use self::options::{InvalidOption, options_from_query};
use crate::Presenter;

impl Presenter<'_> {
    /// Makes a plan and its headline. The error says why no plan is offered.
    pub fn plan(&self, options: &PlanOptions) -> Result<(Plan, Headline), Headline> {
        let proposal = self.visible_proposal(options)?;
        Ok(self.explain_proposal(&proposal, options))
    }

    pub(crate) fn preview(&self, query: &PlanQuery) -> PlanPreview {
        // The default goals depend on the job's type, which would reveal that a hidden job exists.
        let is_visible = self.visible_jobs().any(|key| query.scope.includes_job(key));
        let scope = Scope { job: query.scope.job.clone().filter(|_| is_visible), ..query.scope.clone() };
        let defaults = PlanOptions { scope, ..self.plan_options.clone() };
        let without_plan = |answer| PlanPreview {
            answer,
            default_goals: defaults.objective(self.cluster()).goals.into_iter().collect(),
            default_tolerance: defaults.tolerance,
            default_max_moves: defaults.max_moves,
            menus: self.menus(),
            plan: None,
            curves: Vec::new(),
            cells: self.cells(),
            changed: Vec::new(),
            runs: self.runs(),
        };
        let preview = self.options_for_query(query).and_then(|options| {
            let proposal = self.visible_proposal(&options)?;
            let (plan, answer) = self.explain_proposal(&proposal, &options);
            let changed = self.changed_cells(&proposal.after);
            Ok(PlanPreview { plan: Some(plan), curves: proposal.curves, changed, ..without_plan(answer) })
        });
        preview.unwrap_or_else(without_plan)
    }

    pub(crate) fn changed_cells(&self, after: &Analysis) -> Vec<NodeCell> {
        let touched = after.cluster().changes_since(self.cluster()).nodes;
        touched.iter().filter_map(|id| after.cluster().nodes.get(id)).map(|node| self.cell(after, node)).collect()
    }

    /// Searches for moves that would close a gap, if `plans_left` is above zero, and decrements it. Returns `None`
    /// if no plan may be offered.
    pub(crate) fn remedy_for_gap(&self, job: &JobKey, node: &Node, plans_left: &mut usize) -> Option<GapRemedy> {
        if self.is_past() {
            return None;
        }
        let Some(remaining) = plans_left.checked_sub(1) else {
            let message = "Moving other allocations away might free enough capacity.".to_owned();
            return self.is_complete().then_some(GapRemedy { moves: None, message });
        };
        *plans_left = remaining;
        self.check_can_plan().ok()?;
        self.cached_remedy((job.clone(), node.id.clone()), || self.search_for_remedy(job, node))
    }

    fn search_for_remedy(&self, job: &JobKey, node: &Node) -> Option<GapRemedy> {
        let options = PlanOptions { scope: Scope::gap(job, &node.name), ..self.plan_options.clone() };
        let (moves, message) = match moves_to_free(self.analysis, Goal::Coverage, &options).ok()? {
            (_, Some(unmet)) => (0, self.why_gap_stays_open(&self.audience.filter_unmet(unmet), &options)),
            (0, None) => (0, "Capacity is already being freed: an allocation on the node is stopping.".to_owned()),
            (1, None) => (1, "Moving one allocation would free enough capacity.".to_owned()),
            (moves, None) => (moves, format!("Moving {moves} allocations would free enough capacity.")),
        };
        Some(GapRemedy { moves: Some(moves), message })
    }

    fn visible_jobs(&self) -> impl Iterator<Item = &JobKey> {
        self.cluster().jobs.keys().filter(|key| self.audience.sees(key))
    }

    /// Fails if the data is too old or too incomplete to plan with.
    pub fn check_can_plan(&self) -> Result<(), Headline> {
        if !self.state.sync_status.is_current() {
            return Err(no_plan_headline("the cluster data is out of date"));
        }
        self.cluster().check_plannable().map_err(no_plan_headline)
    }

    /// The engine's proposal, without what the reader's token may not see.
    fn visible_proposal(&self, options: &PlanOptions) -> Result<Proposal, Headline> {
        self.check_can_plan()?;
        propose(self.analysis, options)
            .map(|proposal| self.audience.filter_proposal(proposal))
            .map_err(no_plan_headline)
    }

    fn plan_with_explained_moves(&self, proposal: &Proposal) -> Plan {
        let mut plan = proposal.to_plan(self.analysis);
        for (stored, planned) in plan.moves.iter_mut().zip(&proposal.moves) {
            self.explain_move(stored, planned);
        }
        plan
    }

    /// Takes the engine's plan for a proposal, and adds the explanations and a headline.
    fn explain_proposal(&self, proposal: &Proposal, options: &PlanOptions) -> (Plan, Headline) {
        let mut plan = self.plan_with_explained_moves(proposal);
        let (gaps_left_open, unmet) = proposal.unmet.iter().partition_map(|unmet| self.describe_unmet(unmet, options));
        plan.left = gaps_left_open;
        plan.unmet = unmet;
        plan.pinned = proposal.immovable.iter().filter_map(|immovable| self.pinned_group(immovable)).collect();
        plan.offer = self.plan_offer(proposal, options);
        plan.warnings = self.plan_warnings(proposal);
        plan.notes = self.plan_notes(proposal, options);
        let headline = self.plan_headline(&plan, proposal);
        (plan, headline)
    }
}

/// What the moves for a goal do, as a phrase that fits "would help with …".
fn goal_activity(goal: Goal) -> &'static str {
    match goal {
        Goal::Coverage => "closing gaps",
        Goal::Unblock => "unblocking services",
        Goal::Stacking => "spreading stacked allocations",
        Goal::Drift => "fixing drift",
        Goal::Balance => "balancing the load",
        Goal::Pack => "emptying more nodes",
        Goal::Manual => "moving the allocation",
        Goal::Drain => "draining the node",
    }
}

fn no_plan_headline(why: impl ToString) -> Headline {
    Headline::new(Status::Unknown, "No plan is offered", text::capitalised_sentence(&why.to_string()))
}
