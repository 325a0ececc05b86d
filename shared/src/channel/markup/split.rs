//! Long text in parts that each fit one message. Only the line breaks at a cut are dropped.

use unicode_segmentation::UnicodeSegmentation;

use super::{Span, Style, Styled, utf16_len};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// In UTF-16 units, with each link's address spelled out.
    pub length: usize,
    pub spans: usize,
}

pub fn split(whole: &Styled, limits: Limits) -> Vec<Styled> {
    let (mut parts, mut start) = (Vec::new(), 0);
    // The spans that reach into the part from before it, and those that are still ahead.
    let (mut carried, mut ahead) = (Vec::<&Span>::new(), whole.spans.as_slice());
    while start < whole.text.len() {
        let end = best_cut(whole, start, furthest(&whole.text, start, &carried, ahead, limits));
        let (begun, rest) = ahead.split_at(ahead.partition_point(|span| span.range.start < end));
        ahead = rest;
        carried.extend(begun);
        let text = whole.text[start..end].trim_end_matches(['\n', '\r']);
        let from = start + text.len() - text.trim_start_matches(['\n', '\r']).len();
        let to = start + text.len();
        let clip = |at: usize| at.clamp(from, to) - from;
        let spans = carried
            .iter()
            .map(|span| Span { range: clip(span.range.start)..clip(span.range.end), style: span.style.clone() });
        if !text.trim().is_empty() {
            let spans = spans.filter(|span| !span.range.is_empty()).take(limits.spans).collect();
            parts.push(Styled { spans, ..Styled::plain(&whole.text[from..to]) });
        }
        carried.retain(|span| span.range.end > end);
        start = end;
    }
    parts
}

/// Where a part that begins at `start` must end at the latest.
fn furthest(text: &str, start: usize, carried: &[&Span], ahead: &[Span], limits: Limits) -> usize {
    let address = |span: &Span| match &span.style {
        Style::Link(url) => utf16_len(url) + " ()".len(),
        _ => 0,
    };
    let (mut length, mut spans) = (carried.iter().copied().map(address).sum::<usize>(), carried.len());
    let mut ahead = ahead.iter().peekable();
    let window = &text[start..text.ceil_char_boundary(start + 3 * limits.length + 8)];
    for (offset, grapheme) in window.grapheme_indices(true) {
        while let Some(span) = ahead.next_if(|span| span.range.start < start + offset + grapheme.len()) {
            (length, spans) = (length + address(span), spans + 1);
        }
        length += utf16_len(grapheme);
        if length > limits.length || spans > limits.spans {
            // One grapheme that is too long by itself has to be cut.
            let some_of_it = grapheme.floor_char_boundary(limits.length / 2).max(grapheme.ceil_char_boundary(1));
            return start + if offset == 0 { some_of_it } else { offset };
        }
    }
    start + window.len()
}

/// Between blocks, else lines, else words, as long as that leaves the part a fair size.
fn best_cut(whole: &Styled, start: usize, furthest: usize) -> usize {
    if furthest == whole.text.len() {
        return furthest;
    }
    let earliest = start + (furthest - start) / 4 + 1;
    let last_after = |wanted: fn(&str) -> bool| {
        let mut graphemes = whole.text[start..furthest].grapheme_indices(true).rev();
        graphemes.find(|(_, grapheme)| wanted(grapheme)).map(|(offset, grapheme)| start + offset + grapheme.len())
    };
    let border = whole.borders[..whole.borders.partition_point(|border| *border <= furthest)].last().copied();
    let fair = |cut: Option<usize>| cut.filter(|cut| *cut >= earliest);
    fair(border)
        .or_else(|| fair(last_after(|it| it.ends_with('\n'))))
        .or_else(|| fair(last_after(|it| it == " ")))
        .unwrap_or(furthest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::channel::markup::parse;

    const PIECES: &[&str] = &[
        "word ",
        "wört",
        "👨‍👩‍👧",
        "e\u{301}",
        "语",
        "\n",
        "\n\n",
        "\r\n",
        "**",
        "*",
        "_",
        "`",
        "~~",
        "\n```\n",
        "\n```rs\n",
        "# ",
        "> ",
        "\n- ",
        "\n  1. ",
        "    ",
        "[",
        "](https://a.b/c)",
        "](x)",
        "![",
        "<b>",
        "|",
        "\n|-|-|\n",
        "\n---\n",
        "\\",
        "a.md ",
        "&#10;",
        "&#10;&#10;&#10;**",
        "**`a`",
        "[q]: u\n",
    ];

    fn markdown() -> impl Strategy<Value = String> {
        prop::collection::vec(prop::sample::select(PIECES), 0..120).prop_map(|pieces| pieces.concat())
    }

    proptest! {
           #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

           #[test]
           fn no_word_is_lost_in_parsing(source in markdown()) {
               let shown = parse(&source).unstyled().text;
               for word in ["word", "wört", "👨‍👩‍👧", "语"] {
                   prop_assert!(shown.matches(word).count() >= source.matches(word).count(), "{word} in {shown:?}");
               }
           }

           #[test]
           fn every_part_fits_and_together_they_are_the_whole(source in markdown(), length in 60..200_usize, spans in 4..20_usize) {
               let whole = parse(&source);
               let parts = split(&whole, Limits { length, spans });
               let ink = |text: &str| text.graphemes(true).filter(|it| !it.trim().is_empty()).map(str::to_owned).collect::<Vec<_>>();
               prop_assert_eq!(parts.iter().flat_map(|part| ink(&part.text)).collect::<Vec<_>>(), ink(&whole.text));
               for part in parts {
    prop_assert!(part.spans.iter().all(|span| part.text.get(span.range.clone()).is_some()));
                   prop_assert!(utf16_len(&part.unstyled().text) <= length && part.spans.len() <= spans, "{part:?}");
               }
           }
       }

    #[test]
    fn cuts_fall_between_blocks_and_a_code_block_goes_on_in_the_next_part() {
        let whole = parse("first paragraph\n\n```sh\nline one\nline two\nline three\n```");
        let code = |text| Styled::with(text, Style::CodeBlock("sh".into()));
        let expected = [Styled::plain("first paragraph"), code("line one\nline two"), code("line three")];
        assert_eq!(split(&whole, Limits { length: 26, spans: 9 }), expected);
    }
}
