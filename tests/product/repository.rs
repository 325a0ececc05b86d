//! Rules of the repository that a test can keep.

use std::fs;
use std::path::{Path, PathBuf};

use shared::protocol::commands::TABLE;
use shared::protocol::message::Role;

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let all = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

pub fn product() -> impl Iterator<Item = (PathBuf, String)> {
    ["bins", "shared/src"]
        .into_iter()
        .flat_map(|it| sources(it.as_ref()))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

#[test]
fn no_file_swells() {
    for (path, source) in product() {
        assert!(source.lines().count() < 800, "{} has grown past one job", path.display());
    }
}

#[test]
fn each_outside_format_is_known_in_one_place() {
    for (word, home) in [
        ("teloxide_core::", "bins/telegram-client"),
        ("twilight_gateway::", "bins/discord-client"),
        ("whatsapp_rust::", "bins/whatsapp-client"),
        ("control_request", "agent/claude"),
        ("agent_client_protocol", "agent/acp"),
        ("\"tmux\"", "bins/tinyclaw"),
    ] {
        for (path, source) in product() {
            assert!(!source.contains(word) || path.to_string_lossy().contains(home), "{} knows {word}", path.display());
        }
    }
}

#[test]
fn the_docs_have_the_table_of_commands() {
    let rows = TABLE.iter().map(|spec| {
        let aliases: String = spec.names[1..].iter().map(|name| format!(", `/{name}`")).collect();
        let who = if spec.needs == Role::Guest { "anyone" } else { "owner" };
        format!("| `{}`{aliases} | {who} | {} |\n", spec.usage().replace('|', "\\|"), spec.about)
    });
    let table: String = rows.collect();
    assert!(
        include_str!("../../docs/commands.md").contains(&table),
        "docs/commands.md should have these rows:\n{table}"
    );
}

#[test]
fn the_docs_explain_every_setting() {
    let keys = shared::config::settings::TEMPLATE.lines().filter_map(|line| line.strip_prefix('#')?.split_once(" = "));
    for (key, _) in keys {
        assert!(
            concat!(include_str!("../../docs/configuration.md"), include_str!("../../docs/models.md"))
                .contains(&format!("`{key}`")),
            "docs/configuration.md lacks `{key}`"
        );
    }
}
