//! `/upgrade` and `/restart`. The work is done by a `tinyclaw` that outlives this process, and reports to the chat.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use shared::base::paths;
use shared::config::lock::Lock;
use shared::protocol::commands::Command;

use super::{Call, Response};

pub fn hand_off(call: &Call) -> Result<Response> {
    ensure!(!Lock::upgrade(&call.store().home).is_held(), "An upgrade or a restart is under way already.");
    let only_restart = call.spec.command == Command::Restart;
    let source = Some(call.arguments.trim_matches(['"', '\''])).filter(|source| !source.is_empty());
    let mut command = tokio::process::Command::new(paths::program("tinyclaw")?);
    command.args(["upgrade", "--report-to", &serde_json::to_string(&call.message.from)?]);
    command.args(only_restart.then_some("--same")).arg("--").args(source).current_dir(paths::user_home());
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .context("I cannot run tinyclaw")?;
    Ok(match only_restart {
        true => "Restarting once the current work has finished. I will tell you when I am back.",
        false => "Upgrading. This can take ten minutes. I will keep answering meanwhile, and tell you how it went.",
    }
    .into())
}
