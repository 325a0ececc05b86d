//! A file in a form. Its secrets stay on this side, and an edit that was made elsewhere is never overwritten.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use regex_lite::Regex;
use serde::Deserialize;
use shared::base::text_file;
use shared::config::settings;

use crate::digest::digest;

/// By the text alone, as a file that does not parse, and a line that is commented out, hold secrets too.
const SECRETS: &str = r#"(?ix)
    (?:token|key|secret|password) (?: ["']? [\x20\t]* = | ["'] , ) [\x20\t]* (?: "{1,3} \s* ([^"\n]+) | '{1,3} \s* ([^'\n]+) | ([^\s"',}]+) )
    | :// [^/\s:@"']* : ([^/\s"']+) @
    | \b (\d{5,}:[\w-]{30,} | sk-[\w-]{16,})"#;

#[derive(Deserialize)]
pub struct Editable {
    pub text: String,
    /// Of the file, when the form was filled from it.
    pub version: String,
}

pub fn read(path: &Path) -> Result<String> {
    text_file::read(path, text_file::HANDWRITTEN_BYTES).map(Option::unwrap_or_default)
}

impl Editable {
    pub fn of(content: &str) -> Self {
        Self { text: text_file::without_bom(content).to_owned(), version: digest(content) }
    }

    pub fn masked(content: &str) -> Self {
        let mut masked = content.to_owned();
        for (number, place) in secrets(content).into_iter().enumerate().rev() {
            masked.replace_range(place, &mask(number));
        }
        Self { text: text_file::without_bom(&masked).to_owned(), ..Self::of(content) }
    }

    /// What to write over `content`.
    pub fn replacing(&self, content: &str) -> Result<String> {
        ensure!(
            self.version == digest(content),
            "the file was changed elsewhere after you opened it, so nothing was saved. Copy your edit, and open the \
             page again"
        );
        Ok(self.text.replace("\r\n", "\n"))
    }

    pub fn unmasked(&self, content: &str) -> Result<String> {
        let secrets = secrets(content).into_iter().enumerate();
        let text = secrets.fold(self.replacing(content)?, |text, (n, place)| text.replace(&mask(n), &content[place]));
        ensure!(!text.contains('•') || content.contains('•'), "a masked secret was changed in part; replace all of it");
        Ok(text)
    }
}

fn mask(number: usize) -> String {
    format!("•••secret-{}•••", number + 1)
}

fn secrets(content: &str) -> Vec<Range<usize>> {
    let Ok(pattern) = Regex::new(SECRETS) else { return vec![Range { start: 0, end: content.len() }] };
    let found = pattern.captures_iter(content).filter_map(|groups| groups.iter().skip(1).flatten().next());
    found.filter(|it| !settings::TEMPLATE.contains(&format!("\"{}\"", it.as_str()))).map(|it| it.range()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_secret_is_masked_and_comes_back() {
        let file = "telegram = { Token = '1:hush', proxy = 'http://me:hush@h' }\n#api_key = \"hush\"\nvoice.api_key = hush\napikey = 'a hush'\ncommand = ['--key', 'hush']";
        let form = Editable::masked(file);
        assert!(!form.text.contains("hush"), "{}", form.text);
        assert_eq!(form.unmasked(file).unwrap(), file);
        assert!(form.unmasked("changed").is_err());
        assert_eq!(Editable::masked(settings::TEMPLATE).text, settings::TEMPLATE);
    }
}
