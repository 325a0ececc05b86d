//! Files that people send are kept under their lane's `files/`, where its agent can read them.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::base::handle::{self, FolderHandle};
use crate::base::paths::resolve;

pub const FOLDER: &str = "files";
pub const MAX_BYTES: u64 = 100 << 20;
/// File systems allow 255, and the unique start needs some.
const NAME_BYTES: usize = 200;

/// Stores `content` under a harmless name like `name`, and never over another file.
pub fn keep(lane_folder: &Path, name: &str, content: impl Read) -> Result<PathBuf> {
    keep_as(lane_folder, &unique_name(&crate::base::secrets::token(), name), content)
}

/// A letter comes first, so that a name such as 20270102-notes.txt is never taken for one of these.
fn unique_name(token: &str, name: &str) -> String {
    format!("f{}-{}", crate::base::text::head(token, 7), harmless(name))
}

/// Stores `content` under a name that is known to be harmless and unique.
pub fn keep_as(lane_folder: &Path, unique: &str, content: impl Read) -> Result<PathBuf> {
    let folder = lane_folder.join(FOLDER);
    let stored = FolderHandle::create(lane_folder).and_then(|lane| lane.make_folder(FOLDER)?.write(unique, content));
    stored.with_context(|| format!("cannot store it in {}", folder.display()))?;
    Ok(folder.join(unique))
}

/// The name that a file was sent with, if `keep` has stored it.
pub fn given_name(kept: &Path) -> Option<&str> {
    let (unique, name) = kept.file_name()?.to_str()?.split_once('-')?;
    (unique.len() == 8 && unique.starts_with('f') && unique.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then_some(name)
}

/// Keeps a copy of a file from elsewhere on this machine.
pub fn keep_copy(lane_folder: &Path, source: &Path) -> Result<PathBuf> {
    let copy = || {
        let content = handle::open_resolved(&resolve(&std::path::absolute(source)?))?;
        ensure!(
            content.metadata()?.len() <= MAX_BYTES,
            "it is larger than 100 MiB; put its path in the message instead"
        );
        keep(lane_folder, &source.file_name().unwrap_or_default().to_string_lossy(), content)
    };
    copy().with_context(|| format!("cannot attach {}", source.display()))
}

/// Keeps a file that a reply carries, where `place_of_sent` says.
pub fn keep_sent(lane_folder: &Path, sent: &Path) -> Result<PathBuf> {
    let Some(name) = name_of_sent(sent) else { return keep_copy(lane_folder, sent) };
    keep_as(lane_folder, &name, handle::open_resolved(sent).with_context(|| format!("cannot open {}", sent.display()))?)
}

/// The place follows from the token in the path of the queue's copy, so that `/delete` can know it beforehand.
pub fn place_of_sent(lane_folder: &Path, sent: &Path) -> Option<PathBuf> {
    Some(lane_folder.join(FOLDER).join(name_of_sent(sent)?))
}

fn name_of_sent(sent: &Path) -> Option<String> {
    let folder = sent.parent().filter(|folder| folder.parent().is_some_and(|all| all.ends_with("queue/files")))?;
    Some(unique_name(folder.file_name()?.to_str()?, sent.file_name()?.to_str()?))
}

/// Removes something from a lane's folder. What a link leads to is not the lane's, and stays.
pub fn remove_within(lane_folder: &Path, relative: &Path) {
    if let Err(error) =
        crate::base::durable::if_present(FolderHandle::open(lane_folder).and_then(|lane| lane.remove(relative)))
    {
        tracing::warn!("cannot remove {}: {error}", lane_folder.join(relative).display());
    }
}

/// The name as it is, but for folders and what `is_harmful`. Too long a name loses its start, as the end tells its type.
fn harmless(name: &str) -> String {
    let name = name.rsplit(['/', '\\']).next().unwrap_or_default().replace(is_harmful, "_");
    let name = name[name.ceil_char_boundary(name.len().saturating_sub(NAME_BYTES))..].trim_end_matches(['.', ' ']);
    if name.is_empty() { "file".into() } else { name.into() }
}

/// What a shell would act on, what breaks a line, and what reverses text so that a file seems to be of another type.
fn is_harmful(c: char) -> bool {
    c.is_control() || "$`\"';&|<>*?!:".contains(c) || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Gives an upload's new place in another lane's folder. If that fails, its message says why when its turn comes.
pub fn copy_upload(upload: &Path, lane_folder: &Path) -> Option<PathBuf> {
    let content = crate::base::handle::open_resolved(upload).ok().filter(|_| given_name(upload).is_some())?;
    keep_as(lane_folder, upload.file_name()?.to_str()?, content).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_made_harmless() {
        assert_eq!(harmless("../../.ssh/authorized_keys"), "authorized_keys");
        assert_eq!(harmless("Bericht für $(id)\n.pdf"), "Bericht für _(id)_.pdf");
        assert_eq!(harmless("a\u{202e}fdp.exe"), "a_fdp.exe");
        for kept in ["हिन्दी.txt", "ที่นี่.pdf", "Cafe\u{301} [2] (new).md", ".env", "نامه\u{200c}ها"]
        {
            assert_eq!(harmless(kept), kept);
        }
        assert_eq!(harmless(".."), "file");
        assert_eq!(harmless(&("语".repeat(200) + ".png")), "语".repeat(65) + ".png");
    }
}
