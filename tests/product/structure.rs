//! Who may know whom. `docs/architecture.md` gives the same rules in words.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex_lite::Regex;
use shared::config::channels;
use shared::config::providers::Provider;

use crate::repository::product;

/// Each module imports only from those after it.
const ORDERS: [(&str, &str); 2] = [
    ("shared/src", "fuzz admin channel service store config protocol base"),
    (
        "bins/queue-processor",
        "dispatch commands tools moves view routing intake prepare lanes prompts approvals limits snapshots store agent worker_id",
    ),
];

/// Every source file by its path in the repository, without its comments and unit tests.
fn code() -> impl Iterator<Item = (String, String)> {
    product().map(|(path, source)| {
        let lines = source.split("#[cfg(test)]\nmod ").next().unwrap().lines();
        let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        (path.strip_prefix(env!("CARGO_MANIFEST_DIR")).unwrap().display().to_string(), code.join("\n"))
    })
}

/// For each top-level module of the crate in `root`, the others that it names.
fn imports(root: &str) -> BTreeMap<String, BTreeSet<String>> {
    let mut named = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, code) in code() {
        let Ok(within) = Path::new(&path).strip_prefix(root) else { continue };
        let module = within.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs").to_owned();
        let is_top = within.iter().count() == 1 || (within.iter().count() == 2 && within.ends_with("mod.rs"));
        let paths = Regex::new(&format!(r"\b(?:crate{})::(\w+|\{{[^;]*)", if is_top { "|super" } else { "" })).unwrap();
        let words = paths.captures_iter(&code).flat_map(|found| {
            found[1]
                .split(',')
                .map(|path| path.trim_matches(['{', '}', ' ', '\n']).split(':').next().unwrap().to_owned())
                .collect::<Vec<_>>()
        });
        named.entry(module).or_default().extend(words);
    }
    named.retain(|module, _| !["main", "lib"].contains(&module.as_str()));
    let modules: Vec<_> = named.keys().cloned().collect();
    for (module, others) in &mut named {
        others.retain(|other| other != module && modules.contains(other));
    }
    named
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("bins").read_dir().unwrap();
    for root in programs.map(|it| format!("bins/{}", it.unwrap().file_name().display())).chain(["shared/src".into()]) {
        let mut left = imports(&root);
        assert!(!left.is_empty(), "{root} has no modules");
        while let Some((leaf, _)) = left.iter().find(|(_, others)| others.iter().all(|it| !left.contains_key(it))) {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "a circle is among these modules of {root}: {left:?}");
    }
}

#[test]
fn imports_point_one_way() {
    for (root, order) in ORDERS {
        let rank = |module: &str| order.split(' ').position(|it| it == module).expect(module);
        let all = imports(root);
        assert!(all.values().map(BTreeSet::len).sum::<usize>() > all.len(), "the imports of {root} were not found");
        for (module, others) in all {
            for other in others {
                assert!(rank(&module) < rank(&other), "in {root}, {module} imports {other}");
            }
        }
    }
}

fn files_with(words: &str, outside: &[&str]) -> Vec<String> {
    let pattern = Regex::new(words).unwrap();
    let all: Vec<_> = code().filter(|(_, code)| pattern.is_match(code)).map(|(path, _)| path).collect();
    assert!(!all.is_empty(), "nothing has {words}");
    all.into_iter().filter(|path| !outside.iter().any(|own| path.contains(own))).collect()
}

#[test]
fn a_channel_or_a_provider_is_named_in_at_most_three_files_beside_its_own() {
    for channel in channels::ALL {
        let own = [format!("bins/{}/", channel.program), format!("channels/{}.rs", channel.name)];
        let files = files_with(&format!("(?i){}", channel.name), &[&own[0], &own[1]]);
        assert!(files.len() <= 3, "{} is named in {files:?}", channel.name);
    }
    for provider in Provider::all() {
        let files =
            files_with(&format!(r"Provider::{provider:?}\b"), &["queue-processor/agent/", "config/providers.rs"]);
        assert!(files.len() <= 3, "{provider} is named in {files:?}");
    }
}

#[test]
fn only_the_store_changes_the_queue_and_the_receipts() {
    let mut files = files_with(r"\.queue\b|update_receipt|history\.admit\(", &["queue-processor/store/"]);
    files.retain(|path| path.starts_with("bins/queue-processor"));
    assert_eq!(files, [""; 0]);
}

#[test]
fn every_chat_client_has_its_descriptor_its_build_and_its_section() {
    let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("bins").read_dir().unwrap();
    let mut clients: Vec<_> =
        programs.map(|it| it.unwrap().file_name().display().to_string()).filter(|it| it.ends_with("-client")).collect();
    clients.retain(|client| !channels::ALL.iter().any(|channel| channel.program == client));
    assert_eq!(clients, [""; 0], "these are missing from `channels::ALL`");
    for channel in channels::ALL {
        let section = format!("[{}]", channel.name);
        assert!(
            include_str!("../../scripts/build.sh").contains(channel.program),
            "scripts/build.sh lacks {}",
            channel.program
        );
        assert!(shared::config::settings::TEMPLATE.contains(&section), "template.toml lacks {section}");
        assert!(
            include_str!("../../docs/configuration.md").contains(&section),
            "docs/configuration.md lacks {section}"
        );
    }
}
