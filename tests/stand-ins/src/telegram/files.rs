//! Files in both directions.

use std::collections::HashMap;
use std::path::PathBuf;

use axum::body::Bytes;
use serde_json::{Value, json};

use super::refusal::{Outcome, Refusal, ensure};
use super::{Upload, merged};

const MAX_DOWNLOAD: usize = 20 << 20;
const MAX_UPLOAD: usize = 50 << 20;
const MAX_PHOTO: usize = 10 << 20;
const IMAGE_SIGNATURES: [&[u8]; 5] = [b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"BM"];
/// Real file paths have a folder, whose slash clients may escape.
const FOLDER: &str = "documents/";

/// The files of a multipart request, by the name of their part.
pub type Parts = HashMap<String, Part>;

#[derive(Clone)]
pub struct Part {
    pub file_name: String,
    pub bytes: Bytes,
}

#[derive(Default)]
pub struct Files {
    by_id: HashMap<String, Bytes>,
    /// Where a server of one's own puts the bot's files.
    pub own_folder: Option<PathBuf>,
}

impl Files {
    pub fn add(&mut self, bytes: Bytes) -> String {
        let id = format!("file-{}", self.by_id.len() + 1);
        self.by_id.insert(id.clone(), bytes);
        id
    }

    /// Answers `getFile`.
    pub fn locate(&self, id: &str) -> Outcome {
        let bytes = self.by_id.get(id).ok_or_else(|| Refusal::bad_request("invalid file_id"))?;
        if let Some(folder) = self.own_folder.as_ref().map(|own| own.join(FOLDER)) {
            let path = folder.join(id);
            std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&path, bytes)).expect("a writable folder");
            return Ok(merged(describe(id, bytes), json!({"file_path": path})));
        }
        ensure(bytes.len() <= MAX_DOWNLOAD, "file is too big")?;
        Ok(merged(describe(id, bytes), json!({"file_path": format!("{FOLDER}{id}")})))
    }

    pub fn download(&self, path: &str) -> Outcome<Bytes> {
        let bytes = path.strip_prefix(FOLDER).filter(|_| self.own_folder.is_none()).and_then(|id| self.by_id.get(id));
        bytes.filter(|bytes| bytes.len() <= MAX_DOWNLOAD).cloned().ok_or_else(Refusal::not_found)
    }

    /// Takes the `document` or `photo` of a call, and returns it with the message field that describes it.
    pub fn receive(&mut self, kind: &str, params: &Value, parts: &Parts) -> Outcome<(Upload, Value)> {
        let Part { file_name, bytes } = self.find(kind, params, parts)?;
        ensure(!bytes.is_empty(), "file must be non-empty")?;
        if bytes.len() > MAX_UPLOAD {
            return Err(Refusal::new(413, "Request Entity Too Large"));
        }
        if kind == "photo" {
            let size = bytes.len();
            let too_big =
                format!("file of size {size} bytes is too big for a photo; the maximum size is {MAX_PHOTO} bytes");
            ensure(size <= MAX_PHOTO, &too_big)?;
            ensure(IMAGE_SIGNATURES.iter().any(|signature| bytes.starts_with(signature)), "IMAGE_PROCESS_FAILED")?;
        }
        let file = describe(&self.add(bytes.clone()), &bytes);
        let field = match kind {
            "photo" => json!([merged(file, json!({"width": 640, "height": 480}))]),
            _ => merged(file, json!({"file_name": file_name, "mime_type": "application/octet-stream"})),
        };
        Ok((Upload { kind: kind.to_owned(), name: file_name, bytes: bytes.into() }, field))
    }

    /// A file comes as the part named after its kind, as an `attach://` reference to another part, or as a `file_id`.
    fn find(&self, kind: &str, params: &Value, parts: &Parts) -> Outcome<Part> {
        let reference = params[kind].as_str();
        if let Some(id) = reference.filter(|reference| !reference.starts_with("attach://")) {
            let bytes =
                self.by_id.get(id).ok_or_else(|| Refusal::bad_request("wrong file identifier/HTTP URL specified"))?;
            return Ok(Part { file_name: id.to_owned(), bytes: bytes.clone() });
        }
        let part = parts.get(reference.map_or(kind, |reference| reference.trim_start_matches("attach://")));
        part.cloned().ok_or_else(|| Refusal::bad_request(format!("there is no {kind} in the request")))
    }
}

fn describe(id: &str, bytes: &[u8]) -> Value {
    json!({"file_id": id, "file_unique_id": format!("unique-{id}"), "file_size": bytes.len()})
}
