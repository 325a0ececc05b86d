//! Runs `tinyclaw doctor` for a chat or an agent. It takes a moment, and nobody else waits for it.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use shared::base::{paths, text};
use shared::config::home::{self, Home};

use super::Dispatcher;

const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Deserialize)]
struct Report {
    checks: Vec<Check>,
}

#[derive(Deserialize)]
struct Check {
    name: String,
    ok: bool,
    detail: String,
}

impl Dispatcher {
    /// `then` gets the checks as Markdown, the failures first.
    pub(super) fn run_doctor(&self, then: impl FnOnce(&mut Self, String) -> Result<()> + 'static) {
        let (home, later) = (self.store.home.clone(), self.later.clone());
        tokio::task::spawn_local(async move {
            let report =
                checks(&home).await.unwrap_or_else(|error| format!("⚠️ I could not run the checks: {error:#}."));
            let _ = later.send(Box::new(move |dispatcher| then(dispatcher, report)));
        });
    }
}

async fn checks(home: &Home) -> Result<String> {
    let mut command = tokio::process::Command::new(paths::program("tinyclaw")?);
    command.args(["doctor", "--json"]).env(home::VARIABLE, home.root()).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(PATIENCE, command.output()).await.context("they took too long")??;
    let Report { mut checks } =
        serde_json::from_slice(&output.stdout).context(String::from_utf8_lossy(&output.stderr).into_owned())?;
    checks.sort_by_key(|check| check.ok);
    let line = |Check { name, ok, detail }: &Check| {
        format!("{} **{}**: {detail}", if *ok { "✅" } else { "❌" }, text::literal(name))
    };
    Ok(checks.iter().map(line).collect::<Vec<_>>().join("\n"))
}
