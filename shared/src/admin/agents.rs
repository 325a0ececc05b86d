//! Making and removing named agents.

use anyhow::{Context, Result, ensure};
use toml_edit::{DocumentMut, TableLike};

use crate::base::text;
use crate::config::home::Home;
use crate::config::settings::{self, named_agents};
use crate::protocol::message::LaneId;

/// `keys` go into its section. Gives the words for the user.
pub fn add(home: &Home, name: &str, keys: &[(&str, String)]) -> Result<String> {
    let name = name.trim_start_matches('@').to_lowercase();
    named_agents::check_name(&name)?;
    settings::edit_document(home, |document, settings| {
        ensure!(!settings.agents.contains_key(&name), "There is an agent `{name}` already.");
        let own = settings::entry(section(document)?, &name, toml_edit::table());
        keys.iter().for_each(|(key, value)| own[key] = toml_edit::value(value));
        Ok(())
    })?;
    let folder = folder(home, &name)?;
    Ok(format!(
        "Made the agent `{name}`, which works in {folder}. Write `@{name} hello` to send it one message, or `/agent \
         {name}` to switch the chat to it."
    ))
}

pub fn remove(home: &Home, name: &str) -> Result<String> {
    let name = name.trim_start_matches('@').to_lowercase();
    let folder = folder(home, &name)?;
    settings::edit_document(home, |document, settings| {
        settings.named_agent(&name)?;
        let section = section(document)?;
        let spelling = section.iter().map(|(key, _)| key.to_owned()).find(|key| key.to_lowercase() == name);
        section.remove(&spelling.unwrap_or_default());
        Ok(())
    })?;
    Ok(format!("Removed the agent `{name}`. Its files stay in {folder}, and its conversations in the history."))
}

fn folder(home: &Home, name: &str) -> Result<String> {
    let folder = home.lane_folder(&LaneId::main().with_agent(Some(name)), &settings::load(home)?.settings);
    Ok(text::code(&folder.to_string_lossy()))
}

fn section(document: &mut DocumentMut) -> Result<&mut dyn TableLike> {
    let mut unwritten = toml_edit::Table::new();
    unwritten.set_implicit(true);
    settings::entry(document.as_table_mut(), "agents", unwritten.into())
        .as_table_like_mut()
        .context("`agents` is not a section")
}
