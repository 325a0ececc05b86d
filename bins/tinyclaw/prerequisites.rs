//! What must be on the machine: tmux, Claude Code and a login.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use shared::home;
use shared::settings::Profile;

use crate::terminal;

const TMUX_INSTALLERS: [(&str, &str); 6] = [
    ("brew", "brew install tmux"),
    ("apt-get", "apt-get update && apt-get install -y tmux"),
    ("dnf", "dnf install -y tmux"),
    ("pacman", "pacman -S --noconfirm tmux"),
    ("zypper", "zypper install -y tmux"),
    ("apk", "apk add tmux"),
];

pub fn ensure_tmux(accepted: bool) -> Result<()> {
    let installer = TMUX_INSTALLERS.iter().find(|(manager, _)| which::which(manager).is_ok());
    let command =
        installer.map(|(manager, command)| match *manager == "brew" || rustix::process::geteuid().is_root() {
            true => (*command).to_owned(),
            false => format!("sudo {}", command.replace("&& ", "&& sudo ")),
        });
    ensure_program("tmux", command.as_deref(), accepted)
}

pub fn ensure_claude(profile: &Profile, accepted: bool) -> Result<()> {
    let command = match which::which("npm") {
        Ok(_) => "npm install -g @anthropic-ai/claude-code",
        Err(_) => "curl -fsSL https://claude.ai/install.sh | bash",
    };
    if profile.program() == "claude" { ensure_program("claude", Some(command), accepted) } else { Ok(()) }
}

fn ensure_program(name: &str, command: Option<&str>, accepted: bool) -> Result<()> {
    if which::which(name).is_ok() {
        return Ok(());
    }
    let Some(command) = command else {
        bail!("{name} is missing. Install it with your package manager, and start again.")
    };
    let accepted = accepted
        || (terminal::is_attended() && terminal::confirm(&format!("{name} is missing. Run `{command}`?"), true)?);
    ensure!(accepted, "{name} is missing. Install it, or start with --yes:\n\n    {command}\n");
    let status = std::process::Command::new("/bin/sh").args(["-c", command]).status().context("cannot run a shell")?;
    ensure!(status.success(), "`{command}` failed. Install {name} another way, and start again.");
    ensure!(
        which::which(name).is_ok(),
        "{name} is installed, but not on PATH yet. Open a new terminal, and start again."
    );
    Ok(())
}

/// Who pays, by Claude Code's own account. It makes no model call, and TinyClaw sees no credential.
pub async fn billing(profile: &Profile) -> String {
    if !profile.runs_claude_code() {
        return format!("Messages go to `{}`, not to Claude Code.", profile.program());
    }
    let mut ask = tokio::process::Command::new(home::expand(profile.program().as_ref()));
    let ask = ask.args(["auth", "status"]).stdin(Stdio::null()).kill_on_drop(true).output();
    let said = tokio::time::timeout(Duration::from_secs(10), ask).await.ok().and_then(Result::ok);
    match said.and_then(|done| serde_json::from_slice(&done.stdout).ok()) {
        Some(status) => describe(&status),
        None => "Claude Code did not say how it is logged in; try `claude auth status`.".into(),
    }
}

fn describe(status: &Value) -> String {
    let field = |name: &str| status[name].as_str();
    match (field("apiProvider"), field("apiKeySource"), field("email")) {
        _ if status["loggedIn"] != true => {
            "Claude Code is not logged in. Run `claude auth login`; messages wait until then.".into()
        }
        (Some(provider), ..) if provider != "firstParty" => format!("Billed to your {provider} account."),
        (_, Some(source), _) => format!("Billed to the API key from {source}, which goes before any login."),
        (.., Some(email)) => format!("Billed to the Claude login of {email}."),
        _ => format!("Billed to Claude Code's login ({}).", field("authMethod").unwrap_or("of an unknown kind")),
    }
}
