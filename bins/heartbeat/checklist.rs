//! `heartbeat.md`. One that holds only headings and comments asks for nothing, and so costs nothing.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use shared::settings::Heartbeat;
use shared::{durable, text};

/// What it asks for, if anything.
pub fn tasks(path: &Path) -> Result<Option<String>> {
    let size = fs::metadata(path).map_or(0, |file| file.len());
    ensure!(size <= Heartbeat::CHECKLIST_BYTES, "{} is larger than 256 KiB; shorten it", path.display());
    let source = durable::if_present(fs::read_to_string(path));
    let source = source.with_context(|| format!("cannot read {}; save it as UTF-8 text", path.display()))?;
    Ok(tasks_in(&source.unwrap_or_default()))
}

fn tasks_in(source: &str) -> Option<String> {
    let mut pieces = text::without_bom(source).split("<!--");
    let start = pieces.next().unwrap_or_default();
    let kept: String = [start].into_iter().chain(pieces.filter_map(|piece| Some(piece.split_once("-->")?.1))).collect();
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
        for idle in [
            "",
            "\u{feff}# Heartbeat\r\n\r\n<!--\r\n- disk\r\n-->\r\n",
            "Checks\n======\n\n- [ ]\n1.\n---",
            "<!-- open",
        ] {
            assert_eq!(tasks_in(idle), None, "{idle:?}");
        }
        assert_eq!(tasks_in("\u{feff}# A\r\n<!-- x -->- disk\r\n").unwrap(), "# A\n- disk");
    }
}
