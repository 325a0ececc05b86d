//! Tables for a phone: aligned columns where they fit, and otherwise one short record for each row.

use unicode_width::UnicodeWidthStr;

use super::{Span, Style, Styled};

/// About what a phone shows of a monospaced line.
const NARROW: usize = 34;
const GAP: &str = "  ";
/// Headers are repeated for every row, so longer ones are shown once instead.
const LONGEST_REPEATED: usize = 60;

pub struct Table {
    /// The text that the table follows.
    before: Styled,
    rows: Vec<Vec<Styled>>,
    row: Vec<Styled>,
}

impl Table {
    pub fn after(before: Styled) -> Self {
        Self { before, rows: Vec::new(), row: Vec::new() }
    }

    pub fn add_cell(&mut self, cell: Styled) {
        self.row.push(cell);
    }

    pub fn end_row(&mut self) {
        self.rows.push(std::mem::take(&mut self.row));
    }

    pub fn finish(mut self) -> Styled {
        let width_of =
            |column| self.rows.iter().filter_map(|row| row.get(column)).map(|it: &Styled| it.text.width()).max();
        let widths: Vec<_> = (0..self.rows.first().map_or(0, Vec::len)).filter_map(width_of).collect();
        let needs_styles = self
            .rows
            .iter()
            .flatten()
            .flat_map(|cell| &cell.spans)
            .any(|it| matches!(it.style, Style::Link(_) | Style::Strike));
        let fits = widths.iter().map(|width| width + GAP.len()).sum::<usize>() <= NARROW + GAP.len();
        let table = if fits && !needs_styles { self.columns(&widths) } else { self.records() };
        self.before.append(&table);
        self.before
    }

    fn columns(&self, widths: &[usize]) -> Styled {
        let line = |cells: Vec<String>| {
            let padded = cells
                .iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width()))));
            padded.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
        };
        let mut lines: Vec<_> =
            self.rows.iter().map(|row| line(row.iter().map(|cell| cell.text.clone()).collect())).collect();
        lines.insert(lines.len().min(1), line(widths.iter().map(|width| "─".repeat(*width)).collect()));
        Styled::with(&lines.join("\n"), Style::CodeBlock(String::new()))
    }

    fn records(&self) -> Styled {
        let labelled =
            |header: &&Vec<Styled>| self.rows.len() > 1 && header.iter().all(|it| it.text.len() <= LONGEST_REPEATED);
        let header = self.rows.first().filter(labelled);
        let mut records = Styled::default();
        for row in self.rows.iter().skip(header.iter().len()) {
            let mut record = Styled::default();
            for (column, cell) in row.iter().enumerate() {
                record.append(&Styled::plain(if column > 0 { "\n" } else { "" }));
                if let Some(label) = header.and_then(|header| header.get(column)).filter(|label| !label.text.is_empty())
                {
                    record.append(label);
                    record.text.push_str(": ");
                }
                record.append(cell);
                if column == 0 {
                    record.spans.retain(|span| span.style != Style::Bold);
                    record.spans.insert(0, Span { range: 0..record.text.len(), style: Style::Bold });
                }
            }
            records.append_block(&record);
        }
        records
    }
}
