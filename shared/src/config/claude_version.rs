//! Which versions of Claude Code the `claude` provider works with.

use std::time::Duration;

/// Older ones do not say what each turn has cost, or which message it answers.
const OLDEST: [u32; 3] = [2, 1, 318];

/// How long `claude --version` may take.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// What to tell the owner, if `claude --version` has named too old a version. An answer that names none passes, as a
/// wrapper script may print anything.
pub fn objection(answer: &str) -> Option<String> {
    let parse = |word: &str| -> Option<[u32; 3]> {
        let numbers = word.split(['-', '+']).next()?.split('.').map(|number| number.parse().ok());
        numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
    };
    let line = answer.lines().find(|line| line.contains("Claude Code")).unwrap_or(answer);
    let found = line.split_whitespace().find_map(parse).filter(|found| *found < OLDEST)?;
    let [found, oldest] = [found, OLDEST].map(|version| version.map(|number| number.to_string()).join("."));
    Some(format!(
        "Claude Code {found} is too old, as TinyClaw needs {oldest} or newer. Run `claude update` on the computer."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_number() {
        for old in
            ["2.1.301 (Claude Code)\n", "2.1.99 (Claude Code)", "1.9.999-beta.1", "mise 9.9.9\n2.0.400 (Claude Code)"]
        {
            assert!(objection(old).unwrap().contains("claude update"), "{old}");
        }
        for fine in ["2.1.318 (Claude Code)", "2.1.1000 (Claude Code)", "2.2.0", "10.0.0", "", "a wrapper"] {
            assert_eq!(objection(fine), None, "{fine}");
        }
    }
}
