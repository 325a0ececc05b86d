//! Whether a check names anything that the agent can change without asking.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use shared::base::named_files::{self, Named};
use shared::base::paths::{resolve, user_home};
use shared::config::home::Home;
use shared::config::sandbox::{View, WorkedIn};
use shared::config::settings::Settings;

/// The folders in which the agent, or a guest's, writes unasked.
pub fn agents_folders(home: &Home, settings: &Settings) -> Vec<PathBuf> {
    let user = rustix::process::getuid().as_raw();
    let scratch = [std::env::temp_dir(), "/tmp".into()].map(|tmp| resolve(&tmp.join(format!("claude-{user}"))));
    let lanes = [home.workspaces(settings), vec![home.root().join("guests")]].concat();
    let projects = Vec::from_iter(WorkedIn::read(home).projects);
    [&lanes[..], &scratch, &projects, &View::owners(home, settings).writable].concat()
}

/// Those of `folders` that the command names, by itself or in a script that it names. If there are any, those
/// scripts come too, as the command needs to read them all.
pub fn named_in(command: &str, folders: &[PathBuf]) -> BTreeSet<PathBuf> {
    let named = named_files::in_command(command, &[user_home()], &|_| true);
    let mut found: BTreeSet<_> =
        folders.iter().filter(|folder| named.iter().any(|file| is_in(file, folder))).cloned().collect();
    if !found.is_empty() {
        let scripts = named.into_iter().filter(|file| file.was_read).map(|file| file.real);
        let is_hidden =
            |script: &PathBuf| script.starts_with(user_home()) && !folders.iter().any(|it| script.starts_with(it));
        found.extend(scripts.filter(is_hidden));
    }
    found
}

/// A link in the agent's folder is the agent's to point elsewhere.
fn is_in(Named { path, real, .. }: &Named, folder: &Path) -> bool {
    real.starts_with(folder) || (path.ancestors().any(|it| resolve(it) == folder) && !path.iter().any(|it| it == ".."))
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
