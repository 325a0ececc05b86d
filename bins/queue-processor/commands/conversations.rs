//! Beginning, finding, naming, exporting and deleting a lane's conversations.

use crate::worker_id::WorkerId;
use std::io::{BufWriter, Seek};

use anyhow::{Result, ensure};
use shared::base::{clock, text};
use shared::store::history::{Conversation, Format};

use super::{Call, Effect, Reply, Response};
use crate::lanes::Worker;
use crate::prompts::Picker;

const OFFERED: u32 = 200;
const NAME_CHARACTERS: usize = 80;

pub fn begin(call: &Call) -> Result<Response> {
    let (history, current) = (&call.store().history, call.conversation()?);
    let name = Some(text::excerpt(call.arguments, NAME_CHARACTERS)).filter(|name| !name.is_empty());
    let is_busy = call.state.lanes.get(&WorkerId::of(&current)).is_some_and(Worker::is_busy);
    let unused = current.name.is_none() && current.answered == 0 && current.session.is_none() && !is_busy;
    let begun = match &name {
        None if unused => current,
        Some(name) if unused => history.rename_conversation(current.id, name).and_then(|()| call.conversation())?,
        _ => {
            history.with_sync(|| history.begin_conversation(&call.lane, name.as_deref(), current.project.as_deref()))?
        }
    };
    let named = name.map(|_| format!(": {}", text::code(&begun.title()))).unwrap_or_default();
    Ok(format!("Began a new conversation{named}. /tasks lists the earlier ones.").into())
}

pub fn resume(call: &Call) -> Result<Response> {
    if call.arguments.is_empty() {
        return offer(call, "Conversations", "/resume");
    }
    let conversation = named(call, call.arguments)?;
    call.store().history.switch_to(&conversation)?;
    Ok(format!("Now in conversation {}{}.", text::code(&conversation.title()), place(&conversation)).into())
}

pub fn rename(call: &Call) -> Result<Response> {
    let (conversation, name) = match call.subcommand() {
        (number, name) if number.strip_prefix('#').is_some_and(|it| it.parse::<u64>().is_ok()) => {
            (named(call, &number)?, name)
        }
        _ => (call.conversation()?, call.arguments),
    };
    ensure!(!name.is_empty(), call.misuse());
    let name = text::excerpt(name, NAME_CHARACTERS);
    call.store().history.rename_conversation(conversation.id, &name)?;
    Ok(format!("Conversation #{} is now called {}.", conversation.id, text::code(&name)).into())
}

pub fn delete(call: &Call) -> Result<Response> {
    if call.arguments.is_empty() {
        return offer(call, "Which conversation should I delete? This cannot be undone.", "/delete");
    }
    let doomed = named(call, call.arguments)?;
    let (lanes, worker) = (call.state.lanes, WorkerId::of(&doomed));
    let is_in_use = lanes.get(&worker).is_some_and(Worker::is_busy);
    ensure!(
        !is_in_use,
        "That conversation is still busy. First use /stop to end its work, and /drop to cancel its waiting messages."
    );
    let release = lanes.agent(&worker).map(|_| Effect::ReleaseAgent(worker.clone()));
    let history = &call.store().history;
    if history.lane(&doomed.lane)?.conversation == Some(doomed.id) {
        history.begin_conversation(&doomed.lane, None, doomed.project.as_deref())?;
    }
    let done = Response::from(format!("Deleted {}.", text::code(&doomed.title())));
    Ok(done.with(release).with([Effect::Delete(Box::new(doomed))]))
}

pub fn export(call: &Call) -> Result<Response> {
    let conversation = if call.arguments.is_empty() { call.conversation()? } else { named(call, call.arguments)? };
    let mut draft = call.store().scratch_file()?;
    call.store().history.export(
        &conversation,
        Format::Markdown,
        &call.store().settings().timezone,
        BufWriter::new(&mut draft),
    )?;
    draft.rewind()?;
    let file = call.store().attach(format!("conversation-{}.md", conversation.id), draft)?;
    Ok(Reply::File(text::code(&conversation.title()), file).into())
}

pub fn context(call: &Call) -> Result<Response> {
    let conversation = call.conversation()?;
    Ok(match (conversation.context_used, conversation.context_size) {
        (Some(used), Some(size @ 1..)) => {
            let (percent, [used, size]) = ((used * 100).div_ceil(size), [used, size].map(text::tokens));
            let bar: String = (0..10).map(|tenth| if tenth * 10 < percent { '▓' } else { '░' }).collect();
            format!("{bar} {percent}% · {used} of {size} tokens\n/compact summarises the conversation to free space.")
                .into()
        }
        (Some(used), _) => format!("The context holds {} tokens.", text::tokens(used)).into(),
        (None, _) => "░░░░░░░░░░ I do not know yet how full the context is. Ask again after my next answer.".into(),
    })
}

/// One of the lane's own conversations. From a private chat, the owner may also name any other by its number.
fn named(call: &Call, wanted: &str) -> Result<Conversation> {
    let any_lane = call.is_private()
        && wanted.starts_with('#')
        && call.spec.command != shared::protocol::commands::Command::Resume;
    call.store().history.find_conversation(Some(&call.lane).filter(|_| !any_lane), wanted)
}

fn offer(call: &Call, title: &str, command: &str) -> Result<Response> {
    let current = call.conversation()?.id;
    let entries = call.store().history.conversations(Some(&call.lane), OFFERED)?.into_iter().map(|conversation| {
        let used = clock::local(conversation.used_at, &call.store().settings().timezone);
        let label = format!("{} · {used}", text::excerpt(&conversation.title(), 32));
        (Picker::label(&label, conversation.id == current), format!("{command} {}", conversation.id))
    });
    Ok(Response::from(Picker::new(title, entries)))
}

pub fn place(conversation: &Conversation) -> String {
    conversation.project.iter().map(|project| format!(", in {}", text::code(&project.to_string_lossy()))).collect()
}
