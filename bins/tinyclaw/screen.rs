//! What `chat` draws: rendered Markdown, and a region of progress under it that is redrawn in place.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use rustix::termios;
use shared::base::clock;
use shared::channel::markup::{self, Span, Style};
use shared::protocol::message::{Kind, Outgoing};
use shared::protocol::progress::Progress;

use crate::terminal::{harmless, say, set_echo};

/// Stands at both ends of a block of code, whose lines are left whole so that they can be copied.
const CODE_EDGE: &str = "\u{1}";

pub struct Screen {
    colour: bool,
    progress_rows: usize,
}

/// Columns and rows.
fn size() -> (usize, usize) {
    let size = termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0);
    size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
}

impl Screen {
    pub fn new() -> Self {
        Self { colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()), progress_rows: 0 }
    }

    fn codes(&self, on: u8, off: u8) -> (String, String) {
        if self.colour { (format!("\x1b[{on}m"), format!("\x1b[{off}m")) } else { Default::default() }
    }

    pub fn dim(&self, text: &str) -> String {
        let (on, off) = self.codes(2, 22);
        textwrap::fill(&format!("{on}{text}{off}"), size().0)
    }

    fn render(&self, markdown: &str) -> String {
        let mut styled = markup::parse(markdown);
        // Of the same length, so that the spans stay where they are.
        styled.text = styled
            .text
            .chars()
            .map(|c| if harmless(c.encode_utf8(&mut [0; 4])).is_empty() { " ".repeat(c.len_utf8()) } else { c.into() })
            .collect();
        let marks = |span: &Span, _: &str| match &span.style {
            Style::Bold => self.codes(1, 22),
            Style::Italic | Style::Quote => self.codes(3, 23),
            Style::Strike if self.colour => self.codes(9, 29),
            Style::Strike => ("~~".into(), "~~".into()),
            Style::Code => self.codes(36, 39),
            Style::CodeBlock(_) => {
                let (on, off) = self.codes(36, 39);
                (format!("{CODE_EDGE}{on}"), format!("{off}{CODE_EDGE}"))
            }
            Style::Link(_) => {
                let (on, off) = self.codes(4, 24);
                (on, off + &harmless(&styled.address_after(span)))
            }
        };
        // Breaking a long word would break an address.
        let wrapping = textwrap::Options::new(size().0).break_words(false);
        let wrap = |(index, piece): (usize, &str)| {
            if index % 2 == 1 { piece.to_owned() } else { textwrap::fill(piece, &wrapping) }
        };
        styled.marked_up(marks).split(CODE_EDGE).enumerate().map(wrap).collect()
    }

    pub fn show(&self, reply: &Outgoing) -> Result<()> {
        match reply.kind {
            _ if reply.quiet => say!("{}", self.dim(&harmless(&reply.message))),
            Kind::Error => say!("{}", self.render(&reply.headed())),
            _ => say!("{}", self.render(&reply.message)),
        }
        for choice in reply.numbered_choices().lines() {
            say!("  {}", harmless(choice));
        }
        for line in reply.footer.iter().cloned().chain(reply.offers_in_words()) {
            say!("{}", self.dim(&line));
        }
        Ok(())
    }

    pub fn show_progress(&mut self, progress: &Progress, elapsed: Duration) -> Result<()> {
        let (columns, rows) = size();
        let doing = progress.doing();
        let status = self.dim(&format!("{doing} · {} · Ctrl-C stops", clock::span(elapsed)));
        let parts = [self.render(&progress.tools.join("\n")), self.render(&progress.text), status];
        let whole =
            parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n").replace('\t', "    ");
        // Every line must take exactly one row, and all must fit the window, or they could not be taken back.
        let lines = textwrap::wrap(&whole, columns.saturating_sub(2).max(1));
        let shown = &lines[lines.len().saturating_sub(rows.saturating_sub(2).max(1))..];
        let frame = format!("{}{}{}\n", self.erasure(), shown.join("\n"), self.codes(0, 0).0);
        self.progress_rows = shown.len();
        // What is typed ahead must not move the cursor under the progress. It shows at the next prompt.
        set_echo(false);
        Ok(io::stdout().write_all(frame.as_bytes())?)
    }

    pub fn clear_progress(&mut self) -> Result<()> {
        io::stdout().write_all(self.erasure().as_bytes())?;
        self.progress_rows = 0;
        set_echo(true);
        Ok(io::stdout().flush()?)
    }

    fn erasure(&self) -> String {
        if self.progress_rows == 0 { String::new() } else { format!("\r\x1b[{}A\x1b[J", self.progress_rows) }
    }
}
