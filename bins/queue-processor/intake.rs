//! What a new message is. It is parsed here, once, and nothing here does I/O.

use std::time::SystemTime;

use shared::protocol::choices::Selection;
use shared::protocol::commands::{self, Command, Parsed, Spec};
use shared::protocol::message::{Incoming, MAX_TEXT_BYTES, MessageId, PromptId, Relay, Role};
use shared::protocol::sign_in::Callback;

use crate::agent::ServerRequest;
use crate::lanes::Task;
use crate::prompts::Prompts;

#[derive(Debug, PartialEq)]
pub enum Intake {
    /// For the agent, when its turn comes.
    Agent(Task),
    Command(&'static Spec, String),
    /// A lone word that is one slip away from this command, unless a skill has that name.
    Typo(&'static Spec),
    Answer(PromptId, Selection),
    /// A new wording for a message that may still wait.
    Edit(MessageId),
    /// To be delivered as it is, with no model call.
    Relay(Relay),
    TooLong,
    Empty,
}

/// `written` is when its file was written.
pub fn classify(message: &Incoming, written: SystemTime, prompts: &Prompts) -> Intake {
    if message.message.len() > MAX_TEXT_BYTES {
        return Intake::TooLong;
    }
    if let Some(relay) = message.relay.clone().filter(|_| message.role == Role::Owner) {
        return Intake::Relay(relay);
    }
    if let Some(earlier) = message.edits.clone() {
        return Intake::Edit(earlier);
    }
    let by_text = of_text(message);
    let is_text = matches!(by_text, Intake::Agent(Task::Chat) | Intake::Empty);
    prompts.answer_in(message, written, is_text).map_or(by_text, |(id, selection)| Intake::Answer(id, selection))
}

/// By its words alone, as for what a picker or an edit has made of a message.
pub fn of_text(message: &Incoming) -> Intake {
    let may_be_command = !message.background && message.files.is_empty();
    let is_owners_private = message.role == Role::Owner && !message.lane_id().is_confined();
    if let Some(callback) = Callback::find(&message.message).filter(|_| is_owners_private && !message.background) {
        // At once, as `/queue` shows a message that waits.
        callback.keep_secret();
        return Intake::Agent(Task::Servers(Some(ServerRequest::Finish(callback))));
    }
    match if may_be_command { commands::parse(&message.message) } else { Parsed::Text } {
        // Compacting needs the agent, and so waits its turn.
        Parsed::Command(spec, focus) if spec.command == Command::Compact => Intake::Agent(Task::Compact(focus.into())),
        Parsed::Command(spec, arguments) if spec.command == Command::Mcp && is_owners_private => {
            Intake::Agent(Task::Servers(server_request(arguments)))
        }
        Parsed::Command(spec, arguments) => Intake::Command(spec, arguments.into()),
        Parsed::Typo(near) => Intake::Typo(near),
        Parsed::Text if message.is_probe() => Intake::Agent(Task::Probe),
        Parsed::Text if message.message.trim().is_empty() && message.files.is_empty() => Intake::Empty,
        Parsed::Text => Intake::Agent(Task::Chat),
    }
}

fn server_request(arguments: &str) -> Option<ServerRequest> {
    let (verb, server) = arguments.split_once(char::is_whitespace).unwrap_or((arguments, ""));
    let server = server.trim().to_owned();
    match (verb.to_lowercase().as_str(), server.is_empty()) {
        ("" | "list", true) => Some(ServerRequest::List),
        ("on" | "enable" | "reconnect", false) => Some(ServerRequest::Switch { server, on: true }),
        ("off" | "disable", false) => Some(ServerRequest::Switch { server, on: false }),
        ("login", false) => Some(ServerRequest::SignIn(server)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use shared::protocol::message::{Address, Answer};

    use super::*;

    #[test]
    fn each_message_is_one_thing() {
        let text = |words: &str| Incoming::new(Address::new("sms", "1"), words);
        let spec = |name: &str| commands::TABLE.iter().find(|spec| spec.name() == name).unwrap();
        let (relay, chat) = (|| Some(Relay::default()), || Intake::Agent(Task::Chat));
        let tap = Some(Answer { prompt_id: "p".into(), choice: Some(2) });
        for (message, expected) in [
            (text("hello"), chat()),
            (text("1"), chat()),
            (text(" \n"), Intake::Empty),
            (text(&"a".repeat(MAX_TEXT_BYTES + 1)), Intake::TooLong),
            (text("/new taxes"), Intake::Command(spec("new"), "taxes".into())),
            (text("/stpo"), Intake::Typo(spec("stop"))),
            (text("/compact the plan"), Intake::Agent(Task::Compact("the plan".into()))),
            (text("/mcp"), Intake::Agent(Task::Servers(Some(ServerRequest::List)))),
            (text("/mcp off"), Intake::Agent(Task::Servers(None))),
            (Incoming { role: Role::Guest, ..text("/mcp") }, Intake::Command(spec("mcp"), String::new())),
            (Incoming { background: true, ..text("/reset") }, chat()),
            (Incoming { files: vec!["a".into()], ..text("/reset") }, chat()),
            (Incoming { files: vec!["a".into()], ..text("") }, chat()),
            (Incoming { relay: relay(), ..text("/reset") }, Intake::Relay(Relay::default())),
            (Incoming { relay: relay(), role: Role::Guest, ..text("hello") }, chat()),
            (Incoming { edits: Some("7".into()), ..text("/reset") }, Intake::Edit("7".into())),
            (Incoming { answer: tap, ..text("") }, Intake::Answer("p".into(), Selection::Chosen(vec![1]))),
        ] {
            assert_eq!(classify(&message, SystemTime::now(), &Prompts::default()), expected);
        }
    }
}
