//! Sorts each new file: a repeat, a command, an answer to a prompt, an edit, or a message for the agent.

use anyhow::Result;
use shared::base::durable;
use shared::config::settings::WhenBusy;
use shared::protocol::commands::{self as table, Command, Parsed};
use shared::protocol::message::{Incoming, Kind, MAX_TEXT_BYTES, Outgoing, Role};
use shared::service::owner;
use shared::store::guests;
use shared::store::history::{Receipt, ReceiptState};
use shared::store::queue::{Arrival, Folder, Place, TooLong};

use crate::caps::Payer;
use crate::desk::{Desk, Filed};
use crate::lanes::Waiting;
use crate::{Processor, commands, hold, jobs, prompts, removal, skills, turn};

pub fn admit_all(p: &mut Processor, arrivals: Vec<Arrival>) -> Result<()> {
    if p.desk.current.refresh() {
        crate::settings_changed(p)?;
    }
    arrivals.into_iter().try_for_each(|arrival| match arrival {
        Arrival::Ready(place) => admit(p, place),
        Arrival::Gone(name) => p.lanes.step_out(&name).map_or(Ok(()), |waiting| vanished(&p.desk, waiting)),
    })
}

/// Somebody has taken a waiting message out of the queue.
pub fn vanished(desk: &Desk, waiting: Waiting) -> Result<()> {
    const REASON: &str = "That message was dropped from the queue before it ran.";
    let error = Outgoing::new(waiting.from, Kind::Error, REASON);
    desk.queue.publish(Outgoing { message_id: waiting.message_id, quiet: waiting.background, ..error })?;
    desk.close(&waiting.place.name, ReceiptState::SetAside, REASON, None)
}

fn admit(p: &mut Processor, place: Place) -> Result<()> {
    // If it has changed since it was seen, the inbox will report it again.
    let Ok(filed) = p.desk.read(&place.name) else { return Ok(()) };
    let message = &filed.message;
    if p.lanes.waiting(&place.name).is_some_and(|(_, waiting)| waiting.message_id == message.message_id) {
        return Ok(());
    }
    p.lanes.step_out(&place.name);
    if p.desk
        .history
        .receipt(&message.from, &message.message_id)?
        .is_some_and(|it| is_repeat(&p.desk, &it, &filed.name))
    {
        tracing::info!("dropped {}, a repeat", filed.name);
        return durable::remove(&p.desk.queue.path(Folder::Incoming, &filed.name));
    }
    if p.desk.roster.bars(message) {
        return at_once(p, &filed, |p| removal::refuse(&p.desk, &filed));
    }
    if message.role == Role::Owner && p.desk.roster.owner_wrote(message) {
        p.desk.history.set_note(removal::KEY, &p.desk.roster)?;
    }
    if message.message.len() > MAX_TEXT_BYTES {
        return at_once(p, &filed, |p| p.desk.give_up(&filed, &TooLong.to_string()));
    }
    if let Some(relay) = message.relay.as_ref().filter(|_| message.role == Role::Owner) {
        return at_once(p, &filed, |p| jobs::relay(&p.desk, &filed, relay));
    }
    if message.edits.is_some() {
        return at_once(p, &filed, |p| edit(p, &filed));
    }
    let command =
        if message.background || !message.files.is_empty() { Parsed::Text } else { table::parse(&message.message) };
    if let Some(answer) = p.prompts.answer_in(message, &place, command == Parsed::Text) {
        return at_once(p, &filed, |p| prompts::answer(p, &filed, answer));
    }
    match command {
        // Compacting needs the agent, and so waits its turn.
        Parsed::Command(spec, _) if spec.command == Command::Compact => line_up(p, filed, place),
        Parsed::Typo(_) if calls_skill(&p.desk, message)? => line_up(p, filed, place),
        Parsed::Command(..) | Parsed::Typo(_) => at_once(p, &filed, |p| commands::run(p, &filed, None)),
        Parsed::Text if message.message.trim().is_empty() && message.files.is_empty() => {
            at_once(p, &filed, |p| p.desk.answer(&filed.name, message.respond(Kind::Error, "That message was empty.")))
        }
        Parsed::Text => line_up(p, filed, place),
    }
}

fn calls_skill(desk: &Desk, message: &Incoming) -> Result<bool> {
    let conversation = desk.history.current_conversation(&message.lane_id())?;
    Ok(skills::called(&skills::find(desk, &conversation, true), &message.message).is_some())
}

fn is_repeat(desk: &Desk, earlier: &Receipt, file: &str) -> bool {
    let still_there = |folder| desk.queue.path(folder, &earlier.file).exists();
    match earlier.state {
        ReceiptState::Answered | ReceiptState::Failed => true,
        ReceiptState::SetAside => earlier.file != file,
        _ => earlier.file != file && (still_there(Folder::Incoming) || still_there(Folder::Processing)),
    }
}

/// Claims a message that never waits in a lane, and has `handle` end it.
fn at_once(p: &mut Processor, filed: &Filed, handle: impl FnOnce(&mut Processor) -> Result<()>) -> Result<()> {
    // What was sent before it may be what it is about.
    turn::start_all(p)?;
    if !p.desk.claim(&filed.name)? {
        return Ok(());
    }
    let history = &p.desk.history;
    let attempts = history.without_sync(|| {
        note_chat(&p.desk, &filed.message)?;
        let receipt = history.admit(&filed.message, &filed.name, None)?;
        history.update_receipt(&Receipt { state: ReceiptState::Running, attempts: receipt.attempts + 1, ..receipt })?;
        Ok(receipt.attempts)
    })?;
    if attempts >= turn::MAX_ATTEMPTS { p.desk.give_up(filed, turn::CRASHED_TOO_OFTEN) } else { handle(p) }
}

fn line_up(p: &mut Processor, filed: Filed, place: Place) -> Result<()> {
    let message = &filed.message;
    if message.role == Role::Guest && p.lanes.waiting_of(&Payer::of(message)) >= guests::MOST_WAITING {
        return at_once(p, &filed, |p| {
            p.desk.answer(&filed.name, message.respond(Kind::Error, guests::TOO_MANY_WAITING))
        });
    }
    let (lane, history) = (message.lane_id(), &p.desk.history);
    let (receipt, conversation) = history.without_sync(|| {
        note_chat(&p.desk, message)?;
        let is_new = history.receipt(&message.from, &message.message_id)?.is_none();
        let current = match message.job.as_ref().filter(|job| job.fresh && is_new && !lane.is_confined()) {
            Some(job) => jobs::begin_conversation(&p.desk, &lane, job)?,
            None => history.current_conversation(&lane)?,
        };
        let receipt = history.admit(message, &filed.name, Some(current.id))?;
        let bound = receipt.conversation.filter(|id| *id != current.id).map(|id| history.conversation(id));
        Ok((receipt, bound.transpose()?.flatten().filter(|it| it.lane == lane).unwrap_or(current)))
    })?;
    let waiting = Waiting {
        place,
        from: message.from.clone(),
        message_id: message.message_id.clone(),
        conversation: conversation.id,
        folder: p.desk.folder(&conversation),
        payer: Payer::of(message),
        background: message.background,
        yields: message.yields(),
        is_probe: message.is_probe(),
        failures: 0,
    };
    p.lanes.line_up(&lane, waiting.clone());
    if message.background {
        let is_routine = message.yields() || message.is_probe();
        return if is_routine { jobs::forget_earlier_beats(p, &lane, &conversation) } else { Ok(()) };
    }
    if !lane.is_confined() {
        jobs::give_way(p)?;
    }
    prompts::close_typed_pickers(p, &message.from)?;
    hold::person_wrote(p);
    if receipt.state == ReceiptState::Waiting {
        p.untold.note(&filed.name);
    }
    match p.desk.when_busy(&lane)? {
        WhenBusy::Queue => Ok(()),
        WhenBusy::Steer => turn::steer(p, &lane, waiting, &receipt),
        WhenBusy::Interrupt if p.lanes.lane(&lane).turn.as_ref().is_some_and(|it| !it.may_be_ended_by(message)) => {
            Ok(())
        }
        WhenBusy::Interrupt => turn::interrupt(p, &lane, turn::Stop::asked("Interrupted by the next message.")),
    }
}

/// Remembers where the lane and the owner can be reached.
fn note_chat(desk: &Desk, message: &Incoming) -> Result<()> {
    let chat = &message.from;
    if desk.roster.bars(message) {
        return Ok(());
    }
    if message.role == Role::Owner && !message.background {
        std::fs::write(owner::activity_path(&desk.home), "")?;
    }
    // A script that names no chat, or says that nobody is there, only writes.
    if message.background || chat.abilities.fleeting || chat.abilities.unattended || chat.chat_id.as_str().is_empty() {
        return Ok(());
    }
    if message.role == Role::Owner && !message.group {
        owner::wrote_in(&desk.history, chat)?;
    }
    jobs::note_lane_of_chat(desk, message)?;
    desk.history.change_lane(&message.lane_id(), |lane| lane.last_chat = Some(chat.clone()))
}

/// Rewords a message that still waits.
fn edit(p: &mut Processor, Filed { name, message: edit }: &Filed) -> Result<()> {
    let receipt = edit.edits.as_ref().map(|id| p.desk.history.receipt(&edit.from, id)).transpose()?.flatten();
    let turn = receipt.as_ref().and_then(|it| it.turn).map(|turn| p.desk.history.turn(turn)).transpose()?.flatten();
    // Chat services also report changes that leave the text alone.
    let unchanged = turn.is_some_and(|turn| turn.prompt.as_ref() == Some(&edit.message));
    let waits = receipt.filter(|it| it.state == ReceiptState::Waiting && p.lanes.waiting(&it.file).is_some());
    let original = waits.and_then(|it| p.desk.read(&it.file).ok()).filter(|it| it.message.sender_id == edit.sender_id);
    let reply = match original {
        Some(mut original) => {
            original.message.message.clone_from(&edit.message);
            p.desk.queue.write(&p.desk.queue.path(Folder::Incoming, &original.name), &original.message)?;
            edit.respond(Kind::Reply, "Changed the waiting message.").quietly()
        }
        None if unchanged => edit.respond(Kind::Reply, "Nothing has changed.").quietly(),
        None => edit
            .respond(Kind::Reply, "That edit came too late, as I had the message already. Send it anew to change it."),
    };
    p.desk.answer(name, reply)
}
