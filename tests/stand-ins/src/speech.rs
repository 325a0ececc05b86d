//! Hugging Face's downloads, and an OpenAI-compatible service for speech.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use axum::body::Body;
use axum::extract::{self, Multipart};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::Gate;
use crate::server::{Server, Shared};

/// Serves one model, and "transcribes" a file by answering with its bytes as the text.
pub struct Speech {
    server: Server,
    state: Shared<State>,
}

#[derive(Default)]
struct State {
    folder: PathBuf,
    downloads: Vec<String>,
    forms: Vec<BTreeMap<String, String>>,
    gate: Option<Gate>,
}

impl Speech {
    pub const KEY: &str = "dummy-speech-key";
    pub const MODEL: &str = "openai/whisper-tiny";

    /// `folder` holds the files of [`Self::MODEL`].
    pub fn start(folder: &Path) -> Self {
        let state = Shared::<State>::default();
        state.lock().folder = folder.to_owned();
        let routes = Router::new()
            .route(&format!("/{}/resolve/main/{{file}}", Self::MODEL), get(download))
            .route("/v1/audio/transcriptions", post(transcribe))
            .route("/v1/audio/speech", post(speak));
        Self { server: Server::start(routes.with_state(state.clone())), state }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The next transcription waits at `gate`. Or the next download of weights does, and then ends far too early.
    pub fn hold(&self, gate: &Gate) {
        self.state.lock().gate = Some(gate.clone());
    }

    pub fn downloads(&self) -> Vec<String> {
        self.state.lock().downloads.clone()
    }

    /// The fields of each transcription that was asked for.
    pub fn forms(&self) -> Vec<BTreeMap<String, String>> {
        self.state.lock().forms.clone()
    }
}

async fn download(state: extract::State<Shared<State>>, extract::Path(file): extract::Path<String>) -> Response {
    let mut state = state.lock();
    let Ok(mut bytes) = std::fs::read(state.folder.join(&file)) else { return StatusCode::NOT_FOUND.into_response() };
    let gate = state.gate.take_if(|_| file.ends_with(".safetensors"));
    state.downloads.push(file);
    let Some(gate) = gate else { return bytes.into_response() };
    bytes.truncate(1 << 20);
    let end = stream::once(async move { gate.pass().await }).map(|()| Vec::new());
    Body::from_stream(stream::iter([bytes]).chain(end).map(std::io::Result::Ok)).into_response()
}

async fn transcribe(state: extract::State<Shared<State>>, headers: HeaderMap, mut parts: Multipart) -> Response {
    let refuse = |status, message: &str| (status, Json(json!({"error": {"message": message}}))).into_response();
    let (mut form, mut is_audio) = (BTreeMap::new(), false);
    while let Ok(Some(field)) = parts.next_field().await {
        is_audio |= field.file_name().is_some_and(|name| [".ogg", ".wav", ".mp4"].iter().any(|it| name.ends_with(it)));
        form.insert(field.name().unwrap_or_default().to_owned(), field.text().await.unwrap_or_default());
    }
    let key = headers.get("authorization").and_then(|it| it.to_str().ok()?.strip_prefix("Bearer ")).unwrap_or_default();
    if key != Speech::KEY {
        return refuse(StatusCode::UNAUTHORIZED, &format!("Incorrect API key provided: {key}"));
    }
    if !is_audio || !form.contains_key("model") {
        return refuse(StatusCode::BAD_REQUEST, "a model and an audio file are required");
    }
    state.lock().forms.push(form.clone());
    let gate = state.lock().gate.take();
    if let Some(gate) = gate {
        gate.pass().await;
    }
    Json(json!({"text": form.get("file")})).into_response()
}

/// Speaks with espeak-ng, whose WAV claims any length, as a streamed one does.
async fn speak(headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let is_admitted = headers.get("authorization").is_some_and(|key| *key == format!("Bearer {}", Speech::KEY));
    let is_complete =
        request["model"].is_string() && request["voice"].is_string() && request["response_format"] == "wav";
    match request["input"].as_str().filter(|words| is_complete && words.chars().count() <= 4096) {
        _ if !is_admitted => StatusCode::UNAUTHORIZED.into_response(),
        None => StatusCode::BAD_REQUEST.into_response(),
        Some(words) => {
            let speech = std::process::Command::new("espeak-ng")
                .args(["-v", "en-us", "-s", "150", "--stdout", "--", words])
                .output();
            speech.expect("espeak-ng").stdout.into_response()
        }
    }
}
