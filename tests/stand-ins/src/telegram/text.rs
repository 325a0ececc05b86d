//! Formatted text as Telegram keeps it: plain characters, and entities measured in UTF-16 units.

use std::ops::Range;

use serde_json::{Value, json};

use super::refusal::{Outcome, Refusal, ensure};
use super::{Entity, html, items, merged, string};

const MAX_SOURCE_BYTES: usize = 32 * 1024;
const MAX_ENTITIES: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    pub plain: String,
    pub spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub kind: String,
    pub units: Range<usize>,
    /// A link's URL or a code block's language.
    pub detail: Option<String>,
}

impl Text {
    /// Reads a text or caption, formatted by `parse_mode` or else by a list of `entities`.
    pub fn parse(source: &str, parse_mode: &str, entities: &Value) -> Outcome<Self> {
        ensure(source.len() <= MAX_SOURCE_BYTES, "text is too long")?;
        let mut text = match parse_mode.to_lowercase().as_str() {
            "" => Self { plain: source.to_owned(), spans: items(entities).iter().map(Span::from_wire).collect() },
            "html" => {
                html::parse(source).map_err(|why| Refusal::bad_request(format!("can't parse entities: {why}")))?
            }
            _ => return Err(Refusal::bad_request("unsupported parse_mode")),
        };
        let length = utf16_len(&text.plain);
        ensure(text.spans.iter().all(|span| span.units.end <= length), "entity ends after the end of the text")?;
        text.trim();
        text.drop_links_under_code();
        text.spans.sort_by_key(|span| (span.units.start, std::cmp::Reverse(span.units.end)));
        text.spans.truncate(MAX_ENTITIES);
        Ok(text)
    }

    /// Of a link and code over the same range only the code stays, with no error.
    fn drop_links_under_code(&mut self) {
        let code = self.spans.iter().filter(|span| ["code", "pre"].contains(&span.kind.as_str()));
        let code: Vec<_> = code.map(|span| span.units.clone()).collect();
        self.spans.retain(|span| span.kind != "text_link" || !code.contains(&span.units));
    }

    /// Drops outer white space, except indentation inside an entity, and the entities that this leaves empty.
    fn trim(&mut self) {
        const BLANK: [char; 3] = [' ', '\r', '\n'];
        let plain = self.plain.trim_end();
        let leading = plain.len() - plain.trim_start_matches(BLANK).len();
        let cut = self.spans.iter().map(|span| span.units.start).fold(leading, usize::min);
        self.plain = plain[cut..].to_owned();

        let length = utf16_len(&self.plain);
        for Span { units, .. } in &mut self.spans {
            *units = units.start - cut..(units.end - cut).min(length);
        }
        self.spans.retain(|span| !span.units.is_empty());
    }

    pub fn entities(&self) -> Vec<Entity> {
        let units: Vec<u16> = self.plain.encode_utf16().collect();
        let entity = |span: &Span| Entity {
            kind: span.kind.clone(),
            text: String::from_utf16_lossy(&units[span.units.clone()]),
            detail: span.detail.clone(),
        };
        self.spans.iter().map(entity).collect()
    }

    /// The fields of a message that hold this text, under the given names.
    pub fn to_wire(&self, text_field: &str, entities_field: &str) -> Value {
        let entities: Vec<_> = self.spans.iter().map(Span::to_wire).collect();
        json!({
            text_field: (!self.plain.is_empty()).then_some(&self.plain),
            entities_field: (!entities.is_empty()).then_some(entities),
        })
    }

    /// Text from a person, with the commands and mentions that Telegram marks by itself.
    pub fn typed(plain: &str) -> Self {
        let mut spans = Vec::new();
        let mut start = 0;
        for word in plain.split_inclusive(char::is_whitespace) {
            if let Some((kind, length)) = leading_mark(word) {
                spans.push(Span { kind: kind.to_owned(), units: start..start + length, detail: None });
            }
            start += utf16_len(word);
        }
        Self { plain: plain.to_owned(), spans }
    }
}

/// The kind and length of the command or mention that `word` begins with. A path is neither.
fn leading_mark(word: &str) -> Option<(&'static str, usize)> {
    let (kind, name) = match word.split_at_checked(1)? {
        ("/", name) => ("bot_command", name),
        ("@", name) => ("mention", name),
        _ => return None,
    };
    let after = name.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '@');
    (after.len() < name.len() && !after.starts_with('/')).then_some((kind, word.len() - after.len()))
}

impl Span {
    fn from_wire(entity: &Value) -> Self {
        let [offset, length] = ["offset", "length"].map(|field| entity[field].as_u64().unwrap_or(0) as usize);
        let detail = entity["url"].as_str().or(entity["language"].as_str()).map(str::to_owned);
        Self { kind: string(&entity["type"]).to_owned(), units: offset..offset + length, detail }
    }

    fn to_wire(&self) -> Value {
        let detail_field = if self.kind == "pre" { "language" } else { "url" };
        let entity = json!({"type": self.kind, "offset": self.units.start, "length": self.units.len()});
        merged(entity, json!({detail_field: self.detail}))
    }
}

pub fn utf16_len(text: &str) -> usize {
    text.encode_utf16().count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(text: &Text) -> Vec<String> {
        text.entities().into_iter().map(|entity| entity.text).collect()
    }

    #[test]
    fn trimming_keeps_entities_on_their_text() {
        let text = Text::parse("\n <pre>  🦀\n</pre><b> </b>", "HTML", &Value::Null).unwrap();
        assert_eq!((text.plain.as_str(), marked(&text)), ("  🦀", vec!["  🦀".to_owned()]));
    }

    #[test]
    fn entities_past_the_limit_are_dropped_silently() {
        let text = Text::parse(&"<b>x</b> ".repeat(101), "HTML", &Value::Null).unwrap();
        assert_eq!(text.spans.len(), 100);
    }

    #[test]
    fn commands_and_mentions_are_marked() {
        assert_eq!(marked(&Text::typed("/new@a_bot 🦀 /etc/hosts / @ann, a@b.c")), ["/new@a_bot", "@ann"]);
    }
}
