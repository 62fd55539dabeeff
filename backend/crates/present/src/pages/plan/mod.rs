//! Turns the planner's proposal into the plan that an operator reads and approves.

mod answer;
mod controls;
mod moves;
mod options;
mod remarks;
mod shortcomings;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Node;
use plimsoll_cluster::side_effects::EvaluationCounter;
use plimsoll_engine::plan::{Options, Proposal, moves_to_free, propose};
use plimsoll_shared::api::pages::Preview;
use plimsoll_shared::api::{Answer, Cell, Remedy};
use plimsoll_shared::domain::{Goal, Plan, Scope, Tone};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::url::Request;

pub use self::options::{BadControl, options_from_query};
use crate::Presenter;

impl Presenter<'_> {
    /// Makes a plan and its headline. The error says why no plan is offered.
    pub fn plan(&self, options: &Options) -> Result<(Plan, Answer), Answer> {
        let proposal = self.propose(options)?;
        let plan = self.document(&proposal, options);
        let answer = self.plan_answer(&plan, &proposal);
        Ok((plan, answer))
    }

    pub(crate) fn preview(&self, request: &Request) -> Preview {
        // The default goals depend on the job's type, which would reveal that a hidden job exists.
        let is_in_sight = self.jobs_in_sight().any(|key| request.scope.has_job(key));
        let scope = Scope { job: request.scope.job.clone().filter(|_| is_in_sight), ..request.scope.clone() };
        let defaults = Options { scope, ..self.planning.clone() };
        let without_plan = |answer| Preview {
            answer,
            default_goals: defaults.aims(self.cluster()).goals.into_iter().collect(),
            menus: self.menus(),
            plan: None,
            curves: Vec::new(),
            cells: self.cells(),
            changed: Vec::new(),
            runs: self.runs(),
        };
        let preview = self.controls(request).and_then(|options| {
            let proposal = self.propose(&options)?;
            let plan = self.document(&proposal, &options);
            let answer = self.plan_answer(&plan, &proposal);
            let changed = self.changed_cells(&proposal.after);
            Ok(Preview { plan: Some(plan), curves: proposal.curves, changed, ..without_plan(answer) })
        });
        preview.unwrap_or_else(without_plan)
    }

    pub(crate) fn changed_cells(&self, after: &Analysis) -> Vec<Cell> {
        let touched = after.cluster().changes_since(self.cluster()).nodes;
        touched.iter().filter_map(|id| after.cluster().nodes.get(id)).map(|node| self.cell(after, node)).collect()
    }

    /// Searches for moves that would close a gap, if `plans` is above zero, and decrements it. Returns `None` if no
    /// plan may be offered.
    pub(crate) fn remedy(&self, job: &JobKey, node: &Node, plans: &mut usize) -> Option<Remedy> {
        let Some(left) = plans.checked_sub(1) else {
            let message = "Moving other allocations away might free enough capacity.".to_owned();
            return self.is_complete().then_some(Remedy { moves: None, message });
        };
        *plans = left;
        self.may_plan().ok()?;
        self.recalled_remedy((job.clone(), node.id.clone()), || self.search_for_remedy(job, node))
    }

    fn search_for_remedy(&self, job: &JobKey, node: &Node) -> Option<Remedy> {
        let options = Options { scope: Scope::gap(job, &node.name), ..self.planning.clone() };
        let (moves, message) = match moves_to_free(self.analysis, Goal::Coverage, &options).ok()? {
            (_, Some(shortcoming)) => (0, self.why_open(&self.audience.shortcoming(shortcoming), &options)),
            (0, None) => (0, "Capacity is already being freed: an allocation on the node is stopping.".to_owned()),
            (1, None) => (1, "Moving one allocation would free enough capacity.".to_owned()),
            (moves, None) => (moves, format!("Moving {moves} allocations would free enough capacity.")),
        };
        Some(Remedy { moves: Some(moves), message })
    }

    fn jobs_in_sight(&self) -> impl Iterator<Item = &JobKey> {
        self.cluster().jobs.keys().filter(|key| self.audience.sees(key))
    }

    fn may_plan(&self) -> Result<(), Answer> {
        if !self.situation.feed.is_current() {
            return Err(no_plan("the cluster data is out of date"));
        }
        self.cluster().soundness().map_err(no_plan)
    }

    fn propose(&self, options: &Options) -> Result<Proposal, Answer> {
        self.may_plan()?;
        propose(self.analysis, options).map(|proposal| self.audience.proposal(proposal)).map_err(no_plan)
    }

    fn document(&self, proposal: &Proposal, options: &Options) -> Plan {
        let (left, unmet) = proposal.shortcomings.iter().partition_map(|each| self.shortcoming(each, options));
        let [before, after] = proposal.figures;
        let mut counter = EvaluationCounter::new(self.analysis);
        Plan {
            format: Plan::FORMAT,
            region: self.cluster().facts.region.clone(),
            max_fence: options.limits.max_fence,
            aims: proposal.aims.clone(),
            moves: proposal.steps.iter().map(|step| self.planned_move(step, &mut counter)).collect(),
            gaps: proposal.closed.clone(),
            left,
            unmet,
            pinned: proposal.held.iter().filter_map(shortcomings::pinned).collect(),
            empty: proposal.empty.iter().map(|id| self.cluster().node_name(id).to_owned()).collect(),
            warnings: self.warnings(proposal),
            notes: self.notes(proposal, options),
            before,
            after,
        }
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
    }
}

fn no_plan(why: impl ToString) -> Answer {
    Answer::new(Tone::Unknown, "No plan is offered", text::statement(&why.to_string()))
}
