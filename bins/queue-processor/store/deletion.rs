//! Deleting a conversation for good: its history, its files, its exports and its agents' transcripts.

use shared::config::home::Home;
use shared::store::retries::Retries;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shared::config::providers::Provider;
use shared::config::settings::Profile;
use shared::protocol::message::{Address, Kind, LaneId, Outgoing};
use shared::store::files;
use shared::store::history::{Conversation, ConversationId};

use super::{handover, unheard};
use crate::agent::transcripts::{self, Transcript};
use crate::store::Store;

/// The terminal and the console keep the files that they are sent in the workspace.
pub fn note_sent_files(store: &Store, conversation: ConversationId, sent: &Outgoing) -> Result<()> {
    let workspace = || store.lane_folder(&LaneId::main());
    let turn = store.history.receipt(&sent.to, &sent.message_id)?.and_then(|receipt| receipt.turn);
    for place in sent.files.iter().filter_map(|file| files::place_of_sent(&workspace(), file)) {
        if let Some((turn, name)) = turn.zip(place.file_name()).filter(|_| sent.kind != Kind::Prompt) {
            let name = name.to_string_lossy().into_owned();
            store
                .history
                .change_details(turn, |it| it.files_sent.extend((!it.files_sent.contains(&name)).then_some(name)))?;
        }
        if sent.to.abilities.fleeting {
            store.history.add_file(conversation, &place)?;
        }
    }
    Ok(())
}

/// Gives the transcripts, which must be deleted once more when the lane's agent has gone.
pub fn delete(store: &Store, conversation: &Conversation) -> Result<Vec<Transcript>> {
    let (id, lane_folder) = (conversation.id, store.lane_folder(&conversation.lane));
    let (stored, transcripts) = (store.history.files(id)?, transcripts_of(store, conversation)?);
    store.history.forget_note::<Retries>(&id.to_string())?;
    store.history.forget_note::<super::desk::Watch>(&id.to_string())?;
    store.history.forget_note::<super::copies::CopyOf>(&id.to_string())?;
    unheard::forget(&store.history, id)?;
    store.history.delete_conversation(id)?;
    transcripts::delete_command_folder(&lane_folder, id)?;
    for file in stored.iter().chain(&exports(store, id)) {
        remove_stored(&lane_folder, file);
    }
    transcripts.iter().try_for_each(Transcript::delete_files)?;
    Ok(transcripts)
}

/// Tells the owner of those that stay.
pub async fn delete_transcripts(transcripts: Vec<Transcript>, home: Home, owner: Address) {
    for transcript in transcripts {
        if let Err(error) = transcript.delete(&home).await {
            let (program, session) = (transcript.profile.program(), &transcript.session);
            let news = format!(
                "⚠️ `{program}` still has the session `{session}` of a deleted conversation, as I could not delete \
                 it: {error:#}"
            );
            tracing::warn!("{news}");
            let _ = home.queue().publish(Outgoing::new(owner.clone(), Kind::Notice, news));
        }
    }
}

fn transcripts_of(store: &Store, conversation: &Conversation) -> Result<Vec<Transcript>> {
    let usual = Provider::all().map(|provider| Profile { provider, ..Profile::default() });
    let profiles: Vec<_> = store.settings().all_profiles().into_iter().chain(usual).collect();
    let transcript = |(agent, session): (String, String)| {
        Some(Transcript { profile: profiles.iter().find(|profile| profile.agent() == agent)?.clone(), session })
    };
    Ok(handover::forget(&store.history, conversation)?.into_iter().filter_map(transcript).collect())
}

fn exports(store: &Store, conversation: ConversationId) -> Vec<PathBuf> {
    let (folder, name) =
        (store.lane_folder(&LaneId::main()).join(files::FOLDER), format!("conversation-{conversation}.md"));
    let all = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    all.filter(|file| files::given_name(file) == Some(&name)).collect()
}

/// The workspace may have changed since the file was stored, and its files may have been moved along or not.
fn remove_stored(lane_folder: &Path, file: &Path) {
    let former = || file.ancestors().find(|folder| folder.ends_with(files::FOLDER))?.parent();
    let Some(stored_in) = Some(lane_folder).filter(|folder| file.starts_with(folder)).or_else(former) else { return };
    if let Ok(relative) = file.strip_prefix(stored_in) {
        [stored_in, lane_folder].iter().for_each(|folder| files::remove_within(folder, relative));
    }
}
