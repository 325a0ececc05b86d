//! `pair` and `user`: who may write. Both change `config.toml`, which the channels follow at once.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use shared::channel::pairing::{self, Invitation};
use shared::channel::strangers::Strangers;
use shared::clock;
use shared::home::Home;
use shared::service::Service;
use shared::settings::{self, Telegram};

use crate::terminal::{self, harmless, say, wait_until};
use crate::{services, status};

#[derive(clap::Args)]
pub struct Pair {
    #[arg(default_value = "telegram", value_parser = ["telegram"])]
    channel: String,
}

#[derive(clap::Subcommand)]
pub enum User {
    /// List who may write, and the strangers who tried
    List,
    /// Let somebody write, as a guest unless you say otherwise
    Add {
        /// A Telegram id, as `user list` shows it. A negative one is a group
        #[arg(allow_hyphen_values = true)]
        id: String,
        /// Give them everything that you have, this computer included
        #[arg(long)]
        owner: bool,
        #[arg(long, conflicts_with = "owner", hide = true)]
        guest: bool,
    },
    /// Make somebody a stranger again
    #[command(alias = "remove")]
    Del {
        #[arg(allow_hyphen_values = true)]
        id: String,
    },
}

type List = (&'static str, fn(&Telegram) -> &Vec<i64>);
const LISTS: [List; 3] = [("owner", |it| &it.owner), ("guests", |it| &it.guests), ("groups", |it| &it.groups)];

pub async fn pair(home: &Home, _: Pair) -> Result<()> {
    services::furnish(home)?;
    let no_token = format!(
        "Get a token from @BotFather, and put it under [telegram] in {}:\n\n    token = \"…\"\n",
        home.config().display()
    );
    ensure!(settings::check(home)?.settings.telegram.token().is_some(), no_token);
    let settings = services::ensure_running(home).await?;
    let state = || status::of(home, Service::Telegram, &settings);
    wait_until(Duration::from_secs(20), || state().state != status::State::Starting).await;
    let trouble = || format!("the bot is not connected. {}", state().detail.unwrap_or_default());
    let invitation = Invitation::issue(home, &settings.telegram)?.with_context(trouble)?;
    let link = invitation.link();
    say!("{}\n{link}\n", terminal::qr_code(&link)?);
    say!("Open this in Telegram and press Start. It works once, for {}.", clock::span(pairing::LIFETIME));
    say!("Whoever opens it becomes the owner, and can use this computer.");
    if terminal::is_attended() {
        ensure!(
            wait_until(pairing::LIFETIME, || !invitation.is_open(home)).await,
            "the link has expired; run this again"
        );
        say!("Paired. Write to your bot.");
    }
    Ok(())
}

pub fn user(home: &Home, action: User) -> Result<()> {
    services::furnish(home)?;
    let (id, list) = match action {
        User::List => return list(home),
        User::Add { id, owner, .. } => match (parse(&id)?, owner) {
            (..0, true) => bail!("a group cannot be the owner"),
            (id @ ..0, false) => (id, Some("groups")),
            (id, owner) => (id, Some(if owner { "owner" } else { "guests" })),
        },
        User::Del { id } => (parse(&id)?, None),
    };
    let listed_in = || -> Result<Vec<&str>> {
        let telegram = settings::check(home)?.settings.telegram;
        Ok(LISTS.iter().filter(|(_, ids)| ids(&telegram).contains(&id)).map(|(name, _)| *name).collect())
    };
    let before = listed_in()?;
    ensure!(list.is_some() || !before.is_empty(), "{id} is in no list; see `tinyclaw user list`");
    ensure!(
        list != Some("guests") || !before.contains(&"owner"),
        "{id} is an owner; `tinyclaw user del {id}` comes first"
    );
    for (name, ids) in LISTS.into_iter().filter(|(name, _)| before.contains(name) != (list == Some(name))) {
        settings::edit_list(home, ("telegram", name), |settings| {
            let others = ids(&settings.telegram).iter().copied().filter(|other| *other != id);
            others.chain((list == Some(name)).then_some(id)).collect()
        })?;
    }
    ensure!(
        listed_in()? == Vec::from_iter(list),
        "a TINYCLAW_TELEGRAM__ variable overrides that list; change it there"
    );
    say!("{}", list.map_or(format!("Removed {id}."), |list| format!("Added {id} to `telegram.{list}`.")));
    Ok(())
}

fn parse(id: &str) -> Result<i64> {
    let number = id.trim().trim_start_matches("telegram:").parse().ok();
    number.with_context(|| {
        format!("`{id}` is not a numeric Telegram id. Have them write to the bot, and see `tinyclaw user list`")
    })
}

fn list(home: &Home) -> Result<()> {
    let settings = settings::load(home)?.settings;
    let mut known = Vec::new();
    for (name, ids) in LISTS {
        let ids: Vec<_> = ids(&settings.telegram).iter().map(i64::to_string).collect();
        say!("{name:<8}{}", if ids.is_empty() { "none".into() } else { ids.join(", ") });
        known.extend(ids);
    }
    for stranger in Strangers::read(home, "telegram").seen.iter().filter(|it| !known.contains(&it.id)) {
        let last = clock::local(stranger.last_at, &settings.timezone);
        say!("stranger {} ({}), last at {last}", stranger.id, harmless(&stranger.name));
    }
    Ok(())
}
