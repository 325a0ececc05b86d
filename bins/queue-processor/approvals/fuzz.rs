//! Property tests of "always allow" rules. What a rule is taken to cover is checked against Bash itself.

use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::sample::select;
use shared::store::schedule::Schedule;

use super::rules::{Right, Rule};
use crate::fuzz_inputs::{seeded, soup_of_at_most};

const FOLDER: &str = "/code";
const SHELL: &str =
    " ¦ ¦\t¦\n¦\r¦;¦&&¦||¦|¦&¦'¦\"¦\\¦$¦`¦(¦)¦<¦>¦#¦!¦~¦=¦ 2>&1¦ >/dev/null¦git¦ push¦git push¦tail¦ -n 5¦other";
/// No program is on the PATH, and whatever is run that the rule does not name leaves a file.
const PRELUDE: &str = r#"git() { [ "$1" = push ] || : >ran; }; head() { :; }; tail() { :; }
command_not_found_handle() { : >ran; }"#;

fn exact(right: Right, subject: &str) -> Rule {
    Rule::exact(right, subject.to_owned(), Path::new(FOLDER))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn under_a_wide_rule_the_shell_runs_nothing_else_and_writes_nothing(rest in soup_of_at_most(7, SHELL)) {
        let (rule, chain) = (Rule::parse("Bash(git push *)", Path::new(FOLDER)).unwrap(), format!("git push {rest}"));
        if exact(Right::Run, &chain).is_covered_by(&[rule], true) && !chain.contains('\0') {
            let folder = tempfile::tempdir()?;
            let mut bash = Command::new(which::which("bash")?);
            bash.args(["--norc", "-c", &format!("{PRELUDE}\n{chain}")]).current_dir(&folder).stdin(Stdio::null());
            bash.env_clear().env("PATH", folder.path()).env("HOME", folder.path()).output()?;
            prop_assert_eq!(folder.path().read_dir()?.count(), 0);
        }
    }

    #[test]
    fn a_rule_is_read_or_refused_with_a_reason_and_no_exact_one_covers_more(
        tool in select(&["", "Bash(", "Read(", "edit(", "WebFetch(", "Skill(", "Connect(", "mcp__"][..]),
        pattern in soup_of_at_most(5, "*¦:*¦/**¦/¦..¦~¦(¦)¦domain:¦__¦`¦ ¦İ¦a"),
        end in select(&["", ")"][..]),
    ) {
        let written = format!("{tool}{pattern}{end}");
        match Rule::parse(&written, Path::new(FOLDER)) {
            Ok(rule) if rule.is_wide => prop_assert!(written.contains('*') || !written.ends_with(')') || tool == "mcp__"),
            Ok(rule) => {
                let longer = exact(rule.right, &format!("{}x", rule.subject));
                prop_assert!(!longer.is_covered_by(&[rule], true));
            }
            Err(reason) => prop_assert!(!reason.to_string().is_empty()),
        }
    }

    #[test]
    fn a_rule_that_is_written_into_a_schedule_is_read_as_that_one_rule(
        right in select(&[Right::Run, Right::Read, Right::Edit, Right::Fetch, Right::Connect, Right::Use][..]),
        subject in soup_of_at_most(7, "ls¦/a¦ ¦*¦(¦)¦,¦) ,Bash,Read(¦Bash¦WebFetch¦mcp__¦__¦the skill "),
    ) {
        if let Some(written) = exact(right, &subject).written() {
            let read = serde_json::from_value::<Schedule>(serde_json::json!({ "allow": [written] }));
            prop_assert_eq!(read.ok().map(|schedule| schedule.allow), Some(vec![written]));
        }
    }
}
