//! Taking over sessions that were begun at the desk. Each is forked, so a terminal that is still open is not harmed.

use anyhow::{Context, Result, ensure};
use shared::base::{clock, text};

use super::picker::Picker;
use super::{Call, Response, conversations};
use crate::Processor;
use crate::agent::claude::sessions::{self, Session};
use crate::desk::Desk;

const OFFERED: usize = 40;
const NONE_HERE: &str = "Claude Code has no other session in this folder. `/sessions all` looks in every project.";

pub fn list(p: &mut Processor, call: &Call) -> Result<Response> {
    let (desk, folder) = (&p.desk, p.desk.folder(&call.conversation(p)?));
    let (found, all): (Vec<_>, _) = match call.arguments.to_lowercase().as_str() {
        "" => (sessions::in_folder(&folder).filter(|it| is_foreign(desk, it)).take(OFFERED).collect(), false),
        "all" => (everywhere(desk, call).filter(|it| is_foreign(desk, it)).take(OFFERED).collect(), true),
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
            (text::excerpt(&session.title, 30), clock::local(session.changed_at, &desk.settings().timezone));
        (
            Picker::label(&format!("{}{title} · {changed}", project.unwrap_or_default()), false),
            format!("/switch {}", session.id),
        )
    });
    Ok(Response::Picker(Picker::new("Claude Code sessions", entries)))
}

pub fn switch(p: &mut Processor, call: &Call) -> Result<Response> {
    if call.arguments.is_empty() {
        return list(p, call);
    }
    let wanted = call.arguments.to_lowercase();
    let mut found = everywhere(&p.desk, call).filter(|session| session.id.starts_with(&wanted));
    let session = found.next().context("No session has that id. /sessions lists them.")?;
    ensure!(session.id == wanted || found.next().is_none(), "Several sessions begin like that. Give more of the id.");
    take_over(&p.desk, call, &session)
}

pub fn continue_newest(p: &mut Processor, call: &Call) -> Result<Response> {
    let folder = p.desk.folder(&call.conversation(p)?);
    let newest = sessions::in_folder(&folder).find(|session| is_foreign(&p.desk, session));
    take_over(&p.desk, call, &newest.context(NONE_HERE)?)
}

fn take_over(desk: &Desk, call: &Call, session: &Session) -> Result<Response> {
    let claude = desk.settings().all_profiles().into_iter().find(|profile| profile.descriptor().takes_over_sessions);
    let profile = (!desk.settings().default_profile().descriptor().takes_over_sessions)
        .then(|| claude.map(|it| it.name).context("Only a `claude` profile can take over a session."))
        .transpose()?;
    let project = Some(session.folder.as_path()).filter(|folder| *folder != desk.lane_folder(&call.lane));
    let history = &desk.history;
    let conversation = history.with_sync(|| {
        let conversation = history.begin_conversation(&call.lane, Some(&session.title), project)?;
        history.set_profile(conversation.id, profile.as_deref(), None)?;
        history.set_session(conversation.id, Some(&session.id), true).map(|()| conversation)
    })?;
    let (title, place) = (text::code(&conversation.title()), conversations::place(&conversation));
    Ok(format!("Now in {title}{place}. It goes on from a copy, so the original is left as it is.").into())
}

fn everywhere<'a>(desk: &'a Desk, call: &Call) -> impl Iterator<Item = Session> + use<'a> {
    let workspace = desk.lane_folder(&call.lane);
    let roots = [desk.settings().real_project_roots(), vec![workspace.clone()]].concat();
    sessions::under(&roots).filter(move |session| {
        session.folder == workspace || desk.settings().allows_project(&desk.home, &session.folder)
    })
}

/// TinyClaw's own sessions are in `/tasks`.
fn is_foreign(desk: &Desk, session: &Session) -> bool {
    !desk.history.owns_session(&session.id).unwrap_or(false)
}
