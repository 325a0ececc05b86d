//! `start` and `restart`, and what they print.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use shared::admin::status::{self, State};
use shared::base::paths;
use shared::config::channels::{self, Pairing};
use shared::config::home::Home;
use shared::config::settings::{self, Loaded};
use shared::service::{Service, supervisor};

use crate::services::{bring_up, furnish, halt, prepare, restart_supervisor, runs_without_tmux};
use crate::terminal::say;
use crate::upgrade::programs::Programs;
use crate::{link, login, prerequisites, setup, upgrade};

#[derive(clap::Args)]
pub struct Start {
    /// Ask nothing, and install tmux, the agent and the sandbox if they are missing
    #[arg(long, short)]
    yes: bool,
    /// Run in the foreground, without tmux, until SIGTERM. This is for systemd, launchd, PM2, supervisord and
    /// containers
    #[arg(long)]
    foreground: bool,
}

pub async fn start(home: &Home, options: &Start) -> Result<ExitCode> {
    if options.foreground {
        // At boot nobody is there to mend the settings or to install an agent, so it comes up and says what is wrong.
        furnish(home)?;
        settings::load(home)?;
        let program = paths::program(supervisor::PROGRAM)?;
        return Err(Command::new(&program).exec()).with_context(|| format!("cannot run {}", program.display()));
    }
    let mut loaded = prepare(home, options.yes)?;
    if !options.yes && setup::is_due(home, &loaded.settings) {
        setup::run(home, Default::default()).await?;
        loaded = settings::check(home)?;
    } else {
        prerequisites::offer_sandbox(&loaded.settings, options.yes);
    }
    launch(home, &loaded).await
}

/// Settings that cannot be read leave the running services alone.
pub async fn restart(home: &Home, installs: bool, in_place: bool) -> Result<ExitCode> {
    if upgrade::leave_to_processor(home, "/restart")? {
        return Ok(ExitCode::SUCCESS);
    }
    let loaded = prepare(home, installs)?;
    if in_place || runs_without_tmux(home) {
        restart_supervisor(home).await?;
    } else {
        halt(home).await?;
    }
    launch(home, &loaded).await
}

pub async fn launch(home: &Home, loaded: &Loaded) -> Result<ExitCode> {
    let settings = &loaded.settings;
    bring_up(home, settings).await?;
    let profile = settings.default_profile();
    let (billing, outdated) = tokio::join!(login::billing(home, &profile), prerequisites::outdated(home, &profile));
    let report = status::Report::gather(home, loaded)?;
    crate::status::show(&report)?;
    say!("{}", billing.words());
    if let Some(objection) = outdated {
        say!("{objection} Messages wait until then.");
    }
    let down = report.services.iter().any(|it| matches!(it.state, State::Failing | State::Stopped));
    if runs_an_older_build(home) {
        say!("A newer build is available. Run `tinyclaw upgrade` to switch to it.");
    } else if !down {
        Programs::running()?.keep_as_last_good(home);
    }
    let me = std::env::var("TINYCLAW_INVOKED_AS").unwrap_or_else(|_| "tinyclaw".into());
    say!("\nTry:  {me} send \"hello\"");
    for channel in channels::ALL {
        let (title, pair) = (channel.title, link::command_for(channel));
        match (&channel.pairing, (channel.is_on)(settings)) {
            (Pairing::Bot(_), false) if *channel == channels::ALL[0] => say!("To connect {title}:  {me} setup"),
            (Pairing::Bot(_), true) if (channel.members)(settings).owner.is_empty() => {
                say!("To connect your {title} account:  {me} {pair}")
            }
            (Pairing::Bot(_), true) => say!("Or write to your bot on {title}."),
            (_, false) => say!("To connect {title}:  {me} {pair}"),
            (Pairing::Device(_), true) => {}
        }
    }
    if settings.console.enabled {
        say!("To see everything in a browser:  {me} console");
    }
    Ok(ExitCode::from(u8::from(down)))
}

fn runs_an_older_build(home: &Home) -> bool {
    let changed = |path: &std::path::Path| path.metadata().and_then(|file| file.modified()).ok();
    Service::all().filter(|service| service.lock(home).is_held()).any(|service| {
        paths::program(service.name()).is_ok_and(|program| changed(&program) > changed(service.lock(home).path()))
    })
}
