//! Skills: folders with a `SKILL.md`, Claude Code's commands, which are single files, and those of its plugins. They are
//! only ever read.

mod built_in;
mod plugins;
mod template;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
pub use built_in::built_in;
pub use plugins::Plugin;
use serde_json::{Map, Value};

use crate::base::handle::open_resolved;
use crate::base::paths::{resolve, user_home};
use crate::base::{claude_settings, fields, text, text_file};

const MAX_BYTES: u64 = 256 << 10;

const SHELVES: [&str; 2] = [".claude/skills", ".agents/skills"];
const SKILL_FILE: &str = "SKILL.md";
/// How deep commands may lie in folders. Links could lead round in a circle.
const COMMAND_DEPTH: u32 = 4;

/// What may be a skill. Finding these reads none of them, and two equal lists mean that nothing has changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub name: String,
    /// The folder that the agent may read for it, and may not change unasked.
    pub folder: PathBuf,
    pub file: PathBuf,
    origin: Origin,
    changed_at: Option<SystemTime>,
    /// The one of the same name that is used instead.
    hidden_by: Option<PathBuf>,
    hides_another: bool,
    /// The project that it came with, and may not link out of.
    project: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Origin {
    #[default]
    Own,
    Plugin(Plugin),
    /// One of Claude Code's own prompts.
    BuiltIn,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Skill {
    pub name: String,
    /// The name in its front matter.
    alias: Option<String>,
    pub origin: Origin,
    pub folder: PathBuf,
    pub description: String,
    pub body: String,
    pub argument_hint: Option<String>,
    argument_names: Vec<String>,
    pub always: bool,
    /// It names tools that may run unasked while it is in use.
    pub grants_tools: bool,
    /// Only the agent may pick it.
    pub is_hidden: bool,
    /// Claude Code, which does not look in `.agents`, would take another skill of its name.
    pub is_ambiguous: bool,
}

/// Looks in the user's home folder, and then in each of `places`, of which the first is where the agent works. The first of
/// a name counts, and skills come before commands, as in Claude Code.
pub fn find(places: &[&Path]) -> Vec<Found> {
    let (user_home, mut all) = (user_home(), Vec::new());
    for place in [user_home.as_path()].iter().chain(places) {
        all.extend(SHELVES.iter().flat_map(|shelf| skills_in(&place.join(shelf))));
    }
    for settings in [claude_settings::folder()].into_iter().chain(places.iter().map(|place| place.join(".claude"))) {
        all.extend(commands_in(&settings.join("commands")));
    }
    for plugin in places.first().into_iter().flat_map(|folder| plugins::enabled(folder)) {
        all.extend(of_plugin(&plugin, places));
    }
    let (mut found, mut firsts) = (Vec::<Found>::new(), HashMap::<_, usize>::new());
    for mut next in all {
        let name = command_name(&next.name);
        match firsts.get(&name).map(|index| &mut found[*index]) {
            // Installers link one skill into several of these places.
            Some(first) if resolve(&first.file) == resolve(&next.file) => continue,
            Some(first) => (first.hides_another, next.hidden_by) = (true, Some(first.file.clone())),
            None if next.changed_at.is_some() => _ = firsts.insert(name, found.len()),
            None => {}
        }
        found.push(next);
    }
    found
}

/// The real folders that hold these skills. A whole shelf counts as one, as each folder is a mount for every sandboxed command.
pub fn folders(found: &[Found]) -> BTreeSet<PathBuf> {
    let holder = |skill: &Found| {
        let real = resolve(&skill.folder);
        let shelf = real.parent().filter(|parent| SHELVES.iter().any(|shelf| parent.ends_with(shelf)));
        shelf.unwrap_or(&real).to_owned()
    };
    found.iter().map(holder).collect()
}

/// In order, and without hidden files.
fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let mut all: Vec<_> = all.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
    all.retain(|(name, _)| !name.starts_with('.'));
    all.sort();
    all
}

fn skills_in(shelf: &Path) -> Vec<Found> {
    let folders = entries(shelf).into_iter().filter(|(_, path)| !path.is_file());
    folders.map(|(name, folder)| Found::new(name, folder.join(SKILL_FILE), folder)).collect()
}

/// `git/push.md` is the command `git:push`.
fn commands_in(shelf: &Path) -> Vec<Found> {
    fn walk(folder: &Path, depth: u32) -> Vec<(String, PathBuf)> {
        let files = |(name, path): (String, PathBuf)| match name.strip_suffix(".md") {
            Some(stem) if path.is_file() => vec![(stem.to_owned(), path)],
            _ if depth == 0 => Vec::new(),
            _ => walk(&path, depth - 1).into_iter().map(|(inner, file)| (format!("{name}:{inner}"), file)).collect(),
        };
        entries(folder).into_iter().flat_map(files).collect()
    }
    walk(shelf, COMMAND_DEPTH).into_iter().map(|(name, file)| Found::new(name, file, shelf.to_owned())).collect()
}

fn of_plugin(plugin: &Plugin, places: &[&Path]) -> Vec<Found> {
    // A manifest may name one skill or command, or a folder of them.
    let single = |path: &Path, file: PathBuf| {
        let (name, folder) = (path.file_stem()?.to_string_lossy().into_owned(), file.parent()?.to_owned());
        file.is_file().then(|| vec![Found::new(name, file, folder)])
    };
    let skills = |path: PathBuf| single(&path, path.join(SKILL_FILE)).unwrap_or_else(|| skills_in(&path));
    let commands = |path: PathBuf| single(&path, path.clone()).unwrap_or_else(|| commands_in(&path));
    let all = plugin
        .paths("skills")
        .into_iter()
        .flat_map(skills)
        .chain(plugin.paths("commands").into_iter().flat_map(commands));
    // Its skills share the scripts in its root. But whoever works on a plugin must be able to change it.
    let is_worked_on = places.iter().any(|place| place.starts_with(&plugin.root));
    all.map(|found| Found {
        name: format!("{}:{}", plugin.name, found.name),
        folder: if is_worked_on { found.folder } else { plugin.root.clone() },
        origin: Origin::Plugin(plugin.clone()),
        ..found
    })
    .collect()
}

/// The skills that an agent is told of. Commands are only run by name.
pub fn load_all(found: &[Found]) -> Vec<Skill> {
    found.iter().filter(|found| found.file.ends_with(SKILL_FILE)).filter_map(|found| found.load().ok()).collect()
}

/// Skills and commands.
pub fn load_runnable(found: &[Found]) -> Vec<Skill> {
    found.iter().filter_map(|found| found.load().ok()).collect()
}

/// The one that goes by this name. A plugin's needs no prefix, unless that is all that tells it from another.
pub fn named(mut all: Vec<Skill>, name: &str) -> Option<Skill> {
    let exact = all.iter().position(|skill| same_name(&skill.name, name));
    let short = || {
        let is_short =
            |skill: &Skill| skill.names().any(|it| it.split_once(':').is_some_and(|(_, it)| same_name(it, name)));
        let mut matches = (0..all.len()).filter(|index| is_short(&all[*index]));
        matches.next().filter(|_| matches.next().is_none())
    };
    let index = exact.or_else(|| all.iter().position(|skill| skill.answers_to(name))).or_else(short)?;
    Some(all.swap_remove(index))
}

/// A command in Telegram's menu has neither capitals nor hyphens.
pub fn command_name(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_")
}

pub fn same_name(one: &str, other: &str) -> bool {
    command_name(one) == command_name(other)
}

impl Found {
    fn new(name: String, file: PathBuf, folder: PathBuf) -> Self {
        let changed_at = file.metadata().and_then(|file| file.modified()).ok();
        Self {
            name,
            folder,
            file,
            origin: Origin::Own,
            changed_at,
            hidden_by: None,
            hides_another: false,
            project: None,
        }
    }

    /// A skill's folder is open to the agent, and a cloned repository could bring a link to anywhere.
    pub fn kept_within(self, project: Option<&Path>) -> Self {
        Self { project: project.filter(|project| self.folder.starts_with(project)).map(Path::to_owned), ..self }
    }

    /// Where its file really is.
    pub fn real_file(&self) -> Result<PathBuf> {
        if let Some(first) = &self.hidden_by {
            anyhow::bail!("{} has the same name, and comes first", first.display());
        }
        ensure!(self.changed_at.is_some(), "it has no file named SKILL.md, in capitals");
        let file = resolve(&self.file);
        let stays_in = |project: &PathBuf| file.starts_with(project) && resolve(&self.folder).starts_with(project);
        ensure!(self.project.iter().all(stays_in), "it links out of its project");
        Ok(file)
    }

    pub fn load(&self) -> Result<Skill> {
        let file = open_resolved(&self.real_file()?).context("its file cannot be opened")?;
        ensure!(
            file.metadata()?.len() <= MAX_BYTES,
            "its file is larger than 256 KiB; move the detail into other files"
        );
        let source = std::io::read_to_string(file).context("its file cannot be read as UTF-8 text")?;
        ensure!(!text_file::without_bom(&source).trim().is_empty(), "its file is empty");
        let mut skill = parse(&self.name, self.file.parent().unwrap_or(&self.folder), &source)?;
        if let Origin::Plugin(plugin) = &self.origin {
            skill.alias = skill.alias.map(|alias| format!("{}:{alias}", plugin.name));
        }
        let is_ambiguous = self.hides_another && self.folder.parent().is_some_and(|it| it.ends_with(".agents/skills"));
        Ok(Skill { origin: self.origin.clone(), is_ambiguous, ..skill })
    }
}

impl Skill {
    pub fn answers_to(&self, name: &str) -> bool {
        self.names().any(|own| same_name(own, name))
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter().chain(&self.alias)
    }
}

fn parse(name: &str, folder: &Path, source: &str) -> Result<Skill> {
    let source = text_file::with_plain_lines(source).trim().to_owned();
    let fenced = source.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    ensure!(fenced.is_some() || !source.starts_with("---"), "the front matter of its file lacks the closing ---");
    let (front, body) =
        fenced.map_or(("", source.as_str()), |(front, body)| (front, body.trim_start_matches('-').trim()));
    // Real front matter is often not YAML, and is then still a key on each line.
    let by_line = || {
        front
            .lines()
            .filter_map(|line| line.split_once(':'))
            .map(|(key, value)| (key.into(), value.trim().trim_matches(['"', '\'']).into()))
    };
    let fields: Map<String, Value> = serde_saphyr::from_str(front).unwrap_or_else(|_| by_line().collect());
    let fields: Map<_, _> = fields::in_lower_case(fields).collect();
    let field = |name: &str| {
        let value = fields.get(name)?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    };
    let first_line = || body.lines().next().unwrap_or_default().trim_start_matches('#').to_owned();
    let always = field("always").unwrap_or_default().to_lowercase();
    let always = match always.split('#').next().unwrap_or_default().trim() {
        "true" | "yes" | "on" | "1" => true,
        "false" | "no" | "off" | "0" | "" => false,
        other => anyhow::bail!("its `always` is `{other}`, and must be true or false"),
    };
    let names = field("arguments").unwrap_or_default();
    let names = names.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|name| !name.is_empty());
    // `[file]` is a list in YAML, and is meant as text.
    let hint = field("argument-hint").map(|hint| text::excerpt(&hint.replace('"', ""), 100));
    Ok(Skill {
        name: name.to_owned(),
        alias: field("name"),
        argument_hint: hint.filter(|hint| !["", "null"].contains(&hint.as_str())),
        argument_names: names.map(str::to_owned).collect(),
        is_hidden: field("user-invocable").is_some_and(|it| it == "false"),
        folder: folder.to_owned(),
        description: text::excerpt(&field("description").filter(|it| !it.is_empty()).unwrap_or_else(first_line), 250),
        body: body.to_owned(),
        always,
        grants_tools: front.contains("allowed-tools"),
        ..Skill::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for source in ["---\nalways: ture\n---\nBody", "---\nalways: true\nBody"] {
            assert!(parse("name", Path::new(""), source).is_err(), "{source}");
        }
    }

    #[test]
    fn skills_load_as_people_really_write_them() {
        for (source, description, always) in [
            ("---\ndescription: Plain\nalways: true\n---\nBody", "Plain", true),
            ("\u{feff}\r\n---\r\nDescription: 'Plain'\r\nAlways: \"True\"\r\n---  \r\n\r\nBody\r\n", "Plain", true),
            ("---\ndescription: >\n  Two\n  lines\n---\nBody", "Two lines", false),
            ("---\ndescription: Use when: asked\nalways: true\n---\nBody", "Use when: asked", true),
            ("---\nname: [open\ndescription: \"Unclosed\n---\nBody", "Unclosed", false),
            ("---\n---\nBody", "Body", false),
            ("---\rdescription: Use: when\ralways: true # note\r---\rBody", "Use: when", true),
            ("Body", "Body", false),
        ] {
            let skill = parse("name", Path::new(""), source).unwrap();
            assert_eq!(
                (skill.description.as_str(), skill.always, skill.body.as_str()),
                (description, always, "Body"),
                "{source}"
            );
        }
    }
}
