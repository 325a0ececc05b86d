//! What cannot work inside the sandbox. A wrong guess here costs a question or a failed command, and grants nothing.

use std::sync::LazyLock;

use regex_lite::Regex;

/// What may stand beside git in a chain that is sent out. A build or a test must not leave on git's account.
const COMPANIONS: [&str; 7] = ["cat", "cd", "echo", "grep", "head", "tail", "true"];

/// Why a command may have failed, and the words in its output that suggest it.
const CAUSES: [(&str, &[&str]); 4] = [
    (
        "The repository's settings, hooks and worktrees are read-only in the sandbox.",
        &[
            "could not lock config file",
            "could not write config file",
            "unable to write upstream branch",
            ".git/worktrees",
        ],
    ),
    (
        "The user's logins, keys and registry settings are hidden in the sandbox.",
        &[
            "Permission denied (publickey",
            "Host key verification failed",
            "could not read Username",
            "Could not read from remote repository",
            "failed to sign the data",
            "Couldn't load public key",
            "gh auth login",
            "code E401",
            "code E403",
            "code E404",
            "ENEEDAUTH",
            "401 Unauthorized",
            "401 Client Error",
            "No matching distribution found",
            "no token found for",
            "registry index was not found",
        ],
    ),
    (
        "The sandbox has its own network. A service on localhost is reached only if the command names its port, as in \
         `PORT=4000 npm test`, and a private address or a Unix socket never.",
        &[
            "ECONNREFUSED",
            "ENETUNREACH",
            "Connection refused",
            "Failed to connect to",
            "Network is unreachable",
            "docker.sock",
        ],
    ),
    (
        "Only the working directory and $TMPDIR can be written in the sandbox, and not the settings in them, such as `.vscode`.",
        &["Read-only file system", "EROFS", "Device or resource busy"],
    ),
];

/// Whether this is git's work alone, and some of it needs the user's keys or writes what the sandbox protects.
pub fn is_needed(command: &str) -> bool {
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s)'[^']*'|"(?:[^"\\]|\\.)*""#).expect("a fixed pattern"));
    let bare = QUOTED.replace_all(command, "_").replace("2>&1", "");
    let parts: Vec<Vec<_>> = bare.split([';', '&', '|', '\n']).map(|part| part.split_whitespace().collect()).collect();
    let mut programs = parts.iter().filter_map(|words| words.first());
    programs.all(|program| *program == "git" || COMPANIONS.contains(program))
        && parts.iter().any(|words| words.strip_prefix(&["git"]).is_some_and(git_needs_it))
}

fn git_needs_it(words: &[&str]) -> bool {
    let has = |options: &[&str]| words.iter().any(|word| options.contains(&word.split('=').next().unwrap_or(word)));
    match words {
        ["-C" | "-c", _, rest @ ..] | ["--no-pager", rest @ ..] => git_needs_it(rest),
        _ if has(&["-h", "--help"]) => false,
        ["push", ..]
        | ["remote", "add" | "remove" | "rename" | "rm" | "set-branches" | "set-url", ..]
        | ["submodule", "add" | "deinit" | "init" | "sync" | "update", ..]
        | ["worktree", "add" | "lock" | "move" | "prune" | "remove" | "repair" | "unlock", ..] => true,
        ["branch", ..] => has(&["-u", "--set-upstream-to", "--unset-upstream", "-t", "--track"]),
        ["checkout" | "switch", ..] => has(&["-t", "--track"]),
        ["config", "get" | "list", ..] => false,
        ["config", rest @ ..] => {
            let reads = has(&["--get", "--get-all", "--get-regexp", "-l", "--list", "-f", "--file"]);
            let operands = rest.iter().filter(|word| !word.starts_with('-') && !word.contains('>'));
            !reads && (operands.count() > 1 || has(&["--unset", "--unset-all", "--remove-section"]))
        }
        _ => false,
    }
}

/// What to tell the agent about a sandboxed command that printed this.
pub fn hint(output: &str) -> Option<String> {
    let (cause, _) = CAUSES.iter().find(|(_, signs)| signs.iter().any(|sign| output.contains(sign)))?;
    Some(format!(
        "{cause} If that is why a step failed, run that step alone again with `dangerouslyDisableSandbox: true`. The user \
         is then asked, and can allow it for good."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gits_own_work_is_sent_out() {
        for command in [
            "git push -u origin HEAD 2>&1 | tail -3",
            "git add -A && git commit -m 'a; b' && git push",
            "git -C app config user.name \"Ada L\"",
            "git config --unset a.b",
            "cd app; git worktree add ../fix",
            "git branch --set-upstream-to=origin/main",
        ] {
            assert!(is_needed(command), "{command}");
        }
        for command in [
            "npm test && git push",
            "git commit -m 'then; git push'",
            "echo git push",
            "git config --global user.name 2>/dev/null",
            "git config user.name 2>&1",
            "git config --get-regexp a b",
            "git worktree list",
            "git stash push -u",
            "",
        ] {
            assert!(!is_needed(command), "{command}");
        }
    }
}
