//! `heartbeat.md`. One that holds only headings and comments asks for nothing, and so costs nothing.

use std::path::Path;

use anyhow::Result;
use shared::{files, text};

/// What it asks for, if anything.
pub fn tasks(path: &Path) -> Result<Option<String>> {
    Ok(tasks_in(&files::read_text(path, files::HANDWRITTEN_BYTES)?.unwrap_or_default()))
}

/// A comment that is never closed is none, so that it cannot hide the tasks after it.
fn tasks_in(source: &str) -> Option<String> {
    let source = text::with_plain_lines(source);
    let (mut kept, mut rest) = (String::new(), source.as_str());
    while let Some((before, comment)) = rest.split_once("<!--")
        && let Some((_, after)) = comment.split_once("-->")
    {
        kept += before;
        rest = after;
    }
    kept += rest;
    let lines: Vec<_> = kept.trim().lines().collect();
    let underlined = |index: usize| {
        lines.get(index + 1).map(|it| it.trim()).is_some_and(|it| !it.is_empty() && it.chars().all(|c| c == '='))
    };
    let asks = |(index, line): (usize, &&str)| {
        !line.trim_start().starts_with('#') && !underlined(index) && line.chars().any(char::is_alphabetic)
    };
    lines.iter().enumerate().any(asks).then(|| lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headings_comments_and_empty_items_ask_for_nothing() {
        for idle in ["", "\u{feff}# Heartbeat\r\n\r\n<!--\r\n- disk\r\n-->\r\n", "Checks\n======\n\n- [ ]\n1.\n---"] {
            assert_eq!(tasks_in(idle), None, "{idle:?}");
        }
        assert_eq!(tasks_in("\u{feff}# A\r\n<!-- x -->- disk\r\n").unwrap(), "# A\n- disk");
        assert_eq!(tasks_in("# A\r<!-- open\r- disk").unwrap(), "# A\n<!-- open\n- disk");
    }
}
