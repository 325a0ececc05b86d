//! Only the owner is in charge: what an agent may do unasked, and how it asks for the rest.

mod policy;
mod questions;
pub mod rules;
mod sendable;
mod shell;
pub mod trust;
pub mod wording;

pub use policy::Scope;
pub use questions::Questionnaire;
pub use sendable::Sendable;
pub use trust::Trust;

use shared::store::history::ConversationId;
use std::time::Duration;

use anyhow::Result;
use shared::base::{clock, text};
use shared::protocol::choices::{Form, Selection};
use shared::protocol::message::{PROMPT_MARK, QUESTION_MARK};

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
    /// With the rules that allow it from now on.
    AlwaysAllowed(Vec<Rule>),
    /// With the rule that its schedule gets.
    AllowedForSchedule(String),
    /// Nothing else asks until the turn ends.
    AllowedForTask,
    /// With the reason, for the agent.
    Denied(String),
    /// One answer for each question.
    Answered(Vec<String>),
}

/// Something that waits for a person.
pub enum Request {
    Tool {
        id: RequestId,
        call: Box<ToolCall>,
        rule: Rule,
        /// The wide rules that are on offer, as one choice.
        wider: Vec<Rule>,
        /// There is a turn, and it is not a guest's.
        may_allow_task: bool,
        is_scheduled: bool,
    },
    Plan {
        id: RequestId,
        plan: String,
    },
    Questions {
        id: RequestId,
        questions: Questionnaire,
    },
    Trust(Project),
    /// The owner has carried the conversation on at the desk, in this session.
    PickUp {
        conversation: ConversationId,
        session: String,
        changed: String,
    },
}

enum Choice {
    Allow,
    Always(Rule),
    Deny,
    AlwaysWider(Vec<Rule>),
    AllowTask,
    AlwaysForSchedule(String),
}

impl Choice {
    fn label(&self) -> String {
        match self {
            Self::Allow => "Allow".into(),
            Self::Always(_) => "Always allow".into(),
            Self::Deny => "Deny".into(),
            Self::AlwaysWider(rules) => format!("Always: {}", patterns(rules)),
            Self::AlwaysForSchedule(_) => "Always for this schedule".into(),
            Self::AllowTask => "Allow for this task".into(),
        }
    }
}

fn patterns(rules: &[Rule]) -> String {
    wording::visible(&rules.iter().map(Rule::pattern).collect::<Vec<_>>().join(", "))
}

impl Request {
    pub fn agents_id(&self) -> Option<&RequestId> {
        match self {
            Self::Tool { id, .. } | Self::Plan { id, .. } | Self::Questions { id, .. } => Some(id),
            Self::Trust(_) | Self::PickUp { .. } => None,
        }
    }

    /// A question grants nothing, so whoever is in the conversation may answer it.
    pub fn is_for_anyone(&self) -> bool {
        matches!(self, Self::Questions { .. })
    }

    /// The first three keep their numbers, whatever follows.
    fn choices(&self) -> Vec<Choice> {
        let Self::Tool { rule, wider, may_allow_task, is_scheduled, .. } = self else {
            return vec![Choice::Allow, Choice::Deny];
        };
        let mut choices = vec![Choice::Allow, Choice::Always(rule.clone()), Choice::Deny];
        choices.extend((!wider.is_empty()).then(|| Choice::AlwaysWider(wider.clone())));
        choices.extend(rule.written().filter(|_| *is_scheduled).map(Choice::AlwaysForSchedule));
        choices.extend(may_allow_task.then_some(Choice::AllowTask));
        choices
    }

    /// Whether words in answer mean "no, do this instead".
    pub fn takes_instructions(&self) -> bool {
        matches!(self, Self::Tool { .. } | Self::Plan { .. })
    }

    fn subject(&self) -> String {
        match self {
            Self::Tool { call, .. } => wording::summary(call),
            Self::PickUp { .. } => "what you did in the terminal".into(),
            Self::Plan { .. } => "the plan".into(),
            Self::Questions { .. } => "the question".into(),
            Self::Trust(project) => format!("the settings of {}", text::code(&project.folder.to_string_lossy())),
        }
    }

    pub fn form(&self, store: &Store) -> Result<Form> {
        let (body, files) = match self {
            Self::Questions { questions, .. } => return Ok(questions.form()),
            Self::PickUp { changed, .. } => {
                let text = format!(
                    "{QUESTION_MARK} You continued this conversation in a terminal, until {changed}. Should I pick \
                     up from there?"
                );
                let choices = vec!["Pick up from the terminal".into(), "Continue without it".into()];
                return Ok(Form { text, choices, free_answer: false, files: Vec::new() });
            }
            Self::Tool { call, rule, .. } => wording::request(store, call, rule)?,
            Self::Plan { plan, .. } => {
                (format!("**Carry out this plan?**\n\n{}", plan.replace(PROMPT_MARK, "")), Vec::new())
            }
            Self::Trust(project) => (project.question(), Vec::new()),
        };
        let choices = self.choices().iter().map(Choice::label).collect();
        Ok(Form { text: format!("{PROMPT_MARK} {body}"), choices, free_answer: false, files })
    }

    /// `None` while more questions follow. Where several options may be picked, a tap only ticks its own.
    pub fn take(&mut self, selection: Selection, is_tap: bool) -> Option<Decision> {
        if let Self::Questions { questions, .. } = self {
            let answers = questions.take(selection, is_tap)?;
            return Some(Decision { resolution: Resolution::Answered(answers), note: questions.summary() });
        }
        if matches!(self, Self::PickUp { .. }) {
            let (resolution, note) = match selection.yes_or_no().unwrap_or(selection == Selection::Chosen(vec![0])) {
                true => (Resolution::Allowed, "Picking up from the terminal."),
                false => (
                    Resolution::Denied(String::new()),
                    "Continuing without what you did in the terminal. You can still switch to that session with \
                     /continue.",
                ),
            };
            return Some(Decision { resolution, note: note.into() });
        }
        let choice = match (selection.yes_or_no(), selection) {
            (Some(true), _) => Some(Choice::Allow),
            (Some(false), _) => None,
            (None, Selection::Chosen(chosen)) => {
                chosen.first().and_then(|index| self.choices().into_iter().nth(*index))
            }
            (None, Selection::Words(words)) => {
                let reason = format!("The owner did not allow this, and says to do this instead:\n\n{words}");
                let note = format!(
                    "🚫 Denied: {}\nI told the agent: {}",
                    self.subject(),
                    text::code(&text::excerpt(&words, 200))
                );
                return Some(Decision { resolution: Resolution::Denied(reason), note });
            }
        };
        let denial = "The owner denied this. Do not try another way round; say what you would need.";
        let (resolution, heading) = match choice.unwrap_or(Choice::Deny) {
            Choice::Allow => (Resolution::Allowed, "✅ Allowed".to_owned()),
            Choice::Always(rule) => (Resolution::AlwaysAllowed(vec![rule]), "✅ Allowed from now on".into()),
            Choice::AlwaysWider(rules) => {
                let heading = format!("✅ Allowed, and I will not ask again for {}", text::code(&patterns(&rules)));
                (Resolution::AlwaysAllowed(rules), heading)
            }
            Choice::AlwaysForSchedule(rule) => {
                (Resolution::AllowedForSchedule(rule), "✅ Allowed for this schedule from now on".into())
            }
            Choice::AllowTask => {
                (Resolution::AllowedForTask, "✅ Allowed, along with everything else that this task needs".into())
            }
            Choice::Deny => (Resolution::Denied(denial.into()), "🚫 Denied".into()),
        };
        Some(Decision { resolution, note: format!("{heading}: {}", self.subject()) })
    }

    pub fn allowed_with_another(&self) -> Decision {
        Decision { resolution: Resolution::Allowed, note: format!("✅ Allowed too: {}", self.subject()) }
    }

    pub fn unanswered(&self, waited: Duration) -> Decision {
        let waited = clock::span(waited);
        Decision {
            resolution: Resolution::Denied(format!("Nobody answered within {waited}, so this is denied.")),
            note: format!("⌛ No answer within {waited}, so I did not do this: {}", self.subject()),
        }
    }

    pub fn nobody_to_ask(&self) -> Decision {
        Decision {
            resolution: Resolution::Denied("That needs a person's answer, and nobody is there to ask.".into()),
            note: format!("🚫 Denied, because nobody is there to approve it: {}", self.subject()),
        }
    }
}

#[cfg(test)]
mod fuzz;
