//! From Markdown to styled text. Where a reading as Markdown would lose or garble words, they stay as written.

use super::mask::Masked;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::table::Table;
use super::{Span, Style, Styled};
use crate::protocol::message::{PROMPT_MARK, without_prompt_mark};

const LONGEST_ADDRESS: usize = 1000;
const LONGEST_WORD: usize = 200;
const DEEPEST_INDENT: usize = 6;

/// Endings that are also top-level domains, so that chat apps would turn `README.md` into a link.
const FILE_ENDINGS: [&str; 9] = [".md", ".py", ".rs", ".sh", ".pl", ".so", ".cc", ".zip", ".tf"];

pub fn parse(source: &str) -> Styled {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut whole, mut block, mut done, mut depth) = (Styled::default(), Block::at(source, 0), 0, 0_usize);
    let masked = Masked::of(source);
    for (mut event, range) in Parser::new_ext(&masked.text, options).into_offset_iter() {
        if let Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) = &mut event
            && let Some(written) = source.get(range.clone()).filter(|_| masked.touches(&range))
        {
            *text = written.into();
        }
        if depth == 0 {
            // The parser reports nothing of link definitions, which lie between blocks.
            whole.append_block(&Styled::plain(source.get(done..range.start).unwrap_or_default().trim()));
            block = Block::at(source, range.start);
        }
        depth = match event {
            Event::Start(_) => depth + 1,
            Event::End(_) => depth.saturating_sub(1),
            _ => depth,
        };
        block.take(event, range.clone());
        if depth == 0 {
            done = range.end;
            whole.append_block(&block.finish(range));
        }
    }
    whole.append_block(&Styled::plain(source.get(done..).unwrap_or_default().trim()));
    // Only as the very first thing written is it the mark of a prompt. An entity such as `&#128272;` never is.
    let kept =
        if source.starts_with(PROMPT_MARK) && whole.text.starts_with(PROMPT_MARK) { PROMPT_MARK.len() } else { 0 };
    whole.text = whole.text[..kept].to_owned() + &without_prompt_mark(&whole.text[kept..]);
    whole
}

/// What ends an open tag.
enum Closing {
    Span(usize),
    Text(String),
    Nothing,
}

/// One top-level block on its way.
struct Block<'a> {
    source: &'a str,
    out: Styled,
    open: Vec<Closing>,
    /// Whether each open list is numbered.
    lists: Vec<bool>,
    table: Option<Table>,
    /// A list marker has just been written, and the item's first block goes on its line.
    after_marker: bool,
    in_quote: bool,
    /// Inside code or a link, nothing is styled of our own accord.
    verbatim_depth: usize,
    /// How much of the source is accounted for, and whether words were skipped on the way.
    read_to: usize,
    lossy: bool,
}

impl<'a> Block<'a> {
    fn at(source: &'a str, read_to: usize) -> Self {
        let (out, open, lists) = (Styled::default(), Vec::new(), Vec::new());
        Self {
            source,
            out,
            open,
            lists,
            table: None,
            after_marker: false,
            in_quote: false,
            verbatim_depth: 0,
            read_to,
            lossy: false,
        }
    }

    fn finish(&mut self, range: Range<usize>) -> Styled {
        self.account(range.end..range.end);
        self.trim_end();
        self.out.spans.retain(|span| !span.range.is_empty());
        match self.lossy || self.out.text.trim().is_empty() {
            true => Styled::plain(self.source[range].trim_end()),
            false => std::mem::take(&mut self.out),
        }
    }

    fn account(&mut self, range: Range<usize>) {
        self.lossy |=
            self.source.get(self.read_to..range.start).is_some_and(|gap| gap.chars().any(char::is_alphanumeric));
        self.read_to = self.read_to.max(range.end);
    }

    fn take(&mut self, event: Event<'_>, range: Range<usize>) {
        if !matches!(event, Event::Start(_) | Event::End(_)) {
            self.account(range.clone());
        }
        match event {
            Event::Start(tag) => {
                let closing = self.start(tag, range);
                self.open.push(closing);
            }
            Event::End(tag) => self.end(tag, range),
            Event::Text(text) if self.verbatim_depth == 0 => self.prose(&text, range.start),
            // Telegram drops a link that has code in it.
            Event::Code(code) if self.is_in_link() => self.write(&Styled::plain(&*code)),
            Event::Code(code) => self.write(&Styled::with(&code, Style::Code)),
            Event::InlineHtml(html) if self.table.is_some() && html.starts_with("<br") => {
                self.write(&Styled::plain(" "))
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&Styled::plain(&*text)),
            Event::SoftBreak | Event::HardBreak => {
                let next_line = &self.source[range.end..];
                let written = &next_line[..next_line.len() - next_line.trim_start_matches([' ', '\t']).len()];
                let indent = if self.lists.is_empty() && !self.in_quote { written.to_owned() } else { self.indent(0) };
                self.write(&Styled::plain(format!("\n{indent}")));
            }
            Event::TaskListMarker(done) => self.write(&Styled::plain(if done { "☑ " } else { "☐ " })),
            Event::Rule => {
                self.new_block();
                self.write(&Styled::plain("———"));
            }
            _ => self.write(&Styled::plain(&self.source[range])),
        }
    }

    fn start(&mut self, tag: Tag<'_>, range: Range<usize>) -> Closing {
        let written = &self.source[range.clone()];
        if matches!(
            tag,
            Tag::Paragraph
                | Tag::Heading { .. }
                | Tag::BlockQuote(_)
                | Tag::CodeBlock(_)
                | Tag::HtmlBlock
                | Tag::Table(_)
        ) {
            self.new_block();
        }
        match tag {
            Tag::Heading { .. } => self.span(Style::Bold),
            Tag::BlockQuote(_) if written.starts_with(">=") => {
                self.lossy = true;
                Closing::Nothing
            }
            // Chat apps do not nest quotes.
            Tag::BlockQuote(_) if !std::mem::replace(&mut self.in_quote, true) => {
                self.after_marker = true;
                self.span(Style::Quote)
            }
            Tag::CodeBlock(kind) => {
                self.verbatim_depth += 1;
                let CodeBlockKind::Fenced(info) = kind else { return self.span(Style::CodeBlock(String::new())) };
                self.account(range.start..range.start + written.find(['\n', '\r']).unwrap_or(written.len()));
                let is_language =
                    info.len() <= 32 && info.chars().all(|c| c.is_ascii_alphanumeric() || "+#-_.".contains(c));
                if !is_language {
                    self.write(&Styled::plain(format!("{info}\n")));
                }
                self.span(Style::CodeBlock(if is_language { info.to_string() } else { String::new() }))
            }
            Tag::List(first) => {
                self.lists.push(first.is_some());
                Closing::Nothing
            }
            Tag::Item => self.item(range),
            Tag::Emphasis | Tag::Strong | Tag::Strikethrough => {
                let mark = &written[..if tag == Tag::Strong || written.starts_with("~~") { 2 } else { 1 }];
                if !is_meant_as_style(self.source, range, mark) {
                    self.write(&Styled::plain(mark));
                    return Closing::Text(mark.to_owned());
                }
                self.span(match tag {
                    Tag::Emphasis => Style::Italic,
                    Tag::Strong => Style::Bold,
                    _ => Style::Strike,
                })
            }
            Tag::Link { dest_url: url, title, .. } | Tag::Image { dest_url: url, title, .. } => {
                let is_glued =
                    self.source[..range.start].ends_with(|c: char| c.is_ascii_alphanumeric() || "_])".contains(c));
                self.account(range);
                self.verbatim_depth += 1;
                match written.rfind("](") {
                    _ if title.is_empty() && is_web_address(&url) => self.span(Style::Link(url.to_string())),
                    _ if written.starts_with('<') => Closing::Nothing,
                    // `handlers[name](x)` is a call.
                    Some(label_end) if is_glued && written.starts_with('[') => {
                        self.write(&Styled::plain("["));
                        Closing::Text(written[label_end..].to_owned())
                    }
                    _ => Closing::Text(format!(" ({})", format!("{url} {title}").trim())),
                }
            }
            Tag::Table(_) => {
                self.table = Some(Table::after(std::mem::take(&mut self.out)));
                Closing::Nothing
            }
            _ => Closing::Nothing,
        }
    }

    fn item(&mut self, range: Range<usize>) -> Closing {
        let digits = self.source[range.clone()].find(|c: char| !c.is_ascii_digit() && !c.is_whitespace()).unwrap_or(0);
        self.account(range.start..range.start + digits);
        // `* * * * * job` is a line of a crontab.
        self.lossy |= self.after_marker && self.lists.len() > 1;
        self.after_marker &= self.lists.len() == 1 && self.in_quote;
        self.new_block();
        // A list goes by the numbers that were written, which the reader may refer to.
        let marker = match (self.lists.last(), self.lists.len()) {
            (Some(true), _) => format!("{}.", self.source[range.start..range.start + digits].trim()),
            _ if self.source[range.start + digits..].starts_with('+') => "+".into(),
            (_, 1) => "•".into(),
            _ => "◦".into(),
        };
        self.write(&Styled::plain(format!("{}{marker} ", self.indent(1))));
        self.after_marker = true;
        Closing::Nothing
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        if matches!(tag, TagEnd::CodeBlock | TagEnd::BlockQuote(_) | TagEnd::HtmlBlock) {
            self.trim_end();
        }
        match self.open.pop() {
            Some(Closing::Span(index)) => self.close(index),
            Some(Closing::Text(text)) => self.write(&Styled::plain(text)),
            Some(Closing::Nothing) | None => {}
        }
        match (tag, &mut self.table) {
            (TagEnd::CodeBlock | TagEnd::Link | TagEnd::Image, _) => self.verbatim_depth -= 1,
            (TagEnd::List(_), _) => drop(self.lists.pop()),
            (TagEnd::Item, _) => self.after_marker = false,
            (TagEnd::TableCell, Some(table)) => table.add_cell(std::mem::take(&mut self.out)),
            (TagEnd::TableHead | TagEnd::TableRow, Some(table)) => table.end_row(),
            (TagEnd::Table, _) => {
                self.account(range.end..range.end);
                self.out = self.table.take().map(Table::finish).unwrap_or_default();
            }
            _ => {}
        }
    }

    fn is_in_link(&self) -> bool {
        let is_link =
            |index: &usize| self.out.spans.get(*index).is_some_and(|span| matches!(span.style, Style::Link(_)));
        self.open.iter().any(|closing| matches!(closing, Closing::Span(index) if is_link(index)))
    }

    fn span(&mut self, style: Style) -> Closing {
        let start = self.out.text.len();
        self.out.spans.push(Span { range: start..start, style });
        Closing::Span(self.out.spans.len() - 1)
    }

    fn close(&mut self, index: usize) {
        let Some(span) = self.out.spans.get_mut(index) else { return };
        match &span.style {
            Style::Link(url) if self.out.text[span.range.start..].trim().is_empty() => self.out.text.push_str(url),
            Style::Quote => self.in_quote = false,
            _ => {}
        }
        span.range.end = self.out.text.len();
    }

    /// `at` is where the text begins in the source. The parser may hand one word over in several pieces.
    fn prose(&mut self, text: &str, at: usize) {
        let (before, after) = self.source.split_at(at);
        if before.ends_with('\\') && !self.out.text.ends_with('\\') && is_path_or_pattern(before, after) {
            self.out.text.push('\\');
        }
        let mut starts_word = before.is_empty() || before.ends_with(|c: char| c.is_whitespace() || "(*|".contains(c));
        for word in text.split_inclusive([' ', '(']) {
            let name = word.trim_end_matches([' ', '(', ')', '.', ',', ':', ';', '!', '?']);
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/~".contains(c));
            let is_file = FILE_ENDINGS.iter().any(|ending| name.ends_with(ending) && name.len() > ending.len());
            let length = if std::mem::replace(&mut starts_word, true) && is_plain && is_file { name.len() } else { 0 };
            if length > 0 {
                self.write(&Styled::with(name, Style::Code));
            }
            self.out.text.push_str(&word[length..]);
        }
        self.after_marker = false;
    }

    fn write(&mut self, text: &Styled) {
        self.out.append(text);
        self.after_marker = false;
    }

    fn new_block(&mut self) {
        if !self.after_marker && !self.out.text.is_empty() && self.out.borders.last() != Some(&self.out.text.len()) {
            self.trim_end();
            self.out.text.push_str(if self.lists.is_empty() { "\n\n" } else { "\n" });
            self.out.borders.push(self.out.text.len());
        }
    }

    fn trim_end(&mut self) {
        let Styled { text, spans, borders } = &mut self.out;
        let kept = text.trim_end_matches(['\n', '\r']).len().max(borders.last().copied().unwrap_or(0));
        if kept == text.len() {
            return;
        }
        text.truncate(kept);
        for Span { range, .. } in spans.iter_mut() {
            *range = range.start.min(kept)..range.end.min(kept);
        }
    }

    fn indent(&self, less: usize) -> String {
        "   ".repeat(self.lists.len().saturating_sub(less).min(DEEPEST_INDENT))
    }
}

/// Telegram refuses a whole message for a link to a host such as `localhost`.
fn is_web_address(address: &str) -> bool {
    let is_public =
        |url: url::Url| url.scheme().starts_with("http") && url.host_str().is_some_and(|host| host.contains('.'));
    address.len() <= LONGEST_ADDRESS && !address.contains(char::is_whitespace) && address.parse().is_ok_and(is_public)
}

/// Whether the word around a backslash has one before a letter too, which Markdown would never need: `C:\me\_cache`.
fn is_path_or_pattern(before: &str, after: &str) -> bool {
    let in_word = |c: &char| !c.is_whitespace();
    let start: Vec<_> = before.chars().rev().take(LONGEST_WORD).take_while(in_word).collect();
    let word: Vec<_> = start.into_iter().rev().chain(after.chars().take(LONGEST_WORD).take_while(in_word)).collect();
    word.windows(2).any(|pair| pair[0] == '\\' && pair[1].is_alphanumeric())
}

/// `2*3*4`, `src/*.rs or lib/*.rs`, `__init__` and `~5 or ~6` are not styles, although Markdown says so.
fn is_meant_as_style(source: &str, range: Range<usize>, mark: &str) -> bool {
    let glued_before = source[..range.start].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/');
    let glued_after = source[range.end..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/');
    match mark {
        "~" => false,
        "__" => source[range].contains(' '),
        "**" => {
            !(glued_before && glued_after
                || source[range.clone()].ends_with("/**") && source[range.start..].starts_with("**/"))
        }
        _ => !(glued_before || glued_after || source[range].starts_with("*.")),
    }
}

#[cfg(test)]
mod tests;
