//! Keeps the secrets that this process knows out of logs, chats and the agent's environment.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock, PoisonError, RwLock};

use secrecy::{ExposeSecret, SecretString};

use crate::base::{claude_settings, credentials, paths};

pub const BLANKED: &str = "[secret]";

/// Anything shorter would blank out ordinary words.
pub const SHORTEST: usize = 7;

/// So many bytes of a secret tell nothing, and many words end as one begins.
const HARMLESS_START: usize = 3;

/// A variable holds a secret if its name has one of these words, or a word that ends in one of the next.
const SECRET_WORDS: [&str; 7] = ["AUTH", "CREDENTIAL", "CREDENTIALS", "KEY", "PASS", "PAT", "PWD"];
const SECRET_ENDINGS: [&str; 7] = ["ACCESSKEY", "APIKEY", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET", "TOKEN"];
/// A name that ends in one of these says something about a secret, and does not hold it.
const ABOUT_A_SECRET: &str = "CMD COMMAND DIR ENDPOINT FILE HOST ID METHOD MODE NAME PATH SOCK TYPE URL USER USERNAME";
/// Everybody knows these passwords, and they are ordinary words too.
const STOCK_VALUES: &str = "changeme default development disabled enabled example password postgres required testing";

/// Anthropic's keys and logins begin so, also those that only Claude Code holds, such as one from `apiKeyHelper`.
const ANTHROPIC_START: &str = "sk-ant-";
/// With less after that, it is talk about keys, such as `sk-ant-api03-...`.
const SHORTEST_ANTHROPIC_REST: usize = 10;

/// The secrets in the environment, which the owner's agent needs and no chat may show.
static AGENTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let settings = claude_settings::read();
    let own = settings["env"].as_object().into_iter().flatten();
    let own = own.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
    let ours = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let secrets = ours.chain(own).filter_map(|(name, value)| secret_in(&name, value.trim()));
    // The history keeps a tool's input as JSON.
    let with_escapes = |secret: String| {
        let quoted = serde_json::Value::from(secret.as_str()).to_string();
        [quoted[1..quoted.len() - 1].to_owned(), secret]
    };
    Vec::from_iter(secrets.flat_map(with_escapes).collect::<BTreeSet<_>>())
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

/// A variable's value if its name says that it is secret, or else the password of an address in it.
fn secret_in(name: &str, value: &str) -> Option<String> {
    let is_secret = credentials::is_key(name) || (is_named_as_secret(name) && !is_present_path(value));
    let secret = if is_secret { value.to_owned() } else { url::Url::parse(value).ok()?.password()?.to_owned() };
    let is_stock = STOCK_VALUES.split(' ').any(|it| it.eq_ignore_ascii_case(&secret));
    (secret.len() >= SHORTEST && !is_stock).then_some(secret)
}

fn is_named_as_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let words: Vec<_> = name.split(['_', '-']).collect();
    let is_secret = |word: &&str| SECRET_WORDS.contains(word) || SECRET_ENDINGS.iter().any(|it| word.ends_with(it));
    words.iter().any(is_secret)
        && !ABOUT_A_SECRET.split(' ').any(|it| words.last() == Some(&it))
        && name != "PWD"
        && !name.starts_with("GIT_CONFIG_KEY_")
}

fn is_present_path(value: &str) -> bool {
    value.starts_with(['/', '~']) && paths::expand(Path::new(value)).exists()
}

/// Blanks whatever has the form of a key of Anthropic's.
fn without_anthropic_keys(text: Cow<'_, str>, is_unfinished: bool) -> Cow<'_, str> {
    if !text.contains(ANTHROPIC_START) {
        return text;
    }
    let (mut clean, mut rest) = (String::new(), &*text);
    while let Some((before, key)) = rest.split_once(ANTHROPIC_START) {
        let after = key.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        let is_key = key.len() - after.len() >= SHORTEST_ANTHROPIC_REST || (is_unfinished && after.is_empty());
        clean.extend([before, if is_key { BLANKED } else { ANTHROPIC_START }]);
        rest = if is_key { after } else { key };
    }
    (clean + rest).into()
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
    without_anthropic_keys(present.fold(text.into(), |text, secret| text.replace(&secret, BLANKED).into()), false)
}

/// For text that is still being written, or that was cut off: its end may be the beginning of a secret.
pub fn redact_unfinished(text: &str) -> String {
    let text = without_anthropic_keys(redact(text), true);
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
    fn a_variables_name_says_whether_it_is_secret() {
        for name in ["OPENAI_API_KEY", "PGPASSWORD", "npm_config__authToken", "SECRET_KEY_BASE", "MYSQL_PWD"] {
            assert_eq!(secret_in(name, "/quince7").as_deref(), Some("/quince7"), "{name}");
        }
        for name in ["PWD", "SSH_AUTH_SOCK", "TOKEN_FILE", "KEYBOARD", "MAX_THINKING_TOKENS", "GIT_AUTHOR_NAME"] {
            assert_eq!(secret_in(name, "/quince7"), None, "{name}");
        }
        assert_eq!([secret_in("PGPASSWORD", "postgres"), secret_in("SSH_KEY", "/usr/bin")], [None, None]);
        assert_eq!(secret_in("DATABASE_URL", "postgres://me:quince7@db/app").as_deref(), Some("quince7"));
    }

    #[test]
    fn a_key_of_anthropics_is_known_by_its_form() {
        assert_eq!(redact("sk-ant-api03-... is sk-ant-api03-a_B-9z."), "sk-ant-api03-... is [secret].");
        assert_eq!(redact_unfinished("it is sk-ant-api03-a"), "it is [secret]");
    }

    #[test]
    fn no_part_of_a_secret_survives_a_cut() {
        ["quince-and-medlar", "77:quince-and-medlar"].into_iter().for_each(remember);
        assert_eq!(redact("a 77:quince-and-medlar."), "a [secret].");
        assert_eq!(redact_unfinished("it is 77:quince-an"), "it is [secret]");
        assert_eq!(redact_unfinished("a quince pie, qu"), "a quince pie, qu");
        assert_eq!(text::excerpt("it is quince-and-medlar, I think", 16), "it is [secret],…");
    }
}
