//! Taking over sessions that were begun at the desk. Each is forked, so a terminal that is still open is not harmed.

use anyhow::{Context, Result, ensure};
use shared::base::{clock, text};

use super::{Call, Response, conversations};
use crate::agent::claude::sessions::{self, Session};
use crate::prompts::Picker;
use crate::store::Store;

const OFFERED: usize = 40;
const NONE_HERE: &str = "Claude Code has no other session in this folder. `/sessions all` looks in every project.";

pub fn list(call: &Call) -> Result<Response> {
    let (store, folder) = (call.store(), call.store().folder(&call.conversation()?));
    let (found, all): (Vec<_>, _) = match call.arguments.to_lowercase().as_str() {
        "" => (sessions::in_folder(&folder).filter(|it| is_foreign(store, it)).take(OFFERED).collect(), false),
        "all" => (everywhere(store, call).filter(|it| is_foreign(store, it)).take(OFFERED).collect(), true),
        _ => return Err(call.misuse()),
    };
    if found.is_empty() {
        return Ok(
            if all { "Claude Code has no other session in the workspace or the projects." } else { NONE_HERE }.into()
        );
    }
    let entries = found.iter().map(|session| {
        let project = session.folder.file_name().filter(|_| all).map(|name| format!("{}: ", name.to_string_lossy()));
        let (title, changed) =
            (text::excerpt(&session.title, 30), clock::local(session.changed_at, &store.settings().timezone));
        (
            Picker::label(&format!("{}{title} · {changed}", project.unwrap_or_default()), false),
            format!("/switch {}", session.id),
        )
    });
    Ok(Response::from(Picker::new("Claude Code sessions", entries)))
}

pub fn switch(call: &Call) -> Result<Response> {
    if call.arguments.is_empty() {
        return list(call);
    }
    let wanted = call.arguments.to_lowercase();
    let mut found = everywhere(call.store(), call).filter(|session| session.id.starts_with(&wanted));
    let session = found.next().context("No session has that id. /sessions lists them.")?;
    ensure!(
        session.id == wanted || found.next().is_none(),
        "Several sessions have an id that begins like that. Give more of the id."
    );
    take_over(call.store(), call, &session)
}

pub fn continue_newest(call: &Call) -> Result<Response> {
    let folder = call.store().folder(&call.conversation()?);
    let newest = sessions::in_folder(&folder).find(|session| is_foreign(call.store(), session));
    take_over(call.store(), call, &newest.context(NONE_HERE)?)
}

fn take_over(store: &Store, call: &Call, session: &Session) -> Result<Response> {
    let claude = store.settings().all_profiles().into_iter().find(|profile| profile.descriptor().takes_over_sessions);
    let profile = (!store.settings().seen_from(&call.lane).default_profile().descriptor().takes_over_sessions)
        .then(|| claude.map(|it| it.name).context("Only a `claude` profile can continue a Claude Code session."))
        .transpose()?;
    let project = Some(session.folder.as_path()).filter(|folder| *folder != store.lane_folder(&call.lane));
    let history = &store.history;
    let conversation = history.with_sync(|| {
        let conversation = history.begin_conversation(&call.lane, Some(&session.title), project)?;
        history.set_profile(conversation.id, profile.as_deref(), None)?;
        history.set_session(conversation.id, Some(&session.id), true).map(|()| conversation)
    })?;
    let (title, place) = (text::code(&conversation.title()), conversations::place(&conversation));
    Ok(format!("Now in conversation {title}{place}. I continue in a copy, so the original session stays as it is.")
        .into())
}

fn everywhere<'a>(store: &'a Store, call: &Call) -> impl Iterator<Item = Session> + use<'a> {
    let workspace = store.lane_folder(&call.lane);
    let roots = [store.settings().real_project_roots(), vec![workspace.clone()]].concat();
    sessions::under(&roots).filter(move |session| {
        session.folder == workspace || store.settings().allows_project(&store.home, &session.folder)
    })
}

/// TinyClaw's own sessions are in `/tasks`.
fn is_foreign(store: &Store, session: &Session) -> bool {
    !store.history.owns_session(&session.id).unwrap_or(false)
}
