//! `chat`: a conversation on the lane `main`, through the queue like any other.

use anyhow::{Result, ensure};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor};
use shared::config::home::Home;
use shared::config::settings;
use shared::protocol::commands;
use shared::protocol::sign_in::Callback;
use shared::service;
use shared::store::skills;

use crate::exchange::{self, Client, View};
use crate::screen::Screen;
use crate::services;
use crate::terminal::{self, say};

const EXIT: &str = "exit";

pub async fn chat(home: &Home) -> Result<()> {
    ensure!(terminal::is_attended(), "`chat` needs a terminal; `tinyclaw send` works without one");
    services::furnish(home)?;
    let workspace = home.workspace(&settings::load(home)?.settings);
    let own = commands::TABLE.iter().map(|spec| spec.name().to_owned()).chain([EXIT.to_owned()]);
    let runnable = skills::load_runnable(&skills::find(&[&workspace]));
    let names = own.chain(skills::built_in(&runnable).into_iter().chain(runnable).map(|skill| skill.name));

    let config = Config::builder().completion_type(CompletionType::List).max_history_size(1000)?.build();
    let (mut editor, history) = (Editor::<Commands, FileHistory>::with_config(config)?, home.state("chat-history"));
    editor.set_helper(Some(Commands(names.collect())));
    let _ = editor.load_history(&history);

    let screen = Screen::new();
    say!("{}", screen.dim("TinyClaw. /help lists the commands, and Ctrl-D quits."));
    let mut client = Client::new(home, View::Live(screen));
    loop {
        say!("");
        let reading = tokio::task::spawn_blocking(move || (editor.readline("› "), editor));
        let line;
        tokio::select! {
            read = reading => (line, editor) = read?,
            () = service::stop_signal()? => break,
        }
        let line = match line {
            Ok(line) if line.trim().strip_prefix('/') == Some(EXIT) => break,
            Ok(line) if !line.trim().is_empty() => line,
            Ok(_) | Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error.into()),
        };
        if Callback::find(&line).is_none() {
            editor.add_history_entry(&line)?;
            editor.append_history(&history)?;
        }
        if let Err(error) = client.exchange(exchange::message(line)).await {
            eprintln!("{error:#}");
        }
    }
    client.close().await;
    Ok(())
}

/// The names that may follow a `/`.
struct Commands(Vec<String>);

impl Completer for Commands {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = line[..cursor].strip_prefix(['/', '!']);
        Ok((1, self.0.iter().filter(|name| typed.is_some_and(|typed| name.starts_with(typed))).cloned().collect()))
    }
}

impl rustyline::hint::Hinter for Commands {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Commands {}
impl rustyline::validate::Validator for Commands {}
impl rustyline::Helper for Commands {}
