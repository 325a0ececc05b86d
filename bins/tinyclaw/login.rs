//! `login`: the vendors' own programs sign in and say who pays. TinyClaw never sees a login token.

use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use shared::config::agents;
use shared::config::home::Home;
use shared::config::providers::Provider;
use shared::config::settings::{self, Profile};
use tokio::process::Command;

use crate::prerequisites;
use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Sign in to Claude Code
    Claude(PassedOn),
    /// Sign in to Codex with ChatGPT. If this computer has no browser, add --device-auth
    #[command(alias = "codex")]
    Openai(PassedOn),
    /// Show which account or key pays for each profile
    Status,
    /// Sign out of Claude Code or Codex. This also signs you out of it outside TinyClaw
    Logout {
        /// Which one to sign out of; by default the one that the default profile uses
        vendor: Option<Vendor>,
    },
}

#[derive(clap::Args)]
pub struct PassedOn {
    /// Options to pass on to the login command of Claude Code or Codex
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Vendor {
    Claude,
    #[value(alias = "codex")]
    Openai,
}

impl Vendor {
    pub fn of(profile: &Profile) -> Option<Self> {
        (profile.provider == Provider::Codex)
            .then_some(Self::Openai)
            .or(profile.runs_claude_code().then_some(Self::Claude))
    }

    fn command(self, home: &Home, profile: &Profile) -> Option<Command> {
        let mut command = Command::new(agents::find(home, profile.program())?);
        command.arg(match self {
            Self::Claude => "auth",
            Self::Openai => "cli",
        });
        Some(command)
    }
}

pub async fn run(home: &Home, action: Action) -> Result<()> {
    let settings = settings::load(home)?.settings;
    let (vendor, verb, more) = match action {
        Action::Claude(more) => (Vendor::Claude, "login", more.arguments),
        Action::Openai(more) => (Vendor::Openai, "login", more.arguments),
        Action::Logout { vendor } => {
            let vendor = vendor
                .or(Vendor::of(&settings.default_profile()))
                .context("say which one to sign out of: claude or openai")?;
            (vendor, "logout", Vec::new())
        }
        Action::Status => {
            for profile in settings.all_profiles().iter().filter(|it| it.name != "plain" || settings.profile == "plain")
            {
                say!("{:<14} {}", profile.name, billing(home, profile).await.words());
            }
            return Ok(());
        }
    };
    let profile = hand_over(home, vendor, verb, &more).await?;
    say!("{}", billing(home, &profile).await.words());
    Ok(())
}

/// Gives a profile that uses this vendor's login.
pub async fn hand_over(home: &Home, vendor: Vendor, verb: &str, more: &[String]) -> Result<Profile> {
    let provider = match vendor {
        Vendor::Claude => Provider::Claude,
        Vendor::Openai => Provider::Codex,
    };
    let own = settings::load(home)?.settings.all_profiles().into_iter().find(|it| it.provider == provider);
    let profile = Profile { provider, command: own.map(|it| it.command).unwrap_or_default(), ..Profile::default() };
    prerequisites::ensure_agent(home, &profile, false)?;
    let mut command = vendor.command(home, &profile).context("the agent's program can no longer be found")?;
    ensure!(
        command.arg(verb).args(more).status().await?.success(),
        "`{}` did not finish the {verb}",
        profile.program()
    );
    Ok(profile)
}

pub enum Billing {
    Ready(String),
    /// With the cure.
    Missing(String),
}

impl Billing {
    pub fn words(&self) -> &str {
        let (Self::Ready(words) | Self::Missing(words)) = self;
        words
    }
}

/// Who pays, by the agent's own account. It makes no model call.
pub async fn billing(home: &Home, profile: &Profile) -> Billing {
    let place = profile.endpoint().and_then(|url| Some(url::Url::parse(&url).ok()?.origin().ascii_serialization()));
    let source = profile.api_key_env.as_deref().filter(|_| profile.api_key.get().is_none()).unwrap_or("config.toml");
    if let Some(obstacle) = agents::obstacle(home, profile) {
        return Billing::Missing(obstacle);
    }
    let vendor = match (profile.key(), place, Vendor::of(profile)) {
        (Some(_), place, _) => {
            let place = place.map(|place| format!(", at {place}")).unwrap_or_default();
            return Billing::Ready(format!("Billed to the key from {source}{place}."));
        }
        (None, Some(place), _) => return Billing::Ready(format!("Messages go to {place}, with no key.")),
        (None, None, None) => return Billing::Ready(format!("Messages go to `{}`.", profile.program())),
        (None, None, Some(vendor)) => vendor,
    };
    let said = ask(vendor.command(home, profile), vendor).await;
    match (vendor, said) {
        (Vendor::Claude, Some(said)) if let Ok(status) = serde_json::from_slice(&said.stdout) => of_claude(&status),
        (Vendor::Openai, Some(said)) => of_codex(&said),
        _ => Billing::Missing(format!("`{}` did not say how it is logged in.", profile.program())),
    }
}

async fn ask(command: Option<Command>, vendor: Vendor) -> Option<Output> {
    let mut command = command?;
    command.args(matches!(vendor, Vendor::Openai).then_some("login")).arg("status").stdin(Stdio::null());
    tokio::time::timeout(Duration::from_secs(10), command.kill_on_drop(true).output()).await.ok()?.ok()
}

fn of_claude(status: &Value) -> Billing {
    let field = |name: &str| status[name].as_str();
    Billing::Ready(match (field("apiProvider"), field("apiKeySource"), field("email")) {
        _ if status["loggedIn"] != true => {
            return Billing::Missing(
                "Claude Code is not logged in. Run `tinyclaw login claude`; messages wait until then.".into(),
            );
        }
        (Some(provider), ..) if provider != "firstParty" => format!("Billed to your {provider} account."),
        (_, Some(source), _) => format!("Billed to the API key from {source}, which is used instead of your login."),
        (.., Some(email)) => format!("Billed to the Claude login of {email}."),
        _ => format!("Billed to Claude Code's login ({}).", field("authMethod").unwrap_or("of an unknown kind")),
    })
}

/// Its own line is not repeated, as that shows a part of the key.
fn of_codex(said: &Output) -> Billing {
    match (said.status.success(), String::from_utf8_lossy(&said.stderr).contains("API key")) {
        (false, _) => Billing::Missing("Codex is not logged in. Run `tinyclaw login openai`.".into()),
        (true, true) => Billing::Ready("Billed to the API key that Codex has stored.".into()),
        (true, false) => Billing::Ready("Billed to Codex's ChatGPT login.".into()),
    }
}
