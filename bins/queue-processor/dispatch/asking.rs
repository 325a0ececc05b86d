//! Putting requests to people, and acting on their answers.

use crate::worker_id::WorkerId;
use shared::base::clock;
use shared::store::history::Conversation;

use anyhow::Result;
use shared::protocol::choices::Selection;
use shared::protocol::message::{Incoming, Kind, MessageId, Outgoing, PromptId};
use tokio::time::Instant;

use super::Dispatcher;
use crate::agent::{Ask, Order, RequestId, Verdict};
use crate::approvals::rules::Rule;
use crate::approvals::trust::Project;
use crate::approvals::{Decision, Questionnaire, Request, Resolution, Scope};
use crate::intake::{self, Intake};
use crate::lanes::{Turn, Waiting, Worker};
use crate::limits::Payer;
use crate::prompts::{Closed, Outcome, Posting, Prompt, Purpose, Recorded};
use crate::store::{Claimed, desk};
use crate::view::Audience;

impl Dispatcher {
    pub(super) fn on_ask(&mut self, worker: &WorkerId, id: RequestId, ask: Ask) -> Result<()> {
        let (mode, has_turn) = (self.view().approvals_now(worker)?, self.lanes.turn(worker).is_some());
        let (rules, is_scheduled) =
            (self.view().rules(worker)?, self.lanes.turn(worker).and_then(Turn::schedule).is_some());
        let Some(agent) = self.lanes.agent_mut(worker) else { return Ok(()) };
        let request = match ask {
            Ask::Tool { call, routine, suggested } => {
                let scope = Scope::of(agent.launch());
                let (rule, is_routine_work) =
                    (Rule::covering(&call, &scope.folder), scope.is_free(&call.action, routine, mode));
                let is_free = is_routine_work || rule.is_covered_by(&rules, routine);
                agent.note_asked(&call, is_free);
                if is_free {
                    self.lanes.order(worker, Order::Verdict(id, Verdict::Allow));
                    return Ok(());
                }
                // A guest gets exactly what the owner has seen, and no more.
                let wider = if worker.is_confined() { Vec::new() } else { rule.widened(&suggested, &rules) };
                Request::Tool {
                    id,
                    call: Box::new(call),
                    rule,
                    wider,
                    is_scheduled,
                    may_allow_task: has_turn && !worker.is_confined(),
                }
            }
            Ask::Plan(plan) => Request::Plan { id, plan },
            Ask::Questions(questions) => Request::Questions { id, questions: Questionnaire::new(questions) },
        };
        if let Some(Payer::Guest(guest)) = self.lanes.turn(worker).map(Turn::payer)
            && !request.is_for_anyone()
            && !self.guest_requests.admit(guest, Instant::now())
        {
            let reason = "That needs the owner's approval, and they have been asked too often this hour.";
            return self.resolve(worker, request, Resolution::Denied(reason.into()));
        }
        self.put(worker, self.view().audience(worker)?, request)
    }

    /// The worker waits until there is an answer.
    pub(super) fn ask_for_trust(&mut self, worker: &WorkerId, waiting: &Waiting, project: Project) -> Result<()> {
        self.lanes.open(worker).await_owner();
        let audience = if waiting.background {
            Audience::of_chat(self.store.owners_chat()?)
        } else {
            Audience { chat: waiting.from.clone(), about: waiting.message_id.clone() }
        };
        self.put(worker, audience, Request::Trust(project))
    }

    /// If the owner has gone on at the desk, the worker waits until they have said where to pick up.
    pub(super) fn offer_to_pick_up(&mut self, message: &Incoming, conversation: &Conversation) -> Result<()> {
        let worker = &WorkerId::of(conversation);
        let is_claude = self.store.profile(conversation).descriptor().takes_over_sessions;
        if !is_claude || message.from.abilities.unattended || !self.lanes.get(worker).is_some_and(Worker::is_idle) {
            return Ok(());
        }
        let Some(session) = desk::take_news(&self.store, conversation)? else { return Ok(()) };
        self.lanes.open(worker).await_owner();
        let changed = clock::local(session.changed_at, &self.store.settings().timezone);
        let audience = Audience { chat: message.from.clone(), about: message.message_id.clone() };
        self.put(worker, audience, Request::PickUp { conversation: conversation.id, session: session.id, changed })
    }

    /// Shows a request to whoever may answer it, or denies it if nobody can.
    fn put(&mut self, worker: &WorkerId, audience: Audience, request: Request) -> Result<()> {
        let Audience { chat, about } = match self.store.owners_last_chat()? {
            _ if !worker.is_confined() || request.is_for_anyone() => audience,
            Some(chat) => {
                let news = "⏳ That needs the owner's approval, so I have asked.";
                self.store.tell_about(audience.chat, &audience.about, news)?;
                Audience::of_chat(chat)
            }
            None => {
                let reason = "That needs the owner's approval, and the owner cannot be reached.";
                return self.resolve(worker, request, Resolution::Denied(reason.into()));
            }
        };
        if chat.abilities.unattended || (chat.abilities.fleeting && about == MessageId::default()) {
            let decision = request.nobody_to_ask();
            let note = self.decide(worker, request, decision)?;
            let cure = "To be asked, run `tinyclaw send` in a terminal. To allow it without asking, add it to \
                `allowed_tools` in the settings.";
            return self.store.tell_about(chat, &about, format!("{note}. {cure}"));
        }
        let is_current = self.store.history.lane(&worker.lane)?.conversation == Some(worker.conversation);
        let is_followed = is_current && (about != MessageId::default() || request.is_for_anyone());
        let prompt = Prompt { worker: worker.clone(), purpose: Purpose::Request(request) };
        self.open_prompt(prompt, Posting::new(chat, about, is_followed))
    }

    /// The owner has written this, so their open requests are shown in its chat.
    pub(super) fn show_requests_to(&mut self, message: &Incoming) -> Result<()> {
        self.prompts.follow_owner(&message.from, &message.message_id);
        self.show_prompts()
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
            Outcome::Picked(command, lane) => {
                let chosen = Incoming { message: command, agent: lane.agent().map(str::to_owned), ..message };
                match intake::of_text(&chosen) {
                    Intake::Command(spec, arguments) => {
                        self.run_command(claimed, &chosen, (spec, &arguments), Some(id.clone()))?
                    }
                    _ => self.store.refuse(claimed, "There is no such command. /help lists them.")?,
                }
                if !self.prompts.has(id) {
                    self.store.history.forget_note::<Recorded>(id.as_str())?;
                }
            }
            Outcome::Decided(closed, decision) => {
                let Closed { prompt: Prompt { worker, purpose: Purpose::Request(request) }, shown_in } = *closed else {
                    return self.store.refuse(claimed, "That question is no longer open.");
                };
                tracing::info!("a request in {worker} has been answered");
                let note = self.decide(&worker, request, decision)?;
                let (here, copies): (Vec<_>, _) =
                    shown_in.into_iter().partition(|it| it.chat.is_same_chat(&message.from));
                let prompt_id = here.into_iter().next().map(|posted| posted.id);
                let reply = message.respond(Kind::Reply, format!("{note}{}", self.delay_of(&worker)?));
                self.store.reply(
                    claimed,
                    Outgoing { prompt_id: prompt_id.clone(), agent: worker.lane.agent().map(str::to_owned), ..reply },
                )?;
                prompt_id.map_or(Ok(()), |id| self.store.history.forget_note::<Recorded>(id.as_str()))?;
                copies.into_iter().try_for_each(|posted| self.retract(posted, &note, true))?;
                self.allow_settled(&worker)?;
            }
        }
        self.show_prompts()
    }

    /// Words on why an answered turn cannot go on at once, if it cannot.
    fn delay_of(&self, worker: &WorkerId) -> Result<String> {
        let displaced = self.lanes.turn(worker).filter(|turn| turn.is_displaced() && !turn.is_alongside());
        match displaced.and_then(|turn| self.lanes.holder_of(turn.folder(), worker, &self.prompts.asking())) {
            Some(holder)
                if !worker.is_confined() && !self.store.settings().agent_of(&worker.lane).parallel_in_folder =>
            {
                Ok(format!(
                    "\nI will continue after {}, which works in the same folder.",
                    self.view().describe(holder)?
                ))
            }
            _ => Ok(String::new()),
        }
    }

    /// A new rule, or allowing the whole task, also answers the worker's other requests.
    fn allow_settled(&mut self, worker: &WorkerId) -> Result<()> {
        let (rules, allows_all) = (self.view().rules(worker)?, self.lanes.turn(worker).is_some_and(Turn::allows_all));
        let is_settled = |request: &Request| match request {
            Request::Tool { rule, .. } => allows_all || rule.is_covered_by(&rules, false),
            _ => false,
        };
        for closed in self.prompts.take_settled(worker, is_settled) {
            self.close_unanswered(closed, Request::allowed_with_another, true)?;
        }
        Ok(())
    }

    /// Decides a request that nobody has answered itself, and says so wherever it is shown. Only its first chat may ring.
    fn close_unanswered(&mut self, closed: Closed, decide: impl Fn(&Request) -> Decision, quiet: bool) -> Result<()> {
        let (note, quiet) = match closed.prompt.purpose {
            Purpose::Picker(_) => ("This question has expired.".to_owned(), true),
            Purpose::Request(request) => {
                let decision = decide(&request);
                (self.decide(&closed.prompt.worker, request, decision)?, quiet)
            }
        };
        closed
            .shown_in
            .into_iter()
            .enumerate()
            .try_for_each(|(index, posted)| self.retract(posted, &note, quiet || index > 0))
    }

    /// Acts on a decision, keeps it with the worker's turn, and gives the words that take the prompt's place.
    fn decide(
        &mut self,
        worker: &WorkerId,
        request: Request,
        Decision { resolution, note }: Decision,
    ) -> Result<String> {
        let record =
            self.lanes.get(worker).and_then(Worker::record).filter(|_| !matches!(resolution, Resolution::Answered(_)));
        self.resolve(worker, request, resolution)?;
        if let (Some(record), history) = (record, &self.store.history) {
            history.without_sync(|| history.add_approval(record, &note))?;
        }
        Ok(note)
    }

    fn resolve(&mut self, worker: &WorkerId, request: Request, resolution: Resolution) -> Result<()> {
        let (state, is_denied) = (self.lanes.open(worker), matches!(resolution, Resolution::Denied(_)));
        let id = match request {
            Request::Trust(project) => {
                if !is_denied {
                    project.trust(&self.store.history)?;
                }
                state.settle(Some(project).filter(|_| is_denied));
                return Ok(());
            }
            Request::PickUp { conversation, session, .. } => {
                state.settle(None);
                if !is_denied {
                    desk::pick_up(&self.store, conversation, &session)?;
                    self.release(worker)?;
                }
                return Ok(());
            }
            Request::Tool { id, call, .. } => {
                match (&resolution, state.turn_mut()) {
                    (Resolution::AlwaysAllowed(rules), _) => {
                        rules.iter().try_for_each(|it| it.add_to(&self.store.history))?
                    }
                    (Resolution::AllowedForSchedule(rule), Some(turn)) => {
                        turn.allow(rule.clone());
                        turn.schedule()
                            .map_or(Ok(()), |(name, run)| self.store.schedules().allow(name, &run.message, rule))?;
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
            Resolution::Allowed
            | Resolution::AlwaysAllowed(_)
            | Resolution::AllowedForSchedule(_)
            | Resolution::AllowedForTask => Verdict::Allow,
            Resolution::Denied(reason) => Verdict::Deny(reason),
            Resolution::Answered(answers) => Verdict::Answers(answers),
        };
        let answer = Order::Verdict(id, verdict);
        let due_now = match state.turn_mut() {
            Some(turn) => turn.defer(answer),
            None => Some(answer),
        };
        if let Some(answer) = due_now {
            state.order(answer);
        }
        Ok(())
    }

    /// Silence denies.
    pub(super) fn expire_prompts(&mut self) -> Result<()> {
        for closed in self.prompts.take_expired(Instant::now()) {
            let waited = self.store.settings().agent_of(&closed.prompt.worker.lane).approval_timeout;
            self.close_unanswered(closed, |request| request.unanswered(waited), false)?;
        }
        self.show_prompts()
    }
}
