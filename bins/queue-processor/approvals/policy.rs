//! What is forbidden, what is free, and so what is left to ask about. These decisions touch no file.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use shared::base::claude_settings;
use shared::base::paths::resolve;
use shared::config::sandbox::CAN_FENCE;
use shared::config::settings::Approvals;

use crate::agent::{self, Action, Gate, Launch, claude, protected};

const UNTIL_THE_PLAN: &str = "Nothing may change until the plan is approved. Present it with ExitPlanMode.";

type Programs = LazyCell<BTreeSet<PathBuf>, Box<dyn FnOnce() -> BTreeSet<PathBuf>>>;

/// Where an agent stands. All paths are real ones.
pub struct Scope {
    home: PathBuf,
    /// `config.toml` may be a link to somewhere else.
    config: PathBuf,
    plans: PathBuf,
    pub folder: PathBuf,
    lane_folder: PathBuf,
    skills: Vec<PathBuf>,
    /// What hooks and MCP servers run. Finding them reads files, which only an edit is worth.
    programs: Programs,
    confined: bool,
    sandboxed: bool,
    /// Its searches pass over TinyClaw's files, by Claude Code's own rules or by a fence.
    searches_safely: bool,
    /// The patterns of the sandboxed commands that still ask.
    watched_commands: Vec<String>,
}

impl Scope {
    pub fn of(launch: &Launch) -> Self {
        let owned = launch.clone();
        Self {
            programs: Programs::new(Box::new(move || protected::programs(&owned))),
            home: launch.home.root().to_owned(),
            config: resolve(&launch.home.config()),
            plans: claude::sessions::plans_folder(),
            folder: launch.folder.clone(),
            lane_folder: launch.lane_folder.clone(),
            skills: launch.knowledge.skills.iter().map(|skill| resolve(&skill.folder)).collect(),
            confined: launch.lane.is_confined(),
            sandboxed: launch.sandbox.is_some(),
            searches_safely: launch.profile.runs_claude_code() || (launch.sandbox.is_some() && CAN_FENCE),
            watched_commands: watched_commands(launch),
        }
    }

    /// No mode, rule or approval gets past this.
    pub fn gate(&self, action: &Action, planning: bool) -> Gate {
        let deny = |reason: &str| Gate::Deny(reason.to_owned());
        let covers_ours = |within: &Path| self.home.starts_with(within) || self.config.starts_with(within);
        match action {
            Action::Search { within, .. } if !self.searches_safely && covers_ours(within) => {
                deny("That would also search TinyClaw's own files, which are closed to you. Search a narrower folder.")
            }
            Action::Read(path) | Action::Search { within: path, .. } | Action::Edit(path, _) | Action::Send(path) => {
                if self.is_protected(path) {
                    deny("TinyClaw's own files are closed to you.")
                } else if self.confined && !path.starts_with(&self.folder) {
                    deny("Only the working directory is open to this conversation.")
                } else if planning && matches!(action, Action::Edit(..)) && path.parent() != Some(&self.plans) {
                    deny(UNTIL_THE_PLAN)
                } else if matches!(action, Action::Edit(..)) && self.is_program(path) {
                    // An allow rule for all edits must not cover it.
                    Gate::Ask
                } else {
                    Gate::Pass
                }
            }
            Action::Run { .. } if planning => {
                deny("No command runs until the plan is approved. Look around with Read, Grep and Glob.")
            }
            // Even a command that only reads could show a guest the environment, or the owner's processes.
            Action::Run { .. } if self.confined && !self.sandboxed => Gate::Ask,
            Action::Run { command, unsandboxed: false } if self.sandboxed && self.names_nested_settings(command) => {
                Gate::Ask
            }
            Action::Check(_) | Action::Grant { .. } | Action::Checklist(_) if self.confined => {
                deny("Guests and groups can set only plain reminders.")
            }
            Action::Check(_) | Action::Grant { .. } | Action::Checklist(_) | Action::Own { changes: true }
                if planning =>
            {
                deny(UNTIL_THE_PLAN)
            }
            Action::Foreign if planning => Gate::Ask,
            _ => Gate::Pass,
        }
    }

    /// Whether something that the agent asks about needs no person.
    pub fn is_free(&self, action: &Action, routine: bool, mode: Approvals) -> bool {
        let in_skill = |path: &Path| self.skills.iter().any(|skill| path.starts_with(skill));
        let within = |path: &Path| path.starts_with(&self.folder);
        match action {
            _ if mode == Approvals::Auto => true,
            Action::Own { .. } => true,
            Action::Read(path) | Action::Search { within: path, .. } | Action::Send(path) => {
                routine && (within(path) || in_skill(path) || path.starts_with(self.lane_folder.join("files")))
            }
            Action::Edit(path, _) => routine && within(path) && !in_skill(path) && !self.grants_rights(path),
            Action::Run { command, unsandboxed: false } => {
                routine
                    && self.sandboxed
                    && !self.confined
                    && !claude_settings::may_match(command, &self.watched_commands)
            }
            _ => false,
        }
    }

    /// Whether the file is run or obeyed outside the sandbox.
    fn grants_rights(&self, path: &Path) -> bool {
        path.strip_prefix(&self.folder).is_ok_and(protected::grants_rights) || self.is_program(path)
    }

    fn is_program(&self, path: &Path) -> bool {
        self.programs.iter().any(|program| program.as_os_str().eq_ignore_ascii_case(path))
    }

    /// The sandbox cannot keep a command from creating an agent's settings in a subfolder, so one that names such asks.
    fn names_nested_settings(&self, command: &str) -> bool {
        let words = command.split(|c: char| c.is_whitespace() || "\"'`;&|()<>=".contains(c));
        let mut paths = words.filter(|word| !word.contains(['*', '~', '$', ':'])).map(|word| self.folder.join(word));
        paths.any(|path| {
            let below = path.strip_prefix(&self.folder).into_iter().flatten();
            let depth = below.filter(|part| *part != "..").position(protected::is_settings);
            depth.is_some_and(|depth| depth > 0) && !self.skills.iter().any(|skill| path.starts_with(skill))
        })
    }

    fn is_protected(&self, path: &Path) -> bool {
        agent::is_protected(path, &self.home, &self.config, &self.lane_folder)
    }
}

/// Claude Code does not always say that a rule is why it asks. Another agent asks only in order to leave its sandbox.
fn watched_commands(launch: &Launch) -> Vec<String> {
    if !launch.profile.runs_claude_code() || claude_settings::may_overrule_sandbox() {
        return vec!["*".into()];
    }
    let rules = claude_settings::restrictions(&launch.folder).into_iter().chain(launch.denied_tools.iter().cloned());
    let pattern = |rule: String| match rule.strip_prefix("Bash")? {
        "" => Some("*".to_owned()),
        rest => Some(rest.strip_prefix('(')?.strip_suffix(')')?.to_owned()),
    };
    rules.filter_map(pattern).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::Change;

    fn scope(folder: &str, confined: bool) -> Scope {
        let (home, config, plans) = ("/u/.tc".into(), "/u/dotfiles/tc.toml".into(), "/u/.claude/plans".into());
        Scope {
            home,
            config,
            plans,
            folder: folder.into(),
            lane_folder: folder.into(),
            skills: Vec::new(),
            programs: Programs::new(Box::new(|| ["/u/.tc/workspace/hook.sh".into()].into())),
            confined,
            sandboxed: false,
            searches_safely: false,
            watched_commands: vec!["git tag *".into()],
        }
    }

    fn edit(path: &str) -> Action {
        Action::Edit(path.into(), Change::Whole(String::new()))
    }

    fn check(scope: &Scope, action: &Action) -> &'static str {
        match scope.gate(action, false) {
            Gate::Deny(_) => "denied",
            Gate::Pass if scope.is_free(action, true, Approvals::Ask) => "free",
            Gate::Pass | Gate::Ask => "asks",
        }
    }

    #[test]
    fn the_owners_agent_is_free_in_its_folder_and_kept_from_the_home() {
        let owner = scope("/u/.tc/workspace", false);
        for (path, expected) in [
            ("/u/.tc/workspace/a/b.txt", "free"),
            ("/u/.tc/workspace/a/.Claude/settings.json", "asks"),
            ("/u/.tc/workspace/.git/hooks/pre-commit", "asks"),
            ("/u/.tc/workspace/hook.sh", "asks"),
            ("/u/notes.txt", "asks"),
            ("/u/.tc/workspace2/a", "denied"),
            ("/u/.tc/queue/incoming/x.json", "denied"),
            ("/u/dotfiles/tc.toml", "denied"),
            ("/proc/12/environ", "denied"),
        ] {
            assert_eq!(check(&owner, &edit(path)), expected, "{path}");
        }
    }

    #[test]
    fn a_workspace_around_the_home_does_not_open_it() {
        assert_eq!(check(&scope("/u", false), &edit("/u/.tc/config.toml")), "denied");
        assert_eq!(check(&scope("/u", false), &edit("/u/notes.txt")), "free");
    }

    #[test]
    fn a_search_is_judged_by_all_that_it_covers() {
        let search = |within: &str| Action::Search { within: within.into(), pattern: "token".into() };
        let verdicts = ["/", "/u", "/u/dotfiles", "/u/code"].map(|within| check(&scope("/u", false), &search(within)));
        assert_eq!(verdicts, ["denied", "denied", "denied", "free"]);
    }

    #[test]
    fn only_the_owners_sandboxed_commands_are_free() {
        let run = |command: &str, unsandboxed| Action::Run { command: command.into(), unsandboxed };
        let [owner, guest] = [false, true].map(|confined| Scope { sandboxed: true, ..scope("/u/app", confined) });
        assert_eq!(check(&owner, &run("source a", false)), "free");
        assert_eq!(check(&owner, &run("source a", true)), "asks");
        assert_eq!(check(&owner, &run("export A=1; git tag v1", false)), "asks");
        assert_eq!(check(&owner, &run("echo {} >sub/.claude/settings.json", false)), "asks");
        assert_eq!(check(&owner, &run("ls ./.claude /u/app/.codex ~/.claude; find -path '*/.claude'", false)), "free");
        assert_eq!(check(&guest, &run("source a", false)), "asks");
        assert_eq!(check(&scope("/u/app", false), &run("source a", false)), "asks");
    }

    #[test]
    fn a_guest_has_its_folder_and_nothing_else() {
        let guest = scope("/u/.tc/guests/a", true);
        assert_eq!(check(&guest, &edit("/u/.tc/guests/a/x")), "free");
        for path in ["/u/.tc/guests/b/x", "/u/.tc/workspace/x", "/etc/hosts"] {
            assert_eq!(check(&guest, &Action::Read(path.into())), "denied", "{path}");
        }
        assert_eq!(guest.gate(&Action::Run { command: "ls".into(), unsandboxed: false }, false), Gate::Ask);
    }
}
