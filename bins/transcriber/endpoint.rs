//! Transcription by an OpenAI-compatible service.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use reqwest::multipart::{Form, Part};
use serde_json::Value;
use shared::base::{secrets, text};
use shared::channel::voice;
use shared::config::settings::SpeechEndpoint;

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
    let request = crate::http_client()?.post(&endpoint.url).bearer_auth(&endpoint.key).multipart(form);
    let response = request.send().await.map_err(reqwest::Error::without_url);
    let response = response.context("cannot reach the transcription service; check the network and voice.base_url")?;
    let status = response.status();
    let answer: Value = response.json().await.unwrap_or_default();
    if !status.is_success() {
        let cure = match status.as_u16() {
            401 | 403 => "check the key in [voice]",
            400 | 404 => "check base_url, remote_model and language in [voice]",
            413 => "send a shorter recording",
            _ => "try again later",
        };
        let reason = secrets::redact(answer["error"]["message"].as_str().unwrap_or("no reason given"));
        bail!("the transcription service answered {status} ({}); {cure}", text::excerpt(&reason, 200));
    }
    let text = answer["text"].as_str().context("the transcription service sent no text; check voice.base_url")?;
    Ok(text.to_owned())
}
