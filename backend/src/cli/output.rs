//! Writes to a terminal or a pipe. Control characters in names from the cluster are replaced, and a closed pipe
//! (as with `head`) is not an error.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_present::Audience;
use plimsoll_shared::api::Role;
use plimsoll_shared::text::{self, printable};
use plimsoll_shared::url::PageRoute;
use serde::Serialize;

pub fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
    write(&lines.into_iter().map(|line| printable(line.as_ref()) + "\n").collect::<String>())
}

/// Joins paragraphs into lines, with a blank line before each paragraph that is not empty.
pub fn paragraphs(all: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    all.into_iter().filter(|lines| !lines.is_empty()).flat_map(|lines| [vec![String::new()], lines].concat()).collect()
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    write(&(serde_json::to_string_pretty(value)? + "\n"))
}

pub fn write(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Writes a line to standard error without escaping it. A failure is ignored, as there is nowhere to report it.
pub fn stderr_line(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn warning(text: &str) {
    stderr_line(&printable(&format!("warning: {text}")));
}

/// Prints as warnings the banners that every page would show.
pub fn warn_if_data_is_incomplete(state: &RegionState) {
    let audience = Audience::unrestricted(Role::Viewer, Redaction::default());
    let (view, _) = plimsoll_present::view(state, &audience, &PageRoute::NotFound.into(), &PlanOptions::default());
    for notice in view.chrome.notices {
        warning(&format!("{} {}", notice.title, notice.text));
        notice.commands.iter().for_each(|command| stderr_line(&format!("  {}", printable(command))));
    }
}

pub fn warn_of_leftover_pins(state: &RegionState) {
    if !state.leftover_pins.is_empty() {
        warning(&format!(
            "a start-first move has left {} pinned; run `plimsoll recover`",
            text::list(&state.leftover_pins, 5)
        ));
    }
}

/// Prints a question, and returns the line that the user types, trimmed.
pub fn prompt(question: &str) -> io::Result<String> {
    stderr_line(&printable(question));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_owned())
}

/// Asks a question at the terminal, and returns whether the user has typed the expected answer.
pub fn confirm(question: &str, expected_answer: &str) -> Result<bool> {
    ensure!(io::stdin().is_terminal(), "there is no terminal to confirm at, so nothing was changed; pass --yes");
    Ok(prompt(question)?.eq_ignore_ascii_case(expected_answer))
}
