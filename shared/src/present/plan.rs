//! A proposal as the plan that an operator reads and approves.

use itertools::Itertools;

use super::Presenter;
use crate::analysis::Analysis;
use crate::fit::Ask;
use crate::link::Scope;
use crate::model::{JobKind, Node};
use crate::names::JobKey;
use crate::plan::{Options, Proposal, Step, Stuck, propose};
use crate::view::{Answer, Figures, Gap, LeftOpen, Move, Plan, Preview, Remedy, State, Tone};
use crate::words::{self, agree, number};

impl Presenter<'_> {
    /// Fails with why no plan is offered.
    pub fn plan(&self, scope: &Scope) -> Result<(Plan, Answer), Answer> {
        let plan = self.document(&self.propose(scope)?, scope);
        let answer = self.plan_answer(&plan, scope);
        Ok((plan, answer))
    }

    pub(super) fn preview(&self, scope: &Scope) -> Preview {
        let (answer, plan, changed) = match self.propose(scope) {
            Err(answer) => (answer, None, Vec::new()),
            Ok(proposal) => {
                let (plan, after) = (self.document(&proposal, scope), &proposal.after);
                let touched = after.cluster().changes_since(self.cluster()).nodes;
                let nodes = touched.iter().filter_map(|id| after.cluster().nodes.get(id));
                (self.plan_answer(&plan, scope), Some(plan), nodes.map(|node| self.cell(after, node)).collect())
            }
        };
        Preview { answer, scope: scope.clone(), plan, cells: self.cells(), changed, runs: self.runs() }
    }

    /// `None` where no plan may be offered. Spends one of `plans`, if any is left.
    pub(super) fn remedy(&self, job: &JobKey, node: &Node, plans: &mut usize) -> Option<Remedy> {
        let Some(left) = plans.checked_sub(1) else {
            let message = "Moving other work away might make room.".to_owned();
            return (self.is_complete() && self.audience.sees_all()).then_some(Remedy { moves: None, message });
        };
        *plans = left;
        let proposal = self.propose(&Scope::gap(job, &node.name)).ok()?;
        let (moves, message) = match (proposal.left.first(), proposal.steps.len()) {
            (Some((_, stuck)), _) => (0, self.why_stuck(stuck)),
            (None, 1) => (1, "Moving one allocation would make room.".to_owned()),
            (None, moves) => (moves, format!("Moving {moves} allocations would make room.")),
        };
        Some(Remedy { moves: Some(moves), message })
    }

    fn propose(&self, scope: &Scope) -> Result<Proposal, Answer> {
        let refusal =
            |why: &str| Answer::new(Tone::Unknown, "No plan is offered", format!("{}.", words::capitalised(why)));
        if !self.audience.sees_all() {
            return Err(refusal("a plan reaches across namespaces, and you may see only some"));
        }
        if !self.situation.feed.is_current() {
            return Err(refusal("the picture of the cluster is out of date"));
        }
        let options = Options { scope: scope.clone(), ..self.planning.clone() };
        propose(self.analysis, &options).map_err(|unsound| refusal(&unsound.to_string()))
    }

    fn document(&self, proposal: &Proposal, scope: &Scope) -> Plan {
        let left = proposal.left.iter().map(|(gap, stuck)| LeftOpen {
            key: gap.key.clone(),
            node: gap.node.clone(),
            why: self.why_stuck(stuck),
            staying: match stuck {
                Stuck::Staying(all) => all.iter().map(|(alloc, why)| format!("{} {why}.", alloc.label())).collect(),
                _ => Vec::new(),
            },
        });
        Plan {
            format: Plan::FORMAT,
            region: self.cluster().facts.region.clone(),
            max_fence: self.planning.limits.max_fence,
            moves: proposal.steps.iter().map(|step| self.planned_move(step, &proposal.closed)).collect(),
            gaps: proposal.closed.clone(),
            left: left.collect(),
            warnings: self.warnings(proposal),
            before: figures(self.analysis, scope),
            after: figures(&proposal.after, scope),
        }
    }

    fn planned_move(&self, Step { alloc, route }: &Step, closed: &[Gap]) -> Move {
        let name = |id| self.cluster().node_name(id).to_owned();
        let served = closed.iter().filter(|gap| gap.node_id == alloc.node).map(|gap| &gap.key);
        let (memory, cpu, from) = (number(alloc.size.memory), number(alloc.size.cpu), name(&alloc.node));
        Move {
            alloc: alloc.id.clone(),
            name: alloc.name.clone(),
            key: alloc.key.clone(),
            job_version: alloc.job_version.unwrap_or_default(),
            cpu: alloc.size.cpu,
            memory: alloc.size.memory,
            why: format!("Frees {memory} MB and {cpu} MHz on {from} for {}.", words::list(served, 3)),
            from,
            from_id: alloc.node.clone(),
            to: name(&route.to),
            to_id: route.to.clone(),
            choices: route.choices.len(),
            chance: rounded(route.chance),
            chance_of_to: rounded(route.chance_of_to),
            exact: route.choices.len() == 1,
            fence: route.fence.iter().map(name).collect(),
        }
    }

    /// Room is not reserved for the job that it is made for.
    fn warnings(&self, proposal: &Proposal) -> Vec<String> {
        let cluster = self.cluster();
        let freed = || proposal.closed.iter().map(|gap| &gap.node_id).unique();
        let blocked = cluster.evaluations.values().filter(|eval| eval.blocked).filter_map(|e| cluster.jobs.get(&e.key));
        let services = blocked.filter(|job| job.kind != JobKind::System).filter(|job| {
            job.wanted_groups().map(|group| Ask::new(cluster, job, group)).any(|ask| {
                freed().filter_map(|id| cluster.nodes.get(id)).any(|node| {
                    let reasons = ask.fit(node, self.analysis.load(&node.id));
                    reasons.iter().all(|reason| reason.is_exhaustion() || reason.is_unknown())
                })
            })
        });
        let unserved = freed().flat_map(|node| {
            let served = move |key: &JobKey| proposal.closed.iter().any(|gap| gap.node_id == *node && gap.key == *key);
            self.analysis.gaps_on(node).filter(move |(job, verdict)| verdict.wants_room() && !served(&job.key))
        });
        let rivals = services.map(|job| &job.key).chain(unserved.map(|(job, _)| &job.key)).unique().collect_vec();
        let verb = agree(rivals.len(), "is", "are");
        let race = format!("{} {verb} also waiting for room, and could take it first.", words::list(&rivals, 4));
        let blind = "NOMAD_TOKEN lacks operator read, so Plimsoll cannot tell if the scheduler is paused. \
                     If it is, a stopped allocation is not replaced.";
        let is_blind = cluster.facts.scheduler.is_none() && !proposal.steps.is_empty();
        [(!rivals.is_empty()).then_some(race), is_blind.then(|| blind.to_owned())].into_iter().flatten().collect()
    }

    fn why_stuck(&self, stuck: &Stuck) -> String {
        match stuck {
            Stuck::NodeTooSmall => "No move would help: the node is too small, even with only its system jobs.".into(),
            Stuck::Staying(all) => match all.iter().max_by_key(|(alloc, why)| (why.is_passing(), alloc.size.memory)) {
                Some((alloc, why)) if why.is_passing() => {
                    format!("No move can be made just now: {} {why}.", alloc.label())
                }
                Some((alloc, why)) => format!("No safe move makes room: {} {why}.", alloc.label()),
                None => "No safe move makes room.".into(),
            },
            Stuck::WouldEvict(eviction) => format!("No safe move makes room: {eviction}."),
            Stuck::NoRoomElsewhere => "The other nodes cannot take all that would have to leave.".into(),
            Stuck::OutOfMoves => {
                format!("Closing it would take the plan past {}.", words::count(self.planning.max_moves, "move"))
            }
        }
    }

    fn plan_answer(&self, plan: &Plan, scope: &Scope) -> Answer {
        let Plan { before, after, .. } = plan;
        match (plan.moves.len(), &plan.gaps[..], plan.left.first()) {
            (0, _, Some(open)) => {
                Answer::new(Tone::Bad, format!("No room can be made for {} on {}", open.key, open.node), &open.why)
            }
            (0, _, None) => self.nothing_to_do(scope),
            (moves, gaps, _) => {
                let moves = if moves == 1 { "One move makes".to_owned() } else { format!("{moves} moves make") };
                let headline = match gaps {
                    [gap] => format!("{moves} room for {} on {}", gap.key, gap.node),
                    _ => format!("{moves} room for {}", words::count(gaps.len(), "missing system allocation")),
                };
                let change = format!("{}/{} to {}/{}", before.covered, before.expected, after.covered, after.expected);
                Answer::new(
                    Tone::Neutral,
                    headline,
                    format!("Coverage would go from {change}.{}", self.other_gaps(scope, gaps.len() + plan.left.len())),
                )
            }
        }
    }

    fn gaps_in(&self, scope: &Scope) -> usize {
        let jobs = self.analysis.system_jobs().filter(|(job, _)| scope.has_job(&job.key));
        let missing = jobs.flat_map(|(_, coverage)| coverage.nodes(State::Missing).keys());
        missing.filter(|id| scope.has_node(self.cluster().node_name(id))).count()
    }

    /// A sentence, led by a space, on the gaps in scope that the planner did not take up.
    fn other_gaps(&self, scope: &Scope, taken_up: usize) -> String {
        match self.gaps_in(scope).saturating_sub(taken_up) {
            0 => String::new(),
            gaps => format!(" Room alone would not close {}; the coverage page says why.", words::count(gaps, "gap")),
        }
    }

    fn nothing_to_do(&self, scope: &Scope) -> Answer {
        let cluster = self.cluster();
        let no_job = !self.analysis.system_jobs().any(|(job, _)| scope.has_job(&job.key));
        let (tone, headline, detail) = match self.gaps_in(scope) {
            _ if no_job && (scope.job.is_some() || scope.namespace.is_some()) => {
                (Tone::Unknown, "No such system job", "Check the job's name and its namespace.".to_owned())
            }
            _ if scope.node.is_some() && !cluster.nodes.values().any(|node| scope.has_node(&node.name)) => {
                (Tone::Unknown, "No such node", "Check the node's name.".to_owned())
            }
            0 => (Tone::Good, "Nothing to move", "No system job is waiting for room here.".to_owned()),
            _ => (Tone::Warning, "No move would help", self.other_gaps(scope, 0).trim_start().to_owned()),
        };
        Answer::new(tone, headline, detail)
    }
}

fn figures(analysis: &Analysis, scope: &Scope) -> Figures {
    let jobs = || analysis.system_jobs().filter(|(job, _)| scope.has_job(&job.key)).map(|(_, coverage)| coverage);
    Figures {
        covered: jobs().map(|coverage| coverage.count(State::Covered)).sum(),
        expected: jobs().map(|coverage| coverage.expected()).sum(),
    }
}

/// Down, so that a chance is never overstated.
fn rounded(chance: f64) -> f64 {
    (chance * 10_000.0 + 1e-6).floor() / 10_000.0
}
