//! `setup`: from nothing to a first answer on a phone. Enter skips a question, and keeps what is there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, value_parser};
use shared::base::paths;
use shared::config::channels::{self, BotPairing, ChannelDescriptor, DevicePairing, Pairing};
use shared::config::home::Home;
use shared::config::settings::{self, Settings};

use crate::login::{self, Billing, Vendor};
use crate::terminal::{self, say};
use crate::{link, prerequisites, service, services, tokens};

const WAS_OFFERED: &str = "setup-was-offered";

#[derive(clap::Args, Default)]
#[command(
    after_help = format!("Example:\n  tinyclaw setup --yes --timezone Europe/Berlin --{} token.txt --boot", channels::ALL[0].setup_flag)
)]
pub struct Setup {
    /// Ask nothing: do what the flags say, and install what is missing
    #[arg(long, short)]
    yes: bool,
    /// Sign in to the agent, unless it is signed in already
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "true|false")]
    login: Option<bool>,
    #[command(flatten)]
    channels: ChannelFlags,
    /// Your time zone, such as Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// A folder that holds your projects; may be repeated
    #[arg(long, value_name = "FOLDER")]
    project_root: Vec<String>,
    /// Start TinyClaw when this computer starts
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "true|false")]
    boot: Option<bool>,
}

/// Each channel's flag, as its descriptor names it.
#[derive(Default)]
struct ChannelFlags(ArgMatches);

impl ChannelFlags {
    fn get<T: Clone + Send + Sync + 'static>(&self, channel: &ChannelDescriptor) -> Option<T> {
        self.0.try_get_one(channel.setup_flag).ok().flatten().cloned()
    }
}

impl clap::Args for ChannelFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(channels::ALL.iter().map(|channel| {
            let flag = clap::Arg::new(channel.setup_flag).long(channel.setup_flag);
            match &channel.pairing {
                Pairing::Bot(bot) => flag.value_parser(value_parser!(PathBuf)).value_name("FILE").help(format!(
                    "A file with {} from {}, or - for stdin",
                    if bot.tokens.len() == 1 { "the token" } else { "the tokens" },
                    bot.token_source
                )),
                Pairing::Device(_) => flag
                    .value_parser(value_parser!(bool))
                    .num_args(0..=1)
                    .default_missing_value("true")
                    .value_name("true|false")
                    .help(format!("Link {}", channel.title)),
            }
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ChannelFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// True until the first `start` on a terminal, unless a channel is set up already.
pub fn is_due(home: &Home, settings: &Settings) -> bool {
    terminal::is_attended()
        && !home.state(WAS_OFFERED).exists()
        && !channels::ALL.iter().any(|channel| (channel.is_on)(settings))
}

pub async fn run(home: &Home, options: Setup) -> Result<()> {
    services::furnish(home)?;
    let wizard = Wizard { home, asks: terminal::is_attended() && !options.yes, accepts: options.yes };
    prerequisites::offer_sandbox(&services::prepare(home, options.yes)?.settings, options.yes);
    home.write(&home.state(WAS_OFFERED), std::io::empty())?;
    if wizard.asks {
        say!(
            "Setting TinyClaw up. Press Enter to accept the answer in brackets. To change your answers later, run \
             `tinyclaw setup`.\n"
        );
    }
    wizard.tolerate(wizard.login(options.login).await)?;
    wizard.timezone(options.timezone)?;
    wizard.project_roots(options.project_root)?;
    for channel in channels::ALL {
        wizard.tolerate(match &channel.pairing {
            Pairing::Bot(pairing) => wizard.bot(channel, pairing, options.channels.get(channel)).await,
            Pairing::Device(pairing) => wizard.device(channel, pairing, options.channels.get(channel)).await,
        })?;
    }
    if wizard.agrees(options.boot, service::is_active(home), "Start TinyClaw when this computer starts?", false)? {
        wizard.tolerate(service::install(home).await)?;
    }
    Ok(())
}

struct Wizard<'a> {
    home: &'a Home,
    asks: bool,
    /// Whatever is missing is made without asking.
    accepts: bool,
}

impl Wizard<'_> {
    fn settings(&self) -> Result<Settings> {
        Ok(settings::check(self.home)?.settings)
    }

    /// A person can go on with the next question, but a script must hear of a failure.
    fn tolerate(&self, outcome: Result<()>) -> Result<()> {
        outcome.or_else(|error| self.asks.then(|| eprintln!("{error:#}\n")).ok_or(error))
    }

    fn say_how_to_skip(&self) {
        if self.asks {
            eprintln!("Press Enter to skip pairing. You can do it later with `tinyclaw pair`.");
        }
    }

    fn agrees(&self, flag: Option<bool>, is_done: bool, question: &str, usual: bool) -> Result<bool> {
        flag.map_or_else(|| Ok(self.asks && !is_done && terminal::confirm(question, usual)?), Ok)
    }

    /// Asks until an answer is taken, or none is given.
    fn until_taken(
        &self,
        flag: Option<String>,
        ask: impl Fn() -> Result<String>,
        take: impl Fn(&str) -> Result<()>,
    ) -> Result<()> {
        if let Some(given) = flag {
            return take(given.trim());
        }
        while let Some(answer) = self.asks.then(&ask).transpose()?.filter(|answer| !answer.is_empty())
            && let Err(refusal) = take(&answer)
        {
            eprintln!("{refusal:#}");
        }
        Ok(())
    }

    async fn login(&self, flag: Option<bool>) -> Result<()> {
        let profile = self.settings()?.default_profile();
        if let (Billing::Missing(_), Some(vendor)) = (login::billing(self.home, &profile).await, Vendor::of(&profile))
            && self.agrees(flag, false, "The agent is not logged in. Log in now?", true)?
        {
            login::hand_over(self.home, vendor, "login", &[]).await?;
        }
        Ok(())
    }

    fn timezone(&self, flag: Option<String>) -> Result<()> {
        let question = format!("Your time zone [{}]:", self.settings()?.timezone.iana_name().unwrap_or("the system's"));
        self.until_taken(
            flag,
            || terminal::ask(&question),
            |name| {
                let zone = shared::store::schedule::zone(Some(name), &self.settings()?)?;
                settings::edit(self.home, ("", "timezone"), |_| zone.iana_name().unwrap_or(name).to_owned())
            },
        )
    }

    fn project_roots(&self, flags: Vec<String>) -> Result<()> {
        let add = |given: &str| {
            let path = PathBuf::from(given.trim_matches(['"', '\'']));
            let path = if path.starts_with("~") { path } else { std::path::absolute(path)? };
            self.ensure_folder(&paths::expand(&path))?;
            settings::edit(self.home, ("", "project_roots"), |mut settings| {
                settings.project_roots.retain(|known| paths::expand(known) != paths::expand(&path));
                [settings.project_roots, vec![path]].concat()
            })
        };
        let known: Vec<_> = self.settings()?.project_roots.iter().map(|root| root.display().to_string()).collect();
        let shown = if known.is_empty() { "none".into() } else { known.join(", ") };
        let question = format!("A folder that holds your projects, such as ~/code [{shown}]:");
        match flags.as_slice() {
            [] => self.until_taken(None, || terminal::ask(&question), add),
            flags => flags.iter().try_for_each(|given| add(given)),
        }
    }

    fn ensure_folder(&self, folder: &Path) -> Result<()> {
        let shown = folder.display();
        if !folder.is_dir() {
            let question = format!("There is no folder {shown}. Create it?");
            let agreed = self.agrees(self.accepts.then_some(true), false, &question, true)?;
            ensure!(agreed, "there is no folder {shown}; name another, or add --yes to create it");
        }
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {shown}"))
    }

    async fn device(
        &self,
        channel: &'static ChannelDescriptor,
        pairing: &DevicePairing,
        flag: Option<bool>,
    ) -> Result<()> {
        let question = format!("You can also use {0}. {1}\nLink {0} now?", channel.title, pairing.warning);
        if self.agrees(flag, (channel.is_on)(&self.settings()?), &question, false)? {
            terminal::skippable(link::link_device(self.home, channel, pairing, None)).await?;
        }
        Ok(())
    }

    /// Most people want one chat app, so further bots are offered only to those who have none yet.
    fn wants_tokens(&self, channel: &ChannelDescriptor) -> Result<bool> {
        let settings = self.settings()?;
        if !self.asks || channel == channels::ALL[0] || (channel.is_on)(&settings) {
            return Ok(self.asks);
        }
        if channels::ALL.iter().any(|other| (other.is_on)(&settings)) {
            say!("To connect {} as well, run:  tinyclaw {}", channel.title, link::command_for(channel));
            return Ok(false);
        }
        terminal::confirm(&format!("Connect {} now?", channel.title), false)
    }

    async fn bot(
        &self,
        channel: &'static ChannelDescriptor,
        pairing: &BotPairing,
        file: Option<PathBuf>,
    ) -> Result<()> {
        let read = |file: &PathBuf| {
            if file.as_os_str() == "-" {
                terminal::read_secrets(std::io::stdin(), pairing.tokens.len())
            } else {
                terminal::read_secrets(std::fs::File::open(file)?, pairing.tokens.len())
            }
        };
        let flag = file
            .as_ref()
            .map(|file| read(file).with_context(|| format!("cannot read {}", file.display())))
            .transpose()?;
        match flag {
            Some(given) => tokens::save(self.home, channel, pairing, &given).await?,
            None if self.wants_tokens(channel)? => tokens::ask(self.home, channel, pairing).await?,
            None => {}
        }
        let settings = self.settings()?;
        if (channel.is_on)(&settings) && (channel.members)(&settings).owner.is_empty() {
            self.say_how_to_skip();
            terminal::skippable(link::pair_bot(self.home, channel, pairing, self.asks)).await?;
        }
        Ok(())
    }
}
