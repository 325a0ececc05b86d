//! New files in `incoming/`: each is dealt with at once, or lined up in its lane.

use crate::lanes::Worker;
use crate::routing;
use crate::worker_id::WorkerId;
use anyhow::Result;
use shared::config::settings::WhenBusy;
use shared::protocol::commands::Spec;
use shared::protocol::message::{Incoming, Kind, LaneId, MessageId, Outgoing, Relay, Role, without_prompt_mark};
use shared::service::owner;
use shared::store::guests;
use shared::store::history::{Conversation, ReceiptState};
use shared::store::queue::{Arrival, Place, TooLong};

use super::Dispatcher;
use crate::intake::{self, Intake};
use crate::lanes::attempt::{CRASHED_TOO_OFTEN, MAX_ATTEMPTS};
use crate::lanes::{Stop, Task, Waiting};
use crate::limits::Payer;
use crate::prepare::skills;
use crate::store::{Claimed, unseen};

impl Dispatcher {
    pub(super) fn on_arrivals(&mut self, arrivals: Vec<Arrival>) -> Result<()> {
        if self.store.settings_were_edited() {
            self.on_settings_changed()?;
        }
        for arrival in arrivals {
            match arrival {
                Arrival::Ready(place) => self.admit(place)?,
                Arrival::Gone(name) => {
                    self.backlog.forget(&name);
                    self.lanes.remove_waiting(&name).map_or(Ok(()), |waiting| self.vanished(&waiting))?;
                }
            }
        }
        Ok(())
    }

    /// Somebody has taken a waiting message out of the queue.
    pub(super) fn vanished(&self, waiting: &Waiting) -> Result<()> {
        let error =
            Outgoing::new(waiting.from.clone(), Kind::Error, "That message was dropped from the queue before it ran.");
        let error = Outgoing { message_id: waiting.message_id.clone(), quiet: waiting.background, ..error };
        self.store.end_vanished(&waiting.place.name, error)
    }

    pub(super) fn admit(&mut self, place: Place) -> Result<()> {
        let name = place.name.clone();
        // If it has changed since it was seen, the inbox will report it again.
        let Ok(message) = self.store.peek(&name) else { return Ok(()) };
        if self.lanes.waiting(&name).is_some_and(|(_, waiting)| waiting.message_id == message.message_id) {
            return Ok(());
        }
        self.lanes.remove_waiting(&name);
        if self.store.drop_if_repeat(&name, &message)? {
            return Ok(());
        }
        if self.store.roster().bars(&message) {
            return self.claim_without_waiting(&name, message)?.map_or(Ok(()), |claimed| self.refuse_removed(claimed));
        }
        self.store.note_owner(&message)?;
        if self.stop_if_old(&place, &message)? {
            return Ok(());
        }
        let Some(message) = self.route(&name, message)? else { return Ok(()) };
        let intake = intake::classify(&message, place.written, &self.prompts);
        let is_owner_here =
            !(message.lane_id().is_confined() || message.background || message.from.abilities.unattended);
        if is_owner_here
            && matches!(intake, Intake::Agent(_) | Intake::Command(..))
            && !message.from.chat_id.as_str().is_empty()
        {
            self.show_requests_to(&message)?;
        }
        match intake {
            Intake::Agent(task) => self.line_up(place, message, task),
            Intake::Typo(_) if self.calls_skill(&message)? => self.line_up(place, message, Task::Chat),
            other => {
                self.claim_without_waiting(&name, message)?.map_or(Ok(()), |claimed| self.end_at_once(claimed, other))
            }
        }
    }

    /// Settles which agent the message is for. `None` if there is no such agent, and the message has been refused.
    fn route(&mut self, name: &str, message: Incoming) -> Result<Option<Incoming>> {
        let switched_to = self.store.switched_to(&message)?;
        let addressed = routing::addressed(&message, self.store.settings(), switched_to.as_deref());
        let lane = addressed.as_ref().unwrap_or(&message).lane_id();
        if let Some(Err(unknown)) = lane.agent().map(|agent| self.store.settings().named_agent(agent)) {
            let was_switched = switched_to.as_deref() == lane.agent();
            if was_switched {
                self.store.switch_chat(&message, None)?;
            }
            let advice = if was_switched { " This chat is back with the main agent, so send that again." } else { "" };
            let claimed = self.claim_without_waiting(name, Incoming { agent: None, ..message })?;
            return claimed
                .map_or(Ok(()), |claimed| self.store.refuse(claimed, &format!("{unknown}{advice}")))
                .map(|()| None);
        }
        match addressed {
            Some(addressed) => self.store.hand_to_agent(name, addressed).map(Some),
            None if lane.agent().is_some() && !message.files.is_empty() => {
                self.store.hand_to_agent(name, message).map(Some)
            }
            None => Ok(Some(message)),
        }
    }

    fn calls_skill(&self, message: &Incoming) -> Result<bool> {
        let conversation = self.store.history.current_conversation(&message.lane_id())?;
        Ok(skills::called(&skills::find(&self.store, &conversation, true), &message.message).is_some())
    }

    /// Claims a message that never waits in a lane. `None` if it has gone, or has been given up on.
    pub(super) fn claim_without_waiting(&mut self, name: &str, message: Incoming) -> Result<Option<Claimed>> {
        // Earlier messages start first, so that `/stop` finds their turn.
        self.start_turns()?;
        let Some(claimed) = self.store.claim(name, message)? else { return Ok(None) };
        if self.store.admit_at_once(&claimed)? >= MAX_ATTEMPTS {
            self.store.set_aside(claimed, CRASHED_TOO_OFTEN, false)?;
            return Ok(None);
        }
        Ok(Some(claimed))
    }

    fn end_at_once(&mut self, claimed: Claimed, intake: Intake) -> Result<()> {
        match intake {
            Intake::Command(spec, arguments) => {
                let message = claimed.message().clone();
                self.run_command(claimed, &message, (spec, &arguments), None)
            }
            Intake::Typo(near) => self.refuse_typo(claimed, near),
            Intake::Answer(prompt, selection) => self.on_answer(claimed, &prompt, selection),
            Intake::Edit(earlier) => self.edit(claimed, &earlier),
            Intake::Relay(relay) => self.relay(claimed, relay),
            Intake::TooLong => self.store.set_aside(claimed, &TooLong.to_string(), false),
            Intake::Empty | Intake::Agent(_) => self.store.refuse(claimed, "That message was empty."),
        }
    }

    fn refuse_typo(&mut self, claimed: Claimed, near: &Spec) -> Result<()> {
        self.close_typed_pickers(&claimed.message().from)?;
        self.store
            .refuse(claimed, &format!("There is no such command. Did you mean /{}? /help lists them.", near.name()))
    }

    pub(super) fn line_up(&mut self, place: Place, message: Incoming, task: Task) -> Result<()> {
        if message.role == Role::Guest && self.lanes.waiting_of(&Payer::of(&message)) >= guests::MOST_WAITING {
            let claimed = self.claim_without_waiting(&place.name, message)?;
            return claimed.map_or(Ok(()), |claimed| self.store.refuse(claimed, guests::TOO_MANY_WAITING));
        }
        let (receipt, conversation) = self.store.admit_to_lane(&place.name, &message)?;
        let mut waiting = Waiting::new(place, &message, task, conversation.id, self.store.folder(&conversation));
        let (worker, lane) = (WorkerId::of(&conversation), conversation.lane.clone());
        waiting.is_alongside |= lane.agent().is_some() && self.store.settings().agent_of(&lane).parallel_in_folder;
        self.lanes.line_up(&worker, waiting.clone());
        if message.background {
            let is_routine = message.yields() || message.is_probe();
            return if is_routine { self.forget_earlier_runs(&lane, &conversation) } else { Ok(()) };
        }
        if !lane.is_confined() {
            for heartbeat in self.lanes.running(|running| running.background && running.yields()) {
                self.interrupt(&heartbeat, Stop::asked("It was stopped so that a person could be answered first."))?;
            }
        }
        self.close_typed_pickers(&message.from)?;
        self.offer_to_pick_up(&message, &conversation)?;
        self.holds.person_wrote(self.store.settings());
        let is_new = receipt.state == ReceiptState::Waiting;
        if is_new {
            self.lanes.announce_wait(&waiting.place.name, tokio::time::Instant::now());
        }
        let may_interrupt = self.lanes.turn(&worker).is_some_and(|turn| turn.may_be_ended_by(&message));
        match self.store.when_busy(&lane)? {
            WhenBusy::Steer if is_new && !message.plan && self.lanes.waiting_in(&worker).count() == 1 => {
                self.steer(&worker, waiting)
            }
            WhenBusy::Interrupt if may_interrupt => {
                self.interrupt(&worker, Stop::asked("Interrupted by the next message."))
            }
            WhenBusy::Queue | WhenBusy::Steer | WhenBusy::Interrupt => Ok(()),
        }
    }

    /// A heartbeat every few minutes would fill the disk with conversations that nobody reads, so only the latest stays.
    fn forget_earlier_runs(&mut self, lane: &LaneId, latest: &Conversation) -> Result<()> {
        if self.lanes.of_lane(lane).any(|(_, worker)| worker.turn().is_some()) {
            return Ok(());
        }
        for earlier in self.store.history.conversations(Some(lane), 10)?.iter().filter(|it| it.id < latest.id) {
            if !self.lanes.get(&WorkerId::of(earlier)).is_some_and(Worker::is_busy) {
                self.delete_conversation(earlier)?;
            }
        }
        Ok(())
    }

    /// Delivers the message's own text, with no model call.
    fn relay(&self, claimed: Claimed, Relay { to, footer, mut offers, reminder, lane }: Relay) -> Result<()> {
        let to = to.filter(|to| !owner::is_silent(&self.store.home, to));
        let (message, to) = (claimed.message(), to.map_or_else(|| self.store.owners_chat(), Ok)?);
        let agent = message.lane_id().agent().map(str::to_owned);
        let words = Outgoing { agent, ..Outgoing::new(to, Kind::Reply, without_prompt_mark(&message.message)) };
        unseen::remember(&self.store, &words, lane)?;
        if let Some(reminder) = reminder {
            offers = crate::store::reminders::record(&self.store, &words.to, &reminder)?;
        }
        // No `send` waits for this id, so it is cleared, and the next one prints the text.
        let message_id = if words.to.abilities.fleeting { MessageId::default() } else { message.message_id.clone() };
        let reply = Outgoing { message_id, files: message.files.clone(), footer, offers, ..words };
        self.store.reply(claimed, reply)
    }

    /// Rewords a message that still waits.
    fn edit(&mut self, claimed: Claimed, earlier: &MessageId) -> Result<()> {
        let (edit, history) = (claimed.message(), &self.store.history);
        let receipt = history.receipt(&edit.from, earlier)?;
        let turn = receipt.as_ref().and_then(|it| it.turn).map(|turn| history.turn(turn)).transpose()?.flatten();
        // Chat services also report changes that leave the text alone, such as a reaction, and to commands.
        let was_command = receipt.as_ref().is_some_and(|receipt| receipt.conversation.is_none());
        let is_unchanged = turn.map_or(was_command, |turn| turn.prompt.as_ref() == Some(&edit.message));
        let file = receipt.filter(|it| it.state == ReceiptState::Waiting).map(|receipt| receipt.file);
        let waiting = file.and_then(|file| Some(self.lanes.waiting(&file)?.1.clone()));
        let original = waiting.and_then(|waiting| Some((self.store.peek(&waiting.place.name).ok()?, waiting)));
        let reply = match original.filter(|(original, _)| original.sender_id == edit.sender_id) {
            Some((original, waiting)) => {
                let reworded = Incoming { message: edit.message.clone(), ..original };
                self.store.rewrite_waiting(&waiting.place.name, &reworded)?;
                let task = match intake::of_text(&reworded) {
                    Intake::Agent(task) => task,
                    _ => Task::Chat,
                };
                self.lanes.line_up(
                    &WorkerId { lane: reworded.lane_id(), conversation: waiting.conversation },
                    Waiting { task, ..waiting },
                );
                edit.respond(Kind::Reply, "I will use the edited message.").quietly()
            }
            None if is_unchanged => edit.respond(Kind::Reply, "Nothing has changed.").quietly(),
            None => edit.respond(
                Kind::Reply,
                "That edit came too late, as I had already started on the message. Send the new wording as a new \
                 message.",
            ),
        };
        self.store.reply(claimed, reply)
    }
}
