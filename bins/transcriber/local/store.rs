//! Where a model is on disk, and its download from Hugging Face. A file has its name only once it is whole.

use std::fs::{self, File};
use std::io::{BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use shared::base::{durable, paths};
use shared::channel::voice::FETCHING;
use shared::service;

use crate::report;

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const WEIGHTS: &str = "model.safetensors";
const FILES: [&str; 3] = [CONFIG, TOKENIZER, WEIGHTS];

pub fn folder_of(model: &str, base: &Path) -> Result<PathBuf> {
    let named = base.join(paths::expand(model.as_ref()));
    if named.is_dir() {
        let is_complete = FILES.iter().all(|file| named.join(file).is_file());
        ensure!(is_complete, "{} must hold a Whisper model's {}", named.display(), FILES.join(", "));
        return Ok(named);
    }
    ensure!(is_name(model), r#"the model `{model}` is neither a folder nor a name such as "openai/whisper-base""#);
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = cache.unwrap_or_else(|| paths::user_home().join(".cache")).join("tinyclaw/models").join(model);
    if !missing(&folder).is_empty() {
        service::block_on(fetch(model, &folder))?.with_context(|| {
            format!("cannot fetch {model} (check its name and the network, or set voice.model to a folder)")
        })?;
    }
    Ok(folder)
}

fn is_name(model: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    model.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name))
}

fn missing(folder: &Path) -> Vec<&'static str> {
    FILES.into_iter().filter(|file| !folder.join(file).is_file()).collect()
}

async fn fetch(model: &str, folder: &Path) -> Result<()> {
    let hub = std::env::var("HF_ENDPOINT").ok().filter(|hub| !hub.is_empty());
    ensure!(hub.is_some() || !cfg!(feature = "testing"), "a test must set HF_ENDPOINT");
    let hub = hub.as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/');
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    report(&format!("{FETCHING} {model}. This happens once, and can take a few minutes."));
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    let client = crate::http_client()?;
    // Looked at anew, as whoever had the lock may have fetched them.
    for name in missing(folder) {
        let (url, draft) = (format!("{hub}/{model}/resolve/main/{name}"), folder.join(format!("{name}.part")));
        if let Err(cause) = download(&client, &url, name, &draft).await {
            let _ = fs::remove_file(&draft);
            return Err(cause.context(name));
        }
        durable::rename(&draft, &folder.join(name))?;
    }
    Ok(())
}

async fn download(client: &reqwest::Client, url: &str, name: &str, draft: &Path) -> Result<()> {
    let response = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
    let mut response = response.map_err(reqwest::Error::without_url)?;
    let (mut file, total) = (File::create(draft)?, response.content_length());
    let (mut done, mut shown) = (0, 0);
    while let Some(chunk) = response.chunk().await.context("the download broke off")? {
        file.write_all(&chunk)?;
        done += chunk.len() as u64;
        if done >= shown + 20_000_000 {
            let of = total.map(|total| format!(" of {}", total / 1_000_000)).unwrap_or_default();
            report(&format!("{name}: {}{of} MB", done / 1_000_000));
            shown = done;
        }
    }
    file.sync_all()?;
    // A proxy may end a download early without an error, or answer with its login page.
    ensure!(is_whole(name, draft, done).unwrap_or(false), "the download is damaged or incomplete");
    Ok(())
}

fn is_whole(name: &str, draft: &Path, size: u64) -> Result<bool> {
    let mut file = BufReader::new(File::open(draft)?);
    if name != WEIGHTS {
        return Ok(serde_json::from_reader::<_, serde::de::IgnoredAny>(file).is_ok());
    }
    // The length of an index, the index, and the tensors that it lists.
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let index: serde_json::Map<String, Value> = serde_json::from_reader(file.take(length))?;
    let end = index.values().filter_map(|tensor| tensor["data_offsets"][1].as_u64()).max();
    Ok(end.is_some_and(|end| end.saturating_add(length).saturating_add(8) == size))
}
