//! `console`: the way into the web console.

use std::process::{Command, Stdio};

use anyhow::{Result, bail, ensure};
use shared::admin::console;
use shared::admin::status::{self, State};
use shared::base::os;
use shared::config::home::Home;
use shared::config::settings;
use shared::service::Service;

use crate::services;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Console {
    /// Print a sign-in link instead of opening the browser. Keep it as private as a password
    #[arg(long)]
    url: bool,
    /// Make a new key first, which signs every browser and script out
    #[arg(long)]
    new_key: bool,
}

pub async fn open(home: &Home, options: Console) -> Result<()> {
    let state = || anyhow::Ok(status::of(home, Service::Console, &settings::load(home)?.settings));
    ensure!(
        state()?.state != State::Off,
        "the console is off; set `console.enabled = true` in {}",
        home.config().display()
    );
    if state()?.state != State::Running {
        services::ensure_running(home).await?;
    }
    let status = state()?;
    if status.state != State::Running {
        bail!("the console is {}. {}", status.state, status.detail.unwrap_or_default());
    }
    let key = if options.new_key { console::renew_key(home) } else { console::key(home) }?;
    if options.url || !show_in_browser(&console::link(home, &console::issue_ticket(home)?)?) {
        say!("{}", console::link(home, &key)?);
    } else {
        say!("Opening the console in your browser. `tinyclaw console --url` prints a link instead.");
    }
    Ok(())
}

fn show_in_browser(link: &str) -> bool {
    let run = |opener| {
        Command::new(opener).arg(link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    std::env::var("BROWSER").ok().as_deref().or(os::opener()).is_some_and(|opener| run(opener).is_ok())
}
