//! `task` and `history`. They read `history.db` directly, and change it through the queue.

use std::io::{self, BufWriter};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use shared::base::clock;
use shared::config::home::Home;
use shared::config::settings;
use shared::store::history::{Format, History};

use crate::send;
use crate::terminal::{harmless, say};

#[derive(clap::Subcommand)]
pub enum Task {
    /// List the conversations of all chats, newest first
    List,
    /// Give a conversation a name
    Rename {
        /// The conversation's number or name
        id: String,
        /// The new name
        name: String,
    },
    /// Delete a conversation permanently
    #[command(alias = "delete")]
    Del {
        /// The conversation's number or name
        id: String,
    },
    /// Print a conversation as Markdown
    Export(Export),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print a conversation as JSON Lines
    Export(Export),
    /// Search earlier conversations
    Search {
        /// The words that a message and its answer must contain
        #[arg(required = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct Export {
    /// The conversation's number or name
    id: String,
    /// Write to this file. An ending of .md or .jsonl chooses the format
    #[arg(long, short)]
    output: Option<PathBuf>,
    /// The format, whatever the file's ending
    #[arg(long, value_parser = ["jsonl", "markdown", "md"])]
    format: Option<String>,
}

pub async fn task(home: &Home, task: Task) -> Result<ExitCode> {
    let number = |wanted: &str| anyhow::Ok(History::read_only(home)?.find_conversation(None, wanted)?.id);
    match task {
        Task::Rename { id, name } => send::command(home, None, format!("/rename #{} {name}", number(&id)?)).await,
        Task::Del { id } => send::command(home, None, format!("/delete #{}", number(&id)?)).await,
        Task::List => list(home).map(|()| ExitCode::SUCCESS),
        Task::Export(options) => export(home, options, Format::Markdown).map(|()| ExitCode::SUCCESS),
    }
}

pub fn run(home: &Home, action: Action) -> Result<()> {
    match action {
        Action::Export(options) => export(home, options, Format::JsonLines),
        Action::Search { words } => search(home, &words.join(" ")),
    }
}

fn search(home: &Home, words: &str) -> Result<()> {
    let (hits, zone) = (History::read_only(home)?.search(words, None, 20)?, settings::load(home)?.settings.timezone);
    for hit in &hits {
        say!("{}", harmless(&format!("{}\n    {}", hit.heading(&zone), hit.snippet)));
    }
    if hits.is_empty() {
        eprintln!("Nothing in the history has all of those words.");
    }
    Ok(())
}

fn list(home: &Home) -> Result<()> {
    let (history, zone) = (History::read_only(home)?, settings::load(home)?.settings.timezone);
    say!("{:>5}  {:<16} {:>7}  {:<17} NAME", "ID", "LANE", "ANSWERS", "USED");
    for it in history.conversations(None, u32::MAX)? {
        let mark = if history.lane(&it.lane)?.conversation == Some(it.id) { "*" } else { " " };
        let (used, name) = (clock::local(it.used_at, &zone), it.name.unwrap_or_default());
        say!("{}", harmless(&format!("{:>5}{mark} {:<16} {:>7}  {used:<17} {name}", it.id, it.lane, it.answered)));
    }
    Ok(())
}

fn export(home: &Home, options: Export, usual: Format) -> Result<()> {
    let (history, zone) = (History::read_only(home)?, settings::load(home)?.settings.timezone);
    let conversation = history.find_conversation(None, &options.id)?;
    let ending = options.output.as_ref().and_then(|path| Some(path.extension()?.to_str()?.to_lowercase()));
    let format = match options.format.or(ending).as_deref() {
        Some("md" | "markdown") => Format::Markdown,
        Some("jsonl") => Format::JsonLines,
        _ => usual,
    };
    let Some(path) = options.output else {
        return history.export(&conversation, format, &zone, BufWriter::new(io::stdout()));
    };
    let file = std::fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path);
    let file = file.with_context(|| format!("cannot write {}", path.display()))?;
    history.export(&conversation, format, &zone, BufWriter::new(file))
}
