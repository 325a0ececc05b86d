//! The media host, which holds only ciphertext.

use std::collections::HashMap;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{self, Query};
use axum::http::{StatusCode, Uri};
use serde_json::{Value, json};
use whatsapp_rust::anyhow::{Context, Result, bail};
use whatsapp_rust::wacore::download::{DownloadUtils, Downloadable, MediaType};
use whatsapp_rust::wacore::proto_helpers::MessageExt;
use whatsapp_rust::wacore::upload::encrypt_media;
use whatsapp_rust::waproto::whatsapp as wa;

use super::State;
use crate::server::Shared;

/// A hosted file, in the fields by which a message refers to it.
#[derive(Clone, Debug)]
pub struct Media {
    pub direct_path: String,
    pub url: String,
    pub media_key: Vec<u8>,
    pub file_sha256: Vec<u8>,
    pub file_enc_sha256: Vec<u8>,
    pub file_length: u64,
}

#[derive(Default)]
pub struct Files {
    pub host: String,
    pub downloads: usize,
    by_path: HashMap<String, Bytes>,
}

impl Files {
    pub fn add(&mut self, kind: MediaType, bytes: &[u8]) -> Result<Media> {
        let sealed = encrypt_media(bytes, kind)?;
        let (direct_path, url) = self.keep(sealed.data_to_upload.into());
        Ok(Media {
            direct_path,
            url,
            media_key: sealed.media_key.to_vec(),
            file_sha256: sealed.file_sha256.to_vec(),
            file_enc_sha256: sealed.file_enc_sha256.to_vec(),
            file_length: bytes.len() as u64,
        })
    }

    pub fn open(&self, message: &wa::Message) -> Result<Vec<u8>> {
        let message = message.get_base_message();
        let file: &dyn Downloadable = if let Some(document) = message.document_message.as_option() {
            document
        } else if let Some(image) = message.image_message.as_option() {
            image
        } else if let Some(video) = message.video_message.as_option() {
            video
        } else if let Some(audio) = message.audio_message.as_option() {
            audio
        } else {
            bail!("the message refers to no file");
        };
        let sealed = file.direct_path().and_then(|path| self.by_path.get(path)).context("it was never uploaded")?;
        Ok(DownloadUtils::verify_and_decrypt(sealed, file.media_key().context("it has no key")?, file.app_info())?)
    }

    /// Gives the path and the URL. The URL says https, as WhatsApp's do, although the port speaks plain HTTP.
    fn keep(&mut self, sealed: Bytes) -> (String, String) {
        let path = format!("/media/{}", self.by_path.len());
        self.by_path.insert(path.clone(), sealed);
        let url = format!("https://{}{path}", self.host);
        (path, url)
    }
}

pub(super) async fn download(state: extract::State<Shared<State>>, uri: Uri) -> Result<Bytes, StatusCode> {
    let files = &mut state.lock().files;
    files.downloads += 1;
    files.by_path.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
}

pub(super) async fn upload(
    state: extract::State<Shared<State>>,
    query: Query<HashMap<String, String>>,
    body: Bytes,
) -> Json<Value> {
    // Before a large upload, the client asks how much of it is here already.
    if query.contains_key("resume") {
        return Json(json!({ "resume": "0" }));
    }
    let (direct_path, url) = state.lock().files.keep(body);
    Json(json!({ "direct_path": direct_path, "url": url }))
}
