//! Answers in a chat without buttons, where an ordinary message must never pass for an approval.
//!
//! A message answers a prompt if it quotes it. A bare number, "yes" or "no" does too, but only while nothing else has been said since
//! the prompt, and only if there is one such prompt.

use anyhow::Result;

use super::sent::Entries;
use super::{Channel, RemoteId, Runtime};
use crate::protocol::choices::Selection;
use crate::protocol::commands::{self, Parsed};
use crate::protocol::message::{Answer, ChatId, Incoming, Kind, PromptId};

/// A higher number is an ordinary message.
const MOST_CHOICES: usize = 255;

#[derive(Debug, PartialEq)]
enum Reading {
    Answers(PromptId),
    Ambiguous,
    Ordinary,
}

fn read(sent: &Entries, chat: &ChatId, words: &str, quoted: Option<&RemoteId>, sent_second: i64) -> Reading {
    let mut open = sent.prompts.iter().filter(|(_, posted)| posted.chat == *chat);
    if let Some(quoted) = quoted {
        return open
            .find(|(_, posted)| posted.id == *quoted)
            .map_or(Reading::Ordinary, |(id, _)| Reading::Answers(id.clone()));
    }
    let mut fresh = open.filter(|(id, posted)| !sent.passed_over.contains(id) && posted.at / 1000 <= sent_second);
    let selection = Selection::typed(words, MOST_CHOICES);
    match (selection.is_one_number(), fresh.next(), fresh.next()) {
        (false, Some((id, _)), None) if selection.yes_or_no().is_some() && sent.requests.contains(id) => {
            Reading::Answers(id.clone())
        }
        (true, Some((id, _)), None) => Reading::Answers(id.clone()),
        (true, Some(_), Some(_)) => Reading::Ambiguous,
        _ => Reading::Ordinary,
    }
}

impl<C: Channel> Runtime<C> {
    /// For a chat with buttons: makes `message` the answer to the request that it quotes, or sends it to the agent that it quotes.
    pub fn match_quotation(&self, message: &mut Incoming, words: &str, quoted: &RemoteId) {
        let sent = self.sent.read();
        message.agent = sent.agent_of(&message.from.chat_id, quoted);
        if let Reading::Answers(prompt_id) = read(&sent, &message.from.chat_id, words, Some(quoted), 0)
            && sent.requests.contains(&prompt_id)
            && !words.is_empty()
            && commands::parse(words) == Parsed::Text
        {
            (message.message, message.answer) = (words.into(), Some(Answer { prompt_id, choice: None }));
        }
    }

    /// Makes `message` the answer to a prompt, if `words`, the sender's own, are one. Returns false if they could be
    /// meant for several: the sender has then been told, and the message is done with.
    pub fn match_to_prompt(
        &self,
        message: &mut Incoming,
        words: &str,
        quoted: Option<&RemoteId>,
        sent_second: i64,
    ) -> Result<bool> {
        message.agent = quoted.and_then(|quoted| self.sent.read().agent_of(&message.from.chat_id, quoted));
        if commands::parse(words) != Parsed::Text {
            return Ok(true);
        }
        let chat = message.from.chat_id.clone();
        let reading = read(&self.sent.read(), &chat, words, quoted, sent_second);
        match reading {
            Reading::Answers(prompt_id) => {
                (message.message, message.answer) = (words.into(), Some(Answer { prompt_id, choice: None }))
            }
            Reading::Ambiguous => {
                let advice =
                    "Several questions are waiting for an answer. Reply to the one that you mean, with your number.";
                return self.home.queue().publish(message.respond(Kind::Error, advice)).map(|()| false);
            }
            Reading::Ordinary => self.sent.change(|sent| sent.pass_over(&chat))?,
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channel::sent::Posted;

    #[test]
    fn a_number_answers_only_the_one_prompt_that_it_can_be_meant_for() {
        let (chat, mut sent) = (ChatId::from("c"), Entries::default());
        let posted = |id: &str| Posted { chat: "c".into(), id: RemoteId(id.into()), at: 10_500 };
        let answers = |id: &str| Reading::Answers(id.into());
        sent.prompts.insert("a".into(), posted("A"));
        assert_eq!(read(&sent, &chat, " 1 ", None, 11), answers("a"));
        for (chat, words, quoted, second) in
            [("c", "1 egg", None, 11), ("c", "1", None, 9), ("d", "1", None, 11), ("c", "1", Some("Z"), 11)]
        {
            assert_eq!(
                read(&sent, &chat.into(), words, quoted.map(|id| RemoteId(id.into())).as_ref(), second),
                Reading::Ordinary
            );
        }
        sent.prompts.insert("b".into(), posted("B"));
        assert_eq!(read(&sent, &chat, "1", None, 11), Reading::Ambiguous);
        sent.passed_over.insert("a".into());
        assert_eq!(read(&sent, &chat, "1", None, 11), answers("b"));
        assert_eq!(read(&sent, &chat, "1", Some(&RemoteId("A".into())), 11), answers("a"));
    }
}
