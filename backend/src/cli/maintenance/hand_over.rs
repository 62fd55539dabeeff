//! Runs the operator's command on a drained node.

use std::process::{Command, Stdio};
use std::sync::Arc;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use futures::FutureExt;
use plimsoll_cluster::model::Node;
use plimsoll_runtime::executor::HandOverCommand;

#[derive(Args)]
pub struct HandOverArgs {
    /// The shell command that works on each drained node. It gets PLIMSOLL_NODE_NAME, PLIMSOLL_NODE_ADDRESS,
    /// PLIMSOLL_NODE_ID and PLIMSOLL_NODE_DATACENTER [default: wait for `plimsoll maintenance done`]
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    command: Option<String>,
}

impl HandOverArgs {
    pub fn command(&self) -> Option<HandOverCommand> {
        let script = self.command.clone()?;
        Some(Arc::new(move |node| {
            let script = script.clone();
            let task = tokio::task::spawn_blocking(move || run(&script, &node));
            task.map(|result| result.unwrap_or_else(|error| Err(format!("could not be run ({error})")))).boxed()
        }))
    }
}

/// A client chooses its own name, so nothing from the node may become part of the script's text.
fn run(script: &str, node: &Node) -> Result<(), String> {
    let status = Command::new("sh")
        .args(["-c", script])
        .env("PLIMSOLL_NODE_NAME", &node.name)
        .env("PLIMSOLL_NODE_ADDRESS", node.address().unwrap_or_default())
        .env("PLIMSOLL_NODE_ID", node.id.as_str())
        .env("PLIMSOLL_NODE_DATACENTER", &node.datacenter)
        .stdin(Stdio::null())
        .status()
        .map_err(|error| format!("could not be run ({error})"))?;
    match status.code() {
        Some(0) => Ok(()),
        Some(code) => Err(format!("exited with the code {code}")),
        None => Err("was ended by a signal".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_cluster::fixtures;

    use super::*;

    #[test]
    fn a_name_reaches_the_command_as_text() {
        let name = "a'; exit 7; '$(exit 8) \"b\"";
        let node = Node { name: name.to_owned(), ..fixtures::node("a") };
        assert_eq!(run(&format!("test \"${{#PLIMSOLL_NODE_NAME}}\" = {}", name.len()), &node), Ok(()));
        assert_eq!(run("exit 3", &node), Err("exited with the code 3".to_owned()));
        assert_eq!(run("kill $$", &node), Err("was ended by a signal".to_owned()));
    }
}
