//! Other people's and models' Markdown as HTML. Their own HTML stays text, and an image becomes a link to it.

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream};
use shared::base::text;

fn is_web(address: &str) -> bool {
    url::Url::parse(address).is_ok_and(|it| ["http", "https", "mailto"].contains(&it.scheme()))
}

pub fn html(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut events, mut open_links, mut is_code) = (Vec::new(), Vec::new(), false);
    for event in TextMergeStream::new(Parser::new_ext(markdown, options)) {
        is_code =
            matches!(event, Event::Start(Tag::CodeBlock(_))) || (is_code && event != Event::End(TagEnd::CodeBlock));
        match event {
            Event::Text(words) if !is_code && open_links.is_empty() => events.extend(with_links(&words)),
            Event::Html(text) | Event::InlineHtml(text) => events.push(Event::Text(text)),
            Event::Start(Tag::HtmlBlock) => events.push(Event::Start(Tag::Paragraph)),
            Event::End(TagEnd::HtmlBlock) => events.push(Event::End(TagEnd::Paragraph)),
            Event::SoftBreak => events.push(Event::HardBreak),
            Event::Start(
                Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
            ) => {
                open_links.push(is_web(&dest_url));
                events.extend(is_web(&dest_url).then_some(Event::Start(Tag::Link { link_type, dest_url, title, id })));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                events.extend((open_links.pop() == Some(true)).then_some(Event::End(TagEnd::Link)));
            }
            other => events.push(other),
        }
    }
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.into_iter());
    // The page's policy forbids inline styles. A `<` in text is escaped, so these are real cells.
    html.replace("<th style=\"text-align: ", "<th class=\"").replace("<td style=\"text-align: ", "<td class=\"")
}

/// Makes a link of each bare address.
fn with_links(mut rest: &str) -> Vec<Event<'static>> {
    let (mut events, text) = (Vec::new(), |words: &str| Event::Text(words.to_owned().into()));
    let is_address_at = |rest: &str, at: usize| ["http://", "https://"].iter().any(|it| rest[at..].starts_with(it));
    while let Some((start, _)) = rest.match_indices("http").find(|(at, _)| is_address_at(rest, *at)) {
        let word =
            rest[start..].split(|c: char| c.is_whitespace() || "<>\"，。".contains(c)).next().unwrap_or_default();
        let address = word.trim_end_matches(|c| ".,;:!?'".contains(c) || (c == ')' && !word.contains('(')));
        events.push(text(&rest[..start]));
        if is_web(address) {
            let link = Tag::Link {
                link_type: LinkType::Autolink,
                dest_url: address.to_owned().into(),
                title: "".into(),
                id: "".into(),
            };
            events.extend([Event::Start(link), text(address), Event::End(TagEnd::Link)]);
        } else {
            events.push(text(address));
        }
        rest = &rest[start + address.len()..];
    }
    events.push(text(rest));
    events
}

/// One of our own sentences, in which only backticks mean anything.
pub fn with_code(words: &str) -> String {
    let parts = words.split('`').enumerate();
    let events =
        parts.map(|(index, part)| if index % 2 == 1 { Event::Code(part.into()) } else { Event::Text(part.into()) });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

/// The first words, without their marks.
pub fn gist(markdown: &str) -> String {
    let words = Parser::new_ext(text::head(markdown, 600), Options::ENABLE_TABLES).map(|event| match event {
        Event::Text(words) | Event::Code(words) => words.into_string(),
        Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Link) | Event::Start(_) => String::new(),
        _ => " ".into(),
    });
    text::excerpt(&words.collect::<String>(), 150)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_runs_and_nothing_loads() {
        for (markdown, expected) in [
            ("**a** <img src=x>", "<p><strong>a</strong> &lt;img src=x&gt;</p>\n"),
            ("<script>x</script>", "<p>&lt;script&gt;x&lt;/script&gt;</p>\n"),
            ("![cat](https://a.example/c.png)", "<p><a href=\"https://a.example/c.png\">cat</a></p>\n"),
            ("[a](javascript:x) [b](/settings)", "<p>a b</p>\n"),
            (
                "(https://a.example/b_c). `http://d`",
                "<p>(<a href=\"https://a.example/b_c\">https://a.example/b_c</a>). <code>http://d</code></p>\n",
            ),
            ("- [x] a", "<ul>\n<li><input disabled=\"\" type=\"checkbox\" checked=\"\"/>\na</li>\n</ul>\n"),
            (
                "a|b\n-|-:",
                "<table><thead><tr><th>a</th><th class=\"right\">b</th></tr></thead><tbody>\n</tbody></table>\n",
            ),
        ] {
            assert_eq!(html(markdown), expected);
        }
    }
}
