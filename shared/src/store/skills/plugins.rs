//! Claude Code's plugins: which of them are on, and where they keep their skills and commands.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::paths::resolve;
use crate::base::{claude_settings, text_file};

const LARGEST_FILE: u64 = 8 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Plugin {
    pub name: String,
    pub root: PathBuf,
    pub data: PathBuf,
}

impl Plugin {
    /// The usual folder of its `skills` or `commands`, and the paths that its manifest adds.
    pub(super) fn paths(&self, kind: &str) -> Vec<PathBuf> {
        let named = &manifest(&self.root)[kind];
        let named = named.as_array().into_iter().flatten().chain([named]).filter_map(Value::as_str);
        let paths = [kind].into_iter().chain(named).map(|path| resolve(&self.root.join(path)));
        paths.filter(|path| path.starts_with(&self.root)).collect()
    }
}

/// Those that are on for an agent that works in `folder`.
pub(super) fn enabled(folder: &Path) -> Vec<Plugin> {
    let store = claude_settings::folder().join("plugins");
    let Value::Object(installed) = read(&store.join("installed_plugins.json"))["plugins"].take() else {
        return Vec::new();
    };
    let of_folder = ["settings.local.json", "settings.json"].map(|name| read(&folder.join(".claude").join(name)));
    let settings: Vec<_> = of_folder.into_iter().chain([claude_settings::read()]).collect();
    let is_on = |id: &str| settings.iter().find_map(|it| it["enabledPlugins"][id].as_bool()) == Some(true);
    let marketplaces = read(&store.join("known_marketplaces.json"));
    let plugin = |(id, installs): (&String, &Value)| {
        let (name, marketplace) = id.rsplit_once('@')?;
        let applies = |it: &&Value| it["projectPath"].as_str().is_none_or(|project| folder.starts_with(project));
        let root = resolve(&root_of(installs.as_array()?.iter().find(applies)?, &marketplaces[marketplace])?);
        let name = manifest(&root)["name"].as_str().unwrap_or(name).to_owned();
        let data = store.join("data").join(id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-"));
        Some(Plugin { name, root, data })
    };
    installed.iter().filter(|(id, _)| is_on(id)).filter_map(plugin).collect()
}

/// Claude Code loads a plugin that lies in a local marketplace from there, and not from its copy.
fn root_of(install: &Value, marketplace: &Value) -> Option<PathBuf> {
    let local = marketplace["installLocation"].as_str().filter(|_| marketplace["source"]["source"] == "directory");
    match local.zip(install["entryDeclarations"]["relativeSource"].as_str()) {
        Some((marketplace, within)) => Some(Path::new(marketplace).join(within)),
        None => install["installPath"].as_str().map(PathBuf::from),
    }
}

fn manifest(root: &Path) -> Value {
    read(&root.join(".claude-plugin/plugin.json"))
}

/// An empty object for a file that holds none.
fn read(path: &Path) -> Value {
    let source = text_file::read(path, LARGEST_FILE).ok().flatten().unwrap_or_default();
    Value::Object(serde_json::from_str(text_file::without_bom(&source)).unwrap_or_default())
}
