//! `[voice]`.

use anyhow::{Context, Result};
use serde::Deserialize;
use url::Url;

use super::values;
use crate::base::secrets::Secret;

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Voice {
    /// A Whisper model's name on Hugging Face, or a folder that holds one.
    pub model: String,
    pub language: String,
    #[serde(deserialize_with = "values::some_choice")]
    provider: Option<Provider>,
    #[serde(deserialize_with = "values::url")]
    pub(super) base_url: Option<Url>,
    api_key: Secret,
    api_key_env: Option<String>,
    remote_model: Option<String>,
    #[serde(deserialize_with = "values::choice")]
    speak: Speak,
    /// Reads text on stdin, and writes WAV to stdout. Without one, the service speaks.
    #[serde(deserialize_with = "values::command")]
    pub speech_command: Vec<String>,
    pub speech_model: String,
    pub speech_voice: String,
}

impl Default for Voice {
    fn default() -> Self {
        Self {
            model: "openai/whisper-base".into(),
            language: "auto".into(),
            provider: None,
            base_url: None,
            api_key: Secret::default(),
            api_key_env: None,
            remote_model: None,
            speak: Speak::Off,
            speech_command: Vec::new(),
            speech_model: "tts-1".into(),
            speech_voice: "alloy".into(),
        }
    }
}

#[derive(Clone, Copy, Debug, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
enum Provider {
    Groq,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
enum Speak {
    Off,
    Reply,
    Always,
}

/// An OpenAI-compatible service for speech.
pub struct SpeechEndpoint {
    /// Without a slash at its end.
    pub base_url: String,
    pub key: String,
    /// The one that transcribes.
    pub model: String,
}

impl Voice {
    /// Whether the answer to a message is spoken too.
    pub fn speaks(&self, is_message_spoken: bool) -> bool {
        self.speak == Speak::Always || (self.speak == Speak::Reply && is_message_spoken)
    }

    pub(super) fn key(&self) -> Option<String> {
        let variable = self.api_key_env.as_deref().or(self.provider.map(|Provider::Groq| "GROQ_API_KEY"));
        self.api_key.or_variable(variable)
    }

    /// `None` without a key: audio then stays on this machine.
    pub fn endpoint(&self) -> Result<Option<SpeechEndpoint>> {
        let Some(key) = self.key() else { return Ok(None) };
        let (usual_url, usual_model) = match self.provider {
            Some(Provider::Groq) => (Some("https://api.groq.com/openai/v1"), "whisper-large-v3-turbo"),
            None => (None, "whisper-1"),
        };
        let base = self.base_url.as_ref().map(Url::as_str).or(usual_url);
        let base = base.context(r#"[voice] has a key but no service; set provider = "groq", or base_url"#)?;
        let base_url = base.trim_end_matches('/').to_owned();
        Ok(Some(SpeechEndpoint { base_url, key, model: self.remote_model.clone().unwrap_or(usual_model.into()) }))
    }
}
