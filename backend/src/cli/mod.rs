//! The commands.

mod apply;
mod check;
mod doctor;
mod findings;
mod fit;
mod listen_args;
mod log;
mod output;
mod plan;
mod possible_fences;
mod progress;
mod recover;
mod runs;
mod serve;
mod snapshot;
mod source;
mod what_if;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};
use futures::future::select_all;
use plimsoll_shared::text::printable;
use tokio::signal::unix::{SignalKind, signal};

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("PLIMSOLL_COMMIT"), ")");

/// The exit codes of every command.
const EXIT_PROBLEM: u8 = 1;
const EXIT_UNKNOWN: u8 = 2;

const AFTER_HELP: &str = "\
Connection:
  As for the nomad command: NOMAD_ADDR, NOMAD_TOKEN, NOMAD_REGION, NOMAD_CACERT,
  NOMAD_CAPATH, NOMAD_CLIENT_CERT, NOMAD_CLIENT_KEY, NOMAD_TLS_SERVER_NAME,
  NOMAD_SKIP_VERIFY and NOMAD_HTTP_AUTH. All namespaces are always read.
  NOMAD_ADDR may list several agents, with commas. NOMAD_TOKEN_FILE names a file with the token.
  With CONSUL_HTTP_ADDR and the consul command's other variables, a run also reads Consul's checks.

Each flag can also be set by a variable: --read-only by PLIMSOLL_READ_ONLY=true, and so on.
PLIMSOLL_LOG sets the log's level, such as debug or warn. `plimsoll serve --help` lists the keys.

Examples:
  plimsoll --demo                    Look around, with no Nomad
  plimsoll doctor                    Does it reach Nomad, and what does the token lack?
  plimsoll                           Serve the dashboard for NOMAD_ADDR
  plimsoll findings                  What is wrong, and why?
  plimsoll check autoscaler          Is it on every node, and if not, why?
  plimsoll fit checkout              Why is it blocked, and which node comes closest?
  plimsoll what-if --drain node-03   Would its work fit elsewhere?
  plimsoll plan --json > plan.json   The fewest moves that mend the placement
  plimsoll apply plan.json           Carry them out";

/// A dashboard for HashiCorp Nomad: where everything is, which system jobs are missing from which
/// nodes and why, and the fewest moves that mend it.
#[derive(Parser)]
#[command(name = "plimsoll", version = VERSION, args_conflicts_with_subcommands = true)]
#[command(after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Write the log as text, or as one JSON object for each line
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: log::LogFormat,
    #[command(flatten)]
    serve: serve::ServeArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the dashboard (the default)
    Serve(serve::ServeArgs),
    /// Print the coverage of system jobs, with every reason for each missing node
    Check(check::CheckArgs),
    /// Print what is wrong with the placement, why, and how to mend and prevent it
    Findings(findings::FindingsArgs),
    /// Print where one more copy of a job, or a group of some size, would fit, and why not elsewhere
    Fit(fit::FitArgs),
    /// Print whether the work of some nodes would fit elsewhere, if they were drained or lost
    WhatIf(what_if::WhatIfArgs),
    /// Print the fewest moves that close gaps, part stacked copies or even out load; changes nothing
    Plan(plan::PlanArgs),
    /// Carry out a plan, after a pre-flight check
    Apply(apply::ApplyArgs),
    /// List the latest runs, show one, or pause, resume or stop it
    Runs(runs::RunsArgs),
    /// Lift the fences that an interrupted run has left; stops nothing
    Recover(recover::RecoverArgs),
    /// Print the cluster as JSON, free of job secrets, for --snapshot
    Snapshot(snapshot::SnapshotArgs),
    /// Check the connection, Nomad's version and the token, and print the policy that is lacking
    Doctor(doctor::DoctorArgs),
    /// Print the OpenAPI description of the HTTP API
    Openapi,
    /// Print a shell's completions
    #[command(after_help = "Example:\n  plimsoll completions bash > /etc/bash_completion.d/plimsoll")]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

pub async fn run() -> ExitCode {
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let command = cli.command.unwrap_or(Command::Serve(cli.serve));
    let usual_level = match command {
        Command::Serve(_) => "info",
        // At a terminal, a run's own lines tell the same more briefly.
        _ if std::io::stderr().is_terminal() => "warn",
        _ => "warn,audit=info",
    };
    if let Err(error) = log::start(cli.log_format, usual_level) {
        return print_error(&error, EXIT_UNKNOWN);
    }
    let result = match command {
        Command::Serve(serve) => serve.run(cli.log_format).await,
        Command::Check(check) => check.run().await,
        Command::Findings(findings) => findings.run().await,
        Command::Fit(fit) => fit.run().await,
        Command::WhatIf(what_if) => what_if.run().await,
        Command::Plan(planning) => planning.run().await,
        Command::Apply(apply) => apply.run().await,
        Command::Runs(runs) => runs.run().await,
        Command::Recover(recover) => recover.run().await,
        Command::Snapshot(recording) => recording.run().await,
        Command::Doctor(doctor) => doctor.run().await,
        Command::Openapi => output::json(&crate::http::describe("")).map(|()| ExitCode::SUCCESS).map_err(Into::into),
        Command::Completions { shell } => print_completions(shell),
    };
    result.unwrap_or_else(|error| match cli.log_format {
        log::LogFormat::Text => print_error(&error, EXIT_UNKNOWN),
        log::LogFormat::Json => {
            tracing::error!("{error:#}");
            EXIT_UNKNOWN.into()
        }
    })
}

fn print_completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "plimsoll", &mut script);
    output::write(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

fn print_error(error: &anyhow::Error, code: u8) -> ExitCode {
    output::stderr_line(&format!("plimsoll: {}", printable(&format!("{error:#}"))));
    code.into()
}

/// The command line, with a `PLIMSOLL_*` variable for each flag.
fn command() -> clap::Command {
    let with_variable = |arg: Arg| {
        let Some(name) = arg.get_long().map(|flag| format!("PLIMSOLL_{}", flag.to_uppercase().replace('-', "_")))
        else {
            return arg;
        };
        match (std::env::var_os(&name), arg.get_action()) {
            (Some(value), _) if value.is_empty() => arg,
            (_, ArgAction::SetTrue) => arg.env(name).hide_env(true).value_parser(BoolishValueParser::new()),
            _ => arg.env(name).hide_env(true),
        }
    };
    Cli::command().mut_args(with_variable).mut_subcommands(|subcommand| subcommand.mut_args(with_variable))
}

/// Empty counts as unset.
fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Resolves at the first of these signals. It listens from the call on, not from the first poll.
fn wait_for_signal<const N: usize>(kinds: [SignalKind; N]) -> std::io::Result<impl Future<Output = ()>> {
    let mut signals = kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>()?;
    Ok(async move { drop(select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await) })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_flag_has_help_and_a_variable() {
        let command = super::command();
        command.clone().debug_assert();
        for arg in command.get_subcommands().chain([&command]).flat_map(clap::Command::get_arguments) {
            assert!(arg.get_help().is_some(), "{arg:?}");
            assert_eq!(arg.get_env().is_some(), arg.get_long().is_some(), "{arg:?}");
        }
    }
}
