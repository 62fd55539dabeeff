//! `plimsoll move`: lists the nodes that one allocation can go to, and moves it.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;
use itertools::Itertools;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::Presenter;
use plimsoll_shared::api::{MoveDestination, MoveReport};
use plimsoll_shared::domain::{Consent, Method, Pace};
use plimsoll_shared::text;

use super::consent::GivenConsent;
use super::execute::Execution;
use super::exit::EXIT_UNKNOWN;
use super::output;
use super::plan::{FenceArgs, method_parser};
use super::plan_text::{describe_moves, describe_offer};
use super::source::{ClusterReader, NO_DATA, SourceArgs};

/// The most nodes that fit, and the most reasons, that are printed. The JSON has more.
const MAX_LISTED: usize = 10;
const MAX_NAMES: usize = 4;
use super::webhook_args::NotifyArgs;

const AFTER_HELP: &str = "\
Naming an allocation is not consent to the risks of moving it. At a terminal, you are asked about
them. With --yes, pass --accept.

Exit code:
  0  The allocation was moved, or with --dry-run or --json, it could be
  1  The run halted, or made something worse
  2  Nothing was changed: the allocation cannot move there, the pre-flight failed, or you said no
  3  The run was stopped
  4  A node is still fenced, or the job is still pinned: run `plimsoll recover`

Examples:
  plimsoll move 'shop/web.main[0]' --dry-run
  plimsoll move 5f3a91c2 --to node-07 --method start-first --accept overlap --yes";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct MoveArgs {
    /// The allocation's ID, a name such as shop/web.main[0], or a job that has only one allocation
    alloc: String,
    /// The destination's name or ID [default: the best node that fits]
    #[arg(long, value_name = "NODE")]
    to: Option<String>,
    /// How to move it
    #[arg(long, default_value_t, value_parser = method_parser())]
    method: Method,
    /// The risks to accept, separated by commas: downtime, overlap, static_port, volume, csi_volume, device,
    /// sticky_neighbour, or local_mounts, which leaves its data behind
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    accept: Vec<Consent>,
    /// Accept every risk, if this names the allocation or its job
    #[arg(long, value_name = "NAME")]
    allow: Vec<String>,
    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,
    /// Run the pre-flight checks, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the nodes and the plan as JSON, and change nothing
    #[arg(long, conflicts_with = "yes")]
    json: bool,
    #[command(flatten)]
    fence_args: FenceArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    notify: NotifyArgs,
}

impl MoveArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let reader = self.source.open()?;
        let state = reader.read().await?;
        let options = PlanOptions {
            method: self.method,
            accept: self.accept.iter().copied().collect(),
            allow: self.allow.clone(),
            limits: self.fence_args.limits(),
            ..PlanOptions::default()
        };
        let audience = self.source.audience();
        let report = Presenter::new(&state, &audience, &options).context(NO_DATA)?.move_report(
            &self.alloc,
            self.to.as_deref(),
            &options,
        )?;
        if self.json {
            output::json(&report)?;
            return Ok(if report.plan.is_some() { ExitCode::SUCCESS } else { EXIT_UNKNOWN.into() });
        }
        output::lines(describe_report(&report))?;
        let Some(plan) = report.plan else { bail!("{}, so nothing was changed", report.answer.headline) };
        let ClusterReader::Live(nomad) = reader else {
            output::lines(describe_moves(&plan))?;
            output::lines(["", "This is not a live cluster, so nothing was changed."])?;
            return Ok(if self.dry_run { ExitCode::SUCCESS } else { EXIT_UNKNOWN.into() });
        };
        output::lines([""])?;
        let consent = GivenConsent { accept: self.accept, allow: self.allow };
        let execution =
            Execution { yes: self.yes, dry_run: self.dry_run, pace: Pace::default(), time_limit: None, consent };
        execution.run(plan, nomad.client().clone(), &self.source.state, &self.notify).await
    }
}

fn describe_report(report: &MoveReport) -> Vec<String> {
    let offer = report.offer.iter().flat_map(describe_offer).collect();
    [
        vec![report.answer.to_string()],
        output::paragraphs([describe_destinations(report), describe_refused(report), offer]),
    ]
    .concat()
}

fn describe_destinations(MoveReport { destinations, fitting, plan, .. }: &MoveReport) -> Vec<String> {
    if destinations.is_empty() {
        return Vec::new();
    }
    let is_chosen =
        |node: &MoveDestination| plan.iter().flat_map(|plan| &plan.moves).any(|planned| planned.to_id == node.id);
    let listed = destinations
        .iter()
        .enumerate()
        .filter(|(rank, node)| *rank < MAX_LISTED || is_chosen(node))
        .map(|(_, node)| node)
        .collect_vec();
    let width = listed.iter().map(|node| node.name.chars().count()).max().unwrap_or(0);
    let change = |before, after| format!("{:>4} to {:>4}", text::percent(before), text::percent(after));
    let line = |node: &&MoveDestination| {
        let MoveDestination { name, before, after, drawbacks, .. } = node;
        let mark = if is_chosen(node) { '>' } else { ' ' };
        let line = format!(
            " {mark} {name:<width$}  CPU {}  memory {}  {}",
            change(before.cpu, after.cpu),
            change(before.memory, after.memory),
            drawbacks.join("; ")
        );
        line.trim_end().to_owned()
    };
    let heading = format!("It fits on {}, best first:", text::count(*fitting, "node"));
    let rest = fitting.checked_sub(listed.len()).filter(|rest| *rest > 0).map(|rest| format!("   And {rest} more."));
    [heading].into_iter().chain(listed.iter().map(line)).chain(rest).collect()
}

fn describe_refused(MoveReport { refused, .. }: &MoveReport) -> Vec<String> {
    let lines = refused.iter().take(MAX_LISTED).map(|group| match &group.nodes[..] {
        [only] => format!("   {}", only.why),
        nodes => {
            let names = nodes.iter().map(|node| node.name.clone()).collect();
            format!(
                "   {}: {}.",
                text::list_parts::<String>(names, group.count - nodes.len(), MAX_NAMES).concat(),
                group.label
            )
        }
    });
    let rest: usize = refused.iter().skip(MAX_LISTED).map(|group| group.count).sum();
    let rest = (rest > 0).then(|| format!("   And {} for other reasons.", text::count(rest, "node")));
    let heading = (!refused.is_empty()).then(|| "It cannot go to these:".to_owned());
    heading.into_iter().chain(lines).chain(rest).collect()
}
