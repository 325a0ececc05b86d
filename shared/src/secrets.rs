//! Keeps the secrets that this process knows out of logs, chats and the agent's environment.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{LazyLock, PoisonError, RwLock};

/// Anything shorter would blank out ordinary words.
const SHORTEST: usize = 7;

/// The variables through which Claude Code may be given a credential.
pub const AGENT_CREDENTIALS: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];

static AGENTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    AGENT_CREDENTIALS.iter().filter_map(|name| std::env::var(name).ok()).filter(|it| it.len() >= SHORTEST).collect()
});

static OURS: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// Notes a secret from the settings.
pub fn remember(secret: &str) {
    if secret.len() >= SHORTEST {
        OURS.write().unwrap_or_else(PoisonError::into_inner).insert(secret.to_owned());
    }
}

pub fn holds_ours(text: &str) -> bool {
    OURS.read().unwrap_or_else(PoisonError::into_inner).iter().any(|secret| text.contains(secret.as_str()))
}

pub fn redact(text: &str) -> Cow<'_, str> {
    let ours = OURS.read().unwrap_or_else(PoisonError::into_inner);
    let present = ours.iter().chain(&*AGENTS).filter(|secret| text.contains(secret.as_str()));
    present.fold(text.into(), |text, secret| text.replace(secret.as_str(), "[secret]").into())
}
