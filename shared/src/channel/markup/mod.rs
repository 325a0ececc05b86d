//! Markdown is parsed once, into text with styled ranges. Each channel renders those its own way.
//!
//! As styles are ranges and not marks, cutting the text anywhere closes and reopens them, and nothing needs escaping.

mod mask;
mod parse;
mod split;
mod table;

use std::ops::Range;

pub use parse::parse;
pub use split::{Limits, split};

#[derive(Clone, Debug, PartialEq)]
pub enum Style {
    Bold,
    Italic,
    Strike,
    Code,
    /// With its language, which may be empty.
    CodeBlock(String),
    Quote,
    Link(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    /// In bytes.
    pub range: Range<usize>,
    pub style: Style,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Styled {
    pub text: String,
    /// Sorted by their starts, the outer before the inner. They nest, and never cross.
    pub spans: Vec<Span>,
    /// Where blocks begin: the best places to cut.
    borders: Vec<usize>,
}

impl Styled {
    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn with(text: &str, style: Style) -> Self {
        Self { spans: vec![Span { range: 0..text.len(), style }], ..Self::plain(text) }
    }

    pub fn append(&mut self, other: &Self) {
        let shift = self.text.len();
        self.text.push_str(&other.text);
        let shifted = |span: &Span| Span { range: span.range.start + shift..span.range.end + shift, ..span.clone() };
        self.spans.extend(other.spans.iter().map(shifted));
        self.borders.extend(other.borders.iter().map(|border| border + shift));
    }

    /// Appends after an empty line.
    pub fn append_block(&mut self, other: &Self) {
        if !other.text.is_empty() && !self.text.is_empty() {
            self.text.push_str("\n\n");
            self.borders.push(self.text.len());
        }
        self.append(other);
    }

    /// The same with no styles, and so with each link's address spelled out.
    pub fn unstyled(&self) -> Self {
        Self::plain(self.marked_up(|span, _| (String::new(), self.address_after(span))))
    }

    /// ` (address)` for a link whose text is something else.
    pub fn address_after(&self, span: &Span) -> String {
        match &span.style {
            Style::Link(url) if *url != self.text[span.range.clone()] => format!(" ({url})"),
            _ => String::new(),
        }
    }

    /// The text with the marks that `marks` puts around each span, given the text inside it.
    pub fn marked_up(&self, marks: impl Fn(&Span, &str) -> (String, String)) -> String {
        let (mut out, mut done, mut open) = (String::new(), 0, Vec::<(usize, String)>::new());
        for span in self.spans.iter().map(Some).chain([None]) {
            let start = span.map_or(self.text.len(), |span| span.range.start);
            while let Some((end, closing)) = open.pop_if(|(end, _)| *end <= start) {
                out.extend([&self.text[done..end], &closing]);
                done = end;
            }
            out.push_str(&self.text[done..start]);
            done = start;
            if let Some(span) = span {
                let (opening, closing) = marks(span, &self.text[span.range.clone()]);
                out.push_str(&opening);
                open.push((span.range.end, closing));
            }
        }
        out
    }
}

/// Length as chat services count it.
pub fn utf16_len(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}
