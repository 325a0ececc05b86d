//! The agent's tools for sending something before its turn ends.

use crate::worker_id::WorkerId;
use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use shared::protocol::message::{Kind, Outgoing, without_prompt_mark};

use super::{Caller, Done, Tool};
use crate::agent::{Action, Gate, own_tools};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendMessage {
    /// Markdown
    text: String,
}

impl Tool for SendMessage {
    const NAME: &str = "send_message";
    const ABOUT: &str = "Sends a message to the chat now, while you go on working. Your final answer is sent anyway.";

    fn run(self, caller: &Caller) -> Result<Done> {
        ensure!(!self.text.trim().is_empty(), "`text` is empty");
        Ok(sending(notice(caller, &self.text)))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendFile {
    path: String,
    caption: Option<String>,
}

impl Tool for SendFile {
    const NAME: &str = "send_file";
    const ABOUT: &str = "Sends a file to the chat. One from outside the working directory needs approval.";

    fn run(self, caller: &Caller) -> Result<Done> {
        let worker = WorkerId::of(&caller.conversation);
        // The call was gated before, but a link on the way may have changed since.
        let path = own_tools::file_to_send(&self.path, &caller.store().folder(&caller.conversation));
        if let Gate::Deny(reason) = caller.state.gate(&worker, &Action::Send(path.clone()), false) {
            bail!(reason);
        }
        let agent = caller.state.lanes.agent(&worker);
        ensure!(agent.is_some_and(|agent| agent.sendable().allows(&self.path, &path)), "that path leads elsewhere now");
        let files = vec![caller.store().attach_file(&path)?];
        Ok(sending(Outgoing { files, ..notice(caller, &self.caption.unwrap_or_default()) }))
    }
}

fn notice(caller: &Caller, text: &str) -> Outgoing {
    let notice = Outgoing::new(caller.chat.clone(), Kind::Notice, without_prompt_mark(text));
    Outgoing { message_id: caller.about.clone(), agent: caller.lane.agent().map(str::to_owned), ..notice }
}

fn sending(notice: Outgoing) -> Done {
    Done { notice: Some(notice), .."It is on its way.".into() }
}
