//! Transcription and speech by an OpenAI-compatible service.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use reqwest::multipart::{Form, Part};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use shared::base::{secrets, text};
use shared::channel::voice;
use shared::config::settings::{SpeechEndpoint, Voice};

const MAX_BYTES: u64 = 25 << 20;

pub async fn transcribe(endpoint: &SpeechEndpoint, file: &Path, language: Option<&str>) -> Result<String> {
    ensure!(file.metadata()?.len() <= MAX_BYTES, "the recording is larger than 25 MiB; send it in parts");
    let audio = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    // Services tell the format by the name, and do not know ".opus" or ".oga".
    let extension = match file.extension().and_then(|it| it.to_str()) {
        _ if voice::is_video(&audio) => "mp4",
        Some(extension) if !audio.starts_with(b"OggS") => extension,
        _ => "ogg",
    };
    let part = Part::bytes(audio).file_name(format!("voice.{extension}"));
    let mut form = Form::new().text("model", endpoint.model.clone()).text("response_format", "json").part("file", part);
    if let Some(language) = language {
        form = form.text("language", language.to_owned());
    }
    let request = post(endpoint, "transcriptions")?.multipart(form);
    let answer: Value = send(request, "remote_model and language").await?.json().await.unwrap_or_default();
    let text = answer["text"].as_str().context("the speech service sent no text; check voice.base_url")?;
    Ok(text.to_owned())
}

/// Gives a WAV file's bytes.
pub async fn speak(endpoint: &SpeechEndpoint, voice: &Voice, words: &str) -> Result<Vec<u8>> {
    let fields =
        json!({ "model": voice.speech_model, "voice": voice.speech_voice, "input": words, "response_format": "wav" });
    let response = send(post(endpoint, "speech")?.json(&fields), "speech_model and speech_voice").await?;
    Ok(response.bytes().await.map_err(reqwest::Error::without_url)?.into())
}

fn post(endpoint: &SpeechEndpoint, task: &str) -> Result<RequestBuilder> {
    Ok(crate::http_client()?.post(format!("{}/audio/{task}", endpoint.base_url)).bearer_auth(&endpoint.key))
}

/// `settings` names those that shape the request.
async fn send(request: RequestBuilder, settings: &str) -> Result<Response> {
    let response = request.send().await.map_err(reqwest::Error::without_url);
    let response = response.context("cannot reach the speech service; check the network and voice.base_url")?;
    let status = response.status();
    let cure = match status.as_u16() {
        200..300 => return Ok(response),
        401 | 403 => "check the key in [voice]",
        400 | 404 => &format!("check base_url, {settings} in [voice]"),
        413 => "send a shorter recording",
        _ => "try again later",
    };
    let answer: Value = response.json().await.unwrap_or_default();
    let reason = secrets::redact(answer["error"]["message"].as_str().unwrap_or("no reason given"));
    bail!("the speech service answered {status} ({}); {cure}", text::excerpt(&reason, 200))
}
