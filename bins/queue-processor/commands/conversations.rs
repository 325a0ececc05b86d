//! Beginning, finding, naming, exporting and deleting a lane's conversations.

use std::io::{BufWriter, Seek};

use anyhow::{Result, ensure};
use shared::base::{clock, text};
use shared::store::history::{Conversation, Format};
use shared::store::queue::Folder;

use super::picker::Picker;
use super::{Call, Response};
use crate::{Processor, deletion, turn};

const OFFERED: u32 = 200;
const NAME_CHARACTERS: usize = 80;

pub fn begin(p: &mut Processor, call: &Call) -> Result<Response> {
    let (history, current) = (&p.desk.history, call.conversation(p)?);
    let name = Some(text::excerpt(call.arguments, NAME_CHARACTERS)).filter(|name| !name.is_empty());
    let lane = p.lanes.lane(&call.lane);
    let unused = current.name.is_none()
        && current.answered == 0
        && current.session.is_none()
        && lane.waiting.is_empty()
        && lane.turn.is_none();
    let begun = match &name {
        None if unused => current,
        Some(name) if unused => history.rename_conversation(current.id, name).and_then(|()| call.conversation(p))?,
        _ => {
            history.with_sync(|| history.begin_conversation(&call.lane, name.as_deref(), current.project.as_deref()))?
        }
    };
    let named = name.map(|_| format!(": {}", text::code(&begun.title()))).unwrap_or_default();
    Ok(format!("Began a new conversation{named}. /tasks has the earlier ones.").into())
}

pub fn resume(p: &mut Processor, call: &Call) -> Result<Response> {
    if call.arguments.is_empty() {
        return offer(p, call, "Conversations", "/resume");
    }
    let conversation = named(p, call, call.arguments)?;
    p.desk.history.switch_to(&conversation)?;
    Ok(format!("Now in {}{}.", text::code(&conversation.title()), place(&conversation)).into())
}

pub fn rename(p: &mut Processor, call: &Call) -> Result<Response> {
    let (conversation, name) = match call.subcommand() {
        (number, name) if number.strip_prefix('#').is_some_and(|it| it.parse::<u64>().is_ok()) => {
            (named(p, call, &number)?, name)
        }
        _ => (call.conversation(p)?, call.arguments),
    };
    ensure!(!name.is_empty(), call.misuse());
    let name = text::excerpt(name, NAME_CHARACTERS);
    p.desk.history.rename_conversation(conversation.id, &name)?;
    Ok(format!("Conversation #{} is now called {}.", conversation.id, text::code(&name)).into())
}

pub fn delete(p: &mut Processor, call: &Call) -> Result<Response> {
    if call.arguments.is_empty() {
        return offer(p, call, "Delete which conversation, for good?", "/delete");
    }
    let doomed = named(p, call, call.arguments)?;
    let lane = p.lanes.lane(&doomed.lane);
    let in_use = lane
        .turn
        .iter()
        .map(|it| it.conversation)
        .chain(lane.waiting.values().map(|it| it.conversation))
        .any(|id| id == doomed.id);
    ensure!(!in_use, "That conversation is at work. /stop its turn and /drop its messages first.");
    let warm = lane.warm.as_ref().is_some_and(|warm| warm.agent.launch.conversation == doomed.id);
    if warm {
        turn::release(p, &doomed.lane)?;
    }
    let history = &p.desk.history;
    if history.lane(&doomed.lane)?.conversation == Some(doomed.id) {
        history.begin_conversation(&doomed.lane, None, doomed.project.as_deref())?;
    }
    deletion::delete(p, &doomed)?;
    Ok(format!("Deleted {}.", text::code(&doomed.title())).into())
}

pub fn export(p: &mut Processor, call: &Call) -> Result<Response> {
    let conversation = if call.arguments.is_empty() { call.conversation(p)? } else { named(p, call, call.arguments)? };
    let mut draft = tempfile::tempfile_in(p.desk.queue.folder(Folder::Tmp))?;
    p.desk.history.export(&conversation, Format::Markdown, &p.desk.settings().timezone, BufWriter::new(&mut draft))?;
    draft.rewind()?;
    let file = p.desk.queue.attach(format!("conversation-{}.md", conversation.id), draft)?;
    Ok(Response::File(text::code(&conversation.title()), file))
}

pub fn context(p: &mut Processor, call: &Call) -> Result<Response> {
    let conversation = call.conversation(p)?;
    Ok(match (conversation.context_used, conversation.context_size) {
        (Some(used), Some(size @ 1..)) => {
            let (percent, [used, size]) = ((used * 100).div_ceil(size), [used, size].map(text::tokens));
            let bar: String = (0..10).map(|tenth| if tenth * 10 < percent { '▓' } else { '░' }).collect();
            format!("{bar} {percent}% · {used} of {size} tokens\n/compact makes room.").into()
        }
        (Some(used), _) => format!("The context holds {} tokens.", text::tokens(used)).into(),
        (None, _) => "░░░░░░░░░░ The agent has reported no context for this conversation yet.".into(),
    })
}

/// One of the lane's own conversations. From a private chat, the owner may also name any other by its number.
fn named(p: &Processor, call: &Call, wanted: &str) -> Result<Conversation> {
    let any_lane = call.is_private()
        && wanted.starts_with('#')
        && call.spec.command != shared::protocol::commands::Command::Resume;
    p.desk.history.find_conversation(Some(&call.lane).filter(|_| !any_lane), wanted)
}

fn offer(p: &Processor, call: &Call, title: &str, command: &str) -> Result<Response> {
    let current = call.conversation(p)?.id;
    let entries = p.desk.history.conversations(Some(&call.lane), OFFERED)?.into_iter().map(|conversation| {
        let used = clock::local(conversation.used_at, &p.desk.settings().timezone);
        let label = format!("{} · {used}", text::excerpt(&conversation.title(), 32));
        (Picker::label(&label, conversation.id == current), format!("{command} {}", conversation.id))
    });
    Ok(Response::Picker(Picker::new(title, entries)))
}

pub fn place(conversation: &Conversation) -> String {
    conversation.project.iter().map(|project| format!(", in {}", text::code(&project.to_string_lossy()))).collect()
}
