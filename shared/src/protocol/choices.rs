//! A prompt's choices, and the numbers that people type to pick from them.

use std::path::PathBuf;

/// How a prompt looks just now.
#[derive(Clone)]
pub struct Form {
    pub text: String,
    pub choices: Vec<String>,
    /// It also takes an answer in the user's own words.
    pub free_answer: bool,
    pub files: Vec<PathBuf>,
}

#[derive(Debug, PartialEq)]
pub enum Selection {
    /// Indexes into the form's choices. There are several only where somebody typed `1, 3`.
    Chosen(Vec<usize>),
    Words(String),
}

impl Selection {
    /// `2` and `1, 3` are choices, if there are that many. Anything else is words.
    pub fn typed(text: &str, choices: usize) -> Self {
        let parts = text.trim().trim_end_matches('.').split([',', ' ']).filter(|part| !part.is_empty());
        let indexes = parts.map(|part| part.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < choices));
        let chosen = indexes.collect::<Option<Vec<_>>>().filter(|chosen| !chosen.is_empty());
        chosen.map_or_else(|| Self::Words(text.to_owned()), Self::Chosen)
    }

    pub fn yes_or_no(&self) -> Option<bool> {
        let Self::Words(words) = self else { return None };
        match words.trim().trim_end_matches(['.', '!']).to_lowercase().as_str() {
            "y" | "yes" => Some(true),
            "n" | "no" => Some(false),
            _ => None,
        }
    }

    pub fn is_one_number(&self) -> bool {
        matches!(self, Self::Chosen(chosen) if chosen.len() == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_of_choices_are_choices() {
        for (text, chosen) in [(" 2. ", vec![1]), ("1, 3", vec![0, 2])] {
            assert_eq!(Selection::typed(text, 3), Selection::Chosen(chosen));
        }
        for words in ["0", "4", "1 egg", "", "-1"] {
            assert_eq!(Selection::typed(words, 3), Selection::Words(words.into()));
        }
    }
}
