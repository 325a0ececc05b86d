//! The `command` driver: one process for each message, the prompt on stdin and the reply on stdout.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shared::base::handle::FolderHandle;
use shared::base::text;
use shared::store::history::ConversationId;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::process::{self, MAX_OUTPUT_BYTES, Process};
use super::{Block, Event, Failure, Launch, Order, Orders, Prompt, Reporter, claude};

/// `claude -c` continues the newest session of its folder, so each conversation has a folder of its own.
/// This is its path within the lane's folder.
pub fn folder(conversation: ConversationId) -> PathBuf {
    Path::new(super::COMMAND_FOLDERS).join(conversation.to_string())
}

pub(super) async fn drive(launch: &Launch, mut orders: Orders, reporter: &Reporter) -> Result<()> {
    while let Some(order) = orders.recv().await {
        if let Order::Prompt(prompt) = order {
            let outcome = run(launch, &prompt, &mut orders, reporter).await?;
            reporter.send(Event::End { tags: vec![prompt.tag], outcome, spent: None });
        }
    }
    Ok(())
}

async fn run(
    launch: &Launch,
    prompt: &Prompt,
    orders: &mut Orders,
    reporter: &Reporter,
) -> Result<Result<String, Failure>> {
    let folder = FolderHandle::create(&launch.lane_folder)?.make_folder(folder(launch.conversation));
    let folder = folder.context("cannot create the conversation's folder")?;
    let mut command = process::command(launch, folder.path(), &prompt.channel)?;
    command.env("TINYCLAW_PROJECT", &launch.folder);
    let input = text_of(&prompt.blocks, launch.profile.runs_claude_code());
    if launch.profile.command.is_empty() {
        command.args(prompt.continues.then_some("-c")).arg("-p");
        claude::choose_model(&launch.profile, &mut command);
    }
    lay_deny_rules(launch, &folder)?;

    let (process, mut stdin, stdout) = Process::spawn(command)?;
    // A command that does not read its input is not at fault.
    tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
    let (mut stdout, mut output) = (stdout.take(MAX_OUTPUT_BYTES), Vec::new());
    let interrupted = tokio::select! {
        read = stdout.read_to_end(&mut output) => read.map(|_| false)?,
        _ = orders.recv() => true,
    };
    let (status, last_words) = process.end().await?;
    let reply = String::from_utf8_lossy(&output).trim_end().to_owned();
    if interrupted {
        reporter.send(Event::Text(reply.clone()));
    }
    Ok(if interrupted {
        Err(Failure::Interrupted)
    } else if stdout.limit() == 0 {
        Err(Failure::Other("The command printed more than 64 MiB, so I ended it.".into()))
    } else if status.success() {
        Ok(reply)
    } else if let Some(outage) = claude::outage_in_text(&reply).filter(|_| launch.profile.runs_claude_code()) {
        Err(Failure::Outage(outage))
    } else {
        let said = if last_words.is_empty() { text::tail(&reply, 1500) } else { &last_words };
        Err(Failure::Other(process::describe_exit(&text::code(launch.profile.program()), status, said)))
    })
}

/// A script gets the message alone. Claude Code gets the notes first, which also keeps `/clear` from being a command.
fn text_of(blocks: &[Block], with_notes: bool) -> String {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Text(text) => Some(text.clone()),
        Block::Note(note) => with_notes.then(|| claude::note(note)),
        Block::Media { .. } => None,
    });
    texts.collect::<Vec<_>>().join("\n\n")
}

/// As the folder's own settings, they reach Claude Code however the command starts it.
fn lay_deny_rules(launch: &Launch, folder: &FolderHandle) -> Result<()> {
    const SETTINGS: &str = "settings.json";
    // Another agent in the workspace could have left more here, and Claude Code would run what that names.
    folder.remove(".mcp.json")?;
    let own = folder.make_folder(".claude")?;
    own.entries()?.filter(|(name, _)| name != SETTINGS).try_for_each(|(name, _)| own.remove(name))?;
    let settings = serde_json::json!({ "permissions": claude::permissions(launch) }).to_string();
    if !own.file(SETTINGS).and_then(std::io::read_to_string).is_ok_and(|laid| laid == settings) {
        own.write(SETTINGS, settings.as_bytes())?;
    }
    Ok(())
}
