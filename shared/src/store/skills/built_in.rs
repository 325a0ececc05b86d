//! The prompts that come with Claude Code. Its list of commands does not tell them from those that change its own state,
//! such as `/clear`, so they are named here.

use super::{Origin, Skill};

/// The name, the description, and the snippets that Claude Code runs for it.
const PROMPTS: &[(&str, &str, &str)] = &[
    ("review", "Review the current changes, or a pull request", ""),
    (
        "security-review",
        "Look for security flaws in this branch's changes",
        "!`git status` !`git diff --name-only origin/HEAD...` !`git log --no-decorate origin/HEAD...` \
         !`git diff origin/HEAD...`",
    ),
    ("simplify", "Clean up the changed code", ""),
    ("verify", "Try the change, and report whether it works", ""),
    ("init", "Write a CLAUDE.md for this folder", ""),
];

/// Those whose names none of the user's `own` has taken.
pub fn built_in(own: &[Skill]) -> Vec<Skill> {
    let free = PROMPTS.iter().filter(|(name, ..)| !own.iter().any(|skill| skill.answers_to(name)));
    free.map(|&(name, description, snippets)| Skill {
        name: name.into(),
        alias: (name == "review").then(|| "code-review".into()),
        origin: Origin::BuiltIn,
        description: description.into(),
        body: snippets.into(),
        ..Skill::default()
    })
    .collect()
}
