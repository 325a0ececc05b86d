//! `/status` and `/why`.

use crate::worker_id::WorkerId;
use anyhow::Result;
use shared::base::{clock, text};
use shared::store::history::{Receipt, ReceiptState};

use super::{Call, Response, work};
use crate::agent::claude;
use crate::lanes::WarmAgent;

const EXPLAINED: u32 = 5;

pub fn status(call: &Call) -> Result<Response> {
    let (conversation, lanes, turn) = (call.conversation()?, call.state.lanes, call.turn()?);
    let worker = turn.map_or_else(|| WorkerId::of(&conversation), |(id, _)| id.clone());
    let mut doing = match turn.map(|(_, turn)| turn) {
        _ if call.state.prompts.holds_up(&worker) => "Waiting for an answer to a request".to_owned(),
        Some(turn) => format!("Working for {}", clock::span(turn.age())),
        None if lanes.agent(&worker).is_some_and(WarmAgent::works_in_background) => "Working in the background".into(),
        None => "Idle".into(),
    };
    if let waiting @ 1.. = lanes.waiting_in_lane(&call.lane).len() {
        doing += &format!(", {} waiting", text::count(waiting, "message"));
    }
    let (store, settings) = (call.store(), call.store().settings());
    let mut lines = vec![format!("**{doing}**"), format!("Conversation: {}", text::code(&conversation.title()))];
    let profile = store.profile(&conversation);
    lines.extend(call.state.holds.get(&profile.name).map(|hold| format!("⏸ {}", hold.explain(&settings.timezone))));
    if call.is_private() {
        let folder = store.folder(&conversation);
        let (approvals, when_busy) = (store.approvals(&call.lane)?, store.when_busy(&call.lane)?);
        lines.extend(work::elsewhere(call)?);
        lines.push(format!("Folder: {}", text::code(&folder.to_string_lossy())));
        lines.extend((call.lane.name() != "main").then(|| format!("Chat: {}", text::code(call.lane.name()))));
        lines.push(format!("Model: {}", text::literal(&profile.label())));
        lines.push(format!("Approvals: {approvals} · when busy: {when_busy}"));
        lines.push(
            store
                .sandbox_obstacle(&call.lane)
                .map_or("Sandbox: on".into(), |obstacle| format!("Sandbox: off ({obstacle})")),
        );
        lines.extend(store.settings_problem().map(|problem| format!("⚠️ {problem}")));
        let session = conversation.session.filter(|_| profile.runs_claude_code());
        let command = session.and_then(|session| claude::sessions::desk_command(&folder, &session));
        if command.is_some() {
            crate::store::desk::watch(store, conversation.id)?;
        }
        lines.extend(command.map(|command| {
            format!("To continue this conversation in a terminal:\n{}", text::code_block("bash", &command))
        }));
    }
    Ok(lines.join("\n").into())
}

pub fn why(call: &Call) -> Result<Response> {
    let receipts = call.store().history.latest_receipts(&call.lane, EXPLAINED)?;
    let stories = receipts.iter().rev().map(|receipt| story(call, receipt)).collect::<Result<Vec<_>>>()?;
    Ok(if stories.is_empty() {
        "No messages have arrived in this chat yet.".into()
    } else {
        stories.join("\n\n").into()
    })
}

fn story(call: &Call, receipt: &Receipt) -> Result<String> {
    let waiting = call.state.lanes.waiting(&receipt.file);
    let cause = waiting.map(|(worker, waiting)| call.state.explain_wait(worker, waiting)).transpose()?;
    let is_asking = call.state.prompts.asking().iter().any(|worker| Some(worker.conversation) == receipt.conversation);
    let store = call.store();
    let time = |at| clock::local(at, &store.settings().timezone);
    let turn = receipt.turn.map(|turn| store.history.turn(turn)).transpose()?.flatten();
    let prompt = store.peek(&receipt.file).ok().map(|it| it.message).or(turn.as_ref().and_then(|it| it.prompt.clone()));
    let ended = turn.as_ref().and_then(|turn| turn.ended_at).map(|at| format!(" {}", time(at))).unwrap_or_default();
    let mut steps = vec![format!("received {}", time(receipt.received_at))];
    steps.push(match receipt.state {
        _ if cause.is_some() => format!("waiting for {}", cause.unwrap_or_default()),
        ReceiptState::Running | ReceiptState::Steered if is_asking => "waiting for an answer to my question".into(),
        ReceiptState::Running | ReceiptState::Steered => "running".into(),
        ReceiptState::Answered => format!("answered{ended}"),
        ReceiptState::Failed => format!("ended in an error{ended}"),
        ReceiptState::Waiting | ReceiptState::Held | ReceiptState::SetAside => "taken out of the queue".into(),
    });
    steps.extend(receipt.reply_file.iter().map(|file| store.fate_of_reply(file).describe().to_owned()));
    steps.extend(turn.and_then(|turn| turn.usage).map(|usage| text::money(usage.cost)));
    let prompt = prompt.map_or("A message".into(), |prompt| text::code(&text::excerpt(&prompt, 40)));
    Ok(format!("{prompt}\n{}", steps.join(" · ")))
}
