//! `[profiles.*]`. A profile is one whole choice of agent, model, credential and prices.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use strum::{Display, EnumString, VariantNames};
use url::Url;

use super::{Settings, values};
use crate::base::secrets::Secret;
use crate::config::providers::{Provider, ProviderDescriptor};
use crate::protocol::usage::Usage;

const OPENAI: &str = "https://api.openai.com/v1";
const BUILT_IN: [(&str, Provider); 2] = [("claude", Provider::Claude), ("plain", Provider::Command)];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    #[serde(deserialize_with = "values::choice")]
    pub provider: Provider,
    #[serde(deserialize_with = "values::word")]
    pub model: Option<String>,
    /// The program and its arguments. Empty means the provider's own.
    #[serde(deserialize_with = "values::command")]
    pub command: Vec<String>,
    /// A `command` turn that a crash cut off may be run again.
    pub replay: bool,
    /// A `command` may serve guests and groups, though it runs with all of the owner's rights.
    pub guests: bool,
    pub api_key: Secret,
    #[serde(deserialize_with = "values::word")]
    pub api_key_env: Option<String>,
    #[serde(deserialize_with = "values::url")]
    pub base_url: Option<Url>,
    #[serde(deserialize_with = "values::some_choice")]
    pub effort: Option<Effort>,
    #[serde(deserialize_with = "values::some_whole")]
    pub thinking_budget: Option<u32>,
    #[serde(deserialize_with = "values::some_whole")]
    pub max_tokens: Option<std::num::NonZeroU32>,
    /// Dollars for a million tokens.
    #[serde(deserialize_with = "values::cap")]
    pub input_price: Option<f64>,
    #[serde(deserialize_with = "values::cap")]
    pub output_price: Option<f64>,
    #[serde(deserialize_with = "values::cap")]
    pub cache_read_price: Option<f64>,
    #[serde(deserialize_with = "values::word")]
    pub fallback: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl Profile {
    pub fn descriptor(&self) -> &'static ProviderDescriptor {
        self.provider.descriptor()
    }

    pub fn program(&self) -> &str {
        self.command.first().map_or(self.descriptor().program, String::as_str)
    }

    pub fn runs_claude_code(&self) -> bool {
        self.provider == Provider::Claude
            || (self.provider == Provider::Command && std::path::Path::new(self.program()).ends_with("claude"))
    }

    /// A script may be anything.
    pub fn has_model(&self) -> bool {
        self.provider != Provider::Command || self.runs_claude_code()
    }

    /// Profiles with the same agent can go on with each other's sessions.
    pub fn agent(&self) -> String {
        match self.provider {
            Provider::Acp | Provider::Command => format!("{} {}", self.provider, self.program()),
            known => known.to_string(),
        }
    }

    pub fn key(&self) -> Option<String> {
        self.api_key.or_variable(self.api_key_env.as_deref())
    }

    /// The base URL as the provider's agent wants it, whichever form the vendor's page showed.
    pub fn endpoint(&self) -> Option<String> {
        let Some(url) = &self.base_url else {
            let needs_one =
                self.provider == Provider::OpenAi || (self.provider == Provider::Codex && self.key().is_some());
            return needs_one.then(|| OPENAI.to_owned());
        };
        let endings = ["/", "/chat/completions", "/responses", "/messages"];
        let base = endings.iter().fold(url.as_str(), |url, ending| url.trim_end_matches(ending));
        Some(match self.provider {
            Provider::Claude | Provider::Command => base.trim_end_matches("/v1").to_owned(),
            _ if url.path() == "/" => format!("{base}/v1"),
            _ => base.to_owned(),
        })
    }

    /// With another model, for which the profile's prices do not hold.
    pub fn with_model(self, model: &str) -> Self {
        if self.model.as_deref() == Some(model) {
            return self;
        }
        Self { model: Some(model.to_owned()), input_price: None, output_price: None, cache_read_price: None, ..self }
    }

    /// Claude Code prices a model that it does not know as if it were one of its own.
    fn agent_knows_price(&self) -> bool {
        let is_claude = self.model.as_deref().is_none_or(|model| model.contains("claude"));
        self.base_url.is_none() || (is_claude && self.input_price.is_none())
    }

    /// What the agent says, or else what the prices make of the tokens. `None` is unknown.
    pub fn cost(&self, usage: Usage) -> Option<f64> {
        let priced = self.input_price.zip(self.output_price).filter(|_| usage.tokens() > 0).map(|(input, output)| {
            let cached = self.cache_read_price.unwrap_or(input) * usage.cache_read as f64;
            (input * (usage.input + usage.cache_write) as f64 + output * usage.output as f64 + cached) / 1e6
        });
        usage.cost.filter(|_| self.agent_knows_price()).or(priced)
    }

    /// `name`, or `name (model)`.
    pub fn label(&self) -> String {
        self.model.as_ref().map_or_else(|| self.name.clone(), |model| format!("{} ({model})", self.name))
    }

    /// Refuses what cannot work, and gives the keys that this provider has no use for.
    pub(super) fn check(&self) -> Result<Vec<&'static str>> {
        use Provider::*;
        match (self.provider, self.effort) {
            (OpenAi, _) if self.model.is_none() => bail!(r#"provider "openai" needs a `model`"#),
            (Acp, _) if self.command.is_empty() => bail!(r#"provider "acp" needs a `command`, such as "goose acp""#),
            (Claude, Some(Effort::None | Effort::Minimal)) => bail!("for Claude, `effort` must be low or higher"),
            _ => {}
        }
        ensure!(
            self.input_price.is_some() == self.output_price.is_some(),
            "give both `input_price` and `output_price`"
        );
        let is_name = |name: &String| name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure!(
            self.api_key_env.iter().all(is_name),
            "`api_key_env` names a variable; the key itself goes in `api_key`"
        );
        let plain = self.provider == Command && self.runs_claude_code();
        let keys = [
            ("base_url", self.base_url.is_some(), plain || matches!(self.provider, Claude | Codex | OpenAi)),
            ("guests", self.guests, !self.has_model()),
            ("effort", self.effort.is_some(), self.has_model()),
            ("thinking_budget", self.thinking_budget.is_some(), self.runs_claude_code()),
            ("max_tokens", self.max_tokens.is_some(), self.runs_claude_code() || self.provider == OpenAi),
        ];
        Ok(keys.into_iter().filter(|(_, set, used)| *set && !used).map(|(key, ..)| key).collect())
    }
}

impl Settings {
    pub fn profile_named(&self, name: &str) -> Option<Profile> {
        let name = name.trim().to_lowercase();
        let built_in =
            BUILT_IN.iter().find(|it| it.0 == name).map(|it| Profile { provider: it.1, ..Profile::default() });
        Some(Profile { name: name.clone(), ..self.profiles.get(&name).cloned().or(built_in)? })
    }

    /// Loading has made sure that it exists.
    pub fn default_profile(&self) -> Profile {
        self.profile_named(&self.profile).unwrap_or_default()
    }

    pub fn all_profiles(&self) -> Vec<Profile> {
        let built_in = BUILT_IN.iter().map(|it| it.0).filter(|name| !self.profiles.contains_key(*name));
        built_in.chain(self.profiles.keys().map(String::as_str)).filter_map(|name| self.profile_named(name)).collect()
    }

    /// The top-level `fallback` is the default profile's alone, so that a local model never falls back to a cloud unasked.
    pub fn fallback_of(&self, profile: &Profile) -> Option<Profile> {
        let general = self.fallback.as_ref().filter(|_| profile.name == self.default_profile().name);
        self.profile_named(profile.fallback.as_ref().or(general)?).filter(|other| other.name != profile.name)
    }

    /// Says which of the caps do not hold with this profile, and why.
    pub fn unenforceable_caps(&self, profile: &Profile) -> Option<String> {
        let agent = &self.agent;
        let (cause, counts_tokens) = match profile.provider {
            Provider::Command => ("reports no usage", false),
            _ if profile.input_price.is_some() => return None,
            Provider::Claude if profile.agent_knows_price() => return None,
            Provider::Acp => ("may report no cost, and has no `input_price` and `output_price`", true),
            _ => ("has no `input_price` and `output_price`", true),
        };
        let caps = [
            ("daily_cost_cap", agent.daily_cost_cap.is_some()),
            ("background_cost_cap", agent.background_cost_cap.is_some() && profile.has_model()),
            ("daily_token_cap", agent.daily_token_cap.is_some() && !counts_tokens),
        ];
        let idle: Vec<_> = caps.iter().filter(|(_, set)| *set).map(|(cap, _)| format!("`{cap}`")).collect();
        (!idle.is_empty())
            .then(|| format!("The profile `{}` {cause}, so {} cannot be enforced.", profile.name, idle.join(" and ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_works_in_any_form_that_a_vendor_shows() {
        for (provider, given, expected) in [
            (Provider::OpenAi, "http://localhost:11434", "http://localhost:11434/v1"),
            (Provider::OpenAi, "https://a.example/api/v1/chat/completions", "https://a.example/api/v1"),
            (Provider::Claude, "https://a.example/anthropic/v1/messages", "https://a.example/anthropic"),
            (Provider::Claude, "http://localhost:11434", "http://localhost:11434"),
        ] {
            let profile = Profile { provider, base_url: given.parse().ok(), ..Profile::default() };
            assert_eq!(profile.endpoint().unwrap(), expected);
        }
    }

    #[test]
    fn cost_comes_from_the_agent_or_the_prices_and_is_otherwise_unknown() {
        let used = Usage { input: 1_000_000, cache_read: 2_000_000, output: 500_000, ..Usage::default() };
        let (told, bare) = (Usage { cost: Some(9.0), ..used }, Profile::default());
        let priced = Profile { input_price: Some(1.0), output_price: Some(4.0), ..bare.clone() };
        let elsewhere = Profile { base_url: OPENAI.parse().ok(), model: Some("qwen".into()), ..bare.clone() };
        assert_eq!([bare.cost(told), bare.cost(used)], [Some(9.0), None]);
        assert_eq!([priced.cost(told), priced.cost(used), priced.cost(Usage::default())], [Some(9.0), Some(5.0), None]);
        assert_eq!(Profile { cache_read_price: Some(0.25), ..priced.clone() }.cost(used), Some(3.5));
        assert_eq!([elsewhere.cost(told), priced.with_model("other").cost(used)], [None, None]);
    }
}
