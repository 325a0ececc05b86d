//! `pair`: connecting the owner's own chat account.

use std::io::{self, IsTerminal};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::PossibleValuesParser;
use shared::admin::invitation::{self, Invitation};
use shared::admin::linking::{Linking, Step};
use shared::admin::status::{self, State};
use shared::base::{clock, paths, qr};
use shared::config::channels::{self, BotPairing, ChannelDescriptor, DevicePairing, Pairing};
use shared::config::home::Home;
use shared::config::settings;
use shared::service::Service;
use shared::service::checkout::Checkout;

use crate::services;
use crate::terminal::{self, say, wait_until};

/// For a connection, and for each QR code after the one before.
const PATIENCE: Duration = Duration::from_secs(200);

#[derive(clap::Args)]
pub struct Pair {
    #[arg(
        default_value = channels::ALL[0].name,
        value_parser = PossibleValuesParser::new(channels::ALL.iter().map(|channel| channel.name)),
        ignore_case = true
    )]
    channel: String,
    /// Link a device with a code to type into this phone, instead of a QR code
    #[arg(long, value_name = "NUMBER")]
    phone: Option<String>,
}

pub async fn pair(home: &Home, Pair { channel, phone }: Pair) -> Result<()> {
    services::furnish(home)?;
    // Only a device takes a phone number, so the channel need not be named with one.
    let fits = |channel: &&ChannelDescriptor| phone.is_none() || matches!(channel.pairing, Pairing::Device(_));
    let channel = channels::named(&channel).into_iter().chain(channels::ALL.iter().copied()).find(fits);
    let channel = channel.context("no channel is linked by a phone number")?;
    match &channel.pairing {
        Pairing::Bot(pairing) => pair_bot(home, channel, pairing, terminal::is_attended()).await,
        Pairing::Device(pairing) => {
            let phone = phone.as_deref().map(pairing.parse_phone).transpose()?;
            link_device(home, channel, pairing, phone).await
        }
    }
}

pub async fn pair_bot(
    home: &Home,
    channel: &'static ChannelDescriptor,
    pairing: &BotPairing,
    waits: bool,
) -> Result<()> {
    ensure!(
        (channel.is_on)(&settings::check(home)?.settings),
        "there is no bot yet; `tinyclaw setup` asks for its token from {}",
        pairing.token_source
    );
    let settings = services::ensure_running(home).await?;
    let state = || status::of(home, Service::Channel(channel), &settings);
    // A client that ran already takes a moment to notice a new token.
    let mut invitation = None;
    let is_decided = || {
        invitation = Invitation::issue(home, channel, pairing, &settings).ok().flatten();
        invitation.is_some() || ![State::Starting, State::Running].contains(&state().state)
    };
    wait_until(Duration::from_secs(20), is_decided).await;
    let trouble = || format!("the bot is not connected. {}", state().detail.unwrap_or_default());
    let link = invitation.with_context(trouble)?.link(pairing);
    say!("{}\n{link}\n", qr::draw(&link)?);
    say!("Open this in {} and press Start. It works once, for {}.", channel.title, clock::span(invitation::LIFETIME));
    say!("Whoever opens it becomes the owner, and can use this computer.");
    if waits {
        let is_used = wait_until(invitation::LIFETIME, || !Invitation::is_open(home, channel)).await;
        ensure!(is_used, "the link has expired; run this again");
        say!("Paired. Write to your bot.");
    }
    Ok(())
}

/// Asks the service whose token this is, or the one in the settings.
pub fn bot_name(channel: &ChannelDescriptor, token: Option<&str>) -> Result<String> {
    let variable = format!("TINYCLAW_{}__TOKEN", channel.name.to_uppercase());
    let mut check = Command::new(paths::program(channel.program)?);
    let done = check.arg("--check").envs(token.map(|token| (variable, token))).output()?;
    let complaint = String::from_utf8_lossy(&done.stderr);
    ensure!(done.status.success(), "{}", complaint.trim().trim_start_matches(&format!("{}: ", channel.name)));
    Ok(String::from_utf8_lossy(&done.stdout).trim().to_owned())
}

pub async fn link_device(
    home: &Home,
    channel: &'static ChannelDescriptor,
    pairing: &DevicePairing,
    phone: Option<String>,
) -> Result<()> {
    let (title, linking) = (channel.title, Linking { home, channel });
    let DevicePairing { warning, where_to_scan, .. } = pairing;
    say!("{warning}");
    if let Some(checkout) = Checkout::lacking(channel.program) {
        eprintln!("Building the {title} client, which takes several minutes the first time.");
        checkout.build(Some(channel.program), |line| eprintln!("{line}")).await?;
    }
    let (mut watch, request) = (linking.watch()?, linking.request(phone)?);
    let settings = services::ensure_running(home).await?;
    ensure!((channel.is_on)(&settings), "TINYCLAW_{}__ENABLED keeps {title} off", channel.name.to_uppercase());
    let mut shown = None;
    loop {
        let next = async {
            loop {
                match linking.step(&request.id) {
                    Some(step) if shown.as_ref() != Some(&step) => return step,
                    _ => drop(watch.changed().await),
                }
            }
        };
        let trouble = || status::of(home, Service::Channel(channel), &settings).detail.unwrap_or_default();
        let step = tokio::time::timeout(PATIENCE, next).await.ok();
        let step = step.with_context(|| format!("{title} does not answer. {}", trouble()))?;
        match &step {
            Step::Scan { qr } => {
                // The code changes every few seconds, and is drawn over the one before.
                let clear = if io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" };
                say!("{clear}{}{where_to_scan}\n{warning}", qr::draw(qr)?);
            }
            Step::Type { code } => {
                say!("{where_to_scan}\nChoose \"Link with phone number instead\", and type:  {code}")
            }
            Step::Linked { account } => {
                say!("{title} is linked to +{account}. Write to yourself there, and the assistant answers.");
                if let Some(warning) = linking.silence_warning() {
                    say!("{warning}");
                }
                return Ok(());
            }
            Step::Failed { problem } => bail!("{problem}"),
        }
        shown = Some(step);
    }
}

/// The command that pairs this channel.
pub fn command_for(channel: &ChannelDescriptor) -> String {
    if channel == channels::ALL[0] { "pair".into() } else { format!("pair {}", channel.name) }
}
