//! `model`: the profiles in `config.toml`.

use std::io;

use anyhow::{Context, Result, bail, ensure};
use shared::base::text;
use shared::config::agents;
use shared::config::home::Home;
use shared::config::settings::{self, Profile, Settings, entry};
use shared::protocol::message::LaneId;
use shared::store::history::History;
use toml_edit::{Item, Table, Value};

use crate::terminal::{self, harmless, say};
use crate::{prerequisites, services};

const EXAMPLES: &str = "Examples:
  tinyclaw model add local --provider openai --base-url http://localhost:11434 --model qwen3
  tinyclaw model add gpt --provider codex
  tinyclaw model set gpt";

#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub enum Action {
    /// List the profiles
    List,
    /// Make a profile the default. In a chat, /model switches one conversation
    Set {
        /// The profile's name
        name: String,
    },
    /// Add a profile
    Add(Box<Add>),
    /// Remove a profile
    #[command(aliases = ["rm", "del"])]
    Remove {
        /// The profile's name
        name: String,
    },
    /// Install a profile's agent, if it is missing
    Install {
        /// The profile's name
        name: String,
        /// Install it without asking
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Add {
    /// A name for the new profile
    name: String,
    /// The kind of agent that it runs
    #[arg(long, default_value = "claude", value_parser = ["claude", "codex", "openai", "acp", "command"], ignore_case = true)]
    provider: String,
    /// The model's name, such as opus
    #[arg(long)]
    model: Option<String>,
    /// The address of the model's API
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Ask for the API key, or read it from stdin
    #[arg(long)]
    api_key: bool,
    /// The environment variable that holds the API key
    #[arg(long, value_name = "VARIABLE")]
    api_key_env: Option<String>,
    /// The program to run, for the providers acp and command, such as "goose acp"
    #[arg(long)]
    command: Option<String>,
    /// How hard the model thinks, such as low or high
    #[arg(long)]
    effort: Option<String>,
    /// The most tokens that the model may think for
    #[arg(long, value_name = "TOKENS")]
    thinking_budget: Option<u32>,
    /// The most tokens in one answer
    #[arg(long, value_name = "TOKENS")]
    max_tokens: Option<u32>,
    /// The price of a million input tokens
    #[arg(long, value_name = "DOLLARS")]
    input_price: Option<f64>,
    /// The price of a million output tokens
    #[arg(long, value_name = "DOLLARS")]
    output_price: Option<f64>,
    /// The price of a million tokens read from the cache
    #[arg(long, value_name = "DOLLARS")]
    cache_read_price: Option<f64>,
    /// The profile that takes over while this one is out of quota or down
    #[arg(long, value_name = "PROFILE")]
    fallback: Option<String>,
}

pub fn run(home: &Home, action: Action) -> Result<()> {
    services::furnish(home)?;
    let settings = settings::check(home)?.settings;
    match action {
        Action::List => list(home, &settings),
        Action::Add(options) => add(home, &settings, *options),
        Action::Set { name } => set(home, &named(&settings, &name)?),
        Action::Remove { name } => remove(home, &settings, &named(&settings, &name)?.name),
        Action::Install { name, yes } => {
            let profile = named(&settings, &name)?;
            prerequisites::ensure_agent(home, &profile, yes)?;
            say!("`{}` is installed.", profile.program());
            Ok(())
        }
    }
}

fn named(settings: &Settings, name: &str) -> Result<Profile> {
    settings.profile_named(name).with_context(|| format!("there is no profile `{name}`; see `tinyclaw model list`"))
}

fn list(home: &Home, settings: &Settings) -> Result<()> {
    say!("  {:<14} {:<9} {:<24} ENDPOINT", "PROFILE", "PROVIDER", "MODEL");
    for profile in settings.all_profiles() {
        let mark = if profile.name == settings.default_profile().name { "*" } else { " " };
        let model = profile.model.as_deref().unwrap_or("its default");
        let place =
            profile.base_url.as_ref().map_or(profile.program().into(), |url| url.origin().ascii_serialization());
        say!(
            "{}",
            harmless(&format!("{mark} {:<14} {:<9} {model:<24} {place}", profile.name, profile.provider.to_string()))
        );
        let fallback = settings.fallback_of(&profile).map(|other| format!("Falls back to `{}`.", other.name));
        for note in fallback.into_iter().chain(agents::obstacle(home, &profile)) {
            say!("    {note}");
        }
    }
    Ok(())
}

fn set(home: &Home, profile: &Profile) -> Result<()> {
    prerequisites::ensure_agent(home, profile, false)?;
    settings::edit(home, ("", "profile"), |_| profile.name.clone())?;
    let (settings, history) = (settings::check(home)?.settings, History::read_only(home)?);
    ensure!(
        settings.default_profile().name == profile.name,
        "the environment variable TINYCLAW_PROFILE overrides that; change or unset it"
    );
    say!("From the next message on, {} answers.", text::code(&profile.label()));
    let current = history.existing_conversation(&LaneId::main())?;
    if let Some(own) = current.and_then(|it| it.profile).filter(|own| *own != profile.name) {
        say!("The current conversation still uses `{own}`. Send `/model default` there to switch it too.");
    }
    settings.unenforceable_caps(profile).iter().for_each(|caveat| eprintln!("{caveat}"));
    Ok(())
}

fn add(home: &Home, settings: &Settings, options: Add) -> Result<()> {
    let name = options.name.trim().to_lowercase();
    let is_plain =
        name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    ensure!(
        is_plain && name != "default",
        "a profile's name can have only letters, digits, `-` and `_`, and cannot be `default`"
    );
    ensure!(
        !settings.profiles.contains_key(&name),
        "`{name}` exists; change it with `tinyclaw config set profiles.{name}.KEY VALUE`, or remove it first"
    );
    let tokens = |count: Option<u32>| count.map(|count| Value::from(i64::from(count)));
    let fields = [
        ("provider", Some(options.provider.to_lowercase().into())),
        ("command", options.command.map(Value::from)),
        ("model", options.model.map(Value::from)),
        ("base_url", options.base_url.map(Value::from)),
        ("api_key", options.api_key.then(read_key).transpose()?.map(Value::from)),
        ("api_key_env", options.api_key_env.map(Value::from)),
        ("effort", options.effort.map(Value::from)),
        ("thinking_budget", tokens(options.thinking_budget)),
        ("max_tokens", tokens(options.max_tokens)),
        ("input_price", options.input_price.map(Value::from)),
        ("output_price", options.output_price.map(Value::from)),
        ("cache_read_price", options.cache_read_price.map(Value::from)),
        ("fallback", options.fallback.map(Value::from)),
    ];
    settings::edit_document(home, |document, _| {
        let mut none_yet = Table::new();
        none_yet.set_implicit(true);
        let profiles = entry(document.as_table_mut(), "profiles", Item::Table(none_yet)).as_table_like_mut();
        let table: Table = fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        profiles.context("`profiles` is not a section")?.insert(&name, Item::Table(table));
        Ok(())
    })?;
    let loaded = settings::check(home)?;
    let profile = named(&loaded.settings, &name)?;
    say!(
        "Added `{name}`. To use it in one conversation, send `/model {name}`. To make it the default, run `tinyclaw \
         model set {name}`."
    );
    let own = loaded.warnings.iter().filter(|warning| warning.contains(&format!("profiles.{name}."))).cloned();
    let missing = prerequisites::ensure_agent(home, &profile, false).err().map(|obstacle| format!("{obstacle:#}"));
    own.chain(loaded.settings.unenforceable_caps(&profile)).chain(missing).for_each(|note| eprintln!("{note}"));
    Ok(())
}

/// Never an argument, which other users and the shell's history would see.
fn read_key() -> Result<String> {
    let key = if terminal::is_attended() { terminal::secret("API key:")? } else { terminal::read_secret(io::stdin())? };
    ensure!(!key.is_empty(), "no key was given; type it when asked, or pipe it in");
    Ok(key)
}

fn remove(home: &Home, settings: &Settings, name: &str) -> Result<()> {
    ensure!(settings.profiles.contains_key(name), "`{name}` is built in, so it cannot be removed");
    let is_default = settings.default_profile().name == name && name != "claude";
    ensure!(!is_default, "`{name}` is the default; choose another one first, with `tinyclaw model set`");
    let user =
        settings.all_profiles().into_iter().find(|it| settings.fallback_of(it).is_some_and(|other| other.name == name));
    if let Some(user) = user.filter(|_| name != "claude") {
        bail!("`{name}` is the fallback of `{}`; change that first, with `tinyclaw config set`", user.name);
    }
    settings::edit_document(home, |document, _| {
        let profiles = entry(document.as_table_mut(), "profiles", Item::None).as_table_like_mut();
        let slot = profiles.map(|profiles| entry(profiles, name, Item::None)).filter(|slot| !slot.is_none());
        slot.map(std::mem::take).map(drop).context("a TINYCLAW_ environment variable defines that profile; unset it")
    })?;
    say!("Removed `{name}`. Conversations that used it now use the default.");
    Ok(())
}
