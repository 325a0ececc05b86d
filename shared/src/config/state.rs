//! Small versioned JSON files, each with one writer.

use std::path::Path;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::{durable, text_file};
use crate::config::home::{Folder, Home};

const VERSION: u32 = 1;
/// Far more than any of them takes.
const LARGEST: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// `None` if the file is missing or damaged: its writer can always start afresh.
pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let json = text_file::read(path, LARGEST).transpose()?;
    let stored = json.and_then(|json| Ok(serde_json::from_str::<Stored<T>>(&json)?));
    stored.inspect_err(|error| tracing::warn!("ignoring {}: {error:#}", path.display())).ok().map(|it| it.content)
}

pub fn write<T: Serialize>(home: &Home, path: &Path, content: &T) -> Result<()> {
    home.write(path, encode(content)?.as_slice())
}

/// For state that describes a running process, and so need not survive a power cut.
pub fn snapshot<T: Serialize>(home: &Home, path: &Path, content: &T) -> Result<()> {
    durable::snapshot(&home.queue_folder(Folder::Tmp), path, &encode(content)?)
}

fn encode<T: Serialize>(content: &T) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Stored { version: VERSION, content })?)
}
