//! Full-text search over every turn.

use anyhow::Result;
use jiff::tz::TimeZone;
use rusqlite::params;
use std::collections::BTreeSet;
use unicode_normalization::UnicodeNormalization;

use super::{ConversationId, History, TurnId, TurnRecord};
use crate::base::clock::Millis;
use crate::base::text;
use crate::protocol::message::LaneId;

/// Ranking takes time for each match, so of a very common word only the latest are ranked.
const RANKED: u32 = 2000;
const MOST_WORDS: usize = 30;
/// Stands between the characters of scripts that are written without spaces, so that each is a token.
const GAP: char = '\u{200b}';

pub struct Hit {
    pub turn: TurnId,
    pub conversation: ConversationId,
    pub lane: LaneId,
    pub name: String,
    pub at: Millis,
    pub snippet: String,
}

impl Hit {
    pub fn heading(&self, zone: &TimeZone) -> String {
        let at = jiff::Timestamp::from_millisecond(self.at).unwrap_or_default().to_zoned_datetime(zone.clone());
        format!("{} · #{} {}", at.strftime("%Y-%m-%d %H:%M"), self.conversation, self.name)
    }
}

impl History {
    pub fn has_unindexed(&self) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM unindexed", [], |_| Ok(()))?.is_some())
    }

    /// Apart from `end_turn`, so that no reply waits for it.
    pub fn index_ended(&self) -> Result<()> {
        self.all("DELETE FROM unindexed RETURNING turn", [], |row| row.get(0))?
            .into_iter()
            .try_for_each(|turn| self.index(turn))
    }

    fn index(&self, turn: TurnId) -> Result<()> {
        let sql = "SELECT concat_ws(char(10), prompt, reply), lane FROM turns JOIN conversations c ON c.id = conversation WHERE turns.id = ?";
        let Some((words, lane)) = self.one(sql, [turn], |row| Ok((row.get::<_, String>(0)?, row.get(1)?)))? else {
            return Ok(());
        };
        self.run(
            "INSERT OR REPLACE INTO search (rowid, words, lane) VALUES (?, ?, ?)",
            params![turn, spaced(&words), token(&lane)],
        )
    }

    /// The best turns that have all the words. With a lane, only its own.
    pub fn search(&self, words: &str, lane: Option<&LaneId>, most: u32) -> Result<Vec<Hit>> {
        query(words, lane).map_or(Ok(Vec::new()), |query| self.best_matches(&query, most))
    }

    /// The same among the turns of one named agent, or else of the main one and the guests.
    pub fn search_as_agent(&self, words: &str, agent: Option<&str>, most: u32) -> Result<Vec<Hit>> {
        let (operator, lanes) =
            (if agent.is_some() { "AND" } else { "NOT" }, token(&LaneId::prefix_of_agent(agent).into()));
        query(words, None)
            .map_or(Ok(Vec::new()), |query| self.best_matches(&format!("({query}) {operator} lane:{lanes}*"), most))
    }

    fn best_matches(&self, query: &str, most: u32) -> Result<Vec<Hit>> {
        let ranked = "SELECT id FROM (SELECT rowid id, rank FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?) ORDER BY rank, id DESC LIMIT ?";
        let shown =
            "SELECT c.id, coalesce(c.name, ''), started_at, snippet(search, 0, '«', '»', '…', 24), c.lane, turns.id
                     FROM search JOIN turns ON turns.id = search.rowid JOIN conversations c ON c.id = conversation
                     WHERE search MATCH ? AND search.rowid = ?";
        let read = |row: &rusqlite::Row<'_>| {
            let snippet = text::excerpt(&row.get::<_, String>(3)?.replace(GAP, "").nfc().collect::<String>(), 300);
            Ok(Hit {
                turn: row.get(5)?,
                conversation: row.get(0)?,
                lane: row.get(4)?,
                name: row.get(1)?,
                at: row.get(2)?,
                snippet,
            })
        };
        let best: Vec<TurnId> = self.all(ranked, params![query, RANKED, most], |row| row.get(0))?;
        best.into_iter().filter_map(|turn| self.one(shown, params![query, turn], read).transpose()).collect()
    }

    /// People's answered turns with one of the owner's agents since a time, the oldest first, from after the turn `after`.
    pub fn owners_turns(
        &self,
        agent: Option<&str>,
        since: Millis,
        after: TurnId,
        most: u32,
    ) -> Result<Vec<TurnRecord>> {
        let sql = "SELECT turns.* FROM turns JOIN conversations c ON c.id = conversation
                   WHERE turns.id > ? AND started_at >= ? AND NOT failed AND lane NOT LIKE 'guests/%' AND channel NOT IN ('heartbeat', 'webhook')
                     AND (instr(lane, ?) = 1) = ?
                   ORDER BY turns.id LIMIT ?";
        self.all(sql, params![after, since, LaneId::prefix_of_agent(agent), agent.is_some(), most], TurnRecord::read)
    }
}

/// `None` if there is no word to look for.
pub(super) fn query(words: &str, lane: Option<&LaneId>) -> Option<String> {
    // In quotes, nothing in a word is an operator.
    let terms = words.split_whitespace().filter(|word| word.chars().any(char::is_alphanumeric)).take(MOST_WORDS);
    let any_form = |word: &str| {
        let quoted: Vec<_> = forms(text::head(word, 100))
            .iter()
            .map(|it| format!("\"{}\"", spaced(it).replace(['"', '\0'], " ")))
            .collect();
        format!("words:({})", quoted.join(" OR "))
    };
    let mut terms: Vec<_> = terms.map(any_form).collect();
    terms.first()?;
    terms.extend(lane.map(|lane| format!("lane:{}", token(lane))));
    Some(terms.join(" AND "))
}

/// The word, its English singular or plural, and its spellings with a stroke, which the index does not take for an accent.
fn forms(word: &str) -> BTreeSet<String> {
    const STROKED: [(char, char); 3] = [('l', 'ł'), ('o', 'ø'), ('d', 'đ')];
    /// Each one more doubles the number of spellings.
    const MOST_STROKES: usize = 3;
    let word = word.trim_end_matches(|c: char| c.is_ascii_punctuation()).to_lowercase();
    let plain = STROKED.iter().fold(word.clone(), |word, (plain, stroked)| word.replace(*stroked, &plain.to_string()));
    let mut forms = BTreeSet::from([word, plain.clone()]);
    for (letter, stroked) in STROKED {
        let mut spellings = vec![plain.clone()];
        for (place, _) in plain.rmatch_indices(letter).take(MOST_STROKES) {
            spellings
                .extend(spellings.clone().iter().map(|it| format!("{}{stroked}{}", &it[..place], &it[place + 1..])));
        }
        forms.extend(spellings);
    }
    for (singular, plural) in
        [("", "s"), ("s", "ses"), ("x", "xes"), ("ch", "ches"), ("sh", "shes"), ("o", "oes"), ("y", "ies")]
    {
        let swapped =
            [(singular, plural), (plural, singular)].map(|(from, to)| Some(plain.strip_suffix(from)?.to_owned() + to));
        forms.extend(
            swapped
                .into_iter()
                .flatten()
                .filter(|form| form.len().min(plain.len()) >= 3 && plain.ends_with(|c: char| c.is_ascii_alphabetic())),
        );
    }
    forms
}

/// A lane as a single token.
fn token(lane: &LaneId) -> String {
    lane.as_str().bytes().fold("l".to_owned(), |token, byte| format!("{token}{byte:02x}"))
}

fn spaced(words: &str) -> String {
    // Thai and Lao, Myanmar, Khmer, kana and Han, Hangul, and rarer Han.
    let stands_alone = |c: char| {
        matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}')
            || matches!(c, '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
    };
    words.chars().fold(String::with_capacity(words.len()), |mut spaced, c| {
        match c {
            _ if stands_alone(c) => spaced.extend([GAP, c, GAP]),
            // The optional vowel marks of Hebrew and Arabic, and what makes a symbol an emoji.
            '\u{591}'..='\u{5bd}' | '\u{5c1}' | '\u{5c2}' | '\u{64b}'..='\u{652}' | '\u{fe0f}' => {}
            // The index ignores an accent that stands apart, in any script.
            _ if c.is_alphanumeric() => spaced.extend(std::iter::once(c).nfkd()),
            _ => spaced.push(c),
        }
        spaced
    })
}
