//! Markdown's rules garble formulas, and miss bold and italics beside Chinese and Japanese punctuation. So the parser
//! gets a copy of the same length in which those parts are masked, and their text is then taken from the source.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

const LONGEST_FORMULA: usize = 4000;
/// Each takes three bytes, as do the characters that they stand in for.
const WIDE_LETTER: &str = "字";
const WIDE_PUNCTUATION: &str = "。";

pub struct Masked {
    pub text: String,
    /// Sorted, and apart from each other.
    parts: Vec<Range<usize>>,
}

impl Masked {
    pub fn of(source: &str) -> Self {
        let formulas = formulas(source).into_iter().map(|range| ("x".repeat(range.len()), range));
        let mut masks: Vec<_> = formulas.chain(beside_marks(source)).collect();
        let verbatim = if masks.is_empty() { Vec::new() } else { code_and_addresses(source) };
        masks.retain(|(_, range)| !overlaps(&verbatim, &(range.start..range.start + 1)));
        masks.sort_by_key(|(_, range)| range.start);
        let mut masked = Self { text: source.to_owned(), parts: Vec::new() };
        for (mask, range) in masks {
            if masked.parts.last().is_none_or(|last| last.end <= range.start) {
                masked.text.replace_range(range.clone(), &mask);
                masked.parts.push(range);
            }
        }
        masked
    }

    pub fn touches(&self, range: &Range<usize>) -> bool {
        overlaps(&self.parts, range)
    }
}

fn overlaps(sorted: &[Range<usize>], range: &Range<usize>) -> bool {
    sorted.get(sorted.partition_point(|part| part.end <= range.start)).is_some_and(|part| part.start < range.end)
}

fn code_and_addresses(source: &str) -> Vec<Range<usize>> {
    let mut found = Vec::<Range<usize>>::new();
    for (event, range) in Parser::new(source).into_offset_iter() {
        let is_verbatim = matches!(
            event,
            Event::Code(_) | Event::Start(Tag::CodeBlock(_) | Tag::HtmlBlock | Tag::Link { .. } | Tag::Image { .. })
        );
        if is_verbatim && found.last().is_none_or(|last| last.end <= range.start) {
            found.push(range);
        }
    }
    found
}

fn formulas(source: &str) -> Vec<Range<usize>> {
    let mut found = Vec::<Range<usize>>::new();
    for (start, _) in source.match_indices(['$', '\\']) {
        if found.last().is_none_or(|last| last.end <= start) {
            found.extend(formula_length(&source[..start], &source[start..]).map(|length| start..start + length));
        }
    }
    found
}

/// If `rest` begins with a formula.
fn formula_length(before: &str, rest: &str) -> Option<usize> {
    let delimiters = [("$$", "$$"), ("$", "$"), (r"\(", r"\)"), (r"\[", r"\]")];
    let (opening, closing) = delimiters.into_iter().find(|(opening, _)| rest.starts_with(opening))?;
    let within_reach = &rest[opening.len()..rest.floor_char_boundary(LONGEST_FORMULA)];
    let inside = &within_reach[..within_reach.find(closing)?];
    let length = opening.len() + inside.len() + closing.len();
    let is_word = |c: char| c.is_ascii_alphanumeric();
    let is_meant = match opening {
        // "$5 or $7", "5$" and "$HOME and $PATH" are not formulas.
        "$" => {
            inside.trim() == inside
                && !inside.contains('\n')
                && !before.ends_with(is_word)
                && !rest[length..].starts_with(is_word)
        }
        // This is also how Markdown escapes brackets.
        r"\[" => inside.contains(['\\', '^', '_', '=', '{', '\n']),
        _ => true,
    };
    let is_whole = !(inside.is_empty() || inside.contains('`') || inside.contains("\n\n") || before.ends_with('\\'));
    (is_meant && is_whole).then_some(length)
}

/// A mark between punctuation and a letter cannot both open and close a style, which takes a space in these scripts.
fn beside_marks(source: &str) -> impl Iterator<Item = (String, Range<usize>)> {
    let is_mark = |c: char| c == '*' || c == '~';
    let is_wide = |c: char| c.len_utf8() == 3 && (c >= '\u{2e80}' || "“”‘’…—".contains(c));
    let starts = source.match_indices(is_mark).filter(move |(start, _)| !source[..*start].ends_with(is_mark));
    starts.filter_map(move |(start, _)| {
        let end = source.len() - source[start..].trim_start_matches(is_mark).len();
        let (before, after) = (source[..start].chars().next_back()?, source[end..].chars().next()?);
        let sides = [(before, start - before.len_utf8()), (after, end)];
        let (letter, letter_at) = sides.into_iter().find(|(c, _)| c.is_alphanumeric())?;
        let (sign, sign_at) = sides.into_iter().find(|(c, _)| !c.is_alphanumeric() && !c.is_whitespace())?;
        if is_wide(sign) {
            return Some((WIDE_LETTER.to_owned(), sign_at..sign_at + 3));
        }
        if !is_wide(letter) {
            return None;
        }
        // A letter between two marks must stay a letter for the other mark.
        if source[..letter_at].ends_with(is_mark) && source[letter_at + 3..].starts_with(is_mark) {
            let is_syntax = "`[]()<>\\_&;".contains(sign);
            return (!is_syntax).then(|| ("x".repeat(sign.len_utf8()), sign_at..sign_at + sign.len_utf8()));
        }
        Some((WIDE_PUNCTUATION.to_owned(), letter_at..letter_at + 3))
    })
}
