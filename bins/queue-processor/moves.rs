//! Paths are stored whole, so that scripts can open them. When the home or the workspace has moved, they follow it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::protocol::message::LaneId;
use shared::store::files;
use shared::store::history::Note;
use shared::store::queue::Folder;

use crate::approvals::rules::Rule;
use crate::store::Store;

const KEY: &str = "last";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Places {
    home: PathBuf,
    workspace: PathBuf,
}

impl Note for Places {
    const TOPIC: &str = "places";
}

struct Move<'a> {
    from: &'a Places,
    to: &'a Places,
}

/// A crash half-way leads here again, as the new places are recorded last.
pub fn follow(store: &Store) -> Result<()> {
    let now = Places { home: store.home.root().to_owned(), workspace: store.lane_folder(&LaneId::main()) };
    let before = match store.history.note::<Places>(KEY)? {
        Some(recorded) if recorded == now => return Ok(()),
        Some(recorded) => Some(recorded),
        None => guess(store, &now)?,
    };
    if let Some(before) = &before {
        tracing::info!("following the move from {} to {}", before.workspace.display(), now.workspace.display());
        let moved = Move { from: before, to: &now };
        moved.rewrite_messages(store)?;
        store.history.with_sync(|| moved.rewrite_history(store))?;
    }
    store.repoint_replies_to_scripts()?;
    store.history.set_note(KEY, &now)
}

/// The first release kept no record, but its rules and uploads name the folder that a lane had.
fn guess(store: &Store, now: &Places) -> Result<Option<Places>> {
    let mut uploads = store.history.all_files()?;
    let waiting = store.files_named_in(&[Folder::Incoming, Folder::Failed])?;
    uploads.extend(waiting.into_iter().filter(|file| files::given_name(file).is_some()));
    let rules = store.history.notes::<Rule>()?.into_iter().map(|rule| PathBuf::from(rule.folder));
    let projects = store.history.projects()?;
    let is_project =
        |folder: &PathBuf| projects.contains(folder) || store.settings().allows_project(&store.home, folder);
    let folders = uploads.iter().filter_map(|file| Some(file.ancestors().nth(2)?.to_owned()));
    let within_home = now.workspace.strip_prefix(&now.home).ok();
    let places = |folder: PathBuf| {
        let guests = folder.parent().filter(|parent| parent.ends_with("guests")).and_then(Path::parent);
        let owners =
            within_home.filter(|it| folder.ends_with(it)).and_then(|it| folder.ancestors().nth(it.iter().count()));
        let home = guests.or(owners).filter(|home| *home != now.home)?.to_owned();
        Some(Places { workspace: within_home.map_or_else(|| now.workspace.clone(), |it| home.join(it)), home })
    };
    Ok(folders.chain(rules.filter(|folder| !is_project(folder))).find_map(places))
}

impl Move<'_> {
    fn path(&self, old: &Path) -> PathBuf {
        let (from, to) = (self.from, self.to);
        let rebase = |from: &Path, to: &Path| Some(to.iter().chain(old.strip_prefix(from).ok()?).collect());
        // One home may lie within the other.
        let is_new = old.starts_with(&to.workspace) && !from.workspace.starts_with(&to.workspace);
        let moved = rebase(&from.workspace, &to.workspace).or_else(|| rebase(&from.home, &to.home));
        moved.filter(|_| !is_new).unwrap_or_else(|| old.to_owned())
    }

    /// A file stays behind if only the setting has changed.
    fn file(&self, old: &Path) -> PathBuf {
        let in_home = old.strip_prefix(&self.from.home).ok().map(|rest| self.to.home.join(rest));
        [self.path(old)].into_iter().chain(in_home).find(|path| path.exists()).unwrap_or_else(|| old.to_owned())
    }

    fn rewrite_messages(&self, store: &Store) -> Result<()> {
        store.repoint_files(&[Folder::Incoming, Folder::Failed], |named, lane| {
            let (file, lane_folder) = (self.file(named), store.lane_folder(lane));
            let was_left =
                named.starts_with(self.from.workspace.join(files::FOLDER)) && !file.starts_with(&lane_folder);
            was_left.then(|| bring(&file, &lane_folder)).flatten().unwrap_or(file)
        })
    }

    fn rewrite_history(&self, store: &Store) -> Result<()> {
        store.history.move_files(|old| self.file(old))?;
        for old in store.history.notes::<Rule>()? {
            let word = |word: &str| {
                let bare = word.trim_matches(['"', '\'']);
                word.replace(bare, &self.path(Path::new(bare)).to_string_lossy())
            };
            let subject = match self.path(Path::new(&old.subject)) {
                moved if moved != Path::new(&old.subject) => moved.to_string_lossy().into_owned(),
                _ => old.subject.split(' ').map(word).collect::<Vec<_>>().join(" "),
            };
            let folder = self.path(Path::new(&old.folder)).to_string_lossy().into_owned();
            old.remove_from(&store.history)?;
            Rule { folder, subject, ..old }.add_to(&store.history)?;
        }
        Ok(())
    }
}

/// Moves an upload from the former workspace.
fn bring(upload: &Path, lane_folder: &Path) -> Option<PathBuf> {
    let brought = files::copy_upload(upload, lane_folder)?;
    files::remove_within(upload.parent()?, upload.file_name()?.as_ref());
    Some(brought)
}
