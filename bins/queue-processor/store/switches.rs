//! The named agent that each chat has been switched to, and moving a message over to one.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::protocol::message::{Incoming, LaneId};
use shared::store::files;
use shared::store::history::Note;

use super::Store;

#[derive(Serialize, Deserialize)]
struct Switch(String);

impl Note for Switch {
    const TOPIC: &str = "switch";
}

fn key(message: &Incoming) -> String {
    format!("{}:{} {}", message.from.channel, message.from.chat_id, message.lane_id().name())
}

impl Store {
    /// A message that has been seen before stays where it was then.
    pub fn switched_to(&self, message: &Incoming) -> Result<Option<String>> {
        let Some(Switch(agent)) = self.history.note(&key(message))? else { return Ok(None) };
        Ok(self.history.receipt(&message.from, &message.message_id)?.is_none().then_some(agent))
    }

    pub fn agent_of_chat(&self, message: &Incoming) -> Result<Option<String>> {
        Ok(self.history.note(&key(message))?.map(|Switch(agent)| agent))
    }

    /// `None` goes back to the main agent.
    pub fn switch_chat(&self, message: &Incoming, agent: Option<&str>) -> Result<()> {
        match agent {
            Some(agent) => self.history.set_note(&key(message), &Switch(agent.to_owned())),
            None => self.history.forget_note::<Switch>(&key(message)),
        }
    }

    /// Saves a waiting message for its agent. Channels store uploads in the main agent's folder, so those move along.
    pub fn hand_to_agent(&self, name: &str, mut message: Incoming) -> Result<Incoming> {
        let (from, to) = (self.lane_folder(&LaneId::main()), self.lane_folder(&message.lane_id()));
        let mut left_behind = Vec::new();
        for file in
            message.files.iter_mut().filter(|file| from != to && file.parent() == Some(&from.join(files::FOLDER)))
        {
            if let Some(copy) = files::copy_upload(file, &to) {
                left_behind.push(std::mem::replace(file, copy));
            }
        }
        self.rewrite_waiting(name, &message)?;
        left_behind
            .iter()
            .filter_map(|file| file.strip_prefix(&from).ok())
            .for_each(|file| files::remove_within(&from, file));
        Ok(message)
    }
}
