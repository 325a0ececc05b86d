//! One conversation, several agents. Each keeps a session of its own, and is told what was said while it was away.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shared::config::providers::Provider;
use shared::config::settings::Profile;
use shared::store::history::{Conversation, ConversationId, History, Note, TurnId};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Agents {
    /// Whose session the conversation holds.
    current: Option<String>,
    /// The last turn that it knows, if there are later ones.
    knows_up_to: Option<TurnId>,
    away: BTreeMap<String, ParkedSession>,
    /// Claude Code's sessions that the conversation has left behind. They are deleted with it.
    former: Vec<String>,
    /// What each session had cost when its agent last said.
    billed: BTreeMap<String, f64>,
}

#[derive(Serialize, Deserialize)]
struct ParkedSession {
    session: Option<String>,
    borrowed: bool,
    knows_up_to: TurnId,
}

impl Note for Agents {
    const TOPIC: &str = "agents";
}

fn read(history: &History, conversation: ConversationId) -> Result<Agents> {
    Ok(history.note(&conversation.to_string())?.unwrap_or_default())
}

/// Gives the conversation as it is once the profile's agent has taken it over.
pub fn to(history: &History, conversation: Conversation, profile: &Profile) -> Result<Conversation> {
    let (id, mut agents, next) = (conversation.id, read(history, conversation.id)?, profile.agent());
    if agents.current.as_ref() == Some(&next) {
        return Ok(conversation);
    }
    // Without a record, a session is Claude Code's.
    let presumed = || if conversation.session.is_some() { Provider::default().to_string() } else { next.clone() };
    let Some(last) = agents.current.replace(next.clone()).or_else(|| Some(presumed())).filter(|last| *last != next)
    else {
        return history.without_sync(|| history.set_note(&id.to_string(), &agents)).map(|()| conversation);
    };
    let latest = history.latest_answers(id, 1)?.first().map_or(TurnId(0), |turn| turn.id);
    let Conversation { session, borrowed, .. } = conversation;
    agents.away.insert(last, ParkedSession { session, borrowed, knows_up_to: agents.knows_up_to.unwrap_or(latest) });
    let parked =
        agents.away.remove(&next).unwrap_or(ParkedSession { session: None, borrowed: false, knows_up_to: TurnId(0) });
    agents.knows_up_to = Some(parked.knows_up_to);
    history.with_sync(|| {
        history.set_session(id, parked.session.as_deref(), parked.borrowed)?;
        history.set_note(&id.to_string(), &agents)
    })?;
    history.conversation(id)?.context("the conversation is gone")
}

/// After a handover, the last turn that the agent knows.
pub fn knows_up_to(history: &History, conversation: ConversationId) -> Result<Option<TurnId>> {
    Ok(read(history, conversation)?.knows_up_to)
}

/// Whether the conversation's session is this profile's agent's, and knows all its turns.
pub fn is_up_to_date(history: &History, conversation: ConversationId, profile: &Profile) -> Result<bool> {
    let Agents { current, knows_up_to, .. } = read(history, conversation)?;
    Ok(knows_up_to.is_none() && current.is_none_or(|agent| agent == profile.agent()))
}

pub fn caught_up(history: &History, conversation: ConversationId) -> Result<()> {
    let mut agents = read(history, conversation)?;
    agents.knows_up_to.take().map_or(Ok(()), |_| history.set_note(&conversation.to_string(), &agents))
}

/// The conversation is about to go on in another session of the same agent.
pub fn retire_session(history: &History, conversation: ConversationId) -> Result<()> {
    let mut agents = read(history, conversation)?;
    agents.former.extend(history.conversation(conversation)?.filter(|it| !it.borrowed).and_then(|it| it.session));
    history.set_note(&conversation.to_string(), &agents)
}

pub fn had_session(history: &History, conversation: ConversationId, session: &str) -> Result<bool> {
    Ok(read(history, conversation)?.former.iter().any(|former| former == session))
}

/// From what a session has cost in all to what is new. Some agents count afresh when they start.
pub fn newly_billed(history: &History, conversation: ConversationId, total: f64) -> Result<f64> {
    let (mut agents, session) =
        (read(history, conversation)?, history.conversation(conversation)?.and_then(|it| it.session));
    let before = agents.billed.insert(session.unwrap_or_default(), total).filter(|before| *before <= total);
    history.without_sync(|| history.set_note(&conversation.to_string(), &agents))?;
    Ok(total - before.unwrap_or(0.0))
}

/// Drops the record, and gives the conversation's own sessions, each with the name of its agent.
pub fn forget(history: &History, conversation: &Conversation) -> Result<Vec<(String, String)>> {
    let Agents { current, away, former, .. } = read(history, conversation.id)?;
    history.forget_note::<Agents>(&conversation.id.to_string())?;
    let here =
        (current.unwrap_or(Provider::default().to_string()), conversation.session.clone(), conversation.borrowed);
    let sessions = away
        .into_iter()
        .map(|(agent, parked)| (agent, parked.session, parked.borrowed))
        .chain([here])
        .chain(former.into_iter().map(|session| (Provider::default().to_string(), Some(session), false)));
    Ok(sessions.filter_map(|(agent, session, borrowed)| Some((agent, session.filter(|_| !borrowed)?))).collect())
}
