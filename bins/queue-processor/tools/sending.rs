//! The agent's tools for sending something before its turn ends.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use shared::base::handle::open_resolved;
use shared::protocol::message::{Kind, Outgoing, without_prompt_mark};
use shared::store::files;

use super::Caller;
use crate::agent::{Action, Gate};
use crate::{Processor, approvals, deletion, jobs};

pub fn message(p: &mut Processor, caller: &Caller, arguments: Value) -> Result<String> {
    let text = arguments["text"].as_str().filter(|text| !text.trim().is_empty()).context("`text` is empty")?;
    send(p, caller, notice(caller, text))
}

pub fn file(p: &mut Processor, caller: &Caller, arguments: Value) -> Result<String> {
    // The call was gated before, but a link on the way may have changed since.
    let action = super::action("send_file", &arguments, &p.desk.folder(&caller.conversation));
    let path = match (approvals::gate(p, &caller.lane, &action, false), action) {
        (Gate::Deny(reason), _) => bail!(reason),
        (_, Action::Send(path)) => path,
        _ => bail!("`path` is missing"),
    };
    let (given, warm) = (arguments["path"].as_str().unwrap_or_default(), &p.lanes.lane(&caller.lane).warm);
    ensure!(warm.as_ref().is_some_and(|warm| warm.sendable.allows(given, &path)), "that path leads elsewhere now");
    let content = open_resolved(&path).with_context(|| format!("cannot open {}", path.display()))?;
    let about = content.metadata()?;
    ensure!(about.len() > 0, "that file is empty");
    ensure!(about.len() <= files::MAX_BYTES, "that is larger than 100 MB");
    let files = vec![p.desk.queue.attach(path.file_name().unwrap_or_default(), content)?];
    send(p, caller, Outgoing { files, ..notice(caller, arguments["caption"].as_str().unwrap_or_default()) })
}

fn notice(caller: &Caller, text: &str) -> Outgoing {
    Outgoing {
        message_id: caller.about.clone(),
        ..Outgoing::new(caller.chat.clone(), Kind::Notice, without_prompt_mark(text))
    }
}

fn send(p: &Processor, caller: &Caller, notice: Outgoing) -> Result<String> {
    deletion::note_sent_files(&p.desk, caller.conversation.id, &notice)?;
    if caller.lane != caller.for_lane {
        jobs::remember(&p.desk, &notice, None)?;
    }
    p.desk.queue.publish(notice).map(|()| "It is on its way.".into())
}
