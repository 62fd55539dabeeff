//! The command line: parses the arguments and runs a command. Each command has its own module.

mod apply;
mod check;
mod consent;
mod doctor;
mod execute;
mod exit;
mod findings;
mod fit;
mod history_args;
mod listen_args;
mod log;
mod maintenance;
mod move_alloc;
mod output;
mod plan;
mod plan_text;
mod possible_fences;
mod process;
mod progress;
mod recover;
mod runs;
mod serve;
mod snapshot;
mod source;
mod webhook_args;
mod what_if;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::exit::{EXIT_UNKNOWN, print_error};
use self::process::VERSION;

const AFTER_HELP: &str = "\
Connection:
  Plimsoll reads the same variables as the nomad command: NOMAD_ADDR, NOMAD_TOKEN, NOMAD_REGION,
  NOMAD_CACERT, NOMAD_CAPATH, NOMAD_CLIENT_CERT, NOMAD_CLIENT_KEY, NOMAD_TLS_SERVER_NAME,
  NOMAD_SKIP_VERIFY and NOMAD_HTTP_AUTH. It always reads all namespaces.
  NOMAD_ADDR may list several agents, separated by commas. NOMAD_TOKEN_FILE names a token file.
  With CONSUL_HTTP_ADDR and the consul command's other variables, a run also reads Consul's checks.

Each flag can also be set by a variable: --read-only by PLIMSOLL_READ_ONLY=true, and so on.
PLIMSOLL_LOG sets the log level, such as debug or warn. `plimsoll serve --help` lists the keys.

Examples:
  plimsoll --demo                    Try it without Nomad
  plimsoll doctor                    Can it reach Nomad, and is the token missing anything?
  plimsoll                           Serve the dashboard for NOMAD_ADDR
  plimsoll findings                  What is wrong, and why?
  plimsoll check autoscaler          Is this job on every node, and if not, why?
  plimsoll fit checkout              Why is this job blocked, and which node comes closest?
  plimsoll what-if --drain node-03   Would this node's allocations fit elsewhere?
  plimsoll plan --json > plan.json   Find the fewest moves that fix the placement
  plimsoll apply plan.json           Apply those moves
  plimsoll move 5f3a91c2 --to web-7  Move one allocation
  plimsoll drain node-03             Empty a node, after a preview of what that takes down";

/// A dashboard for HashiCorp Nomad: where everything is, which system jobs are missing from which
/// nodes and why, and the fewest moves that fix it.
#[derive(Parser)]
#[command(name = "plimsoll", version = VERSION, subcommand_negates_reqs = true)]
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
    /// Print what is wrong with the placement, why, and how to fix and prevent it
    Findings(findings::FindingsArgs),
    /// Print where one more allocation of a job, or of a given size, would fit, and why not elsewhere
    Fit(fit::FitArgs),
    /// Print what would happen if nodes were drained, lost or added, or if a job file were run
    WhatIf(what_if::WhatIfArgs),
    /// Print the fewest moves that close gaps, spread stacked allocations or even out load; changes nothing
    Plan(plan::PlanArgs),
    /// Apply a plan, after a pre-flight check
    Apply(apply::ApplyArgs),
    /// List the nodes that one allocation can go to, and move it
    Move(move_alloc::MoveArgs),
    /// Empty some nodes, and leave them ineligible
    Drain(maintenance::DrainArgs),
    /// Make drained nodes eligible again, and wait for their system jobs
    Return(maintenance::ReturnArgs),
    /// Drain, patch and return many nodes in turn; or follow and control a drain or a maintenance
    Maintenance(maintenance::MaintenanceArgs),
    /// List the latest runs, show one, or pause, resume or stop it
    Runs(runs::RunsArgs),
    /// Clean up after an interrupted run: make fenced nodes eligible, and restore pinned jobs
    Recover(recover::RecoverArgs),
    /// Print the cluster state as JSON, without job secrets, for --snapshot
    Snapshot(snapshot::SnapshotArgs),
    /// Check the connection, the token, single sign-on and the webhooks, and print any missing policy
    Doctor(doctor::DoctorArgs),
    /// Print the OpenAPI description of the HTTP API
    Openapi,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  plimsoll completions bash > /etc/bash_completion.d/plimsoll")]
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
}

pub async fn run() -> ExitCode {
    let cli = parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    let command = cli.command.unwrap_or(Command::Serve(cli.serve));
    let default_filter = match command {
        Command::Serve(_) => "info",
        // In a terminal, a run prints its own progress, so the audit log would repeat it.
        _ if std::io::stderr().is_terminal() => "warn",
        _ => "warn,audit=info",
    };
    if let Err(error) = log::start(cli.log_format, default_filter) {
        return print_error(&error, EXIT_UNKNOWN);
    }
    let result = match command {
        Command::Serve(args) => args.run(cli.log_format).await,
        Command::Check(args) => args.run().await,
        Command::Findings(args) => args.run().await,
        Command::Fit(args) => args.run().await,
        Command::WhatIf(args) => args.run().await,
        Command::Plan(args) => args.run().await,
        Command::Apply(args) => args.run().await,
        Command::Move(args) => args.run().await,
        Command::Drain(args) => args.run().await,
        Command::Return(args) => args.run().await,
        Command::Maintenance(args) => args.run().await,
        Command::Runs(args) => args.run().await,
        Command::Recover(args) => args.run().await,
        Command::Snapshot(args) => args.run().await,
        Command::Doctor(args) => args.run().await,
        Command::Openapi => print_openapi(),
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

fn print_openapi() -> Result<ExitCode> {
    output::json(&crate::http::openapi_description(""))?;
    Ok(ExitCode::SUCCESS)
}

fn print_completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "plimsoll", &mut script);
    output::write(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

/// Parses a command line.
///
/// The flags of `serve` are also accepted without a command, because `serve` is the default. Before a command they
/// would be silently ignored, so only global flags are allowed there.
fn parse(args: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Cli, clap::Error> {
    let mut command = command();
    // `nomad job run` spells this flag with one hyphen, and operators paste it from there.
    let args = args.into_iter().map(Into::into).map(|arg: OsString| match arg.to_str() {
        Some(flag) if flag == "-var" || flag.starts_with("-var=") => format!("-{flag}").into(),
        _ => arg,
    });
    let matches = command.try_get_matches_from_mut(args)?;
    if let Some(subcommand) = matches.subcommand_name() {
        let misplaced = command
            .get_arguments()
            .filter(|arg| !arg.is_global_set())
            .filter(|arg| matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine))
            .find_map(Arg::get_long);
        if let Some(flag) = misplaced {
            let message = format!("--{flag} cannot come before a command; see `plimsoll help {subcommand}`");
            return Err(command.error(ErrorKind::ArgumentConflict, message));
        }
    }
    Cli::from_arg_matches(&matches)
}

/// The definition of the command line, with a `PLIMSOLL_*` variable for each flag.
fn command() -> clap::Command {
    with_env_vars(Cli::command())
}

fn with_env_vars(command: clap::Command) -> clap::Command {
    command.mut_args(with_env_var).mut_subcommands(with_env_vars)
}

/// Lets a flag be set by its variable, as `--read-only` is by `PLIMSOLL_READ_ONLY`. An empty variable counts as unset.
fn with_env_var(arg: Arg) -> Arg {
    let Some(flag) = arg.get_long() else { return arg };
    let name = format!("PLIMSOLL_{}", flag.to_uppercase().replace('-', "_"));
    if std::env::var_os(&name).is_some_and(|value| value.is_empty()) {
        return arg;
    }
    let is_switch = matches!(arg.get_action(), ArgAction::SetTrue);
    let arg = arg.env(name).hide_env(true);
    if is_switch { arg.value_parser(BoolishValueParser::new()) } else { arg }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_line(line: &str) -> Result<Cli, clap::Error> {
        parse(["plimsoll"].into_iter().chain(line.split_whitespace()))
    }

    #[test]
    fn a_global_flag_may_come_before_or_after_the_command() {
        for line in ["--log-format json check", "--log-format=json check web --strict", "check --log-format json"] {
            let cli = parse_line(line).unwrap();
            assert!(matches!(cli.command, Some(Command::Check(_))), "{line}");
            assert!(cli.log_format == log::LogFormat::Json, "{line}");
        }
    }

    #[test]
    fn the_flags_of_serve_need_no_command_even_if_a_value_is_the_name_of_one() {
        for line in ["", "--demo --read-only", "--log-format json --demo", "--snapshot plan", "--state-namespace runs"]
        {
            assert!(parse_line(line).unwrap().command.is_none(), "{line}");
        }
    }

    #[test]
    fn any_other_flag_before_the_command_is_refused_instead_of_ignored() {
        for line in ["--demo check", "--read-only serve", "--log-format json --state-namespace ops recover"] {
            let error = parse_line(line).err().unwrap();
            assert!(error.to_string().contains("cannot come before a command"), "{line}: {error}");
        }
    }

    #[test]
    fn every_flag_has_help_and_a_variable() {
        let command = command();
        command.clone().debug_assert();
        let nested = command.get_subcommands().flat_map(clap::Command::get_subcommands);
        for arg in command.get_subcommands().chain(nested).chain([&command]).flat_map(clap::Command::get_arguments) {
            assert!(arg.get_help().is_some(), "{arg:?}");
            assert_eq!(arg.get_env().is_some(), arg.get_long().is_some(), "{arg:?}");
        }
    }
}
