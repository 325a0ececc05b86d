//! Keeps the secrets that this process knows out of logs, chats and the agent's environment.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::{LazyLock, PoisonError, RwLock};

use secrecy::{ExposeSecret, SecretString};

use crate::credentials::CLAUDE_KEYS;

pub const BLANKED: &str = "[secret]";

/// Anything shorter would blank out ordinary words.
const SHORTEST: usize = 7;

static AGENTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    CLAUDE_KEYS.iter().filter_map(|name| std::env::var(name).ok()).filter(|it| it.len() >= SHORTEST).collect()
});

static OURS: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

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

/// This process's environment, for a child that must get neither the settings, a secret of ours under any name, the
/// way into TinyClaw's tmux, nor the marks of an enclosing agent.
pub fn harmless_environment() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, value)| {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        // A profile may name the very variable from which Claude Code takes its key in the other profiles.
        let is_secret = !CLAUDE_KEYS.contains(&&*name)
            && OURS.read().unwrap_or_else(PoisonError::into_inner).iter().any(|it| value.contains(it.as_str()));
        !(is_secret
            || name.starts_with("TINYCLAW_")
            || ["TMUX", "TMUX_PANE", "CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT"].contains(&&*name))
    })
}

pub fn redact(text: &str) -> Cow<'_, str> {
    let ours = OURS.read().unwrap_or_else(PoisonError::into_inner);
    let present = ours.iter().chain(&*AGENTS).filter(|secret| text.contains(secret.as_str()));
    present.fold(text.into(), |text, secret| text.replace(secret.as_str(), BLANKED).into())
}
