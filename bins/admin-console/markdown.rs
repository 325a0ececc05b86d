//! Other people's and models' Markdown as HTML. Their own HTML stays text, and an image becomes a link to it.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use shared::base::text;

pub fn html(markdown: &str) -> String {
    let is_web =
        |address: &str| url::Url::parse(address).is_ok_and(|it| ["http", "https", "mailto"].contains(&it.scheme()));
    let mut open_links = Vec::new();
    let events =
        Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).filter_map(|event| {
            Some(match event {
                Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
                Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
                Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
                Event::SoftBreak => Event::HardBreak,
                Event::Start(
                    Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
                ) => {
                    open_links.push(is_web(&dest_url));
                    is_web(&dest_url).then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))?
                }
                Event::End(TagEnd::Link | TagEnd::Image) => open_links.pop()?.then_some(Event::End(TagEnd::Link))?,
                // Alignment would be an inline style, which the page's policy forbids.
                Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
                other => other,
            })
        });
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
        ] {
            assert_eq!(html(markdown), expected);
        }
    }
}
