//! `/agents` and `/agent`.

use anyhow::Result;
use shared::admin::agents;
use shared::protocol::message::LaneId;

use super::{Call, Reply, Response};
use crate::prompts::Picker;

pub fn agent(call: &Call) -> Result<Response> {
    let store = call.store();
    let text = match call.subcommand() {
        (word, _) if word.is_empty() || word == "list" => return pick(call),
        (word, "") if word == "new" => {
            return Ok(Picker::asking("What should the new agent be called?", "/agent new").into());
        }
        (word, name) if word == "new" => agents::add(&store.home, name, &[])?,
        (word, name) if word == "remove" && !name.is_empty() => {
            let done = agents::remove(&store.home, name)?;
            if store.agent_of_chat(call.message)?.is_some_and(|current| current == name.to_lowercase()) {
                store.switch_chat(call.message, None)?;
            }
            done
        }
        (name, "") if name == LaneId::MAIN => {
            store.switch_chat(call.message, None)?;
            "You are talking to the main agent again.".into()
        }
        (name, "") => {
            let name = name.trim_start_matches('@');
            store.settings().named_agent(name)?;
            store.switch_chat(call.message, Some(name))?;
            format!("You are now talking to the agent `{name}`. Send `/agent main` to switch back.")
        }
        _ => return Err(call.misuse()),
    };
    Ok(Reply::FromNoAgent(text).into())
}

fn pick(call: &Call) -> Result<Response> {
    let current = call.store().agent_of_chat(call.message)?.unwrap_or_else(|| LaneId::MAIN.into());
    let names = [LaneId::MAIN].into_iter().chain(call.store().settings().agents.keys().map(String::as_str));
    let entries = names.map(|name| (Picker::label(name, name == current), format!("/agent {name}")));
    Ok(Picker::new("Agents", entries.chain([("＋ New agent".to_owned(), "/agent new".to_owned())])).into())
}
