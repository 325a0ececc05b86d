//! Projects: folders under `project_roots` that a conversation can work in.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use shared::home::{expand, resolve, user_home};
use shared::text;

use super::picker::Picker;
use super::{Call, Response, conversations};
use crate::Processor;
use crate::desk::Desk;

const NO_ROOTS: &str = "No folder is open for projects. Add `project_roots = [\"~/code\"]` at the top of config.toml.";

pub fn roots(desk: &Desk) -> Vec<PathBuf> {
    desk.settings().project_roots.iter().map(|root| resolve(&user_home().join(expand(root)))).collect()
}

/// `folder` must have its symlinks resolved.
pub fn is_allowed(desk: &Desk, folder: &Path) -> bool {
    roots(desk).iter().any(|root| folder.starts_with(root)) && !folder.starts_with(desk.home.root())
}

pub fn project(p: &mut Processor, call: &Call) -> Result<Response> {
    let first_root = roots(&p.desk).into_iter().next().context(NO_ROOTS)?;
    let all = all(&p.desk);
    let name_of = |folder: &Path| folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let named = |matches: &dyn Fn(String) -> bool| all.iter().filter(|it| matches(name_of(it))).collect::<Vec<_>>();
    let exact = named(&|name| name == call.arguments);
    let found =
        if exact.is_empty() { named(&|name| name.to_lowercase() == call.arguments.to_lowercase()) } else { exact };
    let offered = match (call.subcommand(), found.as_slice()) {
        ((word, name), _) if word == "new" && name.is_empty() => {
            return Ok(Response::Picker(Picker::asking("What should the new project be called?", "/project new")));
        }
        ((word, name), []) if word == "new" => return create(p, call, &first_root, name),
        _ if call.arguments.is_empty() => all.iter().collect(),
        (_, [only]) => return enter(p, call, Some(only)),
        (_, []) => bail!("There is no project {}. /projects lists them.", text::code(call.arguments)),
        _ => found,
    };
    let current = call.conversation(p)?.project;
    let entries = offered.into_iter().map(|folder| {
        let ambiguous = named(&|name| name == name_of(folder)).len() > 1;
        let label = if ambiguous { text::tail(&folder.to_string_lossy(), 50).to_owned() } else { name_of(folder) };
        (Picker::label(&label, current == Some(resolve(folder))), format!("/bind {}", folder.display()))
    });
    let new = ("＋ New project".to_owned(), "/project new".to_owned());
    Ok(Response::Picker(Picker::new("Projects", [new].into_iter().chain(entries))))
}

pub fn bind(p: &mut Processor, call: &Call) -> Result<Response> {
    ensure!(!call.arguments.is_empty(), call.misuse());
    let (roots, given) = (roots(&p.desk), expand(Path::new(call.arguments.trim_matches(['"', '\'']))));
    ensure!(!roots.is_empty(), NO_ROOTS);
    let folder = roots.iter().map(|root| root.join(&given)).find(|folder| folder.is_dir());
    enter(p, call, Some(&folder.with_context(|| format!("There is no folder {}.", text::code(call.arguments)))?))
}

pub fn unbind(p: &mut Processor, call: &Call) -> Result<Response> {
    enter(p, call, None)
}

/// Goes on with the lane's latest conversation in that folder, or begins one there.
fn enter(p: &mut Processor, call: &Call, project: Option<&Path>) -> Result<Response> {
    let project = project.map(resolve);
    if let Some(folder) = project.as_ref().filter(|folder| !is_allowed(&p.desk, folder)) {
        bail!("{} is not under `project_roots`, so I may not work there.", text::code(&folder.to_string_lossy()));
    }
    let history = &p.desk.history;
    let conversation = match history.latest_conversation_in(&call.lane, project.as_deref())? {
        Some(latest) => history.switch_to(&latest).map(|()| latest)?,
        None => history.begin_conversation(&call.lane, None, project.as_deref())?,
    };
    p.lanes.lane(&call.lane).distrusted = None;
    let place = if project.is_some() { conversations::place(&conversation) } else { ", in the workspace".into() };
    Ok(format!("Now in {}{place}.", text::code(&conversation.title())).into())
}

fn create(p: &mut Processor, call: &Call, root: &Path, name: &str) -> Result<Response> {
    let plain = name.len() <= 100
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c));
    ensure!(plain, "A project's name begins with a letter or a digit, and may go on with spaces, `-`, `_` and `.`.");
    let folder = root.join(name);
    let shown = text::code(&folder.to_string_lossy());
    ensure!(!folder.exists(), "{shown} exists already. /projects lists it.");
    ensure!(is_allowed(&p.desk, &folder), "{shown} lies in TinyClaw's own folder.");
    fs::create_dir_all(&folder).with_context(|| format!("I cannot create {shown}"))?;
    let git =
        std::process::Command::new("git").arg("init").current_dir(&folder).stdin(std::process::Stdio::null()).output();
    let entered = enter(p, call, Some(&folder))?;
    let made = git.is_ok_and(|done| done.status.success());
    Ok(if made { entered } else { format!("Now in {shown}, but `git init` failed there. Is git installed?").into() })
}

/// The folders directly under the roots, by name.
fn all(desk: &Desk) -> Vec<PathBuf> {
    let roots = roots(desk);
    let entries = roots.iter().flat_map(|root| root.read_dir().into_iter().flatten().flatten());
    let visible =
        entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).map(|entry| entry.path());
    let mut folders: Vec<_> = visible.filter(|folder| folder.is_dir() && is_allowed(desk, &resolve(folder))).collect();
    folders.sort_by_cached_key(|folder| folder.file_name().map(|name| name.to_string_lossy().to_lowercase()));
    folders
}
