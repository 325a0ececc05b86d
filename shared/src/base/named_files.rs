//! The files that a shell command names, by itself or through the scripts that it runs. Nothing is run to find out.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::base::paths::{expand, resolve, user_home};
use crate::base::text_file;

/// How many scripts, each named by the one before, are read.
const DEPTH: u32 = 4;
const LARGEST_SCRIPT: u64 = 64 << 10;
/// Of the folders that a script names, this many are tried as the start of its relative paths.
const MOST_STARTS: usize = 32;
const MOST_MATCHES: usize = 1000;

const SCRIPT_ENDINGS: &str = "awk bash cjs fish js lua mjs mts php pl ps1 py rb sh ts zsh";
/// What follows one of these words is run as code, whatever it is called. A version at the end makes no difference.
const INTERPRETERS: &str =
    ". awk bash bun dash deno fish from import lua node perl php pwsh python require ruby sh source ts-node tsx zsh";
/// What an interpreter adds to the name of a module.
const MODULE_ENDINGS: [&str; 7] = [".js", ".py", ".rb", ".ts", "/__init__.py", "/__main__.py", "/index.js"];
/// Programs that run the commands in a file which nobody names.
const TASK_FILES: [(&str, &str); 3] =
    [("make", "GNUmakefile makefile Makefile"), ("just", "justfile Justfile"), ("npm pnpm yarn", "package.json")];

/// One path that a word may stand for.
pub struct Named {
    pub path: PathBuf,
    pub real: PathBuf,
    /// The command may run it as code. It need not exist yet.
    pub is_program: bool,
    /// It is a script whose own words were followed.
    pub was_read: bool,
}

/// Relative paths begin at any of `starts`. A script is read only if `may_read` says so.
pub fn in_command(command: &str, starts: &[PathBuf], may_read: &dyn Fn(&Named) -> bool) -> Vec<Named> {
    let mut search = Search { starts, may_read, found: Vec::new(), read: BTreeSet::new() };
    search.follow(words(command), None, DEPTH);
    search.found
}

struct Search<'a> {
    starts: &'a [PathBuf],
    may_read: &'a dyn Fn(&Named) -> bool,
    found: Vec<Named>,
    read: BTreeSet<PathBuf>,
}

impl Search<'_> {
    /// Any folder that a script names may be one that it changes to.
    fn follow(&mut self, words: Vec<Word>, script: Option<&Path>, depth: u32) {
        let mut starts: Vec<_> = self.starts.iter().cloned().chain(script.map(|it| it.with_file_name(""))).collect();
        let mut seen = BTreeSet::new();
        for word in words {
            if !seen.insert((word.clone(), starts.len())) {
                continue;
            }
            let paths = word.paths(&starts);
            let is_missing = !paths.iter().any(|path| path.exists());
            for path in paths {
                let real = resolve(&path);
                let is_program = match real.metadata() {
                    Ok(file) => file.is_file() && (file.permissions().mode() & 0o111 != 0 || word.is_code(&real)),
                    Err(_) => is_missing && is_script(&real) && (word.is_run || script.is_none()),
                };
                if real.is_dir() && !starts.contains(&real) && starts.len() < MOST_STARTS {
                    starts.push(real.clone());
                }
                let named = Named { path, real: real.clone(), is_program, was_read: false };
                let inner = (depth > 0 && (self.may_read)(&named)).then(|| self.words_in(&real, word.is_run)).flatten();
                self.found.push(Named { was_read: inner.is_some(), ..named });
                if let Some(inner) = inner {
                    self.follow(inner, Some(&real), depth - 1);
                }
            }
        }
    }

    /// `None` if it is no script, or has been read already.
    fn words_in(&mut self, file: &Path, is_run: bool) -> Option<Vec<Word>> {
        // The kernel's own files have no size, and reading one may block or use its content up.
        let is_readable = file.metadata().is_ok_and(|it| it.len() > 0);
        if !is_readable || !self.read.insert(file.to_owned()) {
            return None;
        }
        let source = text_file::read(file, LARGEST_SCRIPT).ok()??;
        if !(is_run || source.starts_with("#!") || is_script(file)) {
            return None;
        }
        let mut words = words(&source);
        // In a script, a pattern that names nothing is a branch of `case`, a comment or arithmetic.
        words.retain(|word| !word.is_pattern() || word.is_run || word.has_a_name());
        if TASK_FILES.iter().any(|(_, names)| names.split(' ').any(|name| file.ends_with(name))) {
            // The other files there are what the tasks work on.
            words.retain(|word| word.is_run || word.text.ends_with(".sh"));
        }
        Some(words)
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Word {
    text: String,
    /// It is handed to an interpreter.
    is_run: bool,
}

impl Word {
    fn is_pattern(&self) -> bool {
        self.text.contains(['*', '?', '['])
    }

    fn has_a_name(&self) -> bool {
        self.text.split(['[', ']']).step_by(2).any(|outside| outside.contains(char::is_alphanumeric))
    }

    /// A pattern such as `src/*.js` more often names what a tool works on than what it runs.
    fn is_code(&self, file: &Path) -> bool {
        self.is_run || (is_script(file) && (!self.is_pattern() || self.text.ends_with("sh")))
    }

    fn paths(&self, starts: &[PathBuf]) -> BTreeSet<PathBuf> {
        let from_starts = |name: &str| starts.iter().map(|it| it.join(expand(Path::new(name)))).collect::<Vec<_>>();
        let looks_like_path = self.text.contains('/') || is_script(Path::new(&self.text));
        let mut paths: BTreeSet<_> = from_starts(&self.text).iter().flat_map(|path| matches(path)).collect();
        paths.retain(|path| looks_like_path || path.symlink_metadata().is_ok());
        paths.extend(which::which(&self.text).ok().filter(|_| !self.text.contains('/')));
        if self.is_run {
            let dotted = self.text.trim_start_matches('.').replace('.', "/");
            let modules = [&self.text, &dotted].map(|name| MODULE_ENDINGS.map(|ending| format!("{name}{ending}")));
            paths.extend(modules.iter().flatten().flat_map(|name| from_starts(name)).filter(|path| path.is_file()));
        }
        paths
    }
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|it| SCRIPT_ENDINGS.split(' ').any(|ending| it == ending))
}

/// Whatever in a script could be a path: its words as a shell splits them, and the pieces between any punctuation.
fn words(source: &str) -> Vec<Word> {
    let home = user_home().to_string_lossy().into_owned();
    let source = source.replace("${HOME}", &home).replace("$HOME", &home);
    let mut words = Vec::new();
    for line in source.lines() {
        // What a command prints, as in `$(dirname "$0")/lib.sh`, counts as a variable.
        let line = line.replace(")\"/", ") $_/").replace(")/", ") $_/");
        let pieces = line.split(|c: char| c.is_whitespace() || "\"'`;&|()<>=,:".contains(c));
        let quoted = shlex::split(&line).unwrap_or_default();
        words.extend(in_order(pieces.clone()));
        words.extend(in_order(quoted.iter().map(|word| word.trim_end_matches([';', ')']))));
        if !line.trim_start().starts_with(['#', '/']) {
            let is_named = |programs: &str| programs.split(' ').any(|it| pieces.clone().any(|piece| piece == it));
            let files = TASK_FILES.iter().filter(|(programs, _)| is_named(programs)).flat_map(|it| it.1.split(' '));
            words.extend(files.map(|name| Word { text: name.to_owned(), is_run: true }));
        }
    }
    words
}

fn in_order<'a>(pieces: impl Iterator<Item = &'a str>) -> Vec<Word> {
    let (mut words, mut is_run) = (Vec::new(), false);
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        // A variable at the beginning of a path may stand for any of the folders in which a path can start.
        let is_variable = |(first, rest): &(&str, &str)| first.contains(['$', '}']) && !rest.starts_with(['*', '/']);
        let text = piece.split_once('/').filter(is_variable).map_or(piece, |(_, rest)| rest);
        // As in `import *`, a lone star is no file that is run.
        words.extend((!text.is_empty()).then(|| Word { text: text.to_owned(), is_run: is_run && text != "*" }));
        let name = piece.rsplit('/').next().unwrap_or_default();
        let family = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let is_option = piece.starts_with('-') || piece == "run";
        is_run = (is_run && is_option) || INTERPRETERS.split(' ').any(|it| it == family || it == piece);
    }
    words
}

/// The path itself, or what it stands for if it is a pattern. A whole folder that a pattern takes in is only passed by.
fn matches(path: &Path) -> Vec<PathBuf> {
    let text = path.to_string_lossy();
    let is_pattern = text.contains(['*', '?', '[']) && !path.exists();
    match is_pattern.then(|| glob::glob(&text.replace("**", "*")).ok()).flatten() {
        Some(found) => found.flatten().take(MOST_MATCHES).filter(|it| !it.is_dir() || !text.ends_with("/*")).collect(),
        None => vec![path.to_owned()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_are_told_from_the_files_that_they_work_on() {
        let scratch = tempfile::tempdir().unwrap();
        let root = resolve(scratch.path());
        std::fs::create_dir(root.join("bin")).unwrap();
        for (name, content) in [
            ("bin/a.sh", ". \"$(dirname \"$0\")/lib\""),
            ("bin/lib", "true"),
            ("hook.py", "from helper import *"),
            ("helper.py", ""),
            ("index.js", ""),
            ("notes.md", ""),
            ("package.json", r#"{"main": "index.js", "scripts": {"x": "python3 helper.py"}}"#),
        ] {
            std::fs::write(root.join(name), content).unwrap();
        }
        for (command, expected) in [
            ("sh \"$CLAUDE_PROJECT_DIR\"/bin/a.sh >> notes.md", "bin/a.sh bin/lib"),
            ("cd bin && bash -e lib", "bin/lib"),
            ("uv run ${ROOT:-.}/hook.py", "helper.py hook.py"),
            ("python3.12 -m helper", "helper.py"),
            ("npm run x", "helper.py package.json"),
            ("sh later.sh", "later.sh"),
            ("prettier --write *.js notes.md", ""),
        ] {
            let named =
                in_command(command, std::slice::from_ref(&root), &|it| it.is_program && it.real.starts_with(&root));
            let programs = named.iter().filter(|it| it.is_program);
            let names: BTreeSet<_> = programs.filter_map(|it| it.real.strip_prefix(&root).ok()?.to_str()).collect();
            assert_eq!(Vec::from_iter(names).join(" "), expected, "{command}");
        }
    }
}
