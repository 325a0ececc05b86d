//! Projects: folders under `project_roots` that a conversation can work in.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use shared::base::paths::resolve;
use shared::base::text;
use shared::config::settings::NO_ROOTS;

use super::{Call, Effect, Response, conversations};
use crate::prompts::Picker;
use crate::store::Store;

pub fn project(call: &Call) -> Result<Response> {
    let first_root = call.store().settings().real_project_roots().into_iter().next().context(NO_ROOTS)?;
    let all = all(call.store());
    let name_of = |folder: &Path| folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let named = |matches: &dyn Fn(String) -> bool| all.iter().filter(|it| matches(name_of(it))).collect::<Vec<_>>();
    let exact = named(&|name| name == call.arguments);
    let found =
        if exact.is_empty() { named(&|name| name.to_lowercase() == call.arguments.to_lowercase()) } else { exact };
    let offered = match (call.subcommand(), found.as_slice()) {
        ((word, name), _) if word == "new" && name.is_empty() => {
            return Ok(Response::from(Picker::asking("What should the new project be called?", "/project new")));
        }
        ((word, name), []) if word == "new" => return create(call, &first_root, name),
        _ if call.arguments.is_empty() => all.iter().collect(),
        (_, [only]) => return enter(call, Some(only)),
        (_, []) => bail!("There is no project {}. /projects lists them.", text::code(call.arguments)),
        _ => found,
    };
    let current = call.conversation()?.project;
    let entries = offered.into_iter().map(|folder| {
        let ambiguous = named(&|name| name == name_of(folder)).len() > 1;
        let label = if ambiguous { text::tail(&folder.to_string_lossy(), 50).to_owned() } else { name_of(folder) };
        (Picker::label(&label, current == Some(resolve(folder))), format!("/bind {}", folder.display()))
    });
    let new = ("＋ New project".to_owned(), "/project new".to_owned());
    Ok(Response::from(Picker::new("Projects", [new].into_iter().chain(entries))))
}

pub fn bind(call: &Call) -> Result<Response> {
    ensure!(!call.arguments.is_empty(), call.misuse());
    enter(call, Some(Path::new(call.arguments.trim_matches(['"', '\'']))))
}

pub fn unbind(call: &Call) -> Result<Response> {
    enter(call, None)
}

/// Goes on with the lane's latest conversation in that folder, or begins one there.
fn enter(call: &Call, project: Option<&Path>) -> Result<Response> {
    let project = project.map(|path| call.store().settings().find_project(&call.store().home, path)).transpose()?;
    let history = &call.store().history;
    let conversation = match history.latest_conversation_in(&call.lane, project.as_deref())? {
        Some(latest) => history.switch_to(&latest).map(|()| latest)?,
        None => history.begin_conversation(&call.lane, None, project.as_deref())?,
    };
    let place = if project.is_some() { conversations::place(&conversation) } else { ", in the workspace".into() };
    let done = Response::from(format!("Now in conversation {}{place}.", text::code(&conversation.title())));
    Ok(done.with([Effect::ForgetDeclined(call.lane.clone())]))
}

fn create(call: &Call, root: &Path, name: &str) -> Result<Response> {
    let plain = name.len() <= 100
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c));
    ensure!(
        plain,
        "A project's name must begin with a letter or a digit. After that it may also have spaces, `-`, `_` and `.`."
    );
    let folder = root.join(name);
    let shown = text::code(&folder.to_string_lossy());
    ensure!(!folder.exists(), "{shown} exists already. /projects lists it.");
    ensure!(
        call.store().settings().allows_project(&call.store().home, &folder),
        "{shown} is inside TinyClaw's own folder, so it cannot be a project. Choose another name, or change \
         `project_roots`."
    );
    fs::create_dir_all(&folder).with_context(|| format!("I cannot create {shown}"))?;
    let git =
        std::process::Command::new("git").arg("init").current_dir(&folder).stdin(std::process::Stdio::null()).output();
    let entered = enter(call, Some(&folder))?;
    let made = git.is_ok_and(|done| done.status.success());
    Ok(if made { entered } else { format!("Now in {shown}, but `git init` failed there. Is git installed?").into() })
}

/// The folders directly under the roots, by name.
fn all(store: &Store) -> Vec<PathBuf> {
    let roots = store.settings().real_project_roots();
    let entries = roots.iter().flat_map(|root| root.read_dir().into_iter().flatten().flatten());
    let visible =
        entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).map(|entry| entry.path());
    let mut folders: Vec<_> = visible
        .filter(|folder| folder.is_dir() && store.settings().allows_project(&store.home, &resolve(folder)))
        .collect();
    folders.sort_by_cached_key(|folder| folder.file_name().map(|name| name.to_string_lossy().to_lowercase()));
    folders
}
