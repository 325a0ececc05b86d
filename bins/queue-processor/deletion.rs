//! Deleting a conversation for good: its history, its files, its exports and its agents' transcripts.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shared::config::providers::Provider;
use shared::config::settings::Profile;
use shared::protocol::message::{Kind, LaneId, Outgoing};
use shared::store::files;
use shared::store::history::{Conversation, ConversationId};

use crate::Processor;
use crate::agent::claude;
use crate::agent::transcripts::{self, Transcript};
use crate::desk::Desk;
use crate::retries::Retries;
use crate::turn::{handover, unheard};

/// The terminal and the console keep the files that they are sent in the workspace.
pub fn note_sent_files(desk: &Desk, conversation: ConversationId, sent: &Outgoing) -> Result<()> {
    let workspace = || desk.lane_folder(&LaneId::main());
    let kept = sent.files.iter().filter(|_| sent.to.abilities.fleeting);
    kept.filter_map(|file| files::place_of_sent(&workspace(), file))
        .try_for_each(|place| desk.history.add_file(conversation, &place))
}

pub fn delete(p: &mut Processor, conversation: &Conversation) -> Result<()> {
    let (desk, id, lane_folder) = (&p.desk, conversation.id, p.desk.lane_folder(&conversation.lane));
    let (stored, transcripts) = (desk.history.files(id)?, transcripts_of(desk, conversation)?);
    desk.history.forget_note::<Retries>(&id.to_string())?;
    unheard::forget(&desk.history, id)?;
    desk.history.delete_conversation(id)?;
    transcripts::delete_command_folder(&lane_folder, id)?;
    for file in stored.iter().chain(&exports(desk, id)) {
        remove_stored(&lane_folder, file);
    }
    for transcript in transcripts.iter().filter(|it| it.profile.provider == Provider::Claude) {
        claude::sessions::delete(&transcript.session)?;
    }
    let (home, owner) = (desk.home.clone(), desk.owners_chat()?);
    // An agent writes to its transcript once more on its way out.
    p.lanes.lane(&conversation.lane).after_agent(async move {
        for transcript in transcripts {
            if let Err(error) = transcript.delete(&home).await {
                let (program, session) = (transcript.profile.program(), &transcript.session);
                let news =
                    format!("⚠️ `{program}` still has the session `{session}` of a deleted conversation: {error:#}");
                tracing::warn!("{news}");
                let _ = home.queue().publish(Outgoing::new(owner.clone(), Kind::Notice, news));
            }
        }
    });
    Ok(())
}

fn transcripts_of(desk: &Desk, conversation: &Conversation) -> Result<Vec<Transcript>> {
    let usual = [Provider::Claude, Provider::Codex, Provider::OpenAi]
        .map(|provider| Profile { provider, ..Profile::default() });
    let profiles = [desk.settings().all_profiles(), usual.into()].concat();
    let transcript = |(agent, session): (String, String)| {
        Some(Transcript { profile: profiles.iter().find(|profile| profile.agent() == agent)?.clone(), session })
    };
    Ok(handover::forget(&desk.history, conversation)?.into_iter().filter_map(transcript).collect())
}

fn exports(desk: &Desk, conversation: ConversationId) -> Vec<PathBuf> {
    let (folder, name) =
        (desk.lane_folder(&LaneId::main()).join(files::FOLDER), format!("conversation-{conversation}.md"));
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
