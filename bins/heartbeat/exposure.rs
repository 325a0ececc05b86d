//! Whether a check names anything that the agent can change without asking.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use shared::base::paths::{expand, resolve, user_home};
use shared::base::text_file;
use shared::config::home::Home;
use shared::config::sandbox::{View, WorkedIn};
use shared::config::settings::Settings;

/// How many scripts, each named by the one before, are read.
const DEPTH: u32 = 4;
const LARGEST_SCRIPT: u64 = 64 << 10;
/// Of the folders that a script names, this many are tried as the start of its relative paths.
const MOST_STARTS: usize = 32;

/// The folders in which the agent, or a guest's, writes unasked.
pub fn agents_folders(home: &Home, settings: &Settings) -> Vec<PathBuf> {
    let user = rustix::process::getuid().as_raw();
    let scratch = [std::env::temp_dir(), "/tmp".into()].map(|tmp| resolve(&tmp.join(format!("claude-{user}"))));
    let lanes = [home.workspace(settings), home.root().join("guests")];
    let projects = Vec::from_iter(WorkedIn::read(home).projects);
    [&lanes[..], &scratch, &projects, &View::owners(home, settings).writable].concat()
}

/// Those of `folders` that the command names, by itself or in a script that it names. If there are any, those
/// scripts come too, as the command needs to read them all.
pub fn named_in(command: &str, folders: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut search = Search { folders, found: BTreeSet::new(), read: BTreeSet::new(), scripts: Vec::new() };
    search.script(command, user_home(), DEPTH);
    let Search { mut found, scripts, .. } = search;
    if !found.is_empty() {
        found.extend(scripts.into_iter().filter(|script| !folders.iter().any(|folder| script.starts_with(folder))));
    }
    found
}

struct Search<'a> {
    folders: &'a [PathBuf],
    found: BTreeSet<PathBuf>,
    read: BTreeSet<PathBuf>,
    scripts: Vec<PathBuf>,
}

impl Search<'_> {
    /// Any folder that it names may be one that it changes to.
    fn script(&mut self, source: &str, own_folder: PathBuf, depth: u32) {
        let mut starts = vec![user_home(), own_folder];
        for word in words(source) {
            let relative = starts.iter().map(|start| start.join(expand(Path::new(&word))));
            let paths: BTreeSet<_> = relative.chain(which::which(&word).ok()).collect();
            for path in paths.iter().flat_map(|path| matches(path)) {
                let real = resolve(&path);
                // A link in the agent's folder is the agent's to point elsewhere.
                let is_in = |folder: &&PathBuf| {
                    real.starts_with(folder)
                        || path.ancestors().any(|it| resolve(it) == **folder && !path.iter().any(|part| part == ".."))
                };
                self.found.extend(self.folders.iter().filter(is_in).cloned());
                if real.is_dir() && !starts.contains(&real) && starts.len() < MOST_STARTS {
                    starts.push(real);
                } else if depth > 0
                    // The kernel's own files have no size, and reading one may block or use its content up.
                    && real.metadata().is_ok_and(|file| file.len() > 0)
                    && self.read.insert(real.clone())
                    && let Ok(Some(inner)) = text_file::read(&real, LARGEST_SCRIPT)
                    && (inner.starts_with("#!") || is_script(&real))
                {
                    self.scripts.extend([real.clone()].into_iter().filter(|script| script.starts_with(user_home())));
                    self.script(&inner, real.with_file_name(""), depth - 1);
                }
            }
        }
    }
}

fn is_script(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| ["sh", "bash", "zsh", "py", "js", "mjs", "rb", "pl"].iter().any(|kind| it == *kind))
}

/// Whatever in a script could be a path: its words as a shell splits them, and the pieces between any punctuation.
fn words(source: &str) -> Vec<String> {
    let home = user_home().to_string_lossy().into_owned();
    let source = source.replace("${HOME}", &home).replace("$HOME", &home);
    let split = |line: &str| {
        let pieces = line.split(|c: char| c.is_whitespace() || "\"'`;&|()<>=,:".contains(c)).map(str::to_owned);
        let quoted =
            shlex::split(line).unwrap_or_default().into_iter().map(|word| word.trim_end_matches([';', ')']).to_owned());
        pieces.chain(quoted).collect::<Vec<_>>()
    };
    source.lines().flat_map(split).filter(|word| !word.is_empty()).collect()
}

/// The path itself, or what it stands for if it is a pattern. A whole folder that a pattern takes in is only passed by.
fn matches(path: &Path) -> Vec<PathBuf> {
    let text = path.to_string_lossy();
    match glob::glob(&text.replace("**", "*")).ok().filter(|_| text.contains(['*', '?', '['])) {
        Some(found) => found.flatten().take(1000).filter(|it| !it.is_dir() || !text.ends_with("/*")).collect(),
        None => vec![path.to_owned()],
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_agents_folder_is_found_however_a_check_gets_there() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let folders = [root.join("my claw/work")];
        fs::create_dir_all(&folders[0]).unwrap();
        fs::write(folders[0].join("a.sh"), "").unwrap();
        fs::write(root.join("wrapper"), "#!/bin/sh\nsh 'my claw/work/a.sh'").unwrap();
        std::os::unix::fs::symlink(folders[0].join("a.sh"), root.join("link")).unwrap();
        std::os::unix::fs::symlink("/bin/true", folders[0].join("out")).unwrap();
        let names = |check: &str| !named_in(&check.replace('@', root.to_str().unwrap()), &folders).is_empty();
        for exposed in [
            "sh '@/my claw/work/a.sh'",
            "sh '@/my claw/work/not-yet.sh'; true",
            "cd '@/my claw' && make -C work",
            "sh @/my*/w*/a.sh",
            "@/wrapper",
            "bash -c 'sh @/link'",
            "'@/my claw/work/out'",
        ] {
            assert!(names(exposed), "{exposed}");
        }
        for plain in ["df -h | grep 9.%", "du -sh '@/my claw'/*", "cat @/mail", "sudo smartctl -H /dev/sda"] {
            assert!(!names(plain), "{plain}");
        }
    }
}
