//! A conversation as bubbles: its turns from the history, and between them what only the console was told.

use std::path::Path;

use anyhow::Result;
use askama::Template;
use shared::base::clock::Millis;
use shared::base::text;
use shared::protocol::message::{Kind, LaneId, Offer, Outgoing};
use shared::store::files;
use shared::store::history::{Conversation, ConversationId, FoundTurn, History, TurnId};

use crate::markdown;
use crate::page::{Visit, figures, link};
use crate::transcript::Entry;

/// The history has the rest, and a page that is drawn at every change must stay small.
const CHARACTERS_SHOWN: usize = 30_000;

#[derive(Default, Template)]
#[template(path = "bubble.html")]
pub struct Bubble {
    at: Millis,
    lane: String,
    class: &'static str,
    /// It says how a request for approval ended.
    is_decision: bool,
    html: String,
    caption: String,
    details: Option<String>,
    files: Vec<File>,
    offers: Vec<Offer>,
    /// A list to pick from.
    prompt: Option<Outgoing>,
}

struct File {
    kept_as: String,
    /// `None` if it is not kept here, as one that went to a phone is not.
    address: Option<String>,
}

pub struct Thread<'a> {
    pub visit: &'a Visit,
    pub history: &'a History,
    pub lane: &'a LaneId,
    pub conversation: Option<ConversationId>,
}

impl Thread<'_> {
    /// `turns` has the newest first.
    pub fn bubbles(&self, turns: &[FoundTurn], entries: Vec<Entry>) -> Result<Vec<Bubble>> {
        let mut all = Vec::new();
        for (index, found) in turns.iter().enumerate().rev() {
            // A message that has steered a turn shares its reply, and that turn has the cost of both.
            let is_shared = turns.get(index + 1).is_some_and(|earlier| {
                earlier.turn.reply == found.turn.reply && Some(found.turn.started_at) < earlier.turn.ended_at
            });
            all.extend(self.of_turn(found, is_shared)?);
        }
        let told_here = entries.into_iter().map(|entry| self.of_entry(entry, &all)).collect::<Result<Vec<_>>>()?;
        all.extend(told_here.into_iter().flatten());
        all.retain(|bubble| !(bubble.html.is_empty() && bubble.files.is_empty() && bubble.offers.is_empty()));
        all.iter_mut().for_each(|bubble| bubble.lane = self.lane.to_string());
        all.sort_by_key(|bubble| bubble.at);
        Ok(all)
    }

    fn of_turn(&self, FoundTurn { turn, was_stopped, .. }: &FoundTurn, is_shared: bool) -> Result<Vec<Bubble>> {
        let details = self.history.details(turn.id)?;
        let asked = Bubble {
            at: turn.started_at,
            class: "mine",
            html: verbatim(turn.prompt.as_deref().unwrap_or_default()),
            caption: format!("{} · {}", self.visit.time(turn.started_at), turn.channel),
            files: self.files(details.files_received),
            ..Bubble::default()
        };
        let decided = |outcome: String| Bubble {
            at: turn.started_at,
            class: "notice",
            is_decision: true,
            html: shown(&outcome),
            ..Bubble::default()
        };
        let has_changes = details.changes.is_some();
        let offers = [("Diff", "/diff"), ("Undo", "/undo")].into_iter().filter(|_| has_changes);
        let answered = Bubble {
            at: turn.ended_at.unwrap_or(turn.started_at),
            class: if turn.failed && !was_stopped { "error" } else { "reply" },
            html: turn.reply.as_deref().filter(|_| !is_shared).map(shown).unwrap_or_default(),
            offers: offers.map(|(label, command)| Offer::new(label, format!("{command} {}", turn.id))).collect(),
            caption: details
                .changes
                .into_iter()
                .chain((!is_shared).then(|| figures(turn)))
                .collect::<Vec<_>>()
                .join(" · "),
            details: Some(format!("/history/turn?id={}", turn.id)),
            files: self.files(details.files_sent),
            ..Bubble::default()
        };
        let decisions = self.history.approvals(turn.id)?.into_iter().map(decided);
        Ok([asked].into_iter().chain(decisions).chain([answered]).collect())
    }

    /// Leaves out what the history's bubbles show already.
    fn of_entry(&self, Entry { is_owners, said, .. }: Entry, from_history: &[Bubble]) -> Result<Option<Bubble>> {
        let receipt = self.history.receipt(&said.to, &said.message_id)?;
        let (turn, sent_in) = receipt.map(|it| (it.turn, it.conversation)).unwrap_or_default();
        let ran_in = turn.map(|turn| self.history.conversation_of(turn)).transpose()?.flatten();
        let elsewhere = ran_in.filter(|it| Some(it.id) != self.conversation);
        let is_background_task = elsewhere.is_some() && sent_in == self.conversation;
        let has_begun = is_owners && turn.is_some() && !is_background_task;
        if let Some((turn, conversation)) = turn.zip(elsewhere).filter(|_| said.kind.is_final()) {
            return self.answer_from(&conversation, turn, &said);
        }
        let html = if is_owners { verbatim(&said.message) } else { shown(&said.message) };
        let is_decision = !is_owners && from_history.iter().any(|it| it.is_decision && it.html == html);
        if has_begun || is_decision {
            return Ok(None);
        }
        let mut files = self.files(names(&said));
        files.retain(|file| {
            from_history.iter().flat_map(|bubble| &bubble.files).all(|other| other.kept_as != file.kept_as)
        });
        let class = match said.kind {
            _ if is_owners => "mine",
            Kind::Reply => "reply",
            Kind::Error => "error",
            Kind::Notice => "notice",
            Kind::Prompt => "prompt",
        };
        let (at, offers) = (said.timestamp, said.offers.clone());
        let prompt = (said.kind == Kind::Prompt).then_some(said);
        Ok(Some(Bubble { at, class, html, files, offers, prompt, ..Bubble::default() }))
    }

    /// The answer of a background task, or of a conversation that was left while it ran.
    fn answer_from(&self, conversation: &Conversation, turn: TurnId, said: &Outgoing) -> Result<Option<Bubble>> {
        Ok(self.history.turn(turn)?.map(|turn| Bubble {
            at: said.timestamp,
            class: if said.kind == Kind::Error { "error" } else { "reply" },
            html: turn.reply.as_deref().map(shown).unwrap_or_default(),
            caption: format!("From {} · {}", conversation.title(), figures(&turn)),
            details: Some(format!("/history/turn?id={}", turn.id)),
            files: self.files(names(said)),
            offers: said.offers.clone(),
            ..Bubble::default()
        }))
    }

    /// What comes lies in the lane's own folder, and what is sent to the console in the workspace.
    fn files(&self, names: impl IntoIterator<Item = String>) -> Vec<File> {
        let file = |kept_as: String| {
            let (home, settings) = (&self.visit.home, self.visit.settings());
            let holds_it =
                |lane: &LaneId| home.lane_folder(lane, settings).join(files::FOLDER).join(&kept_as).is_file();
            let lane = [self.lane.clone(), LaneId::main()].into_iter().find(holds_it);
            File {
                address: lane.map(|lane| link("/chat/file", [("lane", lane.as_str()), ("name", &kept_as)])),
                kept_as,
            }
        };
        names.into_iter().map(file).collect()
    }
}

fn names(said: &Outgoing) -> impl Iterator<Item = String> {
    said.files.iter().filter_map(|file| Some(file.file_name()?.to_str()?.to_owned()))
}

pub fn own_name(kept_as: &str) -> &str {
    files::given_name(Path::new(kept_as)).unwrap_or(kept_as)
}

fn shown(words: &str) -> String {
    let start = text::head(words, CHARACTERS_SHOWN);
    markdown::html(start) + if start.len() < words.len() { "<p>… The rest is in History.</p>" } else { "" }
}

fn verbatim(words: &str) -> String {
    let Ok(escaped) = askama::filters::escape(text::head(words, CHARACTERS_SHOWN), askama::filters::Html);
    if words.is_empty() { String::new() } else { format!(r#"<p class="verbatim">{escaped}</p>"#) }
}
