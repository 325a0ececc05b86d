//! "Always allow" rules. Each holds in one working directory, for one exact command, file, host or tool, or for
//! all that begin alike.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use shared::base::paths::{expand, resolve};
use shared::base::text;
use shared::store::history::{History, Note};
use shared::store::schedule::Schedule;

use super::shell;
use crate::agent::{Action, ToolCall};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub folder: String,
    pub right: Right,
    pub subject: String,
    /// It also covers the commands, paths and tools that begin with its subject.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_wide: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    Run,
    RunUnsandboxed,
    Read,
    Edit,
    Send,
    Check,
    Fetch,
    Connect,
    Use,
}

impl Note for Rule {
    const TOPIC: &str = "rule";
}

impl Right {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::RunUnsandboxed => "run outside the sandbox",
            Self::Read => "read",
            Self::Edit => "edit",
            Self::Send => "send",
            Self::Check => "schedule the check",
            Self::Fetch => "fetch from",
            Self::Connect => "connect to",
            Self::Use => "use",
        }
    }
}

impl Rule {
    pub fn covering(call: &ToolCall, folder: &Path) -> Self {
        let (right, subject) = match &call.action {
            Action::Run { command, unsandboxed: false } => (Right::Run, command.clone()),
            Action::Run { command, unsandboxed: true } => (Right::RunUnsandboxed, command.clone()),
            Action::Read(path) | Action::Search { within: path, .. } => {
                (Right::Read, path.to_string_lossy().into_owned())
            }
            Action::Edit(path, _) => (Right::Edit, path.to_string_lossy().into_owned()),
            Action::Send(path) => (Right::Send, path.to_string_lossy().into_owned()),
            Action::Check(command) => (Right::Check, command.clone()),
            Action::Fetch { host, .. } => (Right::Fetch, host.clone()),
            Action::Connect(host) => (Right::Connect, host.clone()),
            Action::Foreign | Action::WebSearch(_) => (Right::Use, call.name.clone()),
            Action::Skill(skill) => (Right::Use, format!("the skill {skill}")),
            Action::Other | Action::Own { .. } | Action::Grant { .. } | Action::Checklist(_) => {
                (Right::Use, format!("{} {}", call.name, call.input))
            }
        };
        Self::exact(right, subject, folder)
    }

    pub fn exact(right: Right, subject: String, folder: &Path) -> Self {
        Self { folder: folder.to_string_lossy().into_owned(), right, subject, is_wide: false }
    }

    /// The wide rules to offer beside this exact one: those that the agent suggests, if they would cover the command.
    pub fn widened(&self, suggested: &[String], existing: &[Self]) -> Vec<Self> {
        // Claude Code suggests none for a command outside its sandbox, and other agents none at all.
        let suggested = if suggested.is_empty() { &shell::prefixes(&self.subject) } else { suggested };
        let safe = suggested.iter().filter(|prefix| !shell::runs_anything(prefix));
        let mut wide: Vec<_> = safe.map(|it| Self { subject: it.clone(), is_wide: true, ..self.clone() }).collect();
        wide.retain(|rule| !existing.contains(rule));
        wide.dedup();
        if self.is_covered_by(&[existing, &wide].concat(), true) { wide } else { Vec::new() }
    }

    /// A rule as Claude Code writes them, such as `Bash(npm test *)` or `WebFetch`, or else a bare command.
    pub fn parse(written: &str, folder: &Path) -> Result<Self> {
        let written = written.trim().trim_matches('`');
        let is_tool = |word: &str| {
            (word.starts_with(char::is_uppercase) || word.starts_with("mcp__")) && !word.contains(char::is_whitespace)
        };
        let in_brackets = written.strip_suffix(')').and_then(|rest| rest.split_once('('));
        let (tool, pattern) = match in_brackets.filter(|(tool, _)| !tool.contains(char::is_whitespace)) {
            Some((tool, pattern)) => (tool, pattern.trim()),
            None if is_tool(written) => (written, "*"),
            None => ("Bash", written),
        };
        let start = ["/**", "/*", ":*", "*"].iter().find_map(|end| pattern.strip_suffix(end));
        let (subject, is_wide) = (start.unwrap_or(pattern).trim(), start.is_some());
        ensure!(!subject.contains('*'), "A rule can have a `*` only at its end, as in `Bash(npm test *)`.");
        ensure!(is_wide || !subject.is_empty(), "That rule is empty. Write one like `Bash(npm test *)`.");
        let path = || match subject {
            "" if pattern == "*" => "/".to_owned(),
            _ => resolve(&folder.join(expand(Path::new(subject))))
                .components()
                .collect::<PathBuf>()
                .display()
                .to_string(),
        };
        let (right, subject, is_wide) = match tool.to_lowercase().as_str() {
            "bash" => (Right::RunUnsandboxed, subject.to_owned(), is_wide),
            "read" | "grep" | "glob" => (Right::Read, path(), is_wide),
            "edit" | "write" => (Right::Edit, path(), is_wide),
            "webfetch" => {
                (Right::Fetch, subject.trim_start_matches("domain").trim_start_matches(':').to_lowercase(), is_wide)
            }
            "connect" if !is_wide => (Right::Connect, subject.to_lowercase(), false),
            "websearch" => (Right::Use, "WebSearch".to_owned(), false),
            "skill" if !is_wide => (Right::Use, format!("the skill {subject}"), false),
            _ if tool.starts_with("mcp__") => match tool.trim_end_matches('*').trim_end_matches("__") {
                server if server.matches("__").count() == 1 => (Right::Use, format!("{server}__"), true),
                _ => (Right::Use, tool.trim_end_matches('*').to_owned(), tool.ends_with('*')),
            },
            _ => bail!(
                "I do not know the tool {}. A rule names Bash, Read, Edit, WebFetch, WebSearch, a skill or an MCP tool, as in \
                 `Bash(npm test *)` or `WebFetch(domain:example.org)`.",
                text::code(tool)
            ),
        };
        ensure!(
            right != Right::Fetch || !is_wide || subject.is_empty(),
            "Name one host, as in `WebFetch(domain:example.org)`."
        );
        Ok(Self { folder: folder.to_string_lossy().into_owned(), right, subject, is_wide })
    }

    /// This exact rule as `parse` reads it, if it can be written so.
    pub fn written(&self) -> Option<String> {
        let written = match (self.right, &self.subject) {
            (Right::Run | Right::RunUnsandboxed, command) => format!("Bash({command})"),
            (Right::Read, path) => format!("Read({path})"),
            (Right::Edit, path) => format!("Edit({path})"),
            (Right::Fetch, host) => format!("WebFetch(domain:{host})"),
            (Right::Connect, host) => format!("Connect({host})"),
            (Right::Use, tool) => {
                tool.strip_prefix("the skill ").map_or_else(|| tool.clone(), |name| format!("Skill({name})"))
            }
            (Right::Send | Right::Check, _) => return None,
        };
        let read = Self::parse(&written, Path::new(&self.folder)).ok()?;
        // A schedule splits its rules at commas, and a command must not bring further rules along that way.
        let schedule: Schedule = serde_json::from_value(serde_json::json!({ "allow": [written] })).ok()?;
        let is_one =
            self.subject.matches('(').count() == self.subject.matches(')').count() && schedule.allow == [&*written];
        (is_one && !read.is_wide && self.is_covered_by(&[read], true)).then_some(written)
    }

    /// Whether `rules` allow the call that this exact rule describes. `routine` is false if the agent sees a special risk.
    pub fn is_covered_by(&self, rules: &[Self], routine: bool) -> bool {
        let grants = |right| right == self.right || (right, self.right) == (Right::RunUnsandboxed, Right::Run);
        let rules: Vec<_> = rules.iter().filter(|rule| rule.folder == self.folder && grants(rule.right)).collect();
        if rules.iter().any(|rule| !rule.is_wide && rule.subject == self.subject) {
            return true;
        }
        let starts: Vec<_> = rules.iter().filter(|rule| rule.is_wide).map(|rule| rule.subject.as_str()).collect();
        let below = |start: &&str| Path::new(&self.subject).strip_prefix(start).ok();
        match self.right {
            Right::Run | Right::RunUnsandboxed => {
                starts.contains(&"") || shell::is_covered(&self.subject, &starts, Path::new(&self.folder))
            }
            Right::Read => starts.iter().any(|start| below(start).is_some()),
            // Hidden files and folders hold settings and hooks, which are run or obeyed unasked.
            Right::Edit => {
                let is_plain = |path: &Path| !path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
                routine && starts.iter().filter_map(below).any(is_plain)
            }
            Right::Fetch | Right::Use => starts.iter().any(|start| self.subject.starts_with(start)),
            Right::Send | Right::Check | Right::Connect => false,
        }
    }

    /// Whether `/approve clear` means this rule by a tool's or a program's name.
    pub fn is_about(&self, name: &str) -> bool {
        let tools: &[&str] = match self.right {
            Right::Run | Right::RunUnsandboxed | Right::Connect => &["Bash"],
            Right::Read => &["Read", "Grep", "Glob"],
            Right::Edit => &["Edit", "Write"],
            Right::Fetch => &["WebFetch"],
            Right::Send => &["send_file"],
            Right::Check => &["create_schedule"],
            Right::Use if self.subject.starts_with("the skill ") => &["Skill"],
            Right::Use => &[],
        };
        let first_word = self.subject.split(' ').next().unwrap_or_default();
        let is_its_server = name.starts_with("mcp__") && first_word.starts_with(&format!("{name}__"));
        is_its_server || tools.iter().chain([&first_word]).any(|tool| tool.eq_ignore_ascii_case(name))
    }

    /// Such as `git push *`.
    pub fn pattern(&self) -> String {
        match self.right {
            _ if !self.is_wide => self.subject.clone(),
            Right::Read | Right::Edit => Path::new(&self.subject).join("**").display().to_string(),
            Right::Use => format!("{}*", self.subject),
            _ => format!("{} *", self.subject).trim_start().to_owned(),
        }
    }

    pub fn describe(&self) -> String {
        format!(
            "{} {} in {}",
            self.right.verb(),
            text::code(&text::excerpt(&self.pattern(), 200)),
            text::code(&self.folder)
        )
    }

    pub fn add_to(&self, history: &History) -> Result<()> {
        history.set_note(&self.key()?, self)
    }

    pub fn remove_from(&self, history: &History) -> Result<()> {
        history.forget_note::<Self>(&self.key()?)
    }

    fn key(&self) -> Result<String> {
        Ok(serde_json::to_string(self)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exact(right: Right, subject: &str) -> Rule {
        Rule { folder: "/code".into(), right, subject: subject.into(), is_wide: false }
    }

    #[test]
    fn a_written_rule_covers_what_it_says_and_no_more() {
        use Right::*;
        for (written, right, covered, other) in [
            ("Bash(git push *)", RunUnsandboxed, "git push origin", "git pull"),
            ("bash(git push:*)", Run, "git push", "git push && ls"),
            ("`make test`", Run, "make test", "make test V=1"),
            ("Read(/nowhere/notes/**)", Read, "/nowhere/notes/a", "/nowhere/notes2/a"),
            ("Edit(docs/**)", Edit, "/code/docs/a.md", "/code/docs/.claude/settings.json"),
            ("WebFetch(domain:Example.org)", Fetch, "example.org", "example.org.test"),
            ("mcp__inn", Use, "mcp__inn__book", "mcp__inner__book"),
            ("mcp__inn__book", Use, "mcp__inn__book", "mcp__inn__booking"),
            ("WebSearch", Use, "WebSearch", "mcp__inn__book"),
        ] {
            let rules = [Rule::parse(written, Path::new("/code")).unwrap()];
            assert_eq!(
                [covered, other].map(|it| exact(right, it).is_covered_by(&rules, true)),
                [true, false],
                "{written}"
            );
            assert!(!Rule { folder: "/other".into(), ..exact(right, covered) }.is_covered_by(&rules, true));
        }
        for unclear in ["Bash(git * main)", "Bsh(ls)", "Bash()", "WebFetch(domain:a*)"] {
            assert!(Rule::parse(unclear, Path::new("/code")).is_err(), "{unclear}");
        }
    }

    #[test]
    fn a_wide_rule_is_offered_only_if_it_is_safe_and_would_help() {
        let offered = |command: &str, suggested: &[&str]| {
            let suggested: Vec<_> = suggested.iter().map(|it| (*it).to_owned()).collect();
            exact(Right::Run, command).widened(&suggested, &[]).iter().map(Rule::pattern).collect::<Vec<_>>().join(", ")
        };
        assert_eq!(offered("npm test && git push -u", &["npm test", "git push"]), "npm test *, git push *");
        assert_eq!([offered("git push -u", &[]), offered("rm a", &[])], ["git push *", ""]);
        assert_eq!(offered("python3 -m pytest", &["python3"]), "");
        assert_eq!(offered("npm test && python3 x.py", &["npm test"]), "");
    }
}
