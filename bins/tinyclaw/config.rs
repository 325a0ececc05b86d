//! `config`: one setting at a time.

use anyhow::Result;
use shared::config::home::Home;
use shared::config::settings::keys;

use crate::services;
use crate::terminal::{harmless, say};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print a setting. Secrets are not shown
    Get {
        /// The setting, such as agent.keep_warm; by default everything that config.toml sets
        key: Option<String>,
    },
    /// Change a setting, as in:  config set agent.keep_warm 10m
    Set {
        /// The setting, such as agent.keep_warm
        key: String,
        /// The new value. For a secret, give - and type it in, so that it stays out of the shell's history
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
}

pub fn run(home: &Home, action: Action) -> Result<()> {
    services::furnish(home)?;
    match action {
        Action::Get { key: None } => say!("{}", harmless(&keys::all(home)?.join("\n"))),
        Action::Get { key: Some(key) } => match keys::get(home, &key)? {
            Some(value) => say!("{}", harmless(&value)),
            None => eprintln!("`{key}` is not set."),
        },
        Action::Set { key, value } => {
            let value =
                if value == "-" { std::io::stdin().lines().next().transpose()?.unwrap_or_default() } else { value };
            say!("{}", harmless(&format!("{key} = {}", keys::set(home, &key, &value)?)));
        }
    }
    Ok(())
}
