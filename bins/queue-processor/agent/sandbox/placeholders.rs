//! Keeps the sandbox's placeholder files out of git.
//!
//! While a command runs on Linux, Claude Code puts an empty read-only file at each protected name that is missing. Those
//! names are listed in the repository's `info/exclude`, which everybody's git obeys, for as long as that can happen. A name
//! with a real file is never listed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shared::base::handle::FolderHandle;
use shared::base::paths::resolve;
use shared::base::{durable, os, text_file};

use crate::agent::protected;

/// What Claude Code protects by itself.
const NAMES: &str = ".bash_profile .bashrc .claude/.cc-writes .claude/agents \
    .claude/commands .claude/hooks .claude/launch.json .claude/loop.md .claude/output-styles .claude/routines \
    .claude/scheduled_tasks.json .claude/settings.json .claude/settings.local.json .claude/skills .claude/workflows \
    .gitconfig .gitmodules .idea .profile .ripgreprc .vscode .zprofile .zshrc";
const BEGIN: &str = "# TinyClaw: the sandbox's placeholders, listed only while its agent works\n";
const END: &str = "# TinyClaw: end\n";

thread_local! {
    /// For each folder, how many agents expect placeholders there. Several may share a repository.
    static EXPECTING: RefCell<BTreeMap<PathBuf, usize>> = RefCell::default();
    /// For each working directory, the programs of hooks and servers that have been protected in it.
    static PROGRAMS: RefCell<BTreeMap<PathBuf, BTreeSet<PathBuf>>> = RefCell::default();
}

/// One agent's part in the lists.
pub struct Placeholders {
    root: PathBuf,
    expected_in: BTreeSet<PathBuf>,
}

impl Placeholders {
    /// Also clears what a crash has left in the list.
    pub fn new(root: &Path, programs: BTreeSet<PathBuf>) -> Self {
        PROGRAMS.with_borrow_mut(|all| all.entry(root.to_owned()).or_default().extend(programs));
        EXPECTING.with_borrow_mut(|all| _ = all.entry(root.to_owned()).or_default());
        let placeholders = Self { root: root.to_owned(), expected_in: BTreeSet::new() };
        placeholders.refresh();
        placeholders
    }

    /// A sandboxed command is about to run in `current`.
    pub fn expect_in(&mut self, current: &Path) {
        for folder in current.ancestors().take_while(|folder| folder.starts_with(&self.root)) {
            if os::SANDBOX_HAS_NAMESPACES && self.expected_in.insert(folder.to_owned()) {
                EXPECTING.with_borrow_mut(|all| *all.entry(folder.to_owned()).or_default() += 1);
            }
        }
        self.refresh();
    }

    /// No sandboxed command of this agent's runs any more.
    pub fn release(&mut self) {
        for folder in std::mem::take(&mut self.expected_in) {
            EXPECTING.with_borrow_mut(|all| _ = all.entry(folder).and_modify(|count| *count -= 1));
        }
        self.refresh();
    }

    /// Brings the lists up to date with the files.
    pub fn refresh(&self) {
        let mut lists = BTreeMap::<PathBuf, (bool, BTreeSet<String>)>::new();
        for (folder, agents) in EXPECTING.with_borrow(Clone::clone) {
            let Some((top, git_folder)) = repository(&folder) else { continue };
            let (is_ours, lines) = lists.entry(git_folder).or_default();
            *is_ours |= folder.starts_with(&self.root);
            let programs = PROGRAMS.with_borrow(|all| all.get(&folder).cloned()).unwrap_or_default();
            let paths = NAMES.split(' ').chain(protected::SETTINGS).map(|name| folder.join(name)).chain(programs);
            let listed = paths.filter(|path| if agents > 0 { holds_nothing(path, 2) } else { is_placeholder(path) });
            lines.extend(listed.filter_map(|path| pattern(path.strip_prefix(top).ok()?)));
        }
        for (git_folder, (_, lines)) in lists.into_iter().filter(|(_, (is_ours, _))| *is_ours) {
            if let Err(cause) = write_list(&git_folder, &lines) {
                tracing::warn!("cannot update info/exclude in {}: {cause:#}", git_folder.display());
            }
        }
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        self.release();
    }
}

fn is_placeholder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == 0 && it.permissions().readonly())
}

fn holds_nothing(path: &Path, depth: u32) -> bool {
    match path.symlink_metadata() {
        Err(_) => true,
        Ok(found) if found.is_dir() && depth > 0 => {
            path.read_dir().is_ok_and(|entries| entries.flatten().all(|it| holds_nothing(&it.path(), depth - 1)))
        }
        Ok(_) => is_placeholder(path),
    }
}

/// The top of the working tree around `folder`, and the folder of git's that its worktrees share.
fn repository(folder: &Path) -> Option<(&Path, PathBuf)> {
    let named_in = |file: PathBuf| text_file::read(&file, 4096).ok().flatten();
    folder.ancestors().find_map(|top| {
        let link = named_in(top.join(".git"));
        let own = top.join(link.as_deref().and_then(|it| it.strip_prefix("gitdir:")).map_or(".git", str::trim));
        let shared = own.join(named_in(own.join("commondir")).unwrap_or_default().trim());
        (shared.join("HEAD").is_file() && shared.join("objects").is_dir()).then(|| (top, resolve(&shared)))
    })
}

fn pattern(path: &Path) -> Option<String> {
    let escape = |text: String, special: char| text.replace(special, &format!("\\{special}"));
    let path = path.to_str().filter(|path| !path.contains('\n'))?;
    Some(['\\', '*', '?', '['].into_iter().fold(format!("/{path}\n"), escape))
}

/// Commands can write in git's folder, so no link in it is followed.
fn write_list(git_folder: &Path, lines: &BTreeSet<String>) -> Result<()> {
    let git_folder = FolderHandle::open(Path::new("/"))?.folder(git_folder.strip_prefix("/")?)?;
    let before = durable::if_present(git_folder.file("info/exclude").and_then(io::read_to_string))?.unwrap_or_default();
    let after = with_list(&before, lines);
    if after != before {
        git_folder.make_folder("info")?.write("exclude", after.as_bytes())?;
    }
    Ok(())
}

/// The list goes first, so that the user's own lines stay as they are and have the last word.
fn with_list(file: &str, lines: &BTreeSet<String>) -> String {
    let around = file.split_once(BEGIN).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) = around.unwrap_or(("", file));
    let list: String = lines.iter().map(String::as_str).collect();
    if list.is_empty() { format!("{before}{after}") } else { format!("{before}{BEGIN}{list}{END}{after}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_lines_come_back_unchanged() {
        let listed = with_list("mine", &pattern(Path::new("[id]/.idea")).into_iter().collect());
        assert_eq!(listed, format!("{BEGIN}/\\[id]/.idea\n{END}mine"));
        assert_eq!(with_list(&listed, &BTreeSet::new()), "mine");
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_name_stays_listed_until_it_is_real_or_the_last_agent_is_done() {
        let scratch = tempfile::tempdir().unwrap();
        let top = resolve(scratch.path());
        std::fs::create_dir_all(top.join(".git/objects")).unwrap();
        std::fs::write(top.join(".git/HEAD"), "").unwrap();
        let list = || std::fs::read_to_string(top.join(".git/info/exclude")).unwrap();
        let [mut first, mut second] = [(); 2].map(|()| Placeholders::new(&top, BTreeSet::new()));
        first.expect_in(&top);
        second.expect_in(&top);
        std::fs::write(top.join(".mcp.json"), "{}").unwrap();
        drop(first);
        assert!(list().contains("/.bashrc\n") && !list().contains(".mcp.json"));
        drop(second);
        assert_eq!(list(), "");
    }
}
