//! Making and removing webhooks, and where they are reached.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, TableLike, Value};

use crate::base::secrets;
use crate::config::home::Home;
use crate::config::settings::{self, Settings, webhooks};
use crate::config::state;

/// Comes before a webhook's name in its address.
pub const PATH: &str = "/webhooks/";
const ADDRESS: &str = "webhook.address.json";

#[derive(Serialize, Deserialize)]
struct Bound {
    port: u16,
}

/// `keys` go into its section. Gives its new secret.
pub fn add(home: &Home, name: &str, keys: Vec<(&str, Value)>) -> Result<String> {
    webhooks::check_name(name)?;
    let secret = secrets::token();
    settings::edit_document(home, |document, settings| {
        ensure!(
            !settings.webhooks.contains_key(name),
            "There is a webhook `{name}` already. `tinyclaw webhook remove {name}` removes it."
        );
        let own = settings::entry(section(document)?, name, toml_edit::table());
        own["secret"] = toml_edit::value(&secret);
        keys.into_iter().for_each(|(key, value)| own[key] = toml_edit::value(value));
        Ok(())
    })?;
    Ok(secret)
}

pub fn remove(home: &Home, name: &str) -> Result<()> {
    settings::edit_document(home, |document, _| {
        let section = section(document)?;
        let spelling = section.iter().map(|(key, _)| key.to_owned()).find(|key| key.eq_ignore_ascii_case(name));
        let missing = || format!("There is no webhook `{name}` in config.toml. `tinyclaw webhook list` shows them.");
        section.remove(&spelling.with_context(missing)?);
        Ok(())
    })
}

/// The receiver says which port it has got, as the settings may leave that open.
pub fn announce_port(home: &Home, port: u16) -> Result<()> {
    state::snapshot(home, &home.state(ADDRESS), &Bound { port })
}

pub fn address(home: &Home, settings: &Settings, name: &str) -> String {
    let port = match settings.webhook.port {
        0 => state::read(&home.state(ADDRESS)).map_or("PORT".into(), |Bound { port }| port.to_string()),
        port => port.to_string(),
    };
    format!("http://127.0.0.1:{port}{PATH}{name}")
}

fn section(document: &mut DocumentMut) -> Result<&mut dyn TableLike> {
    let mut unwritten = toml_edit::Table::new();
    unwritten.set_implicit(true);
    settings::entry(document.as_table_mut(), "webhooks", unwritten.into())
        .as_table_like_mut()
        .context("`webhooks` is not a section")
}
