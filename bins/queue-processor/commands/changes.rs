//! `/diff`, `/undo` and `/redo`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use shared::base::{secrets, text};
use shared::protocol::commands::Command;
use shared::protocol::message::Offer;
use shared::store::history::{ConversationId, TurnId};

use super::{Call, Reply, Response};
use crate::snapshots::{Conflicts, Direction, Journal, Restored, Watched};

/// A longer diff comes as a file.
const INLINE_CHARACTERS: usize = 3000;
const LISTED: usize = 12;
const NOTHING: &str = "I have no record of changed files in this conversation. I keep them for 30 days.";

pub struct Request {
    pub watched: Watched,
    pub conversation: ConversationId,
    /// By default the conversation's last.
    turn: Option<TurnId>,
    /// `None` only shows the changes.
    direction: Option<Direction>,
    conflicts: Conflicts,
    /// Names the message, which may come again after a crash.
    key: String,
}

#[derive(Default)]
pub struct Outcome {
    pub text: String,
    pub offers: Vec<Offer>,
    /// To go with the text, as a file.
    pub diff: Option<String>,
    /// What the agent needs to know.
    pub news: Option<String>,
}

pub fn offers(turn: TurnId) -> Vec<Offer> {
    vec![Offer::new("Diff", format!("/diff {turn}")), Offer::new("Undo", format!("/undo {turn}"))]
}

pub(super) fn request(call: &Call) -> Result<Response> {
    let (store, (number, choice)) = (call.store(), call.subcommand());
    let turn = Some(number.trim_start_matches('#')).filter(|number| !number.is_empty());
    let turn = turn.map(|number| number.parse().map(TurnId).map_err(|_| call.misuse())).transpose()?;
    let conversation = match turn {
        Some(turn) => store
            .history
            .conversation_of(turn)?
            .context("I have no changes with that number. Their conversation may have been deleted.")?,
        None => call.conversation()?,
    };
    let conflicts = match choice.to_lowercase().as_str() {
        "" => Conflicts::Ask,
        "overwrite" => Conflicts::Overwrite,
        "keep" => Conflicts::Keep,
        _ => return Err(call.misuse()),
    };
    let direction = match call.spec.command {
        Command::Undo => Some(Direction::Undo),
        Command::Redo => Some(Direction::Redo),
        _ => None,
    };
    let watched = Watched::new(&store.home, &store.folder(&conversation), &store.lane_folder(&conversation.lane));
    let key = format!("{}:{}", call.message.from.channel, call.message.message_id);
    Ok(Reply::Changes(Box::new(Request { watched, conversation: conversation.id, turn, direction, conflicts, key }))
        .into())
}

impl Request {
    pub fn changes_files(&self) -> bool {
        self.direction.is_some()
    }

    /// This blocks. An error is in words for the chat.
    pub fn run(&self) -> Result<Outcome> {
        ensure!(self.watched.has_snapshots(), NOTHING);
        let journal = Journal::open(&self.watched)?;
        let last = || journal.next_to(self.direction.unwrap_or(Direction::Undo), self.conversation, &self.key);
        let turn = match (self.turn.map_or_else(last, |turn| Ok(Some(turn)))?, self.direction) {
            (Some(turn), _) => turn,
            (None, Some(Direction::Redo)) => bail!("Nothing has been undone in this conversation."),
            (None, Some(Direction::Undo)) => bail!("This conversation has no changes left to undo."),
            (None, None) => bail!("This conversation has no changes to show."),
        };
        let is_undone =
            journal.is_undone(turn)?.context("That answer changed no files, or its changes are no longer kept.")?;
        match self.direction {
            None => show(&journal, turn, is_undone),
            Some(direction) => self.restore(&journal, turn, direction),
        }
    }

    fn restore(&self, journal: &Journal, turn: TurnId, direction: Direction) -> Result<Outcome> {
        let (command, done, back) = match direction {
            Direction::Undo => ("/undo", "↩️ Undid the changes to", Offer::new("Redo", format!("/redo {turn}"))),
            Direction::Redo => ("/redo", "↪️ Redid the changes to", Offer::new("Undo", format!("/undo {turn}"))),
        };
        let (restored, left, beyond_undo) = match journal.restore(turn, direction, self.conflicts, &self.key)? {
            Restored::Done { restored, left, beyond_undo } => (restored, left, beyond_undo),
            Restored::Conflicts(files) => {
                let text = format!(
                    "Nothing has changed yet, as this would overwrite a later edit to {}. What should I do?",
                    names(&files)
                );
                let choices = [("Overwrite them", "overwrite"), ("Keep those edits", "keep")];
                let offers = choices.map(|(label, word)| Offer::new(label, format!("{command} {turn} {word}"))).into();
                return Ok(Outcome { text, offers, ..Outcome::default() });
            }
        };
        let mut lines = vec![if restored.is_empty() {
            "No file needed changing.".into()
        } else {
            format!("{done} {}.", names(&restored))
        }];
        let is_left = |(path, why): &(PathBuf, String)| {
            format!("I left {} as it is, because {why}.", names(std::slice::from_ref(path)))
        };
        lines.extend(left.iter().take(LISTED).map(is_left));
        let news = (!restored.is_empty()).then(|| {
            format!("The user ran {command}. {} Read those files again before you rely on them.", lines.join(" "))
        });
        if direction == Direction::Undo {
            let beyond: Vec<_> =
                beyond_undo.into_iter().take(LISTED).chain(["files that git ignores".into()]).collect();
            lines.push(format!("I cannot undo {}.", beyond.join(", or ")));
        }
        Ok(Outcome { text: lines.join("\n"), offers: vec![back], diff: None, news })
    }
}

fn show(journal: &Journal, turn: TurnId, is_undone: bool) -> Result<Outcome> {
    let (summary, diff) = journal.diff(turn)?;
    let diff = secrets::redact(&diff).into_owned();
    let (heading, next) = match is_undone {
        true => (format!("{summary}, undone"), Offer::new("Redo", format!("/redo {turn}"))),
        false => (summary.to_string(), Offer::new("Undo", format!("/undo {turn}"))),
    };
    Ok(if text::head(&diff, INLINE_CHARACTERS).len() < diff.len() {
        Outcome {
            text: format!("{heading}. The diff is in the file."),
            offers: vec![next],
            diff: Some(diff),
            news: None,
        }
    } else {
        let block = text::code_block("diff", &crate::approvals::wording::visible(diff.trim_end()));
        Outcome { text: format!("{heading}\n{block}"), offers: vec![next], ..Outcome::default() }
    })
}

fn names(files: &[PathBuf]) -> String {
    let listed: Vec<_> = files.iter().take(LISTED).map(|file| text::code(&file.to_string_lossy())).collect();
    match files.len() - listed.len() {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}
