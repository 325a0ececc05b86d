//! `user`: who may write.

use anyhow::Result;
use shared::admin::people;
use shared::base::clock;
use shared::config::home::Home;
use shared::config::settings;

use crate::services;
use crate::terminal::{harmless, say};

#[derive(clap::Subcommand)]
pub enum User {
    /// List who may use the assistant, and the strangers who have tried
    List,
    /// Let a person or a group use the assistant. A person is a guest unless you add --owner
    Add {
        /// Their id, as `user list` shows it: 42, -100123, +491701234567 or CHANNEL:ID
        #[arg(allow_hyphen_values = true)]
        id: String,
        /// Make them an owner, with the same access to this computer as you
        #[arg(long)]
        owner: bool,
        #[arg(long, conflicts_with = "owner", hide = true)]
        guest: bool,
    },
    /// Take away a person's or a group's access
    #[command(alias = "remove")]
    Del {
        /// Their id, as `user list` shows it
        #[arg(allow_hyphen_values = true)]
        id: String,
    },
}

pub fn user(home: &Home, action: User) -> Result<()> {
    services::furnish(home)?;
    match action {
        User::List => list(home)?,
        User::Add { id, owner, .. } => say!("{}", people::add(home, &id, owner)?),
        User::Del { id } => say!("{}", people::remove(home, &id)?),
    }
    Ok(())
}

fn list(home: &Home) -> Result<()> {
    let settings = settings::load(home)?.settings;
    for person in people::list(home, &settings) {
        let about = person
            .stranger
            .map(|it| format!("  {}, last at {}", it.name, clock::local(it.last_at, &settings.timezone)));
        say!(
            "{:<9}{}{}",
            person.role,
            person.id,
            harmless(&about.or(person.name.map(|name| format!("  {name}"))).unwrap_or_default())
        );
    }
    say!("\nTo let somebody in, run `tinyclaw user add ID`. To connect your own account, run `tinyclaw pair`.");
    Ok(())
}
