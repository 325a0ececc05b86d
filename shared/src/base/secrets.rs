//! Keeps the secrets that this process knows out of logs, chats and the agent's environment.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock, PoisonError, RwLock};

use secrecy::{ExposeSecret, SecretString};

use crate::base::{claude_settings, credentials};

pub const BLANKED: &str = "[secret]";

/// Anything shorter would blank out ordinary words.
const SHORTEST: usize = 7;

/// So many bytes of a secret tell nothing, and many words end as one begins.
const HARMLESS_START: usize = 3;

/// The model's credentials, which Claude Code needs and nobody else may see.
static AGENTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let own = claude_settings::read();
    let values = |name| [std::env::var(name).ok(), own["env"][name].as_str().map(str::to_owned)];
    credentials::keys().flat_map(values).flatten().filter(|it| it.len() >= SHORTEST).collect()
});

static OURS: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// A file that holds one secret, which another process may replace at any time.
static KEY_FILE: OnceLock<PathBuf> = OnceLock::new();

/// A setting that never shows in a log.
#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct Secret(SecretString);

impl Secret {
    pub fn get(&self) -> Option<&str> {
        Some(self.0.expose_secret().trim()).filter(|secret| !secret.is_empty())
    }

    pub fn or_variable(&self, variable: Option<&str>) -> Option<String> {
        let from_variable = || Some(std::env::var(variable?).ok()?.trim().to_owned()).filter(|it| !it.is_empty());
        self.get().map(str::to_owned).or_else(from_variable)
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

/// 122 random bits, fit for a URL.
pub fn token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Notes a secret from the settings.
pub fn remember(secret: &str) {
    if secret.len() >= SHORTEST {
        OURS.write().unwrap_or_else(PoisonError::into_inner).insert(secret.to_owned());
    }
}

/// Has whatever this file holds count as a secret, now and after any change.
pub fn remember_file(path: PathBuf) {
    let _ = KEY_FILE.set(path);
}

/// The longest first, so that one which contains another is blanked whole.
fn all() -> Vec<String> {
    if let Some(Ok(key)) = KEY_FILE.get().map(std::fs::read_to_string) {
        remember(key.trim());
    }
    let mut all: Vec<_> = OURS.read().unwrap_or_else(PoisonError::into_inner).iter().chain(&*AGENTS).cloned().collect();
    all.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    all
}

/// This process's environment, for a child that must get neither the settings, a secret of ours under any name, the
/// way into TinyClaw's tmux, nor the marks of an enclosing agent.
pub fn harmless_environment() -> impl Iterator<Item = (OsString, OsString)> {
    let mut ours = all();
    ours.retain(|secret| OURS.read().unwrap_or_else(PoisonError::into_inner).contains(secret));
    std::env::vars_os().filter(move |(name, value)| {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        // A profile may name the very variable from which Claude Code takes its key in the other profiles.
        let is_secret =
            !credentials::CLAUDE_KEYS.contains(&&*name) && ours.iter().any(|it| value.contains(it.as_str()));
        !(is_secret
            || name.starts_with("TINYCLAW_")
            || ["TMUX", "TMUX_PANE", "CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT"].contains(&&*name))
    })
}

pub fn redact(text: &str) -> Cow<'_, str> {
    if text.len() < SHORTEST {
        return text.into();
    }
    let present = all().into_iter().filter(|secret| text.contains(secret.as_str()));
    present.fold(text.into(), |text, secret| text.replace(&secret, BLANKED).into())
}

/// For text that is still being written, or that was cut off: its end may be the beginning of a secret.
pub fn redact_unfinished(text: &str) -> String {
    let text = redact(text);
    let begun = |secret: &String| {
        let lengths = (HARMLESS_START + 1..secret.len()).rev().filter(|length| secret.is_char_boundary(*length));
        lengths.into_iter().find(|length| text.ends_with(&secret[..*length]))
    };
    match all().iter().filter_map(begun).max() {
        Some(length) => format!("{}{BLANKED}", &text[..text.len() - length]),
        None => text.into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::text;

    #[test]
    fn no_part_of_a_secret_survives_a_cut() {
        ["quince-and-medlar", "77:quince-and-medlar"].into_iter().for_each(remember);
        assert_eq!(redact("a 77:quince-and-medlar."), "a [secret].");
        assert_eq!(redact_unfinished("it is 77:quince-an"), "it is [secret]");
        assert_eq!(redact_unfinished("a quince pie, qu"), "a quince pie, qu");
        assert_eq!(text::excerpt("it is quince-and-medlar, I think", 16), "it is [secret],…");
    }
}
