//! Styled text in WhatsApp's own marks.

use shared::channel::markup::{Span, Style, Styled};

/// Begins all that the assistant writes. It writes as the account, so this tells the two apart and prevents loops.
pub const MARK: &str = "🤖";

/// Stands at both ends of a quotation until its lines have been marked.
const QUOTE_EDGE: &str = "\u{1}";

pub fn render(styled: &Styled) -> String {
    let marks = |span: &Span, inside: &str| {
        // WhatsApp shows a mark as it is if it touches a space or spans lines, and has no way to escape one.
        let pair = |mark: &str| match inside.trim() == inside && !inside.contains('\n') && !inside.contains(mark) {
            true => (mark.to_owned(), mark.to_owned()),
            false => Default::default(),
        };
        match &span.style {
            Style::Bold => pair("*"),
            Style::Italic => pair("_"),
            Style::Strike => pair("~"),
            Style::Code => pair("`"),
            Style::CodeBlock(_) => ("```\n".into(), "\n```".into()),
            Style::Quote => (QUOTE_EDGE.into(), QUOTE_EDGE.into()),
            Style::Link(_) => (String::new(), styled.address_after(span)),
        }
    };
    let quoted = |(index, piece): (usize, &str)| {
        if index % 2 == 1 { format!("> {}", piece.replace('\n', "\n> ")) } else { piece.to_owned() }
    };
    let body: String = styled.marked_up(marks).split(QUOTE_EDGE).enumerate().map(quoted).collect();
    // Blocks are recognised only at the start of a line.
    let gap =
        if body.starts_with(['>', '•']) || body.starts_with("```") || body.starts_with("1. ") { "\n" } else { " " };
    format!("{MARK}{gap}{body}").trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use shared::channel::markup::parse;

    use super::*;

    #[test]
    fn markdown_becomes_whatsapps_marks() {
        let markdown =
            "# Title\n\n**a** *b* ~~c~~ `d` [e](https://e.org) <https://f.org>\n\n> g\n> h\n\n```sh\nls *\n```";
        let expected = "🤖 *Title*\n\n*a* _b_ ~c~ `d` e (https://e.org) https://f.org\n\n> g\n> h\n\n```\nls *\n```";
        assert_eq!(render(&parse(markdown)), expected);
        assert_eq!(render(&parse("> **a\n> b**")), "🤖\n> a\n> b");
        assert_eq!(render(&Styled::default()), "🤖");
    }
}
