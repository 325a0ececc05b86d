//! A list to pick from. Each entry stands for a command, which runs as if it had been typed.

use serde::{Deserialize, Serialize};
use shared::base::text;
use shared::protocol::choices::{Form, Selection};

const PAGE: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Picker {
    title: String,
    /// Labels, each with its command.
    entries: Vec<(String, String)>,
    page: usize,
    /// The command that a typed answer completes.
    completes: Option<String>,
}

enum Slot<'a> {
    Entry(&'a str),
    Page(usize),
}

impl Picker {
    pub fn new(title: impl Into<String>, entries: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { title: title.into(), entries: entries.into_iter().collect(), page: 0, completes: None }
    }

    /// Asks for the rest of a command.
    pub fn asking(question: &str, command: impl Into<String>) -> Self {
        Self { completes: Some(command.into()), ..Self::new(question, [("Cancel".to_owned(), "/status".to_owned())]) }
    }

    /// Asks for the rest of a command, with some answers to tap.
    pub fn completing(question: &str, command: &str, answers: Vec<String>) -> Self {
        let mut picker = Self::asking(question, command);
        picker.entries.splice(0..0, answers.into_iter().map(|answer| (answer.clone(), format!("{command} {answer}"))));
        picker
    }

    /// About the messages that came more than a day late.
    pub fn run_or_skip(question: String) -> Self {
        Self::new(
            question,
            [("Run them", "/queue run"), ("Skip them", "/queue skip")]
                .map(|(label, command)| (label.into(), command.into())),
        )
    }

    /// Marks the entry that is in force.
    pub fn label(text: &str, current: bool) -> String {
        format!("{}{}", if current { "● " } else { "" }, text::excerpt(text, 56))
    }

    pub fn form(&self) -> Form {
        let pages = self.entries.len().div_ceil(PAGE);
        let text =
            if pages > 1 { format!("{} ({} of {pages})", self.title, self.page + 1) } else { self.title.clone() };
        Form {
            text,
            choices: self.slots().map(|(label, _)| label.to_owned()).collect(),
            free_answer: self.completes.is_some(),
            files: Vec::new(),
        }
    }

    /// The command that was picked. `None` if only the page has turned.
    pub fn choose(&mut self, answer: &Selection) -> Option<String> {
        let chosen = match answer {
            Selection::Chosen(chosen) => chosen,
            Selection::Words(words) => return self.completes.as_ref().map(|command| format!("{command} {words}")),
        };
        let (_, slot) = self.slots().nth(*chosen.first()?)?;
        match slot {
            Slot::Entry(command) => return Some(command.to_owned()),
            Slot::Page(page) => self.page = page,
        }
        None
    }

    fn slots(&self) -> impl Iterator<Item = (&str, Slot<'_>)> {
        let entries = self.entries.iter().skip(self.page * PAGE).take(PAGE);
        let back = self.page.checked_sub(1).map(|page| ("‹ Back", Slot::Page(page)));
        let next = (self.entries.len() > (self.page + 1) * PAGE).then_some(("Next ›", Slot::Page(self.page + 1)));
        entries.map(|(label, command)| (label.as_str(), Slot::Entry(command))).chain(back).chain(next)
    }
}
