//! Handing waiting messages to agents.

use anyhow::{Context, Result, ensure};
use shared::base::crash;
use shared::config::lock::Lock;
use shared::config::settings::{Approvals, Profile};
use shared::protocol::commands::{self as table, Command, Parsed};
use shared::protocol::message::{Incoming, Kind, LaneId, Outgoing, Role};
use shared::store::guests;
use shared::store::history::{Conversation, Receipt, ReceiptState, ToolRecord, TurnId};
use shared::store::queue::Unreadable;
use tokio::time::Instant;

use super::attempt::{self, Approach, CANNOT_REPLAY, CRASHED_TOO_OFTEN};
use super::preview::Preview;
use super::{Job, Turn, compose, handover, launch, unheard};
use crate::agent::{Launch, Order, Prompt, Tag};
use crate::approvals::trust::{self, Trust};
use crate::caps::{self, Payer};
use crate::desk::{Desk, Filed};
use crate::lanes::{Room, Waiting};
use crate::{Processor, hold, intake, jobs};

/// Starts every turn for which there is room.
pub fn start_all(p: &mut Processor) -> Result<()> {
    super::outage::probe(p)?;
    loop {
        let (held, settings) = (hold::review(p)?, &p.desk.settings().agent);
        let is_paused = p.closing || (p.lanes.anybody_waits() && Lock::pause(&p.desk.home).is_held());
        let turns = if is_paused { 0 } else { settings.max_parallel.get() };
        let Some((lane, waiting)) = p.lanes.next(Room { turns, shared_folders: settings.parallel_in_folder }, &held)
        else {
            return Ok(());
        };
        start(p, &lane, waiting)?;
    }
}

fn start(p: &mut Processor, lane: &LaneId, waiting: Waiting) -> Result<()> {
    let conversation = p.desk.history.conversation(waiting.conversation)?;
    let conversation = conversation.map_or_else(|| p.desk.history.current_conversation(lane), Ok)?;
    let chosen = p.desk.profile(&conversation);
    let profile = hold::serving(p, &conversation).filter(|_| !waiting.is_probe).unwrap_or_else(|| chosen.clone());
    let trust = trust::of(p, &conversation, &profile)?;
    if let Trust::Unasked(project) = trust {
        return trust::ask(p, &conversation, &waiting, project);
    }
    let Some((filed, receipt)) = claim(p, &waiting)? else { return Ok(()) };
    if profile.name != chosen.name && !waiting.background {
        hold::tell(p, &chosen.name, Some(&profile), &waiting.from, &waiting.message_id)?;
    }
    let (desk, message) = (&p.desk, &filed.message);
    let conversation = handover::to(&desk.history, conversation, &profile)?;
    let tools = receipt.turn.map(|turn| desk.history.tool_calls(turn)).transpose()?.unwrap_or_default();
    let has_session =
        conversation.session.is_some() && handover::knows_up_to(&desk.history, conversation.id)?.is_none();
    let approach = attempt::decide(&receipt, !tools.is_empty(), has_session, &profile);
    let payer = Payer::of(message);
    match approach {
        Approach::GiveUp => return desk.give_up(&filed, CRASHED_TOO_OFTEN),
        Approach::Abandon => return refuse(desk, &filed, CANNOT_REPLAY),
        _ => {}
    }

    let tag = Tag(uuid::Uuid::new_v4().to_string());
    let prepared =
        launch::ensure_agent(p, &conversation, profile.clone(), trust == Trust::Given, &message.from.channel)
            .and_then(|launch| order(&p.desk, &launch, &conversation, message, tag.clone(), approach, &tools));
    let mut order = match prepared {
        Ok(order) => order,
        Err(cause) => {
            tracing::warn!("a turn in {lane} cannot begin: {cause:#}");
            return p.desk.answer(&filed.name, p.desk.failure(&filed, &format!("{cause:#}"))?);
        }
    };
    let mut caught_up_on = Vec::new();
    if let Order::Prompt(prompt) = &mut order
        && profile.has_model()
        && approach == Approach::Fresh
    {
        caught_up_on = jobs::unseen(&p.desk, lane)?;
        prompt.blocks.splice(1..1, compose::sent_meanwhile(&caught_up_on));
        prompt.blocks.splice(1..1, unheard::block(&p.desk.history, conversation.id)?);
    }
    let job = record(&p.desk, &conversation, &profile, Claim { filed, waiting, receipt, tag }, ReceiptState::Running)?;
    crash::point("begun");
    p.lanes.lane(lane).order(order);
    let (preview, folder) = (Preview::new(&p.desk.home, &job, profile.has_model()), p.desk.folder(&conversation));
    let (jobs, began, used_tools) = (vec![job], Instant::now(), !tools.is_empty());
    let turn = Turn {
        jobs,
        conversation: conversation.id,
        folder,
        profile: profile.name,
        began,
        payer,
        usage: None,
        used_tools,
        was_heard: false,
        caught_up_on,
        skills: Vec::new(),
        preview,
        measure_at: None,
        stopping: None,
    };
    p.lanes.begin(lane, turn);
    Ok(())
}

/// Lets a message that has just arrived join the lane's running turn, if it can. If not, it waits as usual.
pub fn steer(p: &mut Processor, lane: &LaneId, waiting: Waiting, receipt: &Receipt) -> Result<()> {
    let state = p.lanes.lane(lane);
    let runs = state.turn.as_ref().is_some_and(|turn| {
        turn.stopping.is_none() && turn.conversation == waiting.conversation // One payer has the whole turn on their bill.
            && turn.payer == waiting.payer
            && !turn.is_background()
    });
    let launch = state.warm.as_ref().map(|warm| warm.agent.launch.clone());
    let Some(launch) = launch.filter(|launch| launch.profile.descriptor().steers) else { return Ok(()) };
    let is_next = state.waiting.len() == 1 && receipt.state == ReceiptState::Waiting;
    let is_text = || p.desk.read(&waiting.place.name).is_ok_and(|it| table::parse(&it.message.message) == Parsed::Text);
    // A message that came too late would run as a turn of its own, under a plan that was approved without it.
    let needs_plan = p.desk.approvals(lane)? == Approvals::Plan;
    if needs_plan || !(runs && is_next && !p.holds.contains_key(&launch.profile.name) && is_text()) {
        return Ok(());
    }
    let Some((filed, receipt)) = claim(p, &waiting)? else { return Ok(()) };
    let (desk, tag) = (&p.desk, Tag(uuid::Uuid::new_v4().to_string()));
    let conversation = desk.history.conversation(waiting.conversation)?.context("a running conversation is gone")?;
    let blocks = match compose::blocks(desk, &launch, &filed.message, Approach::Fresh, &[]) {
        Ok(blocks) => blocks,
        Err(cause) => return refuse(desk, &filed, &format!("{cause:#}")),
    };
    let channel = filed.message.from.channel.clone();
    let prompt = Prompt { tag: tag.clone(), blocks, channel, continues: true, planning: false, steers: true };
    let job =
        record(desk, &conversation, &launch.profile, Claim { filed, waiting, receipt, tag }, ReceiptState::Steered)?;
    let state = p.lanes.lane(lane);
    state.order(Order::Prompt(prompt));
    state.turn.iter_mut().zip([job]).for_each(|(turn, job)| turn.jobs.push(job));
    Ok(())
}

struct Claim {
    filed: Filed,
    waiting: Waiting,
    receipt: Receipt,
    tag: Tag,
}

/// The one way in for a message that is to reach a model. One whose sender is over a limit ends here.
fn claim(p: &mut Processor, waiting: &Waiting) -> Result<Option<(Filed, Receipt)>> {
    let name = &waiting.place.name;
    p.lanes.step_out(name);
    match p.desk.read(name) {
        Ok(filed) if p.desk.claim(name)? => {
            let history = &p.desk.history;
            let known = history.receipt(&filed.message.from, &filed.message.message_id)?;
            let receipt = known.map_or_else(|| history.admit(&filed.message, name, Some(waiting.conversation)), Ok)?;
            let message = &filed.message;
            let is_full = message.role == Role::Guest && !guests::has_room(&waiting.folder, 0);
            // The owner's messages wait for a probe, so the cap on background work must not stop it.
            let payer = if message.is_probe() { Payer::Owner } else { Payer::of(message) };
            let capped = caps::refusal(&p.desk, &payer, &message.from)?;
            let Some(capped) = capped.or(is_full.then(|| guests::NO_ROOM.into())) else {
                return Ok(Some((filed, receipt)));
            };
            // The owner has been told once, and background work would tell them again at every run.
            let refusal = Outgoing { quiet: message.background, ..message.respond(Kind::Error, capped) };
            p.desk.answer(name, refusal).map(|()| None)
        }
        Ok(_) | Err(Unreadable::Gone) => intake::vanished(&p.desk, waiting.clone()).map(|()| None),
        // Somebody is writing to it. The inbox will see it again, or set it aside.
        Err(_) => Ok(None),
    }
}

fn refuse(desk: &Desk, filed: &Filed, reason: &str) -> Result<()> {
    tracing::warn!("{} cannot run: {reason}", filed.name);
    desk.answer(&filed.name, filed.message.respond(Kind::Error, reason))
}

fn order(
    desk: &Desk,
    launch: &Launch,
    conversation: &Conversation,
    message: &Incoming,
    tag: Tag,
    approach: Approach,
    tools: &[ToolRecord],
) -> Result<Order> {
    let agent = launch.profile.descriptor();
    if let Parsed::Command(spec, focus) = table::parse(&message.message)
        && spec.command == Command::Compact
        && !message.background
    {
        ensure!(agent.compacts, "This profile cannot compact its context. /new begins afresh.");
        ensure!(conversation.session.is_some(), "There is nothing to compact yet.");
        return Ok(Order::Compact(tag, focus.to_owned()));
    }
    let mut blocks = compose::blocks(desk, launch, message, approach, tools)?;
    let continues = conversation.answered > 0;
    let is_lost = agent.keeps_session && continues && conversation.session.is_none();
    let known = handover::knows_up_to(&desk.history, conversation.id)?.filter(|_| launch.profile.has_model());
    if let Some(known) = is_lost.then_some(TurnId(0)).or(known) {
        blocks.splice(0..0, compose::recap(desk, conversation, known)?);
    }
    if is_lost && known.is_none() {
        desk.notify(
            message,
            "I could not continue the earlier session, so I began a fresh one with our recent history.",
        )?;
    }
    // The plan of a turn that was cut off may have been approved, but asking again is the safe side.
    let planning = desk.approvals(&conversation.lane)? == Approvals::Plan;
    Ok(Order::Prompt(Prompt { tag, blocks, channel: message.from.channel.clone(), continues, planning, steers: false }))
}

/// Counts the attempt before the agent hears of the message.
fn record(
    desk: &Desk,
    conversation: &Conversation,
    profile: &Profile,
    claim: Claim,
    state: ReceiptState,
) -> Result<Job> {
    let Claim { filed, waiting, receipt, tag } = claim;
    let (history, message) = (&desk.history, &filed.message);
    let write = || {
        let earlier = receipt.turn.map(|turn| history.turn(turn)).transpose()?.flatten().map(|turn| turn.id);
        let begin = || history.begin_turn(conversation.id, &message.from.channel, Some(&message.message));
        let turn = earlier.map_or_else(begin, Ok)?;
        history.update_receipt(&Receipt { state, attempts: receipt.attempts + 1, turn: Some(turn), ..receipt })?;
        Ok(turn)
    };
    // A tool call is synced before it runs. A command, an unknown agent or a steered message can act with no such call.
    let acts_unseen = state == ReceiptState::Steered || !profile.descriptor().reports_tools;
    let record = if acts_unseen { history.with_sync(write) } else { history.without_sync(write) }?;
    Ok(Job { filed, waiting, record, tag })
}
