//! A file in a form. Its secrets stay on this side, and an edit that was made elsewhere is never overwritten.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;
use shared::base::text_file;

use crate::digest::digest;
use crate::masking::secrets;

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
            "the file was changed elsewhere after you opened it, so nothing was saved. Copy your changes, then \
             open this page again from the menu"
        );
        Ok(self.text.replace("\r\n", "\n"))
    }

    pub fn unmasked(&self, content: &str) -> Result<String> {
        let secrets = secrets(content).into_iter().enumerate();
        let text = secrets.fold(self.replacing(content)?, |text, (n, place)| text.replace(&mask(n), &content[place]));
        ensure!(
            !text.contains('•') || content.contains('•'),
            "a hidden secret was only partly replaced, so nothing was saved. Replace all of it, dots included"
        );
        Ok(text)
    }
}

fn mask(number: usize) -> String {
    format!("•••secret-{}•••", number + 1)
}

#[cfg(test)]
mod tests {
    use shared::config::settings::TEMPLATE;

    use super::*;

    #[test]
    fn every_secret_is_masked_and_comes_back() {
        for file in [
            "telegram = { Token = '1:hush', proxy = 'http://me:hush@h' }\n#api_key = \"hush\"\nvoice.api_key = hush\napikey = 'a hush'",
            "#api_key = \"\"\napi_key = \"hush\"\nsecret = ''\nkept = 1",
            "command = [\n  'run',\n  '--api-key', # which\n  'hush',\n  '--token=hush', 'kept']",
            "# command = [\"--key\",\n#   \"hush\"]",
            r#"api_key = "a\"hush" # kept"#,
            "'api_key' = \"\"\"\nhush\nhush\"\"\"\nkept = 1",
            r#"check = "curl -H 'Authorization: Bearer hush' -u me:hush --token hush; API_KEY=\"hush\" kept""#,
            "proxy = 'http://me:a/hush@b@kept:1'",
        ] {
            let form = Editable::masked(file);
            assert!(
                !form.text.contains("hush") && form.text.contains("kept") == file.contains("kept"),
                "{}",
                form.text
            );
            assert_eq!(form.unmasked(file).unwrap(), file);
            assert!(form.unmasked("changed").is_err());
        }
        assert_eq!(Editable::masked(TEMPLATE).text, TEMPLATE);
    }
}
