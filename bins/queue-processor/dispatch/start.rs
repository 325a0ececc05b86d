//! Handing waiting messages to agents.

use crate::worker_id::WorkerId;
use anyhow::Result;
use shared::base::crash;
use shared::config::lock::Lock;
use shared::config::settings::Approvals;
use shared::protocol::message::LaneId;
use shared::protocol::message::{Address, Kind, Outgoing, Role};
use shared::store::guests;
use shared::store::history::ReceiptState;
use shared::store::queue::Unreadable;

use super::{Dispatcher, refusal};
use crate::agent::Tag;
use crate::approvals::Trust;
use crate::lanes::attempt::{self, Approach, CANNOT_REPLAY, CRASHED_TOO_OFTEN};
use crate::lanes::{Room, Running, Task, Turn, Waiting};
use crate::limits::{Payer, budgets};
use crate::prepare::compose::{self, Opening};
use crate::prepare::skills;
use crate::store::{Claimed, handover, unseen};

impl Dispatcher {
    /// Starts every turn for which there is room.
    pub(super) fn start_turns(&mut self) -> Result<()> {
        self.review_holds()?;
        loop {
            let (asking, settings) = (self.prompts.asking(), &self.store.settings().agent);
            let room = Room { turns: settings.max_parallel.get(), shared_folders: settings.parallel_in_folder };
            if let Some(worker) = self.lanes.next_to_resume(room, &asking) {
                for answer in self.lanes.turn_mut(&worker).map(Turn::resume).unwrap_or_default() {
                    self.lanes.order(&worker, answer);
                }
                continue;
            }
            let is_paused = self.closing || (self.lanes.anybody_waits() && Lock::pause(&self.store.home).is_held());
            let (room, held) =
                (Room { turns: if is_paused { 0 } else { room.turns }, ..room }, self.view().held_workers()?);
            let Some((worker, waiting)) = self.lanes.next(room, &held, &asking) else { return Ok(()) };
            for asker in &asking {
                if let Some(turn) = self.lanes.turn_mut(asker) {
                    turn.displace();
                }
            }
            self.start(&worker, waiting)?;
        }
    }

    fn start(&mut self, worker: &WorkerId, waiting: Waiting) -> Result<()> {
        let Some(conversation) = self.store.history.conversation(worker.conversation)? else {
            let current = self.store.history.current_conversation(&worker.lane)?;
            self.lanes.remove_waiting(&waiting.place.name);
            let waiting = Waiting { conversation: current.id, folder: self.store.folder(&current), ..waiting };
            self.lanes.line_up(&WorkerId::of(&current), waiting);
            return Ok(());
        };
        let chosen = self.store.profile(&conversation);
        let serving = self.view().serving(&conversation).filter(|_| waiting.task != Task::Probe);
        let profile = serving.unwrap_or_else(|| chosen.clone());
        let is_trusted = match self.view().trust(&conversation, &profile)? {
            Trust::Unasked(project) => return self.ask_for_trust(worker, &waiting, project),
            trust => trust == Trust::Given,
        };
        let Some(claimed) = self.claim_for_model(&waiting)? else { return Ok(()) };
        if let Some(objection) = compose::objection(&waiting.task, &profile) {
            return self.store.refuse(claimed, objection);
        }
        if profile.name != chosen.name && !waiting.background {
            self.tell_of_hold(&chosen.name, Some(&profile.name), (&waiting.from, &waiting.message_id))?;
        }

        let (receipt, history) = (self.store.receipt_of(&claimed, conversation.id)?, &self.store.history);
        let conversation = handover::to(history, conversation, &profile)?;
        let tools = receipt.turn.map(|turn| history.tool_calls(turn)).transpose()?.unwrap_or_default();
        let is_handed_over = handover::knows_up_to(history, conversation.id)?.is_some();
        let has_session = conversation.session.is_some() && !is_handed_over;
        let approach = attempt::approach(&receipt, !tools.is_empty(), has_session, &profile);
        let unseen = match approach {
            Approach::TooManyCrashes => return self.store.set_aside(claimed, CRASHED_TOO_OFTEN, false),
            Approach::UnsafeToReplay => {
                tracing::warn!("{} cannot run: {CANNOT_REPLAY}", claimed.name());
                return self.store.refuse(claimed, CANNOT_REPLAY);
            }
            Approach::Fresh if profile.has_model() && waiting.task == Task::Chat && !claimed.message().alongside => {
                unseen::of_lane(&self.store, &worker.lane)?
            }
            Approach::Fresh | Approach::Retry | Approach::Resume => Vec::new(),
        };

        let (message, tag) = (claimed.message(), Tag::random());
        let opening = Opening { message, conversation: &conversation, approach, tools: &tools, unseen: &unseen };
        let launch = self.ensure_agent(&conversation, profile.clone(), is_trusted, &message.from.channel);
        let order =
            launch.and_then(|launch| compose::order(&self.store, &launch, &opening, &waiting.task, tag.clone()));
        let order = match order {
            Ok(order) => order,
            Err(error) => {
                let reason = refusal(error)?;
                tracing::warn!("a turn in {worker} cannot begin: {reason}");
                return self.store.fail(claimed, &reason);
            }
        };
        if opening.has_lost_session(&profile) && !is_handed_over {
            let news = "I could not continue the earlier session, so I began a fresh one with our recent history.";
            self.store.tell_sender(message, news)?;
        }
        let record = self.store.begin_attempt(&claimed, receipt, conversation.id, ReceiptState::Running, &profile)?;
        crash::point("begun");
        let (running, folder) = (Running { claimed, waiting, record, tag }, self.store.folder(&conversation));
        self.lanes.begin_turn(worker, Turn::new(running, folder, profile, !tools.is_empty(), unseen));
        self.give_first_order(worker, order)
    }

    /// Lets a message join the worker's running turn, if it can. If not, it waits as usual.
    pub(super) fn steer(&mut self, worker: &WorkerId, waiting: Waiting) -> Result<()> {
        let may_join = self.lanes.turn(worker).is_some_and(|turn| turn.may_be_joined_by(&waiting));
        let Some(launch) = self.lanes.agent(worker).filter(|_| may_join).map(|agent| agent.launch().clone()) else {
            return Ok(());
        };
        // A message that came too late would run as a turn of its own, under a plan that was approved without it.
        let needs_plan = self.store.approvals(&worker.lane)? == Approvals::Plan;
        if needs_plan || self.holds.get(&launch.profile.name).is_some() {
            return Ok(());
        }
        // Claude Code expands a skill only at the start of a turn.
        if self.store.peek(&waiting.place.name).is_ok_and(|it| skills::called_in(&launch, &it.message).is_some()) {
            return Ok(());
        }
        let Some(claimed) = self.claim_for_model(&waiting)? else { return Ok(()) };
        let (store, conversation, tag) = (&self.store, waiting.conversation, Tag::random());
        let order = match compose::steering_order(store, &launch, claimed.message(), tag.clone()) {
            Ok(order) => order,
            Err(error) => return store.refuse(claimed, &refusal(error)?),
        };
        let receipt = store.receipt_of(&claimed, conversation)?;
        let record = store.begin_attempt(&claimed, receipt, conversation, ReceiptState::Steered, &launch.profile)?;
        self.lanes.order(worker, order);
        if let Some(turn) = self.lanes.turn_mut(worker) {
            turn.join(Running { claimed, waiting, record, tag });
        }
        Ok(())
    }

    /// The one way in for a message that is to reach a model. One whose sender is over a limit ends here.
    fn claim_for_model(&mut self, waiting: &Waiting) -> Result<Option<Claimed>> {
        let name = &waiting.place.name;
        self.lanes.remove_waiting(name);
        let claimed = match self.store.peek(name) {
            Ok(message) => self.store.claim(name, message)?,
            Err(Unreadable::Gone) => None,
            // Somebody is writing to it. The inbox will see it again, or set it aside.
            Err(_) => return Ok(None),
        };
        let Some(claimed) = claimed else { return self.vanished(waiting).map(|()| None) };
        let message = claimed.message();
        let is_full = message.role == Role::Guest && !guests::has_room(&waiting.folder, 0);
        // The owner's messages wait for a probe, so the cap on background work must not stop it.
        let payer = if waiting.task == Task::Probe { Payer::Owner } else { Payer::of(message) };
        let Some(reason) =
            self.reached_cap(&message.lane_id(), &payer, &message.from)?.or(is_full.then(|| guests::NO_ROOM.into()))
        else {
            return Ok(Some(claimed));
        };
        // The owner has been told once, and background work would tell them again at every run.
        let error = Outgoing { quiet: message.background, ..message.respond(Kind::Error, reason) };
        self.store.reply(claimed, error).map(|()| None)
    }

    /// The words for `chat`, if the payer may spend no more today. The owner hears of each cap once.
    pub(super) fn reached_cap(&self, lane: &LaneId, payer: &Payer, chat: &Address) -> Result<Option<String>> {
        let Some(reached) = budgets::check(&self.store, payer, lane)? else { return Ok(None) };
        if reached.is_news {
            let owner = self.store.owners_chat()?;
            if *payer != Payer::Owner || !(owner.is_same_chat(chat) || chat.abilities.fleeting) {
                self.store.tell(owner, format!("💸 {}", reached.words_for(&Payer::Owner)))?;
            }
            reached.record(&self.store)?;
        }
        Ok(Some(reached.words_for(payer)))
    }
}
