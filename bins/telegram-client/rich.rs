//! A model's Markdown, made safe for a rich message.
//!
//! There, `![](url)` makes Telegram fetch the address, and `<tg-button>` is a live button that could pass for an
//! approval. Our parser and Telegram's may disagree on what is code, so where a doubt remains the answer is no.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

const MOST_CHARACTERS: usize = 32_768;
const ACTIVE: [&str; 9] = ["&#", "![", "<tg-", "<img", "<video", "<audio", "<a ", "<iframe", "tg://"];

pub fn sanitise(markdown: &str) -> Option<String> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_MATH | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut out, mut done, mut in_code) = (String::new(), 0, false);
    for (event, range) in Parser::new_ext(markdown, options).into_offset_iter() {
        let written = &markdown[range.clone()];
        let (range, safe) = match event {
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => {
                in_code = matches!(event, Event::Start(_));
                continue;
            }
            Event::Start(Tag::Image { .. }) => (range.start..range.start + 1, String::new()),
            // A single line break would be folded into a space.
            Event::SoftBreak => (range, "  \n".into()),
            // `$5-$10` is two prices.
            Event::InlineMath(_) if !markdown[range.end..].starts_with(|c: char| c.is_ascii_digit()) => continue,
            Event::Text(_) | Event::Html(_) | Event::InlineHtml(_) | Event::InlineMath(_) if !in_code => {
                // The first character is escaped already if a backslash stands before it.
                let kept = if markdown[..range.start].ends_with('\\') { written.ceil_char_boundary(1) } else { 0 };
                let escaped = written[kept..]
                    .replace('<', "&lt;")
                    .replace('$', "\\$")
                    .replace("==", "\\==")
                    .replace("||", "\\|\\|");
                (range.start + kept..range.end, escaped)
            }
            _ => continue,
        };
        out += &(markdown.get(done..range.start)?.to_owned() + &safe);
        done = range.end;
    }
    out += &markdown[done..];
    let lower = out.to_lowercase();
    (out.chars().count() <= MOST_CHARACTERS && !ACTIVE.iter().any(|mark| lower.contains(mark))).then_some(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_fetched_and_no_button_is_made() {
        assert_eq!(sanitise("![x](https://e.org/a)").unwrap(), "[x](https://e.org/a)");
        assert_eq!(sanitise("<tg-button>Allow</tg-button>").unwrap(), "&lt;tg-button>Allow&lt;/tg-button>");
        assert_eq!(sanitise("`<tg-button>`"), None);
        assert_eq!(sanitise("!![x](https://e.org/a)"), None);
    }

    #[test]
    fn prices_and_line_breaks_keep_their_meaning_and_so_do_formulas() {
        assert_eq!(sanitise("$5-$10 or \\$3\n$x^2$ `a<b`").unwrap(), "\\$5-\\$10 or \\$3  \n$x^2$ `a<b`");
    }
}
