//! The user's global git settings for sandboxed commands: one file, with the includes followed and without credentials.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use shared::base::handle::open_resolved;
use shared::base::paths::{expand, resolve, user_home};
use tokio::process::Command;

use super::Files;
use crate::agent::{Launch, is_protected};

/// Git's own sections for work in a repository. Other programs keep their tokens in sections of their own.
const SECTIONS: &str = "add advice alias am apply author blame branch checkout clean clone color column commit committer \
    core diff feature fetch filter format gc gpg grep gui i18n index init lfs log mailmap merge notes pack protocol pull \
    push rebase rerere revert safe stash status submodule tag trailer transfer url user";
const OTHER_KEYS: [&str; 3] = ["http.sslcainfo", "http.sslcapath", "remote.pushdefault"];
const SECRET_WORDS: [&str; 5] = ["authorization", "bearer", "passw", "secret", "token"];

/// Settings that name a file, each with the name that the file has in git's own folder by default.
const NAMED_FILES: [(&str, &str); 2] = [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")];
const LARGEST_FILE_BYTES: u64 = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(3);

/// Writes the settings as they apply in `folder`, on which conditional includes depend.
pub async fn write(files: &Files, launch: &Launch, folder: &Path) -> Result<()> {
    let listing = list(folder).await.unwrap_or_default();
    let settings = global_settings(&listing);
    let mut config: String = settings.iter().filter(|(key, value)| is_harmless(key, value)).map(entry).collect();
    for (key, name) in NAMED_FILES {
        let named = settings.iter().rfind(|(it, _)| *it == key).map(|(_, path)| expand(Path::new(path)));
        let path = named.unwrap_or_else(|| git_folder().join(name));
        // Commands read a file in their own folder by themselves, and could have made it a link to any other.
        let is_in_reach = path.is_relative() || path.starts_with(&launch.folder);
        if let Some(content) = (!is_in_reach).then(|| read(&path, launch)).flatten() {
            files.write(name, &content)?;
            config += &entry(&(key, &files.folder.join(name).to_string_lossy()));
        }
    }
    files.write("gitconfig", &config)
}

async fn list(folder: &Path) -> Option<String> {
    let mut git = Command::new("git");
    git.args(["config", "--list", "--show-scope", "-z"]).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
    let done = tokio::time::timeout(PATIENCE, git.output()).await.ok()?.ok()?;
    Some(String::from_utf8_lossy(&done.stdout).into_owned())
}

fn git_folder() -> PathBuf {
    let base = std::env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty());
    base.map_or_else(|| user_home().join(".config"), PathBuf::from).join("git")
}

fn read(path: &Path, launch: &Launch) -> Option<String> {
    let (real, home) = (resolve(path), &launch.home);
    if is_protected(&real, home.root(), &resolve(&home.config()), &launch.lane_folder) {
        return None;
    }
    let mut content = Vec::new();
    open_resolved(&real).ok()?.take(LARGEST_FILE_BYTES).read_to_end(&mut content).ok()?;
    Some(String::from_utf8_lossy(&content).into_owned())
}

/// Keys and values. A key without a value is true.
fn global_settings(listing: &str) -> Vec<(&str, &str)> {
    let fields: Vec<_> = listing.split('\0').collect();
    let global = fields.chunks_exact(2).filter(|pair| pair[0] == "global");
    global.map(|pair| pair[1].split_once('\n').unwrap_or((pair[1], "true"))).collect()
}

fn is_harmless(key: &str, value: &str) -> bool {
    let section = key.split('.').next().unwrap_or_default();
    let has_login = |text: &str| {
        let mut hosts = text.split("://").skip(1).filter_map(|rest| rest.split('/').next());
        hosts.any(|host| host.contains('@') && !host.starts_with("git@"))
    };
    let is_name = ["user.name", "user.email", "core.excludesfile"].contains(&key);
    let text = format!("{key} {value}").to_lowercase();
    (SECTIONS.split(' ').any(|it| it == section) || OTHER_KEYS.contains(&key))
        && !has_login(&text)
        && (is_name || !SECRET_WORDS.iter().any(|word| text.contains(word)))
}

fn entry((key, value): &(&str, &str)) -> String {
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let (group, name) = key.rsplit_once('.').unwrap_or_default();
    let header =
        group.split_once('.').map_or_else(|| group.to_owned(), |(section, sub)| format!("{section} {}", quote(sub)));
    format!("[{header}]\n\t{name} = {}\n", quote(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_global_settings_without_credentials_are_passed_on() {
        let listing = [
            "global\0user.name\nAda \"A\" Token",
            "global\0url.ssh://git@a.org/.insteadof\nhttps://a.org/",
            "global\0pull.rebase",
            "global\0url.https://x:hush@a.org/.insteadof\nhttps://a.org/",
            "global\0http.extraheader\nhush",
            "global\0github.oauth\nhush",
            "global\0user.password\nhush",
            "global\0alias.pr\n!GH_TOKEN=hush gh pr",
            "global\0include.path\nmore",
            "local\0core.bare\nfalse",
        ]
        .join("\0");
        let kept = global_settings(&listing).into_iter().filter(|(key, value)| is_harmless(key, value));
        assert_eq!(
            kept.map(|it| entry(&it)).collect::<String>(),
            "[user]\n\tname = \"Ada \\\"A\\\" Token\"\n[url \"ssh://git@a.org/\"]\n\tinsteadof = \"https://a.org/\"\n\
             [pull]\n\trebase = \"true\"\n"
        );
    }
}
