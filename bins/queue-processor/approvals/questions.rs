//! The agent's questions, asked one after another in a single prompt.

use std::collections::BTreeSet;

use shared::protocol::choices::{Form, Selection};
use shared::protocol::message::{PROMPT_MARK, QUESTION_MARK};

use crate::agent::Question;

pub struct Questionnaire {
    questions: Vec<Question>,
    answers: Vec<String>,
    ticked: BTreeSet<usize>,
}

impl Questionnaire {
    pub fn new(questions: Vec<Question>) -> Self {
        Self { questions, answers: Vec::new(), ticked: BTreeSet::new() }
    }

    pub fn form(&self) -> Form {
        let (mut text, mut choices) = (format!("{QUESTION_MARK} "), Vec::new());
        if let Some(question) = self.questions.get(self.answers.len()) {
            text += &question.text;
            for (index, (label, about)) in question.options.iter().enumerate() {
                text += &format!("\n- **{label}** {about}");
                choices.push(if self.ticked.contains(&index) { format!("✓ {label}") } else { label.clone() });
            }
            choices.extend(question.multiple.then(|| "Done".into()));
            text += if question.multiple {
                "\n\nPick any, or write your own answer."
            } else {
                "\n\nPick one, or write your own answer."
            };
        }
        Form { text: text.replace(PROMPT_MARK, ""), choices, free_answer: true, files: Vec::new() }
    }

    /// All the answers, once this was the last. Where several may be picked, a tap only ticks its option.
    pub fn take(&mut self, answer: Selection, tapped: bool) -> Option<Vec<String>> {
        if let Some(question) = self.questions.get(self.answers.len()) {
            let own_words = match answer {
                Selection::Chosen(chosen) => {
                    let options: BTreeSet<_> =
                        chosen.into_iter().filter(|index| *index < question.options.len()).collect();
                    if question.multiple && tapped && !options.is_empty() {
                        self.ticked = &self.ticked ^ &options;
                        return None;
                    }
                    self.ticked.extend(options);
                    None
                }
                Selection::Words(words) => Some(words),
            };
            let labels = std::mem::take(&mut self.ticked).into_iter().filter_map(|index| question.options.get(index));
            self.answers.push(labels.map(|(label, _)| label.clone()).chain(own_words).collect::<Vec<_>>().join(", "));
        }
        (self.answers.len() == self.questions.len()).then(|| self.answers.clone())
    }

    pub fn summary(&self) -> String {
        let pairs = self
            .questions
            .iter()
            .zip(&self.answers)
            .map(|(question, answer)| format!("❓ {}\n→ {answer}", question.text));
        pairs.collect::<Vec<_>>().join("\n\n").replace(PROMPT_MARK, "")
    }
}
