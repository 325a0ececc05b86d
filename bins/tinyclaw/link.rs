//! `pair`: connecting the owner's own chat account.

use std::io::{self, IsTerminal};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use shared::base::{clock, paths, qr};
use shared::channel::linking::{self, Request, Step};
use shared::channel::pairing::{self, Invitation};
use shared::config::home::Home;
use shared::config::settings::{self, WhatsAppId};
use shared::service::Service;
use shared::service::checkout::Checkout;

use crate::services;
use crate::terminal::{self, say, wait_until};
use shared::admin::status::{self, State};

/// For a connection, and for each QR code after the one before.
const PATIENCE: Duration = Duration::from_secs(200);

#[derive(clap::Args)]
pub struct Pair {
    #[arg(default_value = "telegram", value_parser = ["telegram", "whatsapp"], ignore_case = true)]
    channel: String,
    /// Link WhatsApp with a code to type into this phone, instead of a QR code
    #[arg(long, value_name = "NUMBER")]
    phone: Option<WhatsAppId>,
}

pub async fn pair(home: &Home, options: Pair) -> Result<()> {
    services::furnish(home)?;
    match options.phone {
        Some(WhatsAppId::Phone(phone)) => whatsapp(home, Some(phone)).await,
        Some(other) => bail!("`{other}` is not a phone number"),
        None if options.channel.eq_ignore_ascii_case("whatsapp") => whatsapp(home, None).await,
        None => telegram(home, terminal::is_attended()).await,
    }
}

pub async fn telegram(home: &Home, waits: bool) -> Result<()> {
    ensure!(
        settings::check(home)?.settings.telegram.token().is_some(),
        "there is no bot yet; `tinyclaw setup` asks for its token from @BotFather"
    );
    let settings = services::ensure_running(home).await?;
    let state = || status::of(home, Service::Telegram, &settings);
    // A client that ran already takes a moment to notice a new token.
    let mut invitation = None;
    let is_decided = || {
        invitation = Invitation::issue(home, &settings.telegram).ok().flatten();
        invitation.is_some() || ![State::Starting, State::Running].contains(&state().state)
    };
    wait_until(Duration::from_secs(20), is_decided).await;
    let trouble = || format!("the bot is not connected. {}", state().detail.unwrap_or_default());
    let invitation = invitation.with_context(trouble)?;
    let link = invitation.link();
    say!("{}\n{link}\n", qr::draw(&link)?);
    say!("Open this in Telegram and press Start. It works once, for {}.", clock::span(pairing::LIFETIME));
    say!("Whoever opens it becomes the owner, and can use this computer.");
    if waits {
        ensure!(
            wait_until(pairing::LIFETIME, || !invitation.is_open(home)).await,
            "the link has expired; run this again"
        );
        say!("Paired. Write to your bot.");
    }
    Ok(())
}

/// Asks Telegram whose token this is, or the one in the settings.
pub fn bot_name(token: Option<&str>) -> Result<String> {
    let mut check = Command::new(paths::program(Service::Telegram.name())?);
    let done = check.arg("--check").envs(token.map(|token| ("TINYCLAW_TELEGRAM__TOKEN", token))).output()?;
    ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr).trim().trim_start_matches("telegram: "));
    Ok(String::from_utf8_lossy(&done.stdout).trim().to_owned())
}

pub async fn whatsapp(home: &Home, phone: Option<String>) -> Result<()> {
    say!("{}", linking::WARNING);
    if let Some(checkout) = Checkout::lacking(Service::WhatsApp.name()) {
        eprintln!("Building the WhatsApp client, which takes several minutes the first time.");
        checkout.build(Some(Service::WhatsApp.name()), |line| eprintln!("{line}")).await?;
    }
    let (mut watch, request) = (Request::watch(home)?, Request::make(home, phone)?);
    settings::edit(home, ("whatsapp", "enabled"), |_| true)?;
    let settings = services::ensure_running(home).await?;
    ensure!(settings.whatsapp.enabled, "TINYCLAW_WHATSAPP__ENABLED keeps WhatsApp off");
    let mut shown = None;
    loop {
        let next = async {
            loop {
                match request.step(home) {
                    Some(step) if shown.as_ref() != Some(&step) => return step,
                    _ => drop(watch.changed().await),
                }
            }
        };
        let trouble = || status::of(home, Service::WhatsApp, &settings).detail.unwrap_or_default();
        let step = tokio::time::timeout(PATIENCE, next)
            .await
            .ok()
            .with_context(|| format!("WhatsApp does not answer. {}", trouble()))?;
        match &step {
            Step::Scan { qr } => {
                // The code changes every few seconds, and is drawn over the one before.
                let clear = if io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" };
                say!("{clear}{}{}\n{}", qr::draw(qr)?, linking::WHERE_TO_SCAN, linking::WARNING);
            }
            Step::Type { code } => {
                say!("{}\nChoose \"Link with phone number instead\", and type:  {code}", linking::WHERE_TO_SCAN)
            }
            Step::Linked { account } => {
                say!("WhatsApp is linked to +{account}. Write to yourself there, and the assistant answers.");
                return Ok(());
            }
            Step::Failed { problem } => bail!("{problem}"),
        }
        shown = Some(step);
    }
}
