//! What must be on the machine, tmux and an agent, and the offer to install it.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use shared::base::os;
use shared::config::home::Home;
use shared::config::settings::{Profile, Settings};
use shared::config::{agents, claude_version};

use crate::terminal;

/// Each is followed by the names of packages.
const INSTALLERS: [(&str, &str); 6] = [
    ("brew", "brew install"),
    ("apt-get", "apt-get update && apt-get install -y"),
    ("dnf", "dnf install -y"),
    ("pacman", "pacman -S --noconfirm"),
    ("zypper", "zypper install -y"),
    ("apk", "apk add"),
];

fn installer(packages: &str) -> Option<String> {
    let (manager, command) = INSTALLERS.iter().find(|(manager, _)| which::which(manager).is_ok())?;
    Some(match *manager == "brew" || rustix::process::geteuid().is_root() {
        true => format!("{command} {packages}"),
        false => format!("sudo {} {packages}", command.replace("&& ", "&& sudo ")),
    })
}

pub fn ensure_tmux(accepted: bool) -> Result<()> {
    ensure_program("tmux", || which::which("tmux").is_ok(), installer("tmux").as_deref(), accepted)
}

/// TinyClaw works without the sandbox, so going without is no error. `status` then names the packages.
pub fn offer_sandbox(settings: &Settings, accepted: bool) {
    let is_wanted = settings.agent.sandbox && settings.default_profile().descriptor().keeps_session;
    if !is_wanted || !(accepted || terminal::is_attended()) {
        return;
    }
    let is_there = || os::SANDBOX_NEEDS.iter().all(|(program, _)| which::which(program).is_ok());
    let packages: Vec<_> = os::SANDBOX_NEEDS.iter().map(|(_, package)| *package).collect();
    let name = format!("The sandbox for commands ({})", packages.join(" and "));
    if let Err(cause) = ensure_program(&name, is_there, installer(&packages.join(" ")).as_deref(), accepted) {
        eprintln!(
            "{cause:#}\nTinyClaw will run without it. To stop being asked, run `tinyclaw config set agent.sandbox \
             false`.\n"
        );
    }
}

pub fn ensure_agent(home: &Home, profile: &Profile, accepted: bool) -> Result<()> {
    let (program, is_there) = (profile.program(), || agents::find(home, profile.program()).is_some());
    if let Some(package) = agents::package(program).filter(|_| !is_there()) {
        let command = match which::which("npm") {
            Ok(npm) => format!("npm install -g {}{package}", npm_prefix(&npm)),
            Err(_) if program == "claude" => "curl -fsSL https://claude.ai/install.sh | bash".into(),
            Err(_) => {
                bail!("{program} is missing, and so is npm. Install Node from https://nodejs.org, and try again.")
            }
        };
        ensure_program(program, is_there, Some(&command), accepted)?;
    }
    agents::node_obstacle(profile).map_or(Ok(()), |obstacle| bail!(obstacle))
}

/// What the profile's agent answers to `--version`.
pub async fn version(home: &Home, profile: &Profile) -> Result<String> {
    let mut command = tokio::process::Command::new(agents::find(home, profile.program()).context("it is missing")?);
    command.args(profile.command.iter().skip(1)).arg("--version").stdin(Stdio::null()).kill_on_drop(true);
    let done = tokio::time::timeout(claude_version::PATIENCE, command.output()).await??;
    ensure!(done.status.success(), "it ended with {}", done.status);
    Ok(String::from_utf8_lossy(&done.stdout).into_owned())
}

/// Why messages will wait for an update of the profile's agent, with the cure.
pub async fn outdated(home: &Home, profile: &Profile) -> Option<String> {
    let objection = profile.descriptor().objects_to_version?;
    objection(&version(home, profile).await.ok()?)
}

/// A Node from the system's packages installs where only root may write.
fn npm_prefix(npm: &Path) -> String {
    let said = Command::new(npm).args(["prefix", "-g"]).output().map(|done| done.stdout).unwrap_or_default();
    let writable = rustix::fs::access(String::from_utf8_lossy(&said).trim(), rustix::fs::Access::WRITE_OK).is_ok();
    if writable { String::new() } else { format!("--prefix {} ", agents::USER_PREFIX) }
}

fn ensure_program(name: &str, is_there: impl Fn() -> bool, command: Option<&str>, accepted: bool) -> Result<()> {
    if is_there() {
        return Ok(());
    }
    let Some(command) = command else {
        bail!("{name} is missing. Install it with your package manager, and start again.")
    };
    let accepted = accepted
        || (terminal::is_attended() && terminal::confirm(&format!("{name} is missing. Run `{command}`?"), true)?);
    ensure!(accepted, "{name} is missing. Install it, or add --yes:\n\n    {command}\n");
    let status = Command::new("/bin/sh").args(["-c", command]).status().context("cannot run a shell")?;
    ensure!(status.success(), "`{command}` failed. Install {name} another way, and start again.");
    ensure!(is_there(), "{name} is installed, but not on PATH yet. Open a new terminal, and start again.");
    Ok(())
}
