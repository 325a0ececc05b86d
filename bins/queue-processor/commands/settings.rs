//! `/config`, `/doctor` and `/guests`: what would otherwise take a trip to the terminal.

use anyhow::{Result, bail};
use shared::admin::people;
use shared::base::{secrets, text};
use shared::config::settings::keys;

use super::{Call, Reply, Response};

pub fn config(call: &Call) -> Result<Response> {
    let (home, (key, value)) = (&call.store().home, call.subcommand());
    let (key, value) = match key.split_once('=') {
        Some((key, start)) => {
            (key.to_owned(), &call.arguments[call.arguments.find('=').map_or(start.len(), |at| at + 1)..])
        }
        None => (key, value.trim_start_matches('=').trim_start()),
    };
    if key.is_empty() {
        let all = text::code_block("", &keys::all(home)?.join("\n"));
        return Ok(format!(
            "These differ from the defaults:\n{all}\n`/config KEY` shows one, and `/config KEY VALUE` changes it."
        )
        .into());
    }
    if value.is_empty() {
        let value = keys::get(home, &key)?;
        return Ok(format!("`{key}` is {}.", value.map_or("not set".into(), |value| text::code(&value))).into());
    }
    let password =
        url::Url::parse(value.trim_matches(['"', '\''])).ok().and_then(|url| url.password().map(str::to_owned));
    if keys::is_secret(&key) || password.is_some() {
        // The reply repeats its message, and must not spread this any further.
        secrets::remember(password.as_deref().unwrap_or(value));
        bail!(
            "A chat is not a safe place for a secret, so I have not saved it. Delete your message, and run \
             `tinyclaw config set {} -` on the computer.",
            text::excerpt(&key, 60)
        );
    }
    Ok(format!("`{key}` is now {}.", text::code(&keys::set(home, &key, value)?)).into())
}

pub fn doctor(_: &Call) -> Result<Response> {
    Ok(Reply::Checks.into())
}

pub fn guests(call: &Call) -> Result<Response> {
    let (home, settings) = (&call.store().home, call.store().settings());
    let named =
        |id: &str| people::name_of(home, id).map(|name| format!(" That is {}.", text::code(&name))).unwrap_or_default();
    Ok(match call.subcommand() {
        (word, id) if word == "add" && !id.is_empty() => (people::add(home, id, false)? + &named(id)).into(),
        (word, id) if word == "remove" && !id.is_empty() => {
            anyhow::ensure!(
                people::list(home, settings).iter().all(|it| it.role != "owner" || !it.id.ends_with(id)),
                "That person is an owner. To remove an owner, run `tinyclaw user del` on the computer."
            );
            (people::remove(home, id)? + &named(id)).into()
        }
        (word, _) if word.is_empty() => {
            let guests =
                people::list(home, settings).into_iter().filter(|person| ["guest", "group"].contains(&person.role));
            let line = |person: people::Person| {
                format!("\n- {} {}", text::literal(&person.name.unwrap_or_default()), text::code(&person.id))
            };
            match guests.map(line).collect::<String>() {
                lines if lines.is_empty() => {
                    "You have no guests. When a stranger writes to your bot, I offer to add them.".into()
                }
                lines => format!("Your guests and groups:{lines}\n\n`/guests remove ID` removes one.").into(),
            }
        }
        _ => return Err(call.misuse()),
    })
}
