//! What becomes of a turn's messages when it ends.

use std::cmp::Ordering;
use std::time::Duration;

use shared::base::{clock, text};
use shared::protocol::message::{Incoming, Kind, Outgoing, without_prompt_mark};
use shared::protocol::usage::Usage;

use crate::agent::{Failure, Outage};
use crate::lanes::{Stop, TurnText};

/// A conversation that the API refuses this often in a row is taken to be the cause.
const MAX_REJECTIONS: u32 = 2;
/// How often a message may find the model down, with the model answering others in between.
const MAX_FAILURES: u32 = 5;

/// What matters beside the failure itself.
#[derive(Clone, Default)]
pub struct Circumstances {
    pub stop: Option<Stop>,
    pub is_probe: bool,
    /// Nobody needs an answer or an error at once, or a fallback can give the answer.
    pub can_wait: bool,
    /// The profile is on hold, so its model has not answered since it last failed.
    pub is_held: bool,
    /// How often the messages have found the model down before.
    pub failures: u32,
    /// How often in a row the API has refused the conversation before.
    pub rejections: u32,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Stopped(Stop),
    Failed(String),
    /// The messages wait, first in line, until this is over.
    Held(Outage),
    /// The model answers others, so the messages go to the end of the line.
    SteppedBack(Outage),
    ProbeFailed(Outage),
    /// The API refuses the conversation, now for the `count`th time in a row.
    Rejected {
        reason: String,
        count: u32,
        then: AfterRejection,
    },
}

#[derive(Debug, PartialEq)]
pub enum AfterRejection {
    Fail,
    RunInFreshSession,
    /// A fresh session was refused too, so the message itself is the cause.
    FailAndDropSession,
}

pub fn of_failure(failure: Failure, circumstances: Circumstances) -> Ending {
    let Circumstances { stop, is_probe, can_wait, is_held, failures, rejections } = circumstances;
    if let Some(stop) = stop {
        return Ending::Stopped(stop);
    }
    let rejected = |reason| {
        let then = match (rejections + 1).cmp(&MAX_REJECTIONS) {
            Ordering::Less => AfterRejection::Fail,
            Ordering::Equal => AfterRejection::RunInFreshSession,
            Ordering::Greater => AfterRejection::FailAndDropSession,
        };
        Ending::Rejected { reason, count: rejections + 1, then }
    };
    match failure {
        Failure::Outage(outage) if is_probe => Ending::ProbeFailed(outage),
        Failure::Outage(outage) => Ending::Held(outage),
        Failure::Down(reason) if is_probe => Ending::ProbeFailed(Outage::Down(reason)),
        Failure::Down(reason) if !can_wait => Ending::Failed(reason),
        Failure::Down(reason) if is_held || failures == 0 => Ending::Held(Outage::Down(reason)),
        Failure::Down(reason) if failures + 1 < MAX_FAILURES => Ending::SteppedBack(Outage::Down(reason)),
        // Something in the session may be the cause, as when the model refuses it.
        Failure::Down(reason) | Failure::Rejected(reason) => rejected(reason),
        Failure::Other(reason) => Ending::Failed(reason),
        Failure::Interrupted => Ending::Failed("The agent stopped before it had finished.".into()),
    }
}

/// The reply to each of the messages that were answered together.
pub fn replies(messages: &[&Incoming], text: &TurnText, footer: Option<&str>) -> Vec<Outgoing> {
    let words = or_done(&text.reply());
    let reply = |(index, message): (usize, &&Incoming)| {
        // They share one reply, which each chat gets once.
        let follows = messages[index + 1..].iter().any(|later| later.from == message.from);
        let quiet = (follows && !message.from.abilities.fleeting) || (message.background && text.is_all_clear());
        Outgoing { footer: footer.map(str::to_owned), quiet, ..message.respond(Kind::Reply, &words) }
    };
    messages.iter().enumerate().map(reply).collect()
}

/// A turn that the agent began by itself.
pub struct Unprompted {
    /// For the chat, if there is anything to tell.
    pub said: Option<String>,
    /// For the history.
    pub whole: String,
}

pub fn unprompted(text: TurnText, outcome: &Result<String, Failure>) -> Unprompted {
    let (text, trouble) = match outcome {
        Ok(last_passage) => (text.finished(last_passage), None),
        Err(Failure::Interrupted) => (text.cut_short(), None),
        Err(Failure::Outage(_)) => (text.cut_short(), Some("the model is unavailable. Ask me about it later.")),
        Err(Failure::Rejected(reason) | Failure::Down(reason) | Failure::Other(reason)) => {
            (text.cut_short(), Some(reason.as_str()))
        }
    };
    let words = |written: String| match trouble {
        Some(trouble) => with_written(&format!("While following up on background work: {trouble}"), &written),
        None => without_prompt_mark(&written),
    };
    let is_worth_telling = trouble.is_some() || !text.is_all_clear();
    Unprompted { said: is_worth_telling.then(|| words(text.reply())), whole: words(text.whole()) }
}

pub fn or_done(written: &str) -> String {
    if written.is_empty() { "(Done. The agent wrote no reply.)".into() } else { without_prompt_mark(written) }
}

pub fn with_written(reason: &str, written: &str) -> String {
    if written.is_empty() {
        return reason.to_owned();
    }
    format!("{reason}\n\nSo far I had written:\n\n{}", without_prompt_mark(written.trim_start_matches('\n')))
}

pub fn footer(usage: Usage, took: Duration) -> String {
    let [sent, cached, written] = [usage.input + usage.cache_write, usage.cache_read, usage.output].map(text::tokens);
    format!("↑{sent} ⚡{cached} ↓{written} · {} · {}", text::money(usage.cost), clock::span(took))
}

#[cfg(test)]
mod tests {
    use shared::protocol::message::Address;

    use super::*;

    #[test]
    fn each_failure_has_its_ending() {
        let usual = || Circumstances { can_wait: true, ..Circumstances::default() };
        let (down, outage) = (|| Failure::Down("no".into()), || Outage::Down("no".into()));
        let refused = || Failure::Rejected("no".into());
        let rejected = |count, then| Ending::Rejected { reason: "no".into(), count, then };
        let stop = || Stop::asked("enough");
        for (failure, circumstances, expected) in [
            (down(), usual(), Ending::Held(outage())),
            (down(), Circumstances { can_wait: false, ..usual() }, Ending::Failed("no".into())),
            (down(), Circumstances { failures: 1, ..usual() }, Ending::SteppedBack(outage())),
            (down(), Circumstances { failures: 9, is_held: true, ..usual() }, Ending::Held(outage())),
            (down(), Circumstances { failures: 4, ..usual() }, rejected(1, AfterRejection::Fail)),
            (down(), Circumstances { is_probe: true, ..usual() }, Ending::ProbeFailed(outage())),
            (down(), Circumstances { stop: Some(stop()), ..usual() }, Ending::Stopped(stop())),
            (Failure::Outage(Outage::Login), Circumstances { can_wait: false, ..usual() }, Ending::Held(Outage::Login)),
            (refused(), Circumstances { rejections: 1, ..usual() }, rejected(2, AfterRejection::RunInFreshSession)),
            (refused(), Circumstances { rejections: 2, ..usual() }, rejected(3, AfterRejection::FailAndDropSession)),
        ] {
            assert_eq!(of_failure(failure, circumstances), expected);
        }
    }

    #[test]
    fn each_chat_hears_a_shared_reply_once_and_an_all_clear_only_if_somebody_asked() {
        let from = |chat: &str| Incoming::new(Address::new("sms", chat), "");
        let messages = [&from("a"), &from("b"), &from("a"), &Incoming { background: true, ..from("c") }];
        for (words, expected) in [("Hello.", [true, false, false, false]), ("NO_REPLY", [true, false, false, true])] {
            let replies = replies(&messages, &TurnText::default().finished(words), None);
            assert_eq!(replies.iter().map(|reply| reply.quiet).collect::<Vec<_>>(), expected);
            assert!(replies.iter().all(|reply| reply.message == words));
        }
    }
}
