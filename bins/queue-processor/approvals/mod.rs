//! Only the owner is in charge: what an agent may do unasked, and how it asks for the rest.

mod policy;
mod questions;
pub mod rules;
pub mod sendable;
pub mod trust;
pub mod wording;

use anyhow::Result;
use shared::base::{clock, text};
use shared::config::settings::Approvals;
use shared::protocol::message::{Address, Incoming, LaneId, MessageId, PROMPT_MARK, Role};

use self::policy::Scope;
use self::questions::Questionnaire;
use self::rules::Rule;
use self::trust::Project;
use crate::agent::{Action, Ask, Gate, Launch, Order, RequestId, ToolCall, Verdict};
use crate::caps::Payer;
use crate::desk::Desk;
use crate::prompts::{self, Answer, Outcome, Prompt, Purpose, View};
use crate::{Processor, jobs};

/// Something that waits for a person.
pub enum Request {
    Tool { id: RequestId, call: Box<ToolCall>, rule: Rule },
    Plan { id: RequestId, plan: String },
    Questions { id: RequestId, form: Questionnaire },
    Trust(Project),
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Allow,
    Always,
    Deny,
}

impl Choice {
    fn label(self) -> String {
        match self {
            Self::Allow => "Allow",
            Self::Always => "Always allow",
            Self::Deny => "Deny",
        }
        .into()
    }
}

impl Request {
    pub fn agents_id(&self) -> Option<&RequestId> {
        match self {
            Self::Tool { id, .. } | Self::Plan { id, .. } | Self::Questions { id, .. } => Some(id),
            Self::Trust(_) => None,
        }
    }

    /// A question grants nothing, so whoever is in the conversation may answer it.
    pub fn is_for_anyone(&self) -> bool {
        matches!(self, Self::Questions { .. })
    }

    fn choices(&self) -> &'static [Choice] {
        match self {
            Self::Tool { .. } => &[Choice::Allow, Choice::Always, Choice::Deny],
            _ => &[Choice::Allow, Choice::Deny],
        }
    }

    fn subject(&self) -> String {
        match self {
            Self::Tool { call, .. } => wording::summary(call),
            Self::Plan { .. } => "the plan".into(),
            Self::Questions { .. } => "the question".into(),
            Self::Trust(project) => format!("the settings of {}", text::code(&project.folder.to_string_lossy())),
        }
    }

    pub fn view(&self, desk: &Desk) -> Result<View> {
        let (body, files) = match self {
            Self::Questions { form, .. } => return Ok(form.view()),
            Self::Tool { call, rule, .. } => wording::request(desk, call, rule)?,
            Self::Plan { plan, .. } => {
                (format!("**Carry out this plan?**\n\n{}", plan.replace(PROMPT_MARK, "")), Vec::new())
            }
            Self::Trust(project) => (project.question(), Vec::new()),
        };
        let choices = self.choices().iter().map(|choice| choice.label()).collect();
        Ok(View { text: format!("{PROMPT_MARK} {body}"), choices, free_answer: false, files })
    }
}

fn scope(p: &mut Processor, lane: &LaneId) -> Option<Scope> {
    p.lanes.lane(lane).warm.as_ref().map(|warm| Scope::of(&warm.agent.launch))
}

/// The check that every tool call passes first, in every mode.
pub fn gate(p: &mut Processor, lane: &LaneId, action: &Action, planning: bool) -> Gate {
    scope(p, lane).map_or_else(|| Gate::Deny("The agent has ended.".into()), |scope| scope.gate(action, planning))
}

/// Whether a file may be put before the agent as its instructions.
pub fn may_load(launch: &Launch, file: &std::path::Path) -> bool {
    Scope::of(launch).gate(&Action::Read(file.to_owned()), false) == Gate::Pass
}

pub struct Audience {
    pub chat: Address,
    pub about: MessageId,
}

/// Who follows what the lane's agent is doing.
pub fn audience(p: &mut Processor, lane: &LaneId) -> Result<Audience> {
    let message = p.lanes.lane(lane).turn.as_ref().and_then(|turn| turn.jobs.last()).map(|job| &job.filed.message);
    let chat = match message {
        Some(message) if !message.background => {
            return Ok(Audience { chat: message.from.clone(), about: message.message_id.clone() });
        }
        Some(_) => None,
        None => {
            let role = if lane.is_confined() { Role::Guest } else { Role::Owner };
            p.desk.history.lane(lane)?.last_chat.filter(|chat| !p.desk.roster.bars_chat(chat, role))
        }
    };
    Ok(Audience { chat: chat.map_or_else(|| p.desk.owners_chat(), Ok)?, about: MessageId::default() })
}

/// A lane's own `auto` is for the person who chose it, and not for a schedule that runs in their conversation.
fn mode(p: &Processor, lane: &LaneId) -> Result<Approvals> {
    Ok(match p.desk.approvals(lane)? {
        Approvals::Auto if jobs::running(p, false).contains(lane) => p.desk.settings().agent.approvals,
        mode => mode,
    })
}

pub fn on_ask(p: &mut Processor, lane: &LaneId, id: RequestId, ask: Ask) -> Result<()> {
    let request = match (ask, scope(p, lane)) {
        (Ask::Tool { call, routine }, Some(scope)) => {
            let rule = Rule::covering(&call, &scope.folder);
            let is_free = scope.is_free(&call.action, routine, mode(p, lane)?) || rule.is_in(&p.desk.history)?;
            p.lanes.lane(lane).warm.iter_mut().for_each(|warm| warm.sendable.note(&call, is_free));
            if is_free {
                p.lanes.lane(lane).order(Order::Verdict(id, Verdict::Allow));
                return Ok(());
            }
            Request::Tool { id, call: Box::new(call), rule }
        }
        (Ask::Plan(plan), _) => Request::Plan { id, plan },
        (Ask::Questions(questions), _) => Request::Questions { id, form: Questionnaire::new(questions) },
        (Ask::Tool { .. }, None) => return Ok(()),
    };
    if let Some(Payer::Guest(guest)) = p.lanes.lane(lane).turn.as_ref().map(|turn| turn.payer.clone())
        && !request.is_for_anyone()
        && !p.guests_requests.admit(&guest, tokio::time::Instant::now())
    {
        refuse(p, lane, &request, "That needs the owner's approval, and they have been asked too often this hour.");
        return Ok(());
    }
    let audience = audience(p, lane)?;
    put(p, lane, audience, request)
}

/// Shows a request to whoever may answer it, or denies it if nobody can.
fn put(p: &mut Processor, lane: &LaneId, audience: Audience, request: Request) -> Result<()> {
    let Audience { chat, about } = match p.desk.owners_last_chat()? {
        _ if !lane.is_confined() || request.is_for_anyone() => audience,
        Some(chat) => {
            p.desk.tell_about(
                audience.chat,
                &audience.about,
                "⏳ That needs the owner's approval, so I have asked.",
            )?;
            Audience { chat, about: MessageId::default() }
        }
        None => {
            refuse(p, lane, &request, "That needs the owner's approval, and the owner cannot be reached.");
            return Ok(());
        }
    };
    if chat.abilities.unattended || (chat.abilities.fleeting && about == MessageId::default()) {
        refuse(p, lane, &request, "That needs a person's answer, and nobody is there to ask.");
        let cure = "Run `send` on a terminal, or see `allowed_tools` in the settings.";
        let outcome = on_record(p, lane, format!("🚫 Denied, as nobody is there to ask: {}", request.subject()))?;
        return p.desk.tell_about(chat, &about, format!("{outcome}. {cure}"));
    }
    prompts::open(p, Prompt { lane: lane.clone(), about, chat, purpose: Purpose::Request(request) })
}

pub fn answered(
    p: &mut Processor,
    lane: &LaneId,
    request: &mut Request,
    answer: Answer,
    by: &Incoming,
) -> Result<Outcome> {
    if let Request::Questions { id, form } = request {
        let Some(answers) = form.take(answer, by.answer.as_ref().is_some_and(|it| it.choice.is_some())) else {
            return Ok(Outcome::Changed);
        };
        p.lanes.lane(lane).order(Order::Verdict(id.clone(), Verdict::Answers(answers)));
        return Ok(Outcome::Spent(form.summary()));
    }
    let chosen = match answer {
        Answer::Chosen(chosen) => chosen.first().and_then(|index| request.choices().get(*index)).copied(),
        Answer::Words(_) => None,
    };
    let (choice, subject) = (chosen.unwrap_or(Choice::Deny), request.subject());
    tracing::info!("the owner chose {} in {lane}", choice.label());
    if choice == Choice::Deny {
        refuse(p, lane, request, "The owner denied this. Do not try another way round; say what you would need.");
        return on_record(p, lane, format!("🚫 Denied: {subject}")).map(Outcome::Spent);
    }
    match request {
        Request::Trust(project) => trust::give(p, lane, project)?,
        Request::Tool { rule, .. } if choice == Choice::Always => rule.add_to(&p.desk.history)?,
        _ => {}
    }
    if let (Request::Tool { call, .. }, Some(warm)) = (&*request, &mut p.lanes.lane(lane).warm) {
        warm.sendable.note(call, true);
    }
    if let Some(id) = request.agents_id() {
        p.lanes.lane(lane).order(Order::Verdict(id.clone(), Verdict::Allow));
    }
    let verdict = if choice == Choice::Always { "Allowed from now on" } else { "Allowed" };
    on_record(p, lane, format!("✅ {verdict}: {subject}")).map(Outcome::Spent)
}

/// Keeps the outcome of a request with the lane's running turn.
fn on_record(p: &mut Processor, lane: &LaneId, outcome: String) -> Result<String> {
    let (turn, history) = (p.lanes.lane(lane).record(), &p.desk.history);
    turn.map_or(Ok(()), |turn| history.without_sync(|| history.add_approval(turn, &outcome))).map(|()| outcome)
}

/// Denies a request whose time is up, and gives the words that take its place.
pub fn unanswered(p: &mut Processor, lane: &LaneId, request: &Request) -> Result<String> {
    let waited = clock::span(p.desk.settings().agent.approval_timeout);
    refuse(p, lane, request, &format!("Nobody answered within {waited}, so this is denied."));
    on_record(p, lane, format!("⌛ No answer within {waited}, so I went on without: {}", request.subject()))
}

fn refuse(p: &mut Processor, lane: &LaneId, request: &Request, reason: &str) {
    match request {
        Request::Trust(project) => trust::withhold(p, lane, project),
        Request::Tool { id, .. } | Request::Plan { id, .. } | Request::Questions { id, .. } => {
            p.lanes.lane(lane).order(Order::Verdict(id.clone(), Verdict::Deny(reason.to_owned())));
        }
    }
}
