//! What the agents themselves keep of a conversation, and deleting it.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shared::base::secrets;
use shared::config::agents;
use shared::config::home::Home;
use shared::config::providers::Provider;
use shared::config::settings::Profile;
use shared::store::history::ConversationId;

use super::{claude, command};

const PATIENCE: Duration = Duration::from_secs(30);

/// A session of our own, with a profile of the agent that has it.
#[derive(Clone)]
pub struct Transcript {
    pub profile: Profile,
    pub session: String,
}

impl Transcript {
    /// Does what needs no other program. An agent may still write on its way out, so `delete` must follow.
    pub fn delete_files(&self) -> std::io::Result<()> {
        if self.profile.provider == Provider::Claude { claude::sessions::delete(&self.session) } else { Ok(()) }
    }

    /// Codex and OpenCode keep theirs in databases, so each is asked to do it.
    pub async fn delete(&self, home: &Home) -> Result<()> {
        let arguments: &[&str] = match self.profile.provider {
            Provider::Claude => return Ok(self.delete_files()?),
            Provider::Codex => &["cli", "delete", "--force"],
            Provider::OpenAi => &["session", "delete"],
            Provider::Acp | Provider::Command => return Ok(()),
        };
        let program = agents::find(home, self.profile.program()).context("its program is gone")?;
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).arg(&self.session).current_dir("/").env_clear().envs(secrets::harmless_environment());
        command.envs(
            ["OPENCODE_PURE", "OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE"].map(|it| (it, "1")),
        );
        let done = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let done = tokio::time::timeout(PATIENCE, done).await.context("it does not answer")??;
        ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr).trim());
        Ok(())
    }
}

/// Removes the folder in which a `command` profile ran for the conversation, and the sessions begun there.
pub fn delete_command_folder(lane_folder: &Path, conversation: ConversationId) -> std::io::Result<()> {
    let own = command::folder(conversation);
    for session in claude::sessions::in_folder(&lane_folder.join(&own)) {
        claude::sessions::delete(&session.id)?;
    }
    shared::store::files::remove_within(lane_folder, &own);
    Ok(())
}
