//! Changes as people read them: counted, and as a unified diff.

use std::fmt;

use anyhow::Result;
use imara_diff::{Algorithm, BasicLineDiffPrinter, Diff, InternedInput, UnifiedDiffConfig};
use shared::base::text;
use shared::store::history::TurnId;

use super::{Change, Journal, Version};

/// Past this, a diff only names the other files.
const MOST_BYTES: usize = 8 << 20;

#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    pub files: usize,
    added: u32,
    removed: u32,
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} +{} −{}", text::count(self.files, "file"), self.added, self.removed)
    }
}

pub struct Compared {
    pub hunks: String,
    added: u32,
    removed: u32,
}

pub fn compare(before: &str, after: &str, context_lines: u32) -> Compared {
    let lines = InternedInput::new(before, after);
    let mut diff = Diff::compute(Algorithm::Histogram, &lines);
    diff.postprocess_lines(&lines);
    let config = UnifiedDiffConfig::default().context_len(context_lines).clone();
    let hunks = diff.unified_diff(&BasicLineDiffPrinter(&lines.interner), config, &lines).to_string();
    Compared { hunks, added: diff.count_additions(), removed: diff.count_removals() }
}

impl Journal<'_> {
    pub fn diff(&self, turn: TurnId) -> Result<(Summary, String)> {
        let (mut summary, mut diff) = (Summary::default(), String::new());
        for Change { path, before, after, .. } in self.changes(turn)? {
            let name = |side: &str, version: Option<Version>| match version {
                Some(_) => format!("{side}/{}", path.to_string_lossy().replace(char::is_control, "?")),
                None => "/dev/null".into(),
            };
            summary.files += 1;
            diff += &format!("--- {}\n+++ {}\n", name("a", before), name("b", after));
            if let Some((old, new)) = before.zip(after).filter(|(old, new)| old.mode != new.mode) {
                diff += &format!("(its permissions changed from {:o} to {:o})\n", old.mode, new.mode);
            }
            let Some((before, after)) = self.text(before)?.zip(self.text(after)?) else {
                diff += "(it is not text, or is larger than 10 MiB)\n";
                continue;
            };
            let Compared { hunks, added, removed } = compare(&before, &after, 3);
            (summary.added, summary.removed) = (summary.added + added, summary.removed + removed);
            diff +=
                if diff.len() + hunks.len() < MOST_BYTES { &hunks } else { "(left out, as the diff is too long)\n" };
        }
        Ok((summary, diff))
    }

    fn text(&self, version: Option<Version>) -> Result<Option<String>> {
        let Some(Version { content, .. }) = version else { return Ok(Some(String::new())) };
        let bytes = content.map(|id| self.content(id)).transpose()?.filter(|bytes| !bytes.contains(&0));
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}
