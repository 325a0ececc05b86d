//! Claude Code's transcripts: `<config dir>/projects/<folder, its punctuation as ->/<session>.jsonl`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;
use shared::base::clock::Millis;
use shared::base::{claude_settings, durable, paths, text};

use super::{items, string};

/// The CLI cuts longer names, and adds a hash.
const LONGEST_NAME: usize = 200;
/// How far into a transcript its first prompt is looked for.
const HEAD_BYTES: u64 = 1 << 20;

struct Transcript {
    id: String,
    changed_at: Millis,
    path: PathBuf,
}

pub struct Session {
    pub id: String,
    pub changed_at: Millis,
    pub folder: PathBuf,
    pub title: String,
    /// When its first prompt was written. A copy of a session has the same.
    pub began: String,
}

/// The sessions that were begun in `folder`, the newest first.
pub fn in_folder(folder: &Path) -> impl Iterator<Item = Session> {
    under(&[folder.to_owned()]).filter(move |session| session.folder == folder)
}

/// The sessions that were begun in or below these folders, the newest first. Each is read only when it is asked for.
pub fn under(roots: &[PathBuf]) -> impl Iterator<Item = Session> + use<> {
    let prefixes: Vec<_> = roots.iter().map(|root| name_of(root)).collect();
    let folders = projects().filter(|folder| {
        folder.file_name().is_some_and(|name| prefixes.iter().any(|it| name.to_string_lossy().starts_with(it)))
    });
    let mut transcripts: Vec<_> = folders.flat_map(|folder| entries(&folder)).filter_map(transcript).collect();
    transcripts.sort_by_key(|transcript| -transcript.changed_at);
    let roots = roots.to_vec();
    transcripts.into_iter().filter_map(session).filter(move |it| roots.iter().any(|root| it.folder.starts_with(root)))
}

/// The copies of a session in `folder` that have changed since then, the newest first.
pub fn copies(folder: &Path, session: &str, since: Millis) -> Vec<Session> {
    let mut copies: Vec<_> =
        in_folder(folder).take_while(|it| it.changed_at > since).filter(|it| it.id != session).collect();
    let original = copies.first().and_then(|_| in_folder(folder).find(|it| it.id == session));
    copies.retain(|copy| original.as_ref().is_some_and(|it| (&it.began, &it.title) == (&copy.began, &copy.title)));
    copies
}

pub fn delete(session: &str) -> io::Result<()> {
    for folder in projects() {
        let path = folder.join(paths::file_name(session));
        durable::if_present(fs::remove_file(path.with_extension("jsonl")))?;
        if !session.is_empty() && path.is_dir() {
            fs::remove_dir_all(path)?;
        }
    }
    Ok(())
}

/// The command that carries a session on in a terminal.
pub fn desk_command(folder: &Path, session: &str) -> Option<String> {
    let folder = shlex::try_quote(folder.to_str()?).ok()?;
    Some(format!("cd {folder} && claude --resume {} --fork-session", shlex::try_quote(session).ok()?))
}

/// Where the CLI has the model write its plans.
pub fn plans_folder() -> PathBuf {
    paths::resolve(&claude_settings::folder().join("plans"))
}

fn projects() -> impl Iterator<Item = PathBuf> {
    entries(&claude_settings::folder().join("projects")).filter(|path| path.is_dir())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_of(folder: &Path) -> String {
    let kept = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    folder.to_string_lossy().encode_utf16().map(kept).take(LONGEST_NAME).collect()
}

fn transcript(path: PathBuf) -> Option<Transcript> {
    let id =
        path.file_name()?.to_str()?.strip_suffix(".jsonl").filter(|id| uuid::Uuid::parse_str(id).is_ok())?.to_owned();
    let changed_at = jiff::Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok()?.as_millisecond();
    Some(Transcript { id, changed_at, path })
}

fn session(Transcript { id, changed_at, path }: Transcript) -> Option<Session> {
    let lines = BufReader::new(File::open(path).ok()?.take(HEAD_BYTES)).split(b'\n').map_while(Result::ok);
    lines.filter_map(|line| serde_json::from_slice::<Value>(&line).ok()).find_map(|entry| {
        let content =
            Some(&entry["message"]["content"]).filter(|_| entry["type"] == "user" && entry["isMeta"] != true)?;
        let mut texts = items(content).map(|block| string(&block["text"])).chain(content.as_str());
        let typed = texts.find(|text| !text.is_empty() && !text.starts_with('<'))?;
        Some(Session {
            id: id.clone(),
            changed_at,
            folder: entry["cwd"].as_str()?.into(),
            title: text::excerpt(typed, 40),
            began: string(&entry["timestamp"]).to_owned(),
        })
    })
}
