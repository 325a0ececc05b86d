//! Telegram's HTML dialect: strict about tags, lenient about `&` and `>`.

use std::collections::HashMap;

use super::text::{Span, Text, utf16_len};

/// Turns markup into text, or gives Telegram's reason for refusing it.
pub fn parse(source: &str) -> Result<Text, String> {
    let mut parser = Parser::default();
    let mut rest = source;
    while let Some(bracket) = rest.find('<') {
        parser.push_text(&rest[..bracket]);
        let offset = source.len() - rest.len() + bracket;
        let tag = &rest[bracket + 1..];
        rest = match tag.strip_prefix('/') {
            Some(tag) => parser.end_tag(tag, offset)?,
            None => parser.start_tag(tag, offset)?,
        };
    }
    parser.push_text(rest);
    match parser.open.last() {
        Some(tag) => Err(format!("Can't find end tag corresponding to start tag \"{}\"", tag.name)),
        None => Ok(parser.text),
    }
}

#[derive(Default)]
struct Parser {
    text: Text,
    /// The length of the text so far, in UTF-16 units.
    position: usize,
    open: Vec<OpenTag>,
}

struct OpenTag {
    name: String,
    kind: &'static str,
    start: usize,
    attributes: Attributes,
}

type Attributes = HashMap<String, String>;

impl Parser {
    fn push_text(&mut self, escaped: &str) {
        let text = unescape(escaped);
        self.position += utf16_len(&text);
        self.text.plain.push_str(&text);
    }

    /// Reads from just after `<`, and returns what follows the tag.
    fn start_tag<'a>(&mut self, tag: &'a str, offset: usize) -> Result<&'a str, String> {
        let unclosed = || format!("Unclosed start tag at byte offset {offset}");
        let (name, rest) = tag.split_at(tag.find(|c: char| c.is_whitespace() || c == '>').ok_or_else(unclosed)?);
        let name = name.to_lowercase();
        let kind =
            entity_kind(&name).ok_or_else(|| format!("Unsupported start tag \"{name}\" at byte offset {offset}"))?;
        let (attributes, rest) = attributes(rest).ok_or_else(unclosed)?;
        if name == "span" && attributes.get("class").is_none_or(|class| class != "tg-spoiler") {
            return Err(format!("Tag \"span\" must have class \"tg-spoiler\" at byte offset {offset}"));
        }
        self.open.push(OpenTag { name, kind, start: self.position, attributes });
        Ok(rest)
    }

    /// Reads from just after `</`, and returns what follows the tag.
    fn end_tag<'a>(&mut self, tag: &'a str, offset: usize) -> Result<&'a str, String> {
        let opened = self.open.pop().ok_or_else(|| format!("Unexpected end tag at byte offset {offset}"))?;
        let (name, rest) = tag.split_once('>').ok_or_else(|| format!("Unclosed end tag at byte offset {offset}"))?;
        let name = name.trim_end().to_lowercase();
        if !name.is_empty() && name != opened.name {
            let expected = opened.name;
            return Err(format!(
                "Unmatched end tag at byte offset {offset}, expected \"</{expected}>\", found \"</{name}>\""
            ));
        }
        self.close(opened);
        Ok(rest)
    }

    fn close(&mut self, OpenTag { mut kind, start, mut attributes, .. }: OpenTag) {
        let mut detail = None;
        match kind {
            // A link that leads nowhere keeps its label and loses the entity.
            "text_link" => match attributes.remove("href").and_then(usable_url) {
                Some(url) => detail = Some(url),
                None => return,
            },
            // `<pre><code class="language-x">` is one entity, not two.
            "code" if let Some(pre) = self.open.last_mut().filter(|tag| tag.kind == "pre" && tag.start == start) => {
                pre.attributes = attributes;
                return;
            }
            "pre" => detail = attributes.get("class").and_then(|it| it.strip_prefix("language-")).map(str::to_owned),
            "blockquote" if attributes.contains_key("expandable") => kind = "expandable_blockquote",
            _ => {}
        }
        self.text.spans.push(Span { kind: kind.to_owned(), units: start..self.position, detail });
    }
}

fn entity_kind(tag: &str) -> Option<&'static str> {
    Some(match tag {
        "a" => "text_link",
        "b" | "strong" => "bold",
        "blockquote" => "blockquote",
        "code" => "code",
        "del" | "s" | "strike" => "strikethrough",
        "em" | "i" => "italic",
        "ins" | "u" => "underline",
        "pre" => "pre",
        "span" | "tg-spoiler" => "spoiler",
        _ => return None,
    })
}

/// Reads attributes up to the closing `>`, and returns them with what follows it.
fn attributes(mut rest: &str) -> Option<(Attributes, &str)> {
    let mut found = Attributes::new();
    loop {
        if let Some(after) = rest.trim_start().strip_prefix('>') {
            return Some((found, after));
        }
        let (name, after) = bare_word(rest.trim_start())?;
        let (value, after) = match after.trim_start().strip_prefix('=').map(str::trim_start) {
            Some(value) if value.starts_with(['"', '\'']) => value[1..].split_once(&value[..1])?,
            Some(value) => bare_word(value)?,
            None => ("", after),
        };
        found.insert(name.to_owned(), unescape(value));
        rest = after;
    }
}

fn bare_word(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c))?;
    (end > 0).then(|| text.split_at(end))
}

fn usable_url(href: String) -> Option<String> {
    let (scheme, address) = href.split_once("://").unwrap_or(("http", &href));
    let host = address.split(['/', '?', '#']).next()?;
    let plausible = host.trim_matches('.').contains('.') && !host.contains(char::is_whitespace);
    (scheme == "tg" || (matches!(scheme, "http" | "https") && plausible)).then(|| format!("{scheme}://{address}"))
}

/// Resolves numeric references and the four names that Telegram knows. Any other `&` stays as it is.
fn unescape(escaped: &str) -> String {
    let mut pieces = escaped.split('&');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let resolved = piece.split_once(';').and_then(|(name, rest)| Some((character(name)?, rest)));
        let (first, rest) = resolved.unwrap_or(('&', piece));
        text.push(first);
        text.push_str(rest);
    }
    text
}

fn character(reference: &str) -> Option<char> {
    match reference {
        "amp" => Some('&'),
        "gt" => Some('>'),
        "lt" => Some('<'),
        "quot" => Some('"'),
        _ => char::from_u32(match reference.strip_prefix("#x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok()?,
            None => reference.strip_prefix('#')?.parse().ok()?,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(source: &str, plain: &str, expected: &[(&str, &str, Option<&str>)]) {
        let text = parse(source).unwrap();
        let entities = text.entities();
        let found: Vec<_> = entities.iter().map(|it| (&*it.kind, &*it.text, it.detail.as_deref())).collect();
        assert_eq!((text.plain.as_str(), found.as_slice()), (plain, expected));
    }

    #[test]
    fn tags_become_entities() {
        check("🦀 <B>a <i>b</i></B>", "🦀 a b", &[("italic", "b", None), ("bold", "a b", None)]);
        check("<blockquote expandable>q</blockquote>", "q", &[("expandable_blockquote", "q", None)]);
        check("<pre><code class=\"language-rust\">f()</code></pre>", "f()", &[("pre", "f()", Some("rust"))]);
    }

    #[test]
    fn only_usable_links_survive() {
        check(
            "<a href='https://a.example/?b&amp;c>'>x</a>",
            "x",
            &[("text_link", "x", Some("https://a.example/?b&c>"))],
        );
        check("<a href=\"src/main.rs\">x</a>", "x", &[]);
    }

    #[test]
    fn unknown_references_stay_as_written() {
        check("&lt;&#65;&#x42;&amp;lt; && &nbsp; >", "<AB&lt; && &nbsp; >", &[]);
    }

    #[test]
    fn broken_markup_is_refused() {
        for (source, reason) in [
            ("a < b", "Unsupported start tag \"\" at byte offset 2"),
            ("é<br>", "Unsupported start tag \"br\" at byte offset 2"),
            ("a<b", "Unclosed start tag at byte offset 1"),
            ("<a href=\"x>y</a>", "Unclosed start tag at byte offset 0"),
            ("<span>x</span>", "Tag \"span\" must have class \"tg-spoiler\" at byte offset 0"),
            ("x</b>", "Unexpected end tag at byte offset 1"),
            ("<b><i>x</b></i>", "Unmatched end tag at byte offset 7, expected \"</i>\", found \"</b>\""),
            ("<b>x", "Can't find end tag corresponding to start tag \"b\""),
        ] {
            assert_eq!(parse(source), Err(reason.to_owned()));
        }
    }
}
