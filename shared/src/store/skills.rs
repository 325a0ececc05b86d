//! Skills: folders with a `SKILL.md`. They are only ever read.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use crate::base::handle::open_resolved;
use crate::base::paths::{resolve, user_home};
use crate::base::{fields, text, text_file};

const MAX_BYTES: u64 = 256 << 10;

/// A folder that may hold a skill. Finding these reads no file, and two equal lists mean that nothing has changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub name: String,
    pub folder: PathBuf,
    changed_at: Option<SystemTime>,
    /// The one of the same name that is used instead.
    hidden_by: Option<PathBuf>,
    /// The project that it came with, and may not link out of.
    project: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    pub name: String,
    pub folder: PathBuf,
    pub description: String,
    pub body: String,
    pub always: bool,
    /// It names tools that may run unasked while it is in use.
    pub grants_tools: bool,
}

/// Looks in the user's home folder, and then in each of `places`. The first of a name counts, as in Claude Code.
pub fn find(places: &[&Path]) -> Vec<Found> {
    let (user_home, mut found) = (user_home(), Vec::<Found>::new());
    let shelves = [user_home.as_path()].into_iter().chain(places.iter().copied());
    for shelf in shelves.flat_map(|place| [".claude/skills", ".agents/skills"].map(|shelf| place.join(shelf))) {
        let mut folders: Vec<_> = shelf.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        folders.sort();
        for folder in folders.into_iter().filter(|folder| !folder.is_file()) {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let first = found
                .iter()
                .find(|other| same_name(&other.name, &name) && other.changed_at.is_some())
                .map(|it| it.folder.clone());
            // Installers link one skill into several of these places.
            if !name.starts_with('.') && first.as_ref().is_none_or(|first| resolve(first) != resolve(&folder)) {
                let changed_at = folder.join("SKILL.md").metadata().and_then(|file| file.modified()).ok();
                found.push(Found { name, folder, changed_at, hidden_by: first, project: None });
            }
        }
    }
    found
}

pub fn load_all(found: &[Found]) -> Vec<Skill> {
    found.iter().filter_map(|found| found.load().ok()).collect()
}

/// A command in Telegram's menu has neither capitals nor hyphens.
pub fn command_name(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_")
}

pub fn same_name(one: &str, other: &str) -> bool {
    command_name(one) == command_name(other)
}

impl Found {
    /// A skill's folder is open to the agent, and a cloned repository could bring a link to anywhere.
    pub fn kept_within(self, project: Option<&Path>) -> Self {
        Self { project: project.filter(|project| self.folder.starts_with(project)).map(Path::to_owned), ..self }
    }

    /// Where its `SKILL.md` really is.
    pub fn real_file(&self) -> Result<PathBuf> {
        if let Some(first) = &self.hidden_by {
            anyhow::bail!("{} has the same name, and comes first", first.display());
        }
        ensure!(self.changed_at.is_some(), "it has no file named SKILL.md, in capitals");
        let file = resolve(&self.folder.join("SKILL.md"));
        let stays_in = |project: &PathBuf| file.starts_with(project) && resolve(&self.folder).starts_with(project);
        ensure!(self.project.iter().all(stays_in), "it links out of its project");
        Ok(file)
    }

    pub fn load(&self) -> Result<Skill> {
        let file = open_resolved(&self.real_file()?).context("its SKILL.md cannot be opened")?;
        ensure!(
            file.metadata()?.len() <= MAX_BYTES,
            "its SKILL.md is larger than 256 KiB; move the detail into other files"
        );
        let source = std::io::read_to_string(file).context("its SKILL.md cannot be read as UTF-8 text")?;
        ensure!(!text_file::without_bom(&source).trim().is_empty(), "its SKILL.md is empty");
        parse(&self.name, &self.folder, &source)
    }
}

impl Skill {
    /// Its instructions, as the agent is given them.
    pub fn instructions(&self, arguments: &str) -> String {
        // The placeholders are Claude Code's. One pass, so that an argument is never taken for one.
        let words = shlex::split(arguments).unwrap_or_default();
        let numbered =
            words.iter().enumerate().rev().flat_map(|(index, word)| {
                [format!("ARGUMENTS[{index}]"), index.to_string()].map(|it| (it, word.clone()))
            });
        let named = [
            ("ARGUMENTS".to_owned(), arguments.to_owned()),
            ("{CLAUDE_SKILL_DIR}".into(), self.folder.display().to_string()),
        ];
        let placeholders: Vec<_> = numbered.chain(named).collect();
        let fill = |piece: &str| {
            let known = placeholders.iter().find_map(|(name, value)| Some((value, piece.strip_prefix(name)?)));
            known
                .filter(|(_, rest)| !rest.starts_with(|c: char| c.is_ascii_digit()))
                .map_or(format!("${piece}"), |(value, rest)| format!("{value}{rest}"))
        };
        let mut pieces = self.body.split('$');
        let body: String = pieces.next().map(str::to_owned).into_iter().chain(pieces.map(fill)).collect();
        format!("Follow the skill \"{}\", whose files are in {}:\n\n{body}", self.name, self.folder.display())
    }
}

fn parse(name: &str, folder: &Path, source: &str) -> Result<Skill> {
    let source = text_file::with_plain_lines(source).trim().to_owned();
    let fenced = source.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    ensure!(fenced.is_some() || !source.starts_with("---"), "the front matter of its SKILL.md lacks the closing ---");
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
    Ok(Skill {
        name: name.to_owned(),
        folder: folder.to_owned(),
        description: text::excerpt(&field("description").filter(|it| !it.is_empty()).unwrap_or_else(first_line), 250),
        body: body.to_owned(),
        always,
        grants_tools: front.contains("allowed-tools"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_fill_the_placeholders() {
        let skill =
            parse("name", Path::new("/s"), "${CLAUDE_SKILL_DIR}/x $0 $ARGUMENTS[1] ($ARGUMENTS) for $15").unwrap();
        assert!(skill.instructions("$1 'b c'").ends_with("/s/x $1 b c ($1 'b c') for $15"));
    }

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
