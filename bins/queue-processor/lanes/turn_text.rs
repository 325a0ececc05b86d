//! Everything that the model writes in a turn, and which of it is the reply.

use shared::base::text;

use crate::agent::{Event, TextBreak};

/// A longer passage is never a mere remark before a tool call.
const REMARK_CHARACTERS: usize = 160;
/// More words than this beside a quiet word are a report, and no all-clear.
const ALL_CLEAR_CHARACTERS: usize = 300;
/// What background work answers when there is nothing to say.
const QUIET_WORDS: [&str; 2] = ["HEARTBEAT_OK", "NO_REPLY"];
/// An agent that writes without end must not take all memory.
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct TurnText {
    passages: Vec<Passage>,
    /// The passage that is being streamed.
    unfinished: String,
    bytes: usize,
}

struct Passage {
    text: String,
    followed_by: Option<TextBreak>,
}

impl TurnText {
    pub fn take_in(&mut self, event: &Event) {
        match event {
            Event::Text(more) if self.unfinished.len() < MAX_BYTES => self.unfinished += more,
            Event::Passage(text) if self.bytes < MAX_BYTES => self.push(text),
            Event::Break(cause) => self.passages.last_mut().into_iter().for_each(|it| it.followed_by = Some(*cause)),
            _ => {}
        }
    }

    /// With the last passage, as the agent reports it at the end of the turn.
    pub fn finished(mut self, last: &str) -> Self {
        let unfinished = std::mem::take(&mut self.unfinished);
        self.push(if last.trim().is_empty() { &unfinished } else { last });
        self
    }

    /// With what was being written when the turn ended. It may stop in the middle of a secret.
    pub fn cut_short(self) -> Self {
        let unfinished = shared::base::secrets::redact_unfinished(&self.unfinished);
        self.finished(&unfinished)
    }

    fn push(&mut self, text: &str) {
        self.unfinished.clear();
        if text.trim().is_empty() {
            return;
        }
        // Agents report the last passage twice, and write one anew when they try a request again.
        self.passages.pop_if(|last| text.trim_start().starts_with(last.text.trim()) && !last.precedes_tool());
        if self.passages.last().is_none_or(|last| last.text.trim() != text.trim()) {
            self.bytes += text.len();
            self.passages.push(Passage { text: text.to_owned(), followed_by: None });
        }
    }

    /// All of it, for the history.
    pub fn whole(&self) -> String {
        join(self.passages.iter())
    }

    /// All but the remarks that only announce a tool call, unless there is nothing else.
    pub fn reply(&self) -> String {
        Some(self.without_remarks()).filter(|reply| !reply.is_empty()).unwrap_or_else(|| self.whole())
    }

    pub fn without_remarks(&self) -> String {
        let ends_in_full = self.passages.last().is_some_and(|last| last.is_longer_than(REMARK_CHARACTERS));
        join(self.passages.iter().filter(|passage| !passage.is_remark(ends_in_full)))
    }

    /// Whether background work has found nothing worth telling.
    pub fn is_all_clear(&self) -> bool {
        self.passages.split_last().is_none_or(|(last, earlier)| {
            is_all_clear(&last.text) && !earlier.iter().any(|passage| passage.is_longer_than(ALL_CLEAR_CHARACTERS))
        })
    }
}

impl Passage {
    fn precedes_tool(&self) -> bool {
        self.followed_by == Some(TextBreak::ToolCall)
    }

    fn is_longer_than(&self, characters: usize) -> bool {
        self.text.trim().chars().nth(characters).is_some()
    }

    /// In doubt it is none. "It leaves at nine. Let me note that." counts as one only if a full answer follows.
    fn is_remark(&self, ends_in_full: bool) -> bool {
        let words = self.text.trim();
        let last_sentence = words.rsplit_once(". ").or(words.rsplit_once("! ")).map_or(words, |(_, last)| last);
        let says_no_more = last_sentence == words && !words.contains(|c: char| c.is_numeric());
        self.precedes_tool()
            && !self.is_longer_than(REMARK_CHARACTERS)
            && !words.contains('\n')
            && announces(last_sentence)
            && (says_no_more || ends_in_full)
    }
}

fn announces(sentence: &str) -> bool {
    const FILLERS: [&str; 7] = ["now", "first", "next", "then", "ok", "okay", "sure"];
    const OPENINGS: [&str; 10] = [
        "let me ",
        "let's ",
        "i'll ",
        "i will ",
        "i'm going to ",
        "one moment",
        "checking",
        "looking",
        "reading",
        "searching",
    ];
    let sentence = sentence.to_lowercase().replace('’', "'");
    let words: Vec<_> =
        sentence.split_whitespace().skip_while(|it| FILLERS.contains(&it.trim_end_matches(','))).collect();
    let rest = words.join(" ");
    let is_opening = OPENINGS.iter().any(|it| rest.starts_with(it)) && !rest.starts_with("let me know");
    is_opening || sentence.ends_with([':', '：', '…']) || sentence.ends_with("...")
}

fn join<'a>(passages: impl Iterator<Item = &'a Passage>) -> String {
    let (mut joined, mut goes_on) = (String::new(), false);
    for Passage { text, followed_by } in passages {
        if !goes_on && !joined.is_empty() {
            joined.truncate(joined.trim_end().len());
            joined += "\n\n";
            joined += text.trim_start_matches('\n');
        } else {
            let needs_space =
                goes_on && !joined.ends_with(char::is_whitespace) && text.starts_with(char::is_alphanumeric);
            joined.extend([if needs_space { " " } else { "" }, text]);
        }
        goes_on = *followed_by == Some(TextBreak::OutputLimit);
    }
    joined
}

/// A quiet word counts if it is a sentence of its own, first or last, beside a few words without a "but".
fn is_all_clear(passage: &str) -> bool {
    const OBJECTIONS: [&str; 5] = ["but", "however", "except", "otherwise", "although"];
    let is_padding = |c: char| c.is_whitespace() || "*_`.!✅".contains(c);
    let bare = passage.trim_matches(is_padding);
    let unmarked = |words: &'_ str| words.trim_matches([' ', '\r', '*', '_', '`']).to_owned();
    let beside = |word: &&str| {
        let before = bare.strip_suffix(word).map(unmarked);
        let after = bare.strip_prefix(word).map(unmarked);
        let before = before.filter(|it| it.is_empty() || it.ends_with(['\n', '.', '!', '。', '—', '–', '-', '✅']));
        before.or(after.filter(|it| it.starts_with(['\n', '.', '!'])))
    };
    let objects = |words: &str| {
        let is_objection = |word: &str| OBJECTIONS.iter().any(|it| it.eq_ignore_ascii_case(word));
        words.contains(['⚠', '🚨', '❌']) || words.split(|c: char| !c.is_alphabetic()).any(is_objection)
    };
    let is_harmless = |words: String| text::head(&words, ALL_CLEAR_CHARACTERS) == words && !objects(&words);
    bare.is_empty() || QUIET_WORDS.iter().find_map(beside).is_some_and(is_harmless)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` stands for a tool call, `~` for the output limit, and `+` for neither.
    fn answer(script: &str) -> TurnText {
        let mut answer = TurnText::default();
        for part in script.split_inclusive(['|', '~', '+']) {
            answer.take_in(&Event::Passage(part.trim_end_matches(['|', '~', '+']).into()));
            match part.chars().last() {
                Some('|') => answer.take_in(&Event::Break(TextBreak::ToolCall)),
                Some('~') => answer.take_in(&Event::Break(TextBreak::OutputLimit)),
                _ => {}
            }
        }
        answer.finished(script.rsplit(['|', '~', '+']).next().unwrap())
    }

    #[test]
    fn the_reply_is_everything_but_remarks_before_a_tool() {
        for (script, expected) in [
            ("Let me look.|It is there.", "It is there."),
            ("Okay, now I’ll read it:|Ich schaue nach…|Done.", "Done."),
            ("At 21:40.|Noted.", "At 21:40.\n\nNoted."),
            ("Yes.|Yes. I have noted that.", "Yes.\n\nYes. I have noted that."),
            ("At nine. Let me note that.|Noted.", "At nine. Let me note that.\n\nNoted."),
            ("I'll be there at 9.|Noted.", "I'll be there at 9.\n\nNoted."),
            ("Let me look.|", "Let me look."),
            ("At 21:40, and~later on Sundays~.", "At 21:40, and later on Sundays."),
            ("The answer.+The hook is satisfied.", "The answer.\n\nThe hook is satisfied."),
            ("Half of~Half of it and the rest.", "Half of it and the rest."),
        ] {
            assert_eq!(answer(script).reply(), expected, "{script}");
        }
        let full = "All done. ".repeat(20);
        let long_turn = answer(&format!("An import is missing. Let me fix it.|{full}"));
        assert_eq!(long_turn.reply(), full);
        assert!(long_turn.whole().starts_with("An import is missing."));
    }

    #[test]
    fn a_turn_that_is_cut_short_keeps_what_was_being_written() {
        let mut answer = answer("First.|");
        ["\n\n", "Second", " half"].iter().for_each(|more| answer.take_in(&Event::Text((*more).into())));
        assert_eq!(answer.cut_short().reply().split_whitespace().collect::<Vec<_>>(), ["First.", "Second", "half"]);
    }

    #[test]
    fn an_all_clear_may_have_a_few_words_but_an_alert_may_name_the_word() {
        for quiet in [
            "",
            "**HEARTBEAT_OK**.",
            "All is well. HEARTBEAT_OK",
            "The backup ran.\r\n\r\n`NO_REPLY`",
            "HEARTBEAT_OK\nNothing needs you.",
            "The disk has room.|HEARTBEAT_OK",
        ] {
            assert!(answer(quiet).is_all_clear(), "{quiet}");
        }
        let report = "The disk is filling up. ".repeat(20);
        for alert in [
            "The disk is full, so I cannot say HEARTBEAT_OK.",
            "HEARTBEAT_OK would be wrong: the disk is full.",
            "HEARTBEAT_OK. But the disk is full.",
            "⚠️ The disk is full.\nHEARTBEAT_OK",
            &format!("{report}\nHEARTBEAT_OK"),
            &format!("{report}|NO_REPLY"),
        ] {
            assert!(!answer(alert).is_all_clear(), "{alert}");
        }
    }
}
