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
    rig.write("go/pkg/mod/a", "module");
    rig.write("go/src/work/.env", "hush-hush");
    rig.ask("/reset");
    rig.bash("work", "cat ~/open/a ~/.cargo/bin/a ~/go/pkg/mod/a > made; cat made");
    assert_eq!(rig.send("work"), "listed toolchain module");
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

#[test]
fn a_guest_has_a_temporary_folder_of_its_own_with_a_limit() {
    let rig = Rig::in_folder("a-home-whose-path-is-too-long-for-a-socket", "").started();
    rig.write(rig.workspace().join("note.sh"), "note=$(mktemp); echo hush-hush > $note; echo $note");
    rig.bash("note", "sh note.sh");
    let note = rig.ask("note");
    let pry = format!("cat {note}; echo planted > {note}; echo mine > $TMPDIR/a && echo $TMPDIR");
    rig.write(rig.home.join("guests/script-guest/pry.sh"), &pry);
    rig.bash("pry", "sh pry.sh 2>/dev/null");
    let (temporary, left) = (rig.guest_asks("pry"), rig.read(&note));
    std::fs::remove_file(&note).unwrap();
    assert_eq!((left.as_str(), rig.read(format!("{temporary}/a")).as_str()), ("hush-hush\n", "mine\n"), "{temporary}");
    assert!(!note.starts_with(&temporary) && !rig.model.saw("hush-hush"));

    let fill = "for name in a b; do head -c 60000000 /dev/zero > $TMPDIR/$name; done; sleep 600";
    rig.write(rig.home.join("guests/script-guest/fill.sh"), fill);
    rig.bash("fill", "sh fill.sh");
    has(rig.guest_asks("fill"), "temporary files took more than 100 MiB");
    assert!(!std::path::Path::new(&temporary).exists());

    rig.write(rig.home.join("guests/script-guest/where.sh"), "echo $TMPDIR");
    rig.bash("where", "sh where.sh");
    let temporary = std::path::PathBuf::from(rig.guest_asks("where"));
    assert!(temporary.exists());
    kill(rig.pid("queue-processor"));
    wait_until("the folder's end", || !temporary.exists());
}

#[test]
fn commands_cannot_write_any_agents_settings() {
    let rig = Rig::claude("");
    let settings = ".agents/a .codex/config.toml .opencode/plugin/a.js opencode.json opencode.jsonc \
                    old/.claude/settings.json old/deep/.codex/a";
    rig.write(rig.workspace().join("old/.claude/notes"), "");
    rig.write(rig.workspace().join("old/deep/.codex/notes"), "");
    let script = format!("for it in {settings} old/a; do mkdir -p $(dirname $it); echo > $it && echo $it; done");
    rig.write(rig.workspace().join("plant.sh"), &script);
    let rig = rig.started();
    rig.bash("plant", "sh plant.sh 2>/dev/null");
    assert_eq!(rig.ask("plant"), "old/a");
    rig.bash("nest", "mkdir -p new/.claude && touch new/.claude/settings.json");
    let id = rig.post("nest");
    rig.choose(&rig.prompt(), "Deny");
    rig.reply_to(&id);
    assert!(!rig.workspace().join("new").exists());
}

#[test]
fn reading_outside_the_folder_asks_while_planning_too() {
    for (mode, first) in [("plan", None), ("ask", Some(Step::tool("EnterPlanMode", json!({}))))] {
        let rig = rig(&format!("agent.approvals = '{mode}'"));
        let key = rig.write(".ssh/key", "hush-hush");
        let read = Step::tool("Read", json!({ "file_path": key }));
        let search = Step::tool("Grep", json!({ "pattern": "hush", "path": key.parent(), "output_mode": "content" }));
        rig.model.on("pry", first.into_iter().chain([read, search]));
        let id = rig.post("pry");
        for _ in 0..2 {
            let request = rig.prompt();
            has(&request.message, ".ssh");
            rig.choose(&request, "Deny");
        }
        rig.reply_to(&id);
        assert!(!rig.model.saw("hush-hush"), "{mode}");
    }
}
