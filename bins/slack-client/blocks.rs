//! A post as Block Kit. Styles go as rich text and not as markup, so no text can be taken for a mark or a mention.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use shared::base::text;
use shared::channel::Post;
use shared::channel::markup::{Span, Style, Styled};

/// `chat.update` refuses a `text` of more than 4,000.
const FALLBACK_BYTES: usize = 3900;
const LABEL_CHARACTERS: usize = 70;
const BUTTONS_IN_BLOCK: usize = 25;

pub fn fields(post: &Post) -> Value {
    let mut blocks = Vec::new();
    if !post.text.text.is_empty() {
        blocks.push(json!({ "type": "rich_text", "elements": paragraphs(&post.text) }));
    }
    let buttons = post.buttons.iter().enumerate().map(|(index, (label, tap))| {
        let label = json!({ "type": "plain_text", "text": text::excerpt(label, LABEL_CHARACTERS) });
        json!({ "type": "button", "action_id": format!("button-{index}"), "text": label, "value": tap.encode() })
    });
    let buttons: Vec<_> = buttons.collect();
    blocks.extend(buttons.chunks(BUTTONS_IN_BLOCK).map(|row| json!({ "type": "actions", "elements": row })));
    json!({ "blocks": blocks, "text": fallback(&post.text.text), "parse": "none" })
}

/// What a notification shows. Here `<!channel>` would ping.
fn fallback(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    escaped[..escaped.floor_char_boundary(FALLBACK_BYTES)].to_owned()
}

/// Slack's paragraphs do not nest, so code in a quotation stands by itself.
fn paragraphs(styled: &Styled) -> Vec<Value> {
    let edges = styled.spans.iter().flat_map(|span| [span.range.start, span.range.end]);
    let edges = Vec::from_iter(edges.chain([0, styled.text.len()]).collect::<BTreeSet<_>>());
    let mut runs = Vec::new();
    for (&start, &end) in edges.iter().zip(&edges[1..]) {
        let covers = |span: &&Span| span.range.start <= start && end <= span.range.end;
        let styles: Vec<_> = styled.spans.iter().filter(covers).map(|span| &span.style).collect();
        runs.push((paragraph_type(&styles), &styled.text[start..end], styles));
    }
    let mut paragraphs = Vec::new();
    let mut groups = runs.chunk_by_mut(|one, next| one.0 == next.0).peekable();
    while let Some(group) = groups.next() {
        // A paragraph ends its line by itself.
        if let (Some((SECTION, text, _)), Some(_)) = (group.last_mut(), groups.peek()) {
            *text = text.strip_suffix('\n').unwrap_or(text);
        }
        if let Some((SECTION, text, _)) = group.first_mut().filter(|_| !paragraphs.is_empty()) {
            *text = text.strip_prefix('\n').unwrap_or(text);
        }
        let elements: Vec<_> = group.iter().filter(|run| !run.1.is_empty()).map(|run| element(run.1, &run.2)).collect();
        // An empty line keeps two blocks of code apart.
        let elements = if elements.is_empty() { vec![element("\n", &[])] } else { elements };
        paragraphs.push(json!({ "type": group[0].0, "elements": elements }));
    }
    paragraphs
}

const SECTION: &str = "rich_text_section";

fn paragraph_type(styles: &[&Style]) -> &'static str {
    if styles.iter().any(|style| matches!(style, Style::CodeBlock(_))) {
        "rich_text_preformatted"
    } else if styles.contains(&&Style::Quote) {
        "rich_text_quote"
    } else {
        SECTION
    }
}

fn element(text: &str, styles: &[&Style]) -> Value {
    let mut element = json!({ "type": "text", "text": text });
    for style in styles {
        match style {
            Style::Bold => element["style"]["bold"] = true.into(),
            Style::Italic => element["style"]["italic"] = true.into(),
            Style::Strike => element["style"]["strike"] = true.into(),
            Style::Code => element["style"]["code"] = true.into(),
            Style::Link(url) => (element["type"], element["url"]) = ("link".into(), url.as_str().into()),
            Style::CodeBlock(_) | Style::Quote => {}
        }
    }
    element
}
