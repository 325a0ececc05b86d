//! `queue`: what waits and what has failed, and the two things that the owner can do about it.

use std::ffi::OsString;

use anyhow::{Result, bail};
use shared::base::text;
use shared::config::home::Home;
use shared::protocol::message::Outgoing;
use shared::store::queue::{self, Folder, Queue};

use crate::terminal::{harmless, say};

const LISTED: usize = 100;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the messages that are waiting, running or have failed
    List,
    /// Try failed messages again
    Retry(Which),
    /// Delete messages that are waiting or have failed
    Drop(Which),
}

#[derive(clap::Args)]
pub struct Which {
    /// A file name from `queue list`, or a unique part of one
    #[arg(required_unless_present = "all")]
    names: Vec<String>,
    /// All the messages that have failed
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

pub fn run(home: &Home, action: Action) -> Result<()> {
    let queue = home.queue();
    match action {
        Action::List => list(&queue)?,
        Action::Retry(which) => {
            for (_, name) in find(&queue, &which, &[Folder::Failed])? {
                queue.retry(&name)?;
                say!("Trying {} again.", name.display());
            }
        }
        Action::Drop(which) => {
            for (folder, name) in find(&queue, &which, &[Folder::Failed, Folder::Incoming, Folder::Outgoing])? {
                queue.discard(folder, &name)?;
                say!("Dropped {}/{}.", folder.name(), name.display());
            }
        }
    }
    Ok(())
}

fn list(queue: &Queue) -> Result<()> {
    let mut is_empty = true;
    for folder in Folder::MESSAGES {
        let names = queue.sorted_names(folder)?;
        is_empty &= names.is_empty();
        for name in names.iter().take(LISTED) {
            // Both shapes have a `message`, and the outgoing one asks for nothing more.
            let said = queue::read::<Outgoing>(&queue.path(folder, name)).map(|it| text::excerpt(&it.message, 60));
            say!("{}", harmless(&format!("{:<11}{}  {}", folder.name(), name.display(), said.unwrap_or_default())));
            if folder == Folder::Failed {
                say!("{:<11}{}", "", harmless(&queue.failure(name).reason));
            }
        }
        if names.len() > LISTED {
            say!("{:<11}and {} more", folder.name(), names.len() - LISTED);
        }
    }
    for name in queue.strays(Folder::Incoming) {
        say!(
            "{:<11}{} is ignored, because its name does not end in .json",
            "incoming",
            harmless(&name.to_string_lossy())
        );
    }
    if is_empty {
        say!("The queue is empty.");
    }
    Ok(())
}

fn find(queue: &Queue, which: &Which, folders: &[Folder]) -> Result<Vec<(Folder, OsString)>> {
    let mut files = Vec::new();
    for &folder in if which.all { &[Folder::Failed] } else { folders } {
        files.extend(queue.sorted_names(folder)?.into_iter().map(|name| (folder, name)));
    }
    let one = |wanted: &String| {
        let wanted = wanted.rsplit('/').next().unwrap_or_default();
        // A file that waits has had a stamp added to its name.
        let part = &wanted.strip_suffix(".json").map_or_else(|| wanted.to_owned(), |stem| format!("{stem}_"));
        let exact = files.iter().find(|(_, name)| name == wanted);
        let mut alike = files.iter().filter(|(_, name)| name.to_string_lossy().contains(part));
        match (exact, alike.next(), alike.next()) {
            (Some(file), ..) | (_, Some(file), None) if !part.is_empty() => Ok(file.clone()),
            (_, None, _) => bail!("no file that this command can act on matches `{wanted}`; see `tinyclaw queue list`"),
            _ => bail!("several files match `{wanted}`; give more of the name"),
        }
    };
    if which.all { Ok(files) } else { which.names.iter().map(one).collect() }
}
