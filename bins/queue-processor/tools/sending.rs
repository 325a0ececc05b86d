//! The agent's tools for sending something before its turn ends.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Mode, OFlags};
use serde_json::Value;
use shared::files;
use shared::message::{Kind, Outgoing, without_prompt_mark};

use super::Caller;
use crate::agent::{Action, Gate};
use crate::{Processor, approvals, jobs};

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
    let content = open_without_links(&path).with_context(|| format!("cannot open {}", path.display()))?;
    let about = content.metadata()?;
    ensure!(about.is_file() && about.len() > 0, "that is empty, or not a file");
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
    if caller.lane != caller.for_lane {
        jobs::remember(&p.desk, &notice, None)?;
    }
    p.desk.queue.publish(notice).map(|()| "It is on its way.".into())
}

/// Opens a resolved path step by step, so that no link can be slipped in after it was checked.
fn open_without_links(path: &Path) -> std::io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    path.iter()
        .skip(1)
        .try_fold(File::open("/")?, |folder, name| Ok(rustix::fs::openat(&folder, name, flags, Mode::empty())?.into()))
}
