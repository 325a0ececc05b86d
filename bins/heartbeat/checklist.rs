//! `heartbeat.md`. One that holds only front matter, headings and comments asks for nothing, and so costs nothing.

use std::path::Path;

use anyhow::Result;
use shared::base::text_file;

/// What it asks for, if anything.
pub fn tasks(path: &Path) -> Result<Option<String>> {
    Ok(tasks_in(&text_file::read(path, text_file::HANDWRITTEN_BYTES)?.unwrap_or_default()))
}

/// A comment that is never closed is none, so that it cannot hide the tasks after it.
fn tasks_in(source: &str) -> Option<String> {
    let source = text_file::with_plain_lines(source);
    let (mut kept, mut rest) = (String::new(), without_front_matter(source.trim_start()));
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
        let is_frame = ["#", "```", "~~~"].iter().any(|mark| line.trim_start().starts_with(mark));
        !is_frame && !underlined(index) && line.chars().any(char::is_alphabetic)
    };
    lines.iter().enumerate().any(asks).then(|| lines.join("\n"))
}

/// Two rules around a list are no front matter, and one that has `tasks` is for the agent to read.
fn without_front_matter(source: &str) -> &str {
    let Some((front, rest)) = source.strip_prefix("---\n").and_then(|it| it.split_once("\n---")) else { return source };
    let key = |line: &str| line.split_once(':').map(|(key, _)| key.to_lowercase()).filter(|key| !key.contains(' '));
    let is_front_matter = front.lines().next().and_then(key).is_some();
    if is_front_matter && !front.lines().filter_map(key).any(|key| key == "tasks") { rest } else { source }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headings_comments_and_empty_items_ask_for_nothing() {
        for idle in ["", "\u{feff}# Heartbeat\r\n\r\n<!--\r\n- disk\r\n-->\r\n", "Checks\n======\n\n- [ ]\n1.\n---"] {
            assert_eq!(tasks_in(idle), None, "{idle:?}");
        }
        let template =
            "---\r\ntitle: Checks\r\nread_when:\r\n  - starting\r\n---\r\n\r\n```markdown\r\n# Add tasks\r\n```\r\n";
        assert_eq!(tasks_in(template), None);
        for busy in [&format!("{template}- disk"), "---\n- disk\n---", "```sh\ndf\n```", "---\ntasks: disk\n---"] {
            assert!(tasks_in(busy).is_some(), "{busy:?}");
        }
        assert_eq!(tasks_in("\u{feff}# A\r\n<!-- x -->- disk\r\n").unwrap(), "# A\n- disk");
        assert_eq!(tasks_in("# A\r<!-- open\r- disk").unwrap(), "# A\n<!-- open\n- disk");
    }
}
