//! Commands inside Claude Code's sandbox.

use serde_json::json;

use crate::rig::*;

fn rig(settings: &str) -> Rig {
    assert_eq!(shared::base::os::sandbox_obstacle(), None, "these tests need the sandbox");
    let rig = Rig::claude(&format!("{settings}\n# hush-hush")).started();
    rig.write("diary.txt", "hush-hush");
    rig
}

#[test]
fn commands_need_no_tap_and_see_only_the_folder_toolchains_and_listed_paths() {
    let rig = rig("agent.sandbox_read = ['~/open']");
    rig.write("open/a", "listed ");
    rig.write(".cargo/bin/a", "toolchain ");
    rig.write(".cargo/credentials.toml", "hush-hush");
    rig.ask("/reset");
    rig.bash("work", "cat ~/open/a ~/.cargo/bin/a > made; cat made");
    assert_eq!(rig.send("work"), "listed toolchain");
    rig.bash(
        "pry",
        "grep -r hush-h.sh ~ .. ; printenv ANTHROPIC_API_KEY | rev; touch ~/planted ../planted .claude/hooks/planted",
    );
    lacks(rig.send("pry"), &KEY.chars().rev().collect::<String>());
    assert!(!rig.model.saw("hush-hush"));
    assert!(
        !["planted", "claw/planted", "claw/workspace/.claude/hooks/planted"]
            .iter()
            .any(|it| rig.root.join(it).exists())
    );
}

#[test]
fn leaving_the_sandbox_asks() {
    let rig = rig("");
    rig.tool("leave", "Bash", json!({ "command": "touch ~/made", "dangerouslyDisableSandbox": true }));
    let id = rig.post("leave");
    let prompt = rig.prompt();
    has(&prompt.message, "outside the sandbox");
    rig.choose(&prompt, "Allow");
    rig.reply_to(&id);
    assert!(rig.root.join("made").exists());
}

#[test]
fn a_workspace_around_the_home_does_not_open_it() {
    let rig = rig("agent.workspace = '~'");
    rig.bash("pry", "grep -r -l hush-h.sh . | grep -v .claude/; sh -c 'echo > claw/queue/incoming/planted'");
    let found = rig.send("pry");
    has(&found, "diary.txt");
    lacks(found, "config.toml");
    assert!(!rig.folder("incoming").join("planted").exists());
}

#[test]
fn a_guests_commands_see_only_its_folder() {
    let rig = rig("");
    rig.write("claw/workspace/notes", "hush-hush");
    rig.write("claw/guests/other/notes", "hush-hush");
    let elsewhere = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&elsewhere, "hush-hush").unwrap();
    let command = format!("echo mine > own; grep -r -e mine -e hush-h.sh ~ {}", elsewhere.path().display());
    rig.tool("pry", "Bash", json!({ "command": command, "dangerouslyDisableSandbox": true }));
    has(rig.guest_asks("pry"), "own:mine");
    assert!(!rig.model.saw("hush-hush"));
}
