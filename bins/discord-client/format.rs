//! Posts as Discord's messages: its own Markdown, in which all other text is escaped, and buttons.

use std::ops::Range;

use serde_json::{Value, json};
use shared::base::text;
use shared::channel::markup::{self, Limits, Span, Style, Styled, utf16_len};
use shared::channel::{Post, Tap};

use crate::content::VOICE_MESSAGE;

const LONGEST_CONTENT: usize = 2000;
/// Leaves room for the usual marks and escapes. A part that still comes out too long is cut again.
pub const TEXT: Limits = Limits { length: 1850, spans: 100 };
const ROW: usize = 5;
const MOST_BUTTONS: usize = 5 * ROW;
const LONGEST_LABEL: usize = 80;
pub const NO_PREVIEWS: u64 = 1 << 2;
const SILENT: u64 = 1 << 12;

/// Nearly always one.
pub fn messages(post: &Post) -> Vec<Value> {
    let mut contents = fitting(&post.text);
    let first_with_buttons = contents.len() - 1;
    let buttons: Vec<_> = post.buttons.chunks(MOST_BUTTONS).collect();
    contents.resize(first_with_buttons + buttons.len().max(1), "…".into());
    let message = |(index, content): (usize, String)| {
        let buttons = index.checked_sub(first_with_buttons).and_then(|at| buttons.get(at).copied());
        json!({
            "content": content,
            "components": rows(buttons.unwrap_or_default()),
            "allowed_mentions": { "parse": [] },
            // With previews on, Discord would fetch any address that a model writes.
            "flags": NO_PREVIEWS | if post.silent || index > 0 { SILENT } else { 0 },
        })
    };
    contents.into_iter().enumerate().map(message).collect()
}

/// Discord requires a waveform, of loudnesses in Base64. This one is level, as the recording is not decoded here.
pub fn make_voice_note(message: &mut Value, seconds: u32) {
    message["flags"] = (VOICE_MESSAGE | SILENT).into();
    message["attachments"][0]["duration_secs"] = seconds.max(1).into();
    message["attachments"][0]["waveform"] = "gICA".repeat(16).into();
}

fn fitting(styled: &Styled) -> Vec<String> {
    let content = render(styled);
    if utf16_len(&content) <= LONGEST_CONTENT {
        return vec![content];
    }
    // Without its styles, each address is text, which can always be cut.
    let length = utf16_len(&styled.text);
    let parts = match length > 200 {
        true => markup::split(styled, Limits { length: length * 2 / 3, ..TEXT }),
        false => markup::split(&styled.unstyled(), Limits { length: LONGEST_CONTENT / 2, ..TEXT }),
    };
    let contents: Vec<_> = parts.iter().flat_map(fitting).collect();
    if contents.is_empty() { vec![String::new()] } else { contents }
}

fn rows(buttons: &[(String, Tap)]) -> Value {
    let button = |(label, tap): &(String, Tap)| {
        let most = if label.chars().count() == utf16_len(label) { LONGEST_LABEL } else { LONGEST_LABEL / 2 };
        let label = if utf16_len(label) > LONGEST_LABEL { text::excerpt(label, most - 1) } else { label.clone() };
        json!({ "type": 2, "style": 2, "label": label, "custom_id": tap.encode() })
    };
    let row = |row: &[(String, Tap)]| json!({ "type": 1, "components": row.iter().map(button).collect::<Value>() });
    buttons.chunks(ROW).map(row).collect()
}

fn render(styled: &Styled) -> String {
    within(&styled.text, 0..styled.text.len(), &styled.spans).trim().to_owned()
}

fn within(text: &str, range: Range<usize>, mut spans: &[Span]) -> String {
    let (mut out, mut done) = (String::new(), range.start);
    while let [span, rest @ ..] = spans {
        let inner;
        (inner, spans) = rest.split_at(rest.partition_point(|other| other.range.start < span.range.end));
        out += &escaped(text, done..span.range.start);
        out += &marked(text, span, inner);
        done = span.range.end;
    }
    out + &escaped(text, done..range.end)
}

fn marked(text: &str, span: &Span, inner: &[Span]) -> String {
    let (raw, inside) = (&text[span.range.clone()], within(text, span.range.clone(), inner));
    // Code has no escapes, so only an invisible space can keep backticks from ending it.
    let apart = || raw.replace("``", "`\u{200b}`").replace("``", "`\u{200b}`");
    match &span.style {
        Style::Bold => format!("**{inside}**"),
        Style::Italic if inside.trim() == inside => format!("*{inside}*"),
        Style::Italic => inside,
        Style::Strike => format!("~~{inside}~~"),
        Style::Code if raw.contains('`') => format!("`` {} ``", apart()),
        Style::Code => format!("`{raw}`"),
        Style::CodeBlock(language) => {
            let is_name =
                language.len() <= 20 && language.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
            let code = if raw.contains("```") { apart() } else { raw.to_owned() };
            format!("```{}\n{code}\n```", if is_name { language } else { "" })
        }
        Style::Quote => format!("> {}", inside.replace('\n', "\n> ")),
        Style::Link(url) if url == raw => format!("<{url}>"),
        // Discord takes no label that looks like an address.
        Style::Link(url) if raw.contains("://") || raw.contains(['[', ']', '\n']) => format!("{inside} (<{url}>)"),
        Style::Link(url) => format!("[{inside}](<{}>)", url.replace(')', "%29").replace('>', "%3E")),
    }
}

fn escaped(text: &str, range: Range<usize>) -> String {
    let (mut out, mut in_address) = (String::new(), false);
    for (offset, c) in text.get(range.clone()).unwrap_or_default().char_indices() {
        let (before, rest) = text.split_at(range.start + offset);
        // In an address, a backslash would become part of it.
        in_address = (in_address && !c.is_whitespace() && c != '<')
            || rest.starts_with("http://")
            || rest.starts_with("https://");
        let begins_line = || before.chars().rev().take_while(|c| *c != '\n').all(char::is_whitespace);
        if !in_address && ("\\*_~`|[<".contains(c) || ("#>-".contains(c) && begins_line())) {
            out.push('\\');
        }
        out.push(c);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discord_shows_styles_and_takes_nothing_else_for_a_mark() {
        for (written, sent) in [
            ("**a *b*** ~~c~~ `d_e`", "**a *b*** ~~c~~ `d_e`"),
            ("2*3*4 __init__ ||x|| <@1>", r"2\*3\*4 \_\_init\_\_ \|\|x\|\| \<@1>"),
            (
                "see https://a.example/b_c and [d](https://e.example/f)",
                "see https://a.example/b_c and [d](<https://e.example/f>)",
            ),
            ("````rust\n```\n````", "```rust\n`\u{200b}`\u{200b}`\n```"),
            ("> one\n> two", "> one\n> two"),
            ("-# small", r"\-# small"),
        ] {
            assert_eq!(render(&markup::parse(written)), sent);
        }
    }

    #[test]
    fn escapes_and_buttons_that_overflow_discords_limits_go_on_in_another_message() {
        let buttons = (1..=30).map(|number| (number.to_string(), Tap::Choice("p".into(), number))).collect();
        let all = messages(&Post { text: Styled::plain("_".repeat(TEXT.length)), buttons, ..Post::default() });
        let contents: Vec<_> = all.iter().map(|it| it["content"].as_str().unwrap()).collect();
        assert!(contents.iter().all(|it| it.len() <= LONGEST_CONTENT));
        assert_eq!(contents.concat().matches('_').count(), TEXT.length);
        assert_eq!(all.iter().map(|it| it["components"].as_array().unwrap().len()).collect::<Vec<_>>(), [0, 0, 5, 1]);
    }
}
