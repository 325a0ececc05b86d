//! What a wide rule such as `git push *` may cover. Whatever is not understood here is not covered, and so asks.

use std::path::Path;

/// With the right arguments, each of these runs anything at all. A version at the end of a name makes no difference.
const RUNS_ANYTHING: &str = "ash awk bash bun bunx busybox chroot command csh dash deno doas env eval exec fish find gawk \
    ipython java julia ksh lua nice node nodejs nohup npx osascript perl php pipx pnpx powershell pwsh pypy python R Rscript \
    ruby sed setsid sh source ssh su sudo tclsh tcsh time timeout tmux ts-node tsx uvx watch xargs zsh .";

/// The same for a program with this subcommand, and so also for the program as a whole.
const SUBCOMMANDS: [(&str, &str); 13] = [
    ("bundle", "exec"),
    ("conda", "run"),
    ("docker", "run exec"),
    ("git", "config bisect submodule rebase clone"),
    ("go", "run"),
    ("kubectl", "exec run"),
    ("npm", "exec x"),
    ("pipenv", "run"),
    ("pnpm", "exec dlx"),
    ("podman", "run exec"),
    ("poetry", "run"),
    ("uv", "run tool"),
    ("yarn", "exec dlx node"),
];

/// Their second word says what they do, so the first two make a rule that means something.
const HAVE_SUBCOMMANDS: &str = "brew bundle cargo composer docker dotnet gh git glab go gradle just make mix mvn npm pip pip3 \
    pnpm poetry uv yarn";

/// The beginnings of the arguments that have git run a program. It takes any unique beginning of an option.
const GIT_RUNS: [&str; 4] = ["--ex", "--rece", "--upl", "ext::"];

/// Redirections that touch no file.
const HARMLESS_REDIRECTIONS: [&str; 4] = ["2>&1", "2>/dev/null", ">/dev/null", "> /dev/null"];

pub fn runs_anything(prefix: &str) -> bool {
    let mut words = prefix.split_whitespace();
    let program = words.next().unwrap_or_default().rsplit('/').next().unwrap_or_default();
    let family = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let subcommand = words.next().filter(|word| !word.starts_with('-'));
    let has_such_subcommand = |(name, risky): &(&str, &str)| {
        *name == program && subcommand.is_none_or(|subcommand| risky.split(' ').any(|it| it == subcommand))
    };
    family.is_empty()
        || program.contains('=')
        || RUNS_ANYTHING.split_whitespace().any(|name| name == family)
        || SUBCOMMANDS.iter().any(has_such_subcommand)
}

/// Such as `git push`, for each command of the chain that has a subcommand.
pub fn prefixes(chain: &str) -> Vec<String> {
    let is_name =
        |word: &str| word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || c == '-');
    let prefix = |words: &Vec<String>| match words.as_slice() {
        [program, subcommand, ..]
            if HAVE_SUBCOMMANDS.split_whitespace().any(|it| it == program) && is_name(subcommand) =>
        {
            Some(format!("{program} {subcommand}"))
        }
        _ => None,
    };
    commands(chain).iter().flatten().filter_map(prefix).collect()
}

/// Whether every command of a chain begins with one of the prefixes, or does nothing that needs approval.
pub fn is_covered(chain: &str, prefixes: &[&str], folder: &Path) -> bool {
    let Some(commands) = commands(chain) else { return false };
    let has_prefix = |words: &[String]| {
        let runs_more = words[0] == "git" && words.iter().any(|word| GIT_RUNS.iter().any(|it| word.starts_with(it)));
        !runs_more && prefixes.iter().filter_map(|prefix| shlex::split(prefix)).any(|prefix| words.starts_with(&prefix))
    };
    commands.iter().any(|words| has_prefix(words))
        && commands.iter().all(|words| has_prefix(words) || is_idle(words, folder))
}

/// It stays in the working directory, or only shortens another command's output.
fn is_idle(words: &[String], folder: &Path) -> bool {
    let is_count = |word: &String| word == "-n" || word.trim_start_matches(['-', 'n']).parse::<u32>().is_ok();
    match words {
        [cd, place] if cd == "cd" => Path::new(place) == folder,
        [filter, counts @ ..] => ["head", "tail"].contains(&filter.as_str()) && counts.iter().all(is_count),
        [] => false,
    }
}

/// The words of each command. `None` if the shell would expand, redirect or group anything.
fn commands(chain: &str) -> Option<Vec<Vec<String>>> {
    let (mut commands, mut current, mut quote, mut rest) = (Vec::new(), String::new(), None, chain);
    while let Some(next) = rest.chars().next() {
        let redirection = HARMLESS_REDIRECTIONS.iter().find_map(|it| rest.strip_prefix(it));
        let ends_word = |after: &&str| after.chars().next().is_none_or(|c| " \n;|&".contains(c));
        if let Some(after) = redirection.filter(ends_word).filter(|_| quote.is_none() && current.ends_with(' ')) {
            rest = after;
            continue;
        }
        let separator = ["&&", "||", "|", ";", "\n"].iter().find_map(|it| rest.strip_prefix(it));
        if let Some(after) = separator.filter(|_| quote.is_none()) {
            commands.push(shlex::split(&std::mem::take(&mut current))?);
            rest = after;
            continue;
        }
        match (quote, next) {
            (Some(open), _) if next == open => quote = None,
            (Some('\''), _) => {}
            (_, '$' | '`' | '\\') | (None, '<' | '>' | '&' | '(' | ')' | '{' | '}' | '#' | '*' | '?' | '[') => {
                return None;
            }
            (None, '\'' | '"') => quote = Some(next),
            _ => {}
        }
        current.push(next);
        rest = &rest[next.len_utf8()..];
    }
    commands.push(shlex::split(&current)?);
    commands.retain(|words| !words.is_empty());
    Some(commands)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_covers_plain_arguments_and_nothing_that_runs_more() {
        let is_covered = |chain| is_covered(chain, &["git push", "npm test"], Path::new("/code"));
        for covered in [
            "git push",
            "git  push -u origin 'my branch; $x'",
            "cd /code && npm test -- --name \"a > b\" 2>&1 | tail -n 20 && git push\n",
        ] {
            assert!(is_covered(covered), "{covered}");
        }
        for asks in [
            "",
            "tail -5",
            "git pushx",
            "git push && touch x",
            "git push; touch x",
            "git push\ntouch x",
            "git push & touch x",
            "git push | sh",
            "git push | tail /etc/passwd",
            "git push $(touch x)",
            "git push \"`touch x`\"",
            "git push > x",
            "git push >/dev/null.x",
            "git push <(touch x)",
            "git push \\'; touch x; echo \\'",
            "git push # '\ntouch x\n'",
            "git push 'open",
            "git push --receive-pack='touch x' .",
            "git push --e{x,x}ec=x .",
            "git push *",
            "GIT_SSH=./x git push",
            "cd /other && git push",
        ] {
            assert!(!is_covered(asks), "{asks}");
        }
    }

    #[test]
    fn shells_interpreters_and_launchers_run_anything() {
        for prefix in
            ["bash", "/usr/bin/python3.12 -m", "node x.js", "npx", "uv run", "git", "git -C", "git config", "A=b", ""]
        {
            assert!(runs_anything(prefix), "{prefix}");
        }
        for prefix in ["git push", "npm test", "cargo build", "make"] {
            assert!(!runs_anything(prefix), "{prefix}");
        }
    }
}
