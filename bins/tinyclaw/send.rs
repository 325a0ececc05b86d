//! `send`: one message, and only its reply on stdout.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use shared::base::text_file;
use shared::config::home::Home;
use shared::config::settings;
use shared::protocol::message::{Incoming, MAX_TEXT_BYTES};
use shared::store::files;
use shared::store::queue::TooLong;

use crate::exchange::{self, Client, View};
use crate::services;
use crate::terminal::{self, say};

#[derive(clap::Args, Default)]
pub struct Send {
    /// The message, or - to read it from stdin
    #[arg(allow_hyphen_values = true, required_unless_present = "file")]
    text: Option<String>,
    /// Send it in a separate chat of this name, which has its own conversations
    #[arg(long)]
    lane: Option<String>,
    /// Send it to this named agent
    #[arg(long)]
    agent: Option<String>,
    /// Attach a file; may be repeated
    #[arg(long, short)]
    file: Vec<PathBuf>,
    /// Print the whole reply as JSON
    #[arg(long)]
    json: bool,
    /// Do not wait for the reply, and only print the message's id. The reply stays in queue/outgoing
    #[arg(long)]
    no_wait: bool,
}

/// Runs a chat command, so that the processor stays the history's only writer.
pub async fn command(home: &Home, lane: Option<String>, command: String) -> Result<ExitCode> {
    send(home, Send { text: Some(command), lane, ..Send::default() }).await
}

pub async fn send(home: &Home, options: Send) -> Result<ExitCode> {
    services::furnish(home)?;
    let message = compose(home, &options)?;
    if options.no_wait {
        home.queue().enqueue(&message)?;
        let id = &message.message_id;
        say!("{}", if options.json { serde_json::json!({ "messageId": id }).to_string() } else { id.to_string() });
        if !exchange::is_served(home) {
            eprintln!("TinyClaw is stopped, so the message will wait until you run `tinyclaw start`.");
        }
        return Ok(ExitCode::SUCCESS);
    }
    let mut client = Client::new(home, if options.json { View::Json } else { View::Plain });
    let outcome = client.exchange(message).await;
    client.close().await;
    outcome
}

fn compose(home: &Home, options: &Send) -> Result<Incoming> {
    let text = match options.text.as_deref() {
        Some("-") => {
            let mut bytes = Vec::new();
            io::stdin().take(MAX_TEXT_BYTES as u64 + 8).read_to_end(&mut bytes)?;
            ensure!(bytes.trim_ascii_end().len() <= MAX_TEXT_BYTES && bytes.len() < MAX_TEXT_BYTES + 8, TooLong);
            let text = String::from_utf8(bytes).context("stdin is not UTF-8 text; attach it with --file instead")?;
            text_file::without_bom(&text).trim_end().to_owned()
        }
        text => text.unwrap_or_default().to_owned(),
    };
    ensure!(!text.trim().is_empty() || !options.file.is_empty(), "the message is empty");
    let mut message = Incoming {
        lane: options.lane.clone().unwrap_or_default(),
        agent: options.agent.clone(),
        ..exchange::message(text)
    };
    message.from.abilities.unattended = options.no_wait || !terminal::is_attended();
    for file in &options.file {
        message.files.push(files::keep_copy(&home.workspace(&settings::load(home)?.settings), file)?);
    }
    Ok(message)
}
