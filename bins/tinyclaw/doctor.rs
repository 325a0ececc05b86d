//! `doctor`: everything that TinyClaw relies on, each failure with its cure. It makes no model call.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use shared::admin::status::{self, State};
use shared::base::{claude_settings, os, text};
use shared::config::agents;
use shared::config::channels::Pairing;
use shared::config::home::Home;
use shared::config::settings::{self, Loaded, Profile, Settings};
use shared::service::checkout::Checkout;
use shared::service::{Service, disk, owner};
use shared::store::history::History;
use shared::store::queue::Folder;

use crate::login::{self, Billing};
use crate::terminal::{harmless, output, say};
use crate::upgrade::programs::Programs;
use crate::{link, prerequisites, services, tokens};

const UNDELIVERED_FOR: Duration = Duration::from_secs(3600);

#[derive(Serialize)]
struct Check {
    name: String,
    ok: bool,
    /// For a failure, the cause and the cure.
    detail: String,
}

pub async fn run(home: &Home, json: bool) -> Result<ExitCode> {
    let loaded = settings::load(home).unwrap_or_else(|problem| Loaded::unusable(&problem));
    let (settings, mut checks) = (&loaded.settings, Vec::new());
    let mut check = |name: &str, outcome: Result<String>| {
        let (ok, detail) = (outcome.is_ok(), outcome.unwrap_or_else(|problem| format!("{problem:#}")));
        checks.push(Check { name: name.to_owned(), ok, detail: shared::base::secrets::redact(&detail).into_owned() });
    };
    check("programs", programs());
    check("tmux", tmux(home));
    check("settings", readable(&loaded));
    check("permissions", permissions(home));
    let profile = settings.default_profile();
    for (role, profile) in [("", Some(profile.clone())), ("fallback ", settings.fallback_of(&profile))] {
        let Some(profile) = profile else { continue };
        check(&format!("{role}agent"), agent(home, &profile).await);
        match login::billing(home, &profile).await {
            Billing::Ready(words) => check(&format!("{role}login"), Ok(words)),
            Billing::Missing(cure) => check(&format!("{role}login"), Err(anyhow::anyhow!(cure))),
        }
    }
    check("sandbox", sandbox(settings));
    check("your own rules", Ok(own_rules()));
    Service::all().for_each(|it| check(it.log_name(), service(home, settings, it)));
    check("disk", room(home));
    check("database", database(home));
    check("stuck files", stuck(home, settings));

    let ok = checks.iter().all(|check| check.ok);
    if json {
        say!("{:#}", serde_json::json!({ "ok": ok, "checks": checks }));
    } else {
        for Check { name, ok, detail } in checks {
            say!(
                "{} {name:<14} {}",
                if ok { "ok  " } else { "FAIL" },
                harmless(&detail).replace('\n', "\n                    ")
            );
        }
    }
    Ok(u8::from(!ok).into())
}

fn programs() -> Result<String> {
    let programs = Programs::running()?;
    if let Some(name) = programs.missing(&programs) {
        bail!("{name} is missing from {}. Install all of TinyClaw's programs into one folder.", programs.0.display());
    }
    Ok(format!("TinyClaw {} in {}", env!("CARGO_PKG_VERSION"), programs.0.display()))
}

fn tmux(home: &Home) -> Result<String> {
    if services::runs_without_tmux(home) {
        return Ok("Not needed, as TinyClaw runs in the foreground.".into());
    }
    let version =
        output(Command::new("tmux").arg("-V")).ok().context("It is missing. `tinyclaw start` offers to install it.")?;
    let is_old = ["tmux 1.", "tmux 2."].iter().any(|old| version.starts_with(old));
    ensure!(!is_old, "{} is too old. Install version 3.", version.trim());
    Ok(version.trim().to_owned())
}

fn readable(loaded: &Loaded) -> Result<String> {
    let faults: Vec<_> = loaded.problem.iter().chain(&loaded.warnings).map(String::as_str).collect();
    ensure!(faults.is_empty(), "{}\nCorrect that in config.toml.", faults.join("\n"));
    Ok(loaded
        .settings
        .unenforceable_caps(&loaded.settings.default_profile())
        .unwrap_or("The settings are valid.".into()))
}

fn permissions(home: &Home) -> Result<String> {
    let user = rustix::process::geteuid().as_raw();
    for (path, mode) in [(home.root().to_owned(), "700"), (home.config(), "600"), (home.history(), "600")] {
        let (Ok(about), shown) = (path.metadata(), path.display()) else { continue };
        ensure!(
            about.uid() == user,
            "{shown} belongs to another user. Run: sudo chown -R $USER {}",
            home.root().display()
        );
        ensure!(
            about.mode() & 0o077 == 0,
            "Other users of this computer have access to {shown}. Run: chmod {mode} {shown}"
        );
        let writable = rustix::fs::access(&path, rustix::fs::Access::WRITE_OK);
        writable.with_context(|| {
            format!("{shown} cannot be written. Check its permissions, and that its disk is not read-only")
        })?;
    }
    Ok(format!("{} is private.", home.root().display()))
}

async fn agent(home: &Home, profile: &Profile) -> Result<String> {
    let program = match (agents::obstacle(home, profile), agents::find(home, profile.program())) {
        (None, Some(program)) => program,
        (obstacle, _) => bail!(obstacle.unwrap_or_default()),
    };
    if !profile.has_model() || !profile.descriptor().tells_version {
        return Ok(program.display().to_string());
    }
    let version = prerequisites::version(home, profile).await.context("It does not run. Install it again")?;
    if let Some(objection) = prerequisites::outdated(home, profile).await {
        bail!(objection);
    }
    Ok(format!("{} {}", profile.program(), version.trim()))
}

fn sandbox(settings: &Settings) -> Result<String> {
    match os::sandbox_obstacle() {
        _ if !settings.agent.sandbox => Ok("It is turned off in the settings.".into()),
        _ if !settings.default_profile().descriptor().keeps_session => {
            Ok("This profile does not use the sandbox.".into())
        }
        Some(cure) => bail!(
            "The sandbox is not available. To get it, {cure}. To do without it, run `tinyclaw config set \
             agent.sandbox false`."
        ),
        None => Ok("It works.".into()),
    }
}

/// These are the owner's choice, and so no failure.
fn own_rules() -> String {
    let (file, found) = (claude_settings::path(), claude_settings::widenings(&claude_settings::read()));
    if found.is_empty() {
        return format!("Nothing in {} lets the agent do more without asking.", file.display());
    }
    format!(
        "These settings in {} also apply here, and let the agent do more without asking:\n{}",
        file.display(),
        found.join("\n")
    )
}

fn service(home: &Home, settings: &Settings, service: Service) -> Result<String> {
    let status = status::of(home, service, settings);
    let bot = match service {
        Service::Channel(channel) if matches!(channel.pairing, Pairing::Bot(_)) => Some(channel),
        _ => None,
    };
    let state = match status.state {
        State::Off => return Ok("Off.".into()),
        State::Stopped if let Some(channel) = bot.filter(|it| Checkout::lacking(it.program).is_none()) => {
            format!("Not running. The token works: the bot is @{}.", tokens::bot_name(channel, &[])?)
        }
        State::Stopped if services::anything_runs(home) => {
            bail!("It has stopped, and nothing will restart it. Run: tinyclaw start")
        }
        State::Stopped => "Not running. Start it with `tinyclaw start`.".into(),
        State::Running => "Running.".into(),
        State::Building => status.detail.unwrap_or_default(),
        other => {
            bail!("{} See `tinyclaw logs {}`.", status.detail.unwrap_or(format!("It is {other}.")), service.log_name())
        }
    };
    if let Some(channel) = bot.filter(|channel| (channel.members)(settings).owner.is_empty()) {
        bail!("It has no owner yet, so it answers nobody. Run: tinyclaw {}", link::command_for(channel));
    }
    Ok(state)
}

fn room(home: &Home) -> Result<String> {
    let free = disk::free_mib(&Home::at(home.root().ancestors().find(|it| it.exists()).unwrap_or(Path::new("/"))))?;
    ensure!(free >= disk::LOW_MIB, "Only {free} MiB are free. Make room on the disk of {}.", home.root().display());
    Ok(format!("{:.1} GiB are free.", free as f64 / 1024.0))
}

fn database(home: &Home) -> Result<String> {
    let cure = "Stop TinyClaw. Then restore a backup, or move history.db away to begin a new one";
    History::read_only(home)
        .and_then(|history| history.check())
        .context(cure)
        .map(|()| "The history database is intact.".into())
}

fn stuck(home: &Home, settings: &Settings) -> Result<String> {
    let (queue, mut found) = (home.queue(), Vec::new());
    let patience = [
        (Folder::Failed, Duration::ZERO),
        (Folder::Incoming, settings.agent.turn_timeout),
        (Folder::Processing, 2 * settings.agent.turn_timeout),
        (Folder::Outgoing, UNDELIVERED_FOR),
    ];
    for (folder, age) in patience {
        let is_old = |name: &&std::ffi::OsString| {
            let for_terminal = folder == Folder::Outgoing
                && name.to_string_lossy().starts_with(&format!("{}_", owner::terminal().channel));
            !for_terminal
                && queue
                    .path(folder, name)
                    .symlink_metadata()
                    .and_then(|it| it.modified())
                    .is_ok_and(|at| at.elapsed().is_ok_and(|it| it >= age))
        };
        let count = queue.names(folder)?.iter().filter(is_old).count();
        found.extend((count > 0).then(|| format!("{} in {}/", text::count(count, "file"), folder.name())));
    }
    found.extend(queue.strays(Folder::Incoming).next().map(|_| "files in incoming/ that do not end in .json".into()));
    ensure!(
        found.is_empty(),
        "Stuck in the queue: {}. Run `tinyclaw queue list` to see why, and then retry or drop them.",
        found.join(", ")
    );
    Ok("Nothing is stuck in the queue.".into())
}
