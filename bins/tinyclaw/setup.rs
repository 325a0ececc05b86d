//! `setup`: from nothing to a first answer on a phone. Enter skips a question, and keeps what is there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shared::base::paths;
use shared::channel::linking;
use shared::config::home::Home;
use shared::config::settings::{self, Settings};

use crate::login::{self, Billing, Vendor};
use crate::terminal::{self, say};
use crate::{link, prerequisites, service, services};

const WAS_OFFERED: &str = "setup-was-offered";

#[derive(clap::Args, Default)]
#[command(
    after_help = "Example:\n  tinyclaw setup --yes --timezone Europe/Berlin --telegram-token-file token.txt --boot"
)]
pub struct Setup {
    /// Ask nothing: do what the flags say, and install what is missing
    #[arg(long, short)]
    yes: bool,
    /// Sign the agent in, if it is not
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "true|false")]
    login: Option<bool>,
    /// A file with the token from @BotFather, or - for stdin
    #[arg(long, value_name = "FILE")]
    telegram_token_file: Option<PathBuf>,
    /// Link WhatsApp
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "true|false")]
    whatsapp: Option<bool>,
    /// Such as Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// A folder that holds your projects; may be repeated
    #[arg(long, value_name = "FOLDER")]
    project_root: Vec<String>,
    /// Start at boot
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "true|false")]
    boot: Option<bool>,
}

/// True until the first `start` on a terminal, unless a channel is set up already.
pub fn is_due(home: &Home, settings: &Settings) -> bool {
    terminal::is_attended()
        && !home.state(WAS_OFFERED).exists()
        && settings.telegram.token().is_none()
        && !settings.whatsapp.enabled
}

pub async fn run(home: &Home, options: Setup) -> Result<()> {
    services::furnish(home)?;
    let wizard = Wizard { home, asks: terminal::is_attended() && !options.yes, accepts: options.yes };
    prerequisites::offer_sandbox(&services::prepare(home, options.yes)?.settings, options.yes);
    home.write(&home.state(WAS_OFFERED), std::io::empty())?;
    if wizard.asks {
        say!("Setting TinyClaw up. Enter takes what is in brackets, and `tinyclaw setup` asks again.\n");
    }
    wizard.tolerate(wizard.login(options.login).await)?;
    wizard.timezone(options.timezone)?;
    wizard.project_roots(options.project_root)?;
    wizard.tolerate(wizard.telegram(options.telegram_token_file).await)?;
    let has_whatsapp = wizard.settings()?.whatsapp.enabled;
    if wizard.agrees(options.whatsapp, has_whatsapp, &format!("{}\nLink WhatsApp now?", linking::WARNING), false)? {
        wizard.tolerate(terminal::skippable(link::whatsapp(home, None)).await)?;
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
            eprintln!("Enter goes on without pairing, and `tinyclaw pair` does it later.");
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

    async fn telegram(&self, file: Option<PathBuf>) -> Result<()> {
        let read = |file: &PathBuf| {
            if file.as_os_str() == "-" {
                terminal::read_secret(std::io::stdin())
            } else {
                terminal::read_secret(std::fs::File::open(file)?)
            }
        };
        let flag = file
            .as_ref()
            .map(|file| read(file).with_context(|| format!("cannot read {}", file.display())))
            .transpose()?;
        let kept = if self.settings()?.telegram.token().is_some() { "keep it" } else { "skip" };
        let question =
            format!("For Telegram, send /newbot to @BotFather, and paste the token (it is not shown) [{kept}]:");
        self.until_taken(
            flag,
            || terminal::secret(&question),
            |token| {
                say!("The token works: the bot is @{}.", link::bot_name(Some(token))?);
                settings::edit(self.home, ("telegram", "token"), |_| token)
            },
        )?;
        let telegram = self.settings()?.telegram;
        if telegram.token().is_some() && telegram.owner.is_empty() {
            self.say_how_to_skip();
            terminal::skippable(link::telegram(self.home, self.asks)).await?;
        }
        Ok(())
    }
}
