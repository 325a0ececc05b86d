//! Only the owner is in charge: what an agent may do unasked, and how it asks for the rest.

mod policy;
mod questions;
pub mod rules;
mod sendable;
pub mod trust;
pub mod wording;

pub use policy::Scope;
pub use questions::Questionnaire;
pub use sendable::Sendable;
pub use trust::Trust;

use std::time::Duration;

use anyhow::Result;
use shared::base::{clock, text};
use shared::protocol::choices::{Form, Selection};
use shared::protocol::message::PROMPT_MARK;

use self::rules::Rule;
use self::trust::Project;
use crate::agent::{RequestId, ToolCall};
use crate::store::Store;

/// How a request has ended.
#[derive(Debug, PartialEq)]
pub struct Decision {
    pub resolution: Resolution,
    /// What takes the prompt's place in the chat.
    pub note: String,
}

#[derive(Debug, PartialEq)]
pub enum Resolution {
    Allowed,
    AlwaysAllowed,
    /// With the reason, for the agent.
    Denied(String),
    /// One answer for each question.
    Answered(Vec<String>),
}

/// Something that waits for a person.
pub enum Request {
    Tool { id: RequestId, call: Box<ToolCall>, rule: Rule },
    Plan { id: RequestId, plan: String },
    Questions { id: RequestId, questions: Questionnaire },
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

    pub fn form(&self, store: &Store) -> Result<Form> {
        let (body, files) = match self {
            Self::Questions { questions, .. } => return Ok(questions.form()),
            Self::Tool { call, rule, .. } => wording::request(store, call, rule)?,
            Self::Plan { plan, .. } => {
                (format!("**Carry out this plan?**\n\n{}", plan.replace(PROMPT_MARK, "")), Vec::new())
            }
            Self::Trust(project) => (project.question(), Vec::new()),
        };
        let choices = self.choices().iter().map(|choice| choice.label()).collect();
        Ok(Form { text: format!("{PROMPT_MARK} {body}"), choices, free_answer: false, files })
    }

    /// `None` while more questions follow. Where several options may be picked, a tap only ticks its own.
    pub fn take(&mut self, selection: Selection, is_tap: bool) -> Option<Decision> {
        if let Self::Questions { questions, .. } = self {
            let answers = questions.take(selection, is_tap)?;
            return Some(Decision { resolution: Resolution::Answered(answers), note: questions.summary() });
        }
        let chosen = match selection {
            Selection::Chosen(chosen) => chosen.first().and_then(|index| self.choices().get(*index)).copied(),
            Selection::Words(_) => None,
        };
        let denial = "The owner denied this. Do not try another way round; say what you would need.";
        let (resolution, heading) = match chosen.unwrap_or(Choice::Deny) {
            Choice::Allow => (Resolution::Allowed, "✅ Allowed"),
            Choice::Always => (Resolution::AlwaysAllowed, "✅ Allowed from now on"),
            Choice::Deny => (Resolution::Denied(denial.into()), "🚫 Denied"),
        };
        Some(Decision { resolution, note: format!("{heading}: {}", self.subject()) })
    }

    pub fn unanswered(&self, waited: Duration) -> Decision {
        let waited = clock::span(waited);
        Decision {
            resolution: Resolution::Denied(format!("Nobody answered within {waited}, so this is denied.")),
            note: format!("⌛ No answer within {waited}, so I went on without: {}", self.subject()),
        }
    }

    pub fn nobody_to_ask(&self) -> Decision {
        Decision {
            resolution: Resolution::Denied("That needs a person's answer, and nobody is there to ask.".into()),
            note: format!("🚫 Denied, as nobody is there to ask: {}", self.subject()),
        }
    }
}
