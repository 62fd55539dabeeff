//! `plimsoll plan`

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::{Args, ValueEnum, value_parser};
use plimsoll_shared::link::Scope;
use plimsoll_shared::plan::{Limits, Options};
use plimsoll_shared::present::Presenter;
use plimsoll_shared::view::{Plan, Tone};
use plimsoll_shared::words;

use super::output;
use super::source::{Source, own_job};

/// A larger one would not fit a journal.
pub const LARGEST_FENCE: u8 = 200;

const AFTER_HELP: &str = "\
Exit code:
  0  A plan was printed, even if it has no moves
  2  None can be made: Nomad is away, the token sees only part, or there is no such job or node

Examples:
  plimsoll plan
  plimsoll plan --job autoscaler --node node-12 --json > plan.json";

#[derive(Clone, Copy, ValueEnum)]
enum Goal {
    Coverage,
}

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Planning {
    /// What the moves are for: coverage makes room for system jobs on nodes that are too full
    #[arg(long, value_delimiter = ',', default_value = "coverage")]
    goal: Vec<Goal>,
    /// Close the gaps of this system job only, as ID or NAMESPACE/ID
    #[arg(long)]
    job: Option<String>,
    /// Close the gaps of system jobs in this namespace only
    #[arg(long, value_name = "NS")]
    namespace: Option<String>,
    /// Close the gaps on this node only
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Stop at most this many allocations
    #[arg(long, value_name = "N", default_value_t = 20)]
    max_moves: usize,
    /// Fence every rival, so that each move lands on the very node that is previewed
    #[arg(long)]
    exact: bool,
    #[command(flatten)]
    fencing: Fencing,
    /// Print JSON, for `plimsoll apply`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

#[derive(Args)]
pub struct Fencing {
    /// Offer no move that makes more than this many nodes ineligible while Nomad decides
    #[arg(long, value_name = "N", default_value_t = 64)]
    #[arg(value_parser = value_parser!(u8).range(1..=i64::from(LARGEST_FENCE)))]
    max_fence: u8,
}

impl Fencing {
    pub fn limits(&self) -> Limits {
        Limits { max_fence: self.max_fence.into(), own_job: own_job() }
    }
}

impl Planning {
    pub async fn run(self) -> Result<ExitCode> {
        let situation = self.source.open()?.read().await?;
        let scope =
            Scope { namespace: self.namespace.filter(|namespace| namespace != "*"), job: self.job, node: self.node };
        let options = Options {
            max_moves: self.max_moves,
            exact: self.exact,
            limits: self.fencing.limits(),
            ..Options::default()
        };
        let audience = self.source.audience();
        let presenter =
            Presenter::new(&situation, &audience, &options).context("there is no picture of the cluster")?;
        let planned = presenter.plan(&scope).and_then(|(plan, answer)| match answer.tone {
            Tone::Unknown => Err(answer),
            _ => Ok((plan, answer)),
        });
        let (plan, answer) = planned.map_err(|why| anyhow!("{}. {}", why.headline, why.detail))?;
        if self.json {
            output::json(&plan)?;
        } else {
            output::lines([format!("{}. {}", answer.headline, answer.detail)].into_iter().chain(describe(&plan)))?;
            if !plan.moves.is_empty() {
                output::lines(["", "To carry it out, save it with --json and give the file to `plimsoll apply`."])?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The moves, the warnings and what stays open, each under a blank line.
pub fn describe(plan: &Plan) -> Vec<String> {
    let mut lines = Vec::new();
    for (number, planned) in (1..).zip(&plan.moves) {
        lines.extend([
            String::new(),
            format!("{number}. Stop {} ({}) on {}.", planned.label(), planned.alloc.short(), planned.from),
            format!("   {}", planned.why),
            format!("   It lands on {}.", planned.destination()),
            format!("   Ineligible while Nomad decides: {}.", words::list(&planned.fence, 8)),
        ]);
    }
    for warning in &plan.warnings {
        lines.extend([String::new(), format!("Warning: {warning}")]);
    }
    for open in &plan.left {
        lines.extend([String::new(), format!("{} stays missing from {}. {}", open.key, open.node, open.why)]);
        lines.extend(open.staying.iter().map(|staying| format!("   {staying}")));
    }
    lines
}
