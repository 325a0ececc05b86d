//! `pair`: connecting the owner's own chat account.

use shared::base::clock::wait_until;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::PossibleValuesParser;
use shared::admin::invitation::{self, Invitation};
use shared::admin::linking::{Linking, Step};
use shared::admin::status::{self, State};
use shared::base::{clock, qr};
use shared::config::channels::{self, BotPairing, ChannelDescriptor, DevicePairing, Pairing};
use shared::config::home::Home;
use shared::config::settings;
use shared::service::Service;

use crate::terminal::{self, say};
use crate::{services, tokens};

/// For a connection, and for each QR code after the one before.
const PATIENCE: Duration = Duration::from_secs(200);

#[derive(clap::Args)]
pub struct Pair {
    /// The chat app to connect
    #[arg(
        default_value = channels::ALL[0].name,
        value_parser = PossibleValuesParser::new(channels::ALL.iter().map(|channel| channel.name)),
        ignore_case = true
    )]
    channel: String,
    /// Link by a code that you type into the phone with this number, instead of by a QR code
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
        Pairing::Bot(pairing) => {
            if terminal::is_attended() && !(channel.is_on)(&settings::check(home)?.settings) {
                tokens::ask(home, channel, pairing).await?;
            }
            pair_bot(home, channel, pairing, terminal::is_attended()).await
        }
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
        "there is no bot yet; `tinyclaw setup` asks for its token from {}, or takes it by --{}",
        pairing.token_source,
        channel.setup_flag
    );
    services::ensure_built(channel).await?;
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
    let Invitation { link, code, .. } = invitation.with_context(trouble)?;
    let (opening, lifetime) =
        (format!("Open this in {} and {}.", channel.title, pairing.after_opening), clock::span(invitation::LIFETIME));
    say!("{}\n{link}\n", qr::draw(&link)?);
    if pairing.link_has_code {
        say!(
            "{opening} It works once, for {lifetime}.\nWhoever opens it becomes the owner, and can use this computer."
        );
    } else {
        say!("{opening} Then send the bot this code in a private message:\n\n    {code}\n");
        say!("It works once, for {lifetime}.\nWhoever sends it becomes the owner, and can use this computer.");
    }
    if waits {
        let is_used = wait_until(invitation::LIFETIME, || !Invitation::is_open(home, channel)).await;
        ensure!(is_used, "the link has expired; run this again");
        say!("Paired. Write to your bot.");
    }
    Ok(())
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
    services::ensure_built(channel).await?;
    let (mut watch, request) = (linking.watch()?, linking.request(phone)?);
    let settings = services::ensure_running(home).await?;
    ensure!(
        (channel.is_on)(&settings),
        "TINYCLAW_{}__ENABLED keeps {title} turned off; unset that variable first",
        channel.name.to_uppercase()
    );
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
