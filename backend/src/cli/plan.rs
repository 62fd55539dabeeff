//! `plimsoll plan`: prints a rebalance plan, and changes nothing.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use plimsoll_engine::plan::{MoveLimits, PlanOptions, Swap};
use plimsoll_present::Presenter;
use plimsoll_shared::domain::{Consent, Goal, Method, Scope};
use plimsoll_shared::text;

use super::consent::GivenConsent;
use super::output;
use super::plan_text::{describe_moves, describe_summary};
use super::source::{NO_DATA, SourceArgs, own_job};

const AFTER_HELP: &str = "\
Exit code:
  0  A plan was printed, even if it has no moves
  2  No plan can be made: Nomad is unreachable, the token sees only part of the cluster, or a name
     matches nothing

Examples:
  plimsoll plan
  plimsoll plan --method start-first --accept overlap,static_port
  plimsoll plan --job autoscaler --node node-12 --json > plan.json
  plimsoll plan --goal stacking,balance --pool web --tolerance 5 --exclude shop/checkout";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct PlanArgs {
    /// The goals, separated by commas [default: coverage,unblock,stacking,drift, and balance if the
    /// scheduler uses spread]
    #[arg(long, value_delimiter = ',', value_parser = goal_parser())]
    goal: Vec<Goal>,
    /// For the balance goal: how far a node's load may be from the average of comparable nodes, in percentage points
    #[arg(long, value_name = "POINTS", default_value_t = PlanOptions::default().tolerance, value_parser = parse_tolerance)]
    tolerance: f64,
    /// Do not move this allocation, or any allocation of this job; may be repeated
    #[arg(long, value_name = "NAME")]
    exclude: Vec<String>,
    /// How to move allocations
    #[arg(long, default_value_t, value_parser = method_parser())]
    method: Method,
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = Consent::parse_plan_wide, help = plan_wide_risks_help())]
    accept: Vec<Consent>,
    /// Accept every risk of moving this allocation, or this job's allocations, even data that stays behind; may be
    /// repeated
    #[arg(long, value_name = "NAME")]
    allow: Vec<String>,
    /// Replace a move with one of its alternatives, which --json lists; may be repeated
    #[arg(long, value_name = "ID:ID:NODE")]
    swap: Vec<Swap>,
    /// Move at most this many allocations
    #[arg(long, value_name = "N", default_value_t = PlanOptions::default().max_moves)]
    max_moves: usize,
    /// Fence all other eligible nodes, so that each replacement is placed on exactly the previewed node
    #[arg(long)]
    exact: bool,
    /// For the pack goal: fill nodes to the limit and across datacenters, with no spare capacity for losing a node
    #[arg(long)]
    no_headroom: bool,
    #[command(flatten)]
    fence_args: FenceArgs,
    /// Print JSON, for `plimsoll apply`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Scope")]
struct ScopeArgs {
    /// Move only from and to nodes of this pool
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Move only from and to nodes of this datacenter
    #[arg(long, value_name = "NAME")]
    datacenter: Option<String>,
    /// Move only from and to nodes of this class
    #[arg(long, value_name = "NAME")]
    class: Option<String>,
    /// Fix only the jobs in this namespace
    #[arg(long, value_name = "NS")]
    namespace: Option<String>,
    /// Fix only this job, as ID or NAMESPACE/ID. Other jobs may be moved to free capacity for a system job or a
    /// blocked service
    #[arg(long)]
    job: Option<String>,
    /// Fix only this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

fn goal_parser() -> impl TypedValueParser<Value = Goal> {
    let values = Goal::SELECTABLE.map(|goal| PossibleValue::new(goal.word()).help(goal.description()));
    PossibleValuesParser::new(values).try_map(|word| word.parse::<Goal>())
}

pub fn method_parser() -> impl TypedValueParser<Value = Method> {
    let values = Method::ALL.map(|method| PossibleValue::new(method.word()).help(method.description()));
    PossibleValuesParser::new(values).try_map(|word| word.parse::<Method>())
}

pub fn plan_wide_risks_help() -> String {
    format!(
        "The risks to accept for the whole plan, separated by commas: {}",
        text::list(Consent::PLAN_WIDE, usize::MAX)
    )
}

fn parse_tolerance(value: &str) -> Result<f64, &'static str> {
    value
        .parse()
        .ok()
        .filter(|points| PlanOptions::TOLERANCE_RANGE.contains(points))
        .ok_or("give a number from 0.1 to 100")
}

#[derive(Args)]
pub struct FenceArgs {
    /// The most nodes that one move may fence (make briefly ineligible)
    #[arg(long, value_name = "N", default_value_t = MoveLimits::DEFAULT_MAX_FENCE)]
    #[arg(value_parser = value_parser!(u8).range(1..=i64::from(MoveLimits::MAX_FENCE_LIMIT)))]
    max_fence: u8,
}

impl FenceArgs {
    pub fn limits(&self) -> MoveLimits {
        MoveLimits { max_fence: self.max_fence.into(), own_job: own_job() }
    }
}

impl PlanArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let state = self.source.open()?.read().await?;
        let ScopeArgs { pool, datacenter, class, namespace, job, node } = self.scope;
        let options = PlanOptions {
            scope: Scope { pool, datacenter, class, namespace, job, node },
            goals: (!self.goal.is_empty()).then(|| self.goal.into_iter().collect()),
            tolerance: self.tolerance,
            max_moves: self.max_moves,
            exact: self.exact,
            no_headroom: self.no_headroom,
            exclude: self.exclude,
            allow: self.allow,
            accept: self.accept.into_iter().collect(),
            method: self.method,
            swaps: self.swap,
            limits: self.fence_args.limits(),
            ..PlanOptions::default()
        };
        let audience = self.source.audience();
        let presenter = Presenter::new(&state, &audience, &options).context(NO_DATA)?;
        presenter.check_names(&options)?;
        let (plan, answer) = presenter.plan(&options)?;
        let fenced = state.analysis.iter().flat_map(|analysis| analysis.cluster().fenced_nodes());
        let fenced = text::printable(&text::list(fenced.map(|node| &node.name), 5));
        if !fenced.is_empty() {
            output::stderr_line(&format!("A run has {fenced} fenced. If that lasts, run `plimsoll recover`."));
        }
        output::warn_of_leftover_pins(&state);
        if self.json {
            output::json(&plan)?;
        } else {
            // Without moves, the headline's detail would repeat the first unmet item that is printed below.
            let repeats = plan.moves.is_empty() && !(plan.left.is_empty() && plan.unmet.is_empty());
            let lead = if repeats { format!("{}.", answer.headline) } else { answer.to_string() };
            output::lines([vec![lead], describe_moves(&plan), describe_summary(&plan)].concat())?;
            if !plan.moves.is_empty() {
                let flags = GivenConsent::default().missing_flags(&plan);
                let consent =
                    (!flags.is_empty()).then(|| format!("It asks for your consent again, unless you pass {flags}."));
                output::lines(["", "To apply this plan, save it with --json and give the file to `plimsoll apply`."])?;
                output::lines(consent)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
