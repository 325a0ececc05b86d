//! Codex runs read-only commands unasked. A permission profile of Codex's own has them see only what Claude Code's
//! sandboxed commands do, while a command that the owner allows still gets the real machine.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shared::base::paths::resolve;
use shared::config::sandbox::{self, View};
use tokio::process::Command;
use toml_edit::InlineTable;

use crate::agent::{Launch, process};

const PROFILE: &str = "tinyclaw";

/// Has `command` start Codex in that profile, and gives the mode that its sessions must then be in.
pub fn apply(launch: &Launch, view: &View, scratch: &Path, command: &mut Command) -> Result<String> {
    let adapter = resolve(&process::find(launch)?);
    let codex = find_codex(&adapter)
        .context("I cannot find the `codex` program. Set the environment variable CODEX_PATH to its path.")?;
    let readable = readable(launch, view, &codex).into_iter().map(|path| (path.to_string_lossy().into_owned(), "read"));
    let profile = format!("permissions.{PROFILE}.filesystem={}", InlineTable::from_iter(readable));
    let words = [&*codex.to_string_lossy(), "-c", &profile, "-c", &format!("default_permissions=\"{PROFILE}\"")]
        .map(str::to_owned);
    // The adapter offers only the profiles that Codex had when it started, and passes it no arguments.
    let wrapper = scratch.join("codex");
    std::fs::write(
        &wrapper,
        format!("#!/bin/sh\nexec {} \"$@\"\n", shlex::try_join(words.iter().map(String::as_str))?),
    )?;
    std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o700))?;
    command.env("CODEX_PATH", wrapper);
    Ok(format!("permission-profile:{PROFILE}"))
}

fn find_codex(adapter: &Path) -> Option<PathBuf> {
    let bundled =
        || adapter.ancestors().map(|it| it.join("node_modules/@openai/codex/bin/codex.js")).find(|it| it.exists());
    let chosen = std::env::var_os("CODEX_PATH").and_then(|path| which::which(path).ok());
    chosen.or_else(bundled).or_else(|| which::which("codex").ok()).map(|path| resolve(&path))
}

/// The profile lists what may be read. One that denied the rest would also hold for the commands that are allowed.
fn readable(launch: &Launch, view: &View, codex: &Path) -> Vec<PathBuf> {
    let is_open = |folder: &PathBuf| {
        !view.hidden.iter().any(|hidden| hidden.starts_with(folder))
            && !["/dev", "/proc"].iter().any(|it| folder == Path::new(it))
    };
    // Codex runs itself inside its sandbox.
    let program = codex.ancestors().find(|folder| folder.ends_with("@openai")).unwrap_or(codex);
    let skills = launch.knowledge.skills.iter().map(|skill| resolve(&skill.folder));
    let own = [launch.folder.clone(), launch.lane_folder.clone(), program.to_owned(), ":minimal".into()];
    let listed = view.readable.iter().chain(&view.writable).cloned();
    sandbox::top_folders().filter(is_open).chain(own).chain(skills).chain(listed).collect()
}
