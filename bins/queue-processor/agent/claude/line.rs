//! One line of Claude Code's output, as JSON.

use serde_json::Value;

pub fn parse(line: &[u8]) -> Option<Value> {
    serde_json::from_str(&without_lone_surrogates(&String::from_utf8_lossy(line))).ok()
}

/// JavaScript cuts strings in the middle of an emoji, and escapes the half that is left, which serde refuses. It
/// never escapes whole pairs.
pub fn without_lone_surrogates(line: &str) -> String {
    let mend = |piece: &str| {
        let mut escapes = piece.split("\\ud");
        let start = escapes.next().unwrap_or_default().to_owned();
        escapes.fold(start, |mended, rest| match rest.get(3..).filter(|_| rest >= "8") {
            Some(after) => mended + "\u{fffd}" + after,
            None => mended + "\\ud" + rest,
        })
    };
    line.split("\\\\").map(mend).collect::<Vec<_>>().join("\\\\")
}
