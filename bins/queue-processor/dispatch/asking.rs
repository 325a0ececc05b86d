//! Putting requests and pickers to people, and acting on their answers.

use shared::base::clock;
use shared::store::history::Conversation;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use shared::protocol::choices::{Form, Selection};
use shared::protocol::message::{Address, Incoming, Kind, LaneId, MessageId, Outgoing, PromptId};
use tokio::time::Instant;

use super::Dispatcher;
use crate::agent::{Ask, Order, RequestId, Verdict};
use crate::approvals::rules::Rule;
use crate::approvals::trust::Project;
use crate::approvals::{Decision, Questionnaire, Request, Resolution, Scope};
use crate::intake::{self, Intake};
use crate::lanes::{Lane, Turn, Waiting};
use crate::limits::Payer;
use crate::prompts::{Outcome, Posted, Prompt, Purpose, Retraction};
use crate::store::{Claimed, deletion, desk};
use crate::view::Audience;

/// A picker that takes any words would otherwise swallow a message days later.
const WORDS_AWAITED: Duration = Duration::from_secs(120);
/// Files are stamped by a clock that runs up to this much behind.
const CLOCK_TICK: Duration = Duration::from_millis(4);

impl Dispatcher {
    pub(super) fn on_ask(&mut self, lane: &LaneId, id: RequestId, ask: Ask) -> Result<()> {
        let (mode, has_turn) = (self.view().approvals_now(lane)?, self.lanes.turn(lane).is_some());
        let Some(agent) = self.lanes.agent_mut(lane) else { return Ok(()) };
        let request = match ask {
            Ask::Tool { call, routine, suggested } => {
                let scope = Scope::of(agent.launch());
                let (rule, is_routine_work) =
                    (Rule::covering(&call, &scope.folder), scope.is_free(&call.action, routine, mode));
                let rules = if is_routine_work { Vec::new() } else { self.store.history.notes::<Rule>()? };
                let is_free = is_routine_work || rule.is_covered_by(&rules, routine);
                agent.note_asked(&call, is_free);
                if is_free {
                    self.lanes.order(lane, Order::Verdict(id, Verdict::Allow));
                    return Ok(());
                }
                // A guest gets exactly what the owner has seen, and no more.
                let wider = if lane.is_confined() { Vec::new() } else { rule.widened(&suggested, &rules) };
                Request::Tool { id, call: Box::new(call), rule, wider, may_allow_task: has_turn && !lane.is_confined() }
            }
            Ask::Plan(plan) => Request::Plan { id, plan },
            Ask::Questions(questions) => Request::Questions { id, questions: Questionnaire::new(questions) },
        };
        if let Some(Payer::Guest(guest)) = self.lanes.turn(lane).map(Turn::payer)
            && !request.is_for_anyone()
            && !self.guest_requests.admit(guest, Instant::now())
        {
            let reason = "That needs the owner's approval, and they have been asked too often this hour.";
            return self.resolve(lane, request, Resolution::Denied(reason.into()));
        }
        self.put(lane, self.view().audience(lane)?, request)
    }

    /// The lane waits until there is an answer.
    pub(super) fn ask_for_trust(&mut self, lane: &LaneId, waiting: &Waiting, project: Project) -> Result<()> {
        self.lanes.open(lane).await_trust();
        let audience = if waiting.background {
            Audience::of_chat(self.store.owners_chat()?)
        } else {
            Audience { chat: waiting.from.clone(), about: waiting.message_id.clone() }
        };
        self.put(lane, audience, Request::Trust(project))
    }

    /// If the owner has gone on at the desk, the lane waits until they have said where to pick up.
    pub(super) fn offer_to_pick_up(&mut self, message: &Incoming, conversation: &Conversation) -> Result<()> {
        let lane = &conversation.lane;
        let is_claude = self.store.profile(conversation).descriptor().takes_over_sessions;
        if !is_claude || message.from.abilities.unattended || !self.lanes.get(lane).is_some_and(Lane::is_idle) {
            return Ok(());
        }
        let Some(session) = desk::take_news(&self.store, conversation)? else { return Ok(()) };
        self.lanes.open(lane).await_trust();
        let changed = clock::local(session.changed_at, &self.store.settings().timezone);
        let audience = Audience { chat: message.from.clone(), about: message.message_id.clone() };
        self.put(lane, audience, Request::PickUp { conversation: conversation.id, session: session.id, changed })
    }

    /// Shows a request to whoever may answer it, or denies it if nobody can.
    fn put(&mut self, lane: &LaneId, audience: Audience, request: Request) -> Result<()> {
        let Audience { chat, about } = match self.store.owners_last_chat()? {
            _ if !lane.is_confined() || request.is_for_anyone() => audience,
            Some(chat) => {
                let news = "⏳ That needs the owner's approval, so I have asked.";
                self.store.tell_about(audience.chat, &audience.about, news)?;
                Audience::of_chat(chat)
            }
            None => {
                let reason = "That needs the owner's approval, and the owner cannot be reached.";
                return self.resolve(lane, request, Resolution::Denied(reason.into()));
            }
        };
        if chat.abilities.unattended || (chat.abilities.fleeting && about == MessageId::default()) {
            let decision = request.nobody_to_ask();
            let note = self.decide(lane, request, decision)?;
            let cure = "Run `send` on a terminal, or see `allowed_tools` in the settings.";
            return self.store.tell_about(chat, &about, format!("{note}. {cure}"));
        }
        let current = self.store.history.lane(lane)?.conversation;
        let is_followed = about != MessageId::default() && self.lanes.turn(lane).map(Turn::conversation) == current;
        self.open_prompt(Prompt { lane: lane.clone(), about, chat, is_followed, purpose: Purpose::Request(request) })
    }

    /// Ends the claimed message that carries an answer.
    pub(super) fn on_answer(&mut self, claimed: Claimed, id: &PromptId, selection: Selection) -> Result<()> {
        let message = claimed.message().clone();
        match self.prompts.answer(id, selection, &message) {
            Outcome::Refused(reason) => return self.store.refuse(claimed, reason),
            Outcome::Changed => {
                self.show_prompts()?;
                return self.store.reply(claimed, message.respond(Kind::Reply, "Answer with a number.").quietly());
            }
            Outcome::Picked(command) => {
                let chosen = Incoming { message: command, ..message };
                match intake::of_text(&chosen) {
                    Intake::Command(spec, arguments) => {
                        self.run_command(claimed, &chosen, (spec, &arguments), Some(id.clone()))?
                    }
                    _ => self.store.refuse(claimed, "There is no such command. /help lists them.")?,
                }
            }
            Outcome::Decided(lane, request, decision) => {
                tracing::info!("a request in {lane} has been answered");
                let note = self.decide(&lane, *request, decision)?;
                self.store
                    .reply(claimed, Outgoing { prompt_id: Some(id.clone()), ..message.respond(Kind::Reply, note) })?;
                self.allow_settled(&lane)?;
            }
        }
        self.store.history.forget_note::<Posted>(id.as_str())?;
        self.show_prompts()
    }

    /// A new rule, or allowing the whole task, also answers the lane's other requests.
    fn allow_settled(&mut self, lane: &LaneId) -> Result<()> {
        let (rules, allows_all) =
            (self.store.history.notes::<Rule>()?, self.lanes.turn(lane).is_some_and(Turn::allows_all));
        let is_settled = |request: &Request| match request {
            Request::Tool { rule, .. } => allows_all || rule.is_covered_by(&rules, false),
            _ => false,
        };
        for (posted, request) in self.prompts.take_settled(lane, is_settled) {
            let decision = request.allowed_with_another();
            let note = self.decide(lane, request, decision)?;
            posted.map_or(Ok(()), |posted| self.retract(posted, &note, true))?;
        }
        Ok(())
    }

    /// Acts on a decision, keeps it with the lane's turn, and gives the words that take the prompt's place.
    fn decide(&mut self, lane: &LaneId, request: Request, Decision { resolution, note }: Decision) -> Result<String> {
        let record =
            self.lanes.get(lane).and_then(Lane::record).filter(|_| !matches!(resolution, Resolution::Answered(_)));
        self.resolve(lane, request, resolution)?;
        if let (Some(record), history) = (record, &self.store.history) {
            history.without_sync(|| history.add_approval(record, &note))?;
        }
        Ok(note)
    }

    fn resolve(&mut self, lane: &LaneId, request: Request, resolution: Resolution) -> Result<()> {
        let (state, is_denied) = (self.lanes.open(lane), matches!(resolution, Resolution::Denied(_)));
        let id = match request {
            Request::Trust(project) => {
                if !is_denied {
                    project.trust(&self.store.history)?;
                }
                state.settle_trust(Some(project).filter(|_| is_denied));
                return Ok(());
            }
            Request::PickUp { conversation, session, .. } => {
                state.settle_trust(None);
                if !is_denied {
                    desk::pick_up(&self.store, conversation, &session)?;
                    self.release(lane)?;
                }
                return Ok(());
            }
            Request::Tool { id, call, .. } => {
                match (&resolution, state.turn_mut()) {
                    (Resolution::AlwaysAllowed(rules), _) => {
                        rules.iter().try_for_each(|it| it.add_to(&self.store.history))?
                    }
                    (Resolution::AllowedForTask, Some(turn)) => turn.allow_all(),
                    _ => {}
                }
                if let Some(agent) = state.agent_mut() {
                    agent.note_asked(&call, !is_denied);
                }
                id
            }
            Request::Plan { id, .. } | Request::Questions { id, .. } => id,
        };
        let verdict = match resolution {
            Resolution::Allowed | Resolution::AlwaysAllowed(_) | Resolution::AllowedForTask => Verdict::Allow,
            Resolution::Denied(reason) => Verdict::Deny(reason),
            Resolution::Answered(answers) => Verdict::Answers(answers),
        };
        state.order(Order::Verdict(id, verdict));
        Ok(())
    }

    /// Silence denies.
    pub(super) fn expire_prompts(&mut self) -> Result<()> {
        for (posted, Prompt { lane, purpose, .. }) in self.prompts.take_expired(Instant::now()) {
            match purpose {
                Purpose::Picker(_) => self.retract(posted, "This question has expired.", true)?,
                Purpose::Request(request) => {
                    let decision = request.unanswered(self.store.settings().agent.approval_timeout);
                    let note = self.decide(&lane, request, decision)?;
                    self.retract(posted, &note, false)?;
                }
            }
        }
        self.show_prompts()
    }

    pub(super) fn open_prompt(&mut self, prompt: Prompt) -> Result<()> {
        let replaced = self.prompts.open(prompt);
        self.update_prompts(replaced)
    }

    pub(super) fn close_typed_pickers(&mut self, chat: &Address) -> Result<()> {
        let closed = self.prompts.close_typed_pickers(chat);
        self.update_prompts(closed)
    }

    /// Takes back what the lane's agent has asked: one request, or all.
    pub(super) fn withdraw_requests(&mut self, lane: &LaneId, only: Option<&RequestId>) -> Result<()> {
        let withdrawn = self.prompts.withdraw(lane, only);
        self.update_prompts(withdrawn)
    }

    /// The prompts of an earlier processor can no longer be answered.
    pub(super) fn retract_earlier_prompts(&self) -> Result<()> {
        let earlier = self.store.history.notes::<Posted>()?;
        earlier.into_iter().try_for_each(|posted| self.retract(posted, "This prompt ended with a restart.", true))
    }

    /// Takes closed prompts away, and shows those that waited behind them.
    pub(super) fn update_prompts(&mut self, closed: Vec<Retraction>) -> Result<()> {
        for Retraction(posted, note) in closed {
            self.retract(posted, note, true)?;
        }
        self.show_prompts()
    }

    /// Publishing a prompt again under its id updates it in place.
    fn show_prompts(&mut self) -> Result<()> {
        while let Some((posted, prompt)) = self.prompts.next_to_show() {
            let store = &self.store;
            let (form, patience) = match &prompt.purpose {
                Purpose::Picker(picker) => (picker.form(), picker.form().free_answer.then_some(WORDS_AWAITED)),
                Purpose::Request(request) => (request.form(store)?, Some(store.settings().agent.approval_timeout)),
            };
            let blocking = Some(matches!(prompt.purpose, Purpose::Request(_)));
            let conversation = store.history.lane(&prompt.lane)?.conversation;
            let expires = patience.map(|patience| Instant::now() + patience);
            self.prompts.mark_shown(&posted.id, &form, SystemTime::now() - CLOCK_TICK, expires);
            store.history.set_note(posted.id.as_str(), &posted)?;
            let (Form { text, choices, free_answer, files }, Posted { id, chat, about }) = (form, posted);
            let prompt = Outgoing::new(chat, Kind::Prompt, text);
            let prompt =
                Outgoing { prompt_id: Some(id), message_id: about, choices, free_answer, files, blocking, ..prompt };
            if let Some(conversation) = conversation {
                deletion::note_sent_files(store, conversation, &prompt)?;
            }
            store.publish(prompt)?;
        }
        Ok(())
    }

    fn retract(&self, Posted { id, chat, about }: Posted, note: &str, quiet: bool) -> Result<()> {
        // A fleeting chat has no buttons to lose, and has probably gone.
        if !(quiet && chat.abilities.fleeting) {
            let notice = Outgoing::new(chat, Kind::Notice, note);
            self.store.publish(Outgoing { prompt_id: Some(id.clone()), message_id: about, quiet, ..notice })?;
        }
        self.store.history.forget_note::<Posted>(id.as_str())
    }
}
