//! Seeing and taking back what a turn changed.

use crate::rig::*;

#[test]
fn a_turns_changes_are_shown_undone_and_redone_from_the_chat_and_git_stays_as_it_was() {
    let rig = Rig::claude("project_roots = ['~/code']").with_telegram().started();
    let shed = rig.write("code/shed/a.txt", "one\ntwo\n").with_file_name("");
    let git = |script: &str| {
        let script = format!("git() {{ command git -c user.name=Test -c user.email=t@example.org \"$@\"; }}; {script}");
        let done = rig.command("sh").args(["-ec", &script]).current_dir(&shed).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    };
    git(
        "git init -q; echo '*.log' >.gitignore; git add -A; git commit -qm first; echo s >s; git stash -uq; echo staged >staged; git add staged; echo mine >>a.txt",
    );
    let state = || git("git status --porcelain; git stash list; git diff HEAD; git branch");
    let before = state();
    rig.ask("/project shed");
    let command = Step::tool("Bash", serde_json::json!({ "command": "sed -i s/one/1/ a.txt; echo x >run.log" }));
    rig.model.on("edit", [command, Agent::Claude.write(&shed.join("b.txt"), "new"), Step::say("edited")]);
    rig.telegram.say(OWNER, "edit");
    let shows = |text: &str| wait_until(text, || rig.telegram.text(OWNER).contains(text));
    shows("2 files +2 −1");
    rig.telegram.tap(OWNER, OWNER, "Diff");
    shows("-one\n+1\n");
    rig.telegram.tap(OWNER, OWNER, "Undo");
    shows("Undid the changes to a.txt, b.txt");
    assert_eq!(state(), before);
    rig.ask("hello");
    has(rig.model.last(), "The user ran /undo");

    rig.ask("/redo");
    rig.write("code/shed/b.txt", "by hand\n");
    has(rig.ask("/undo"), "later edit to `b.txt`");
    assert_eq!(rig.read("code/shed/a.txt"), "1\ntwo\nmine\n");
    rig.ask("/new");
    rig.ask("/delete #2");
    wait_until("no snapshots", || rig.home.join("state/snapshots").read_dir().unwrap().count() == 0);
}

#[test]
fn undo_goes_back_turn_by_turn_with_every_provider_and_a_turn_without_tools_takes_no_snapshot() {
    for agent in [Agent::Claude, Agent::OpenCode, Agent::Codex] {
        let rig = Rig::with_agents(agent, "agent.approvals = 'auto'").started();
        rig.ask("hello");
        assert!(!rig.home.join("state/snapshots").exists(), "{agent:?}");
        rig.model.on("first", [agent.write(&rig.workspace().join("a"), "1")]);
        rig.model.on("second", [agent.run("seq 2000 >a")]);
        for (cue, expected) in [("first", "1 file +1 −0"), ("second", "1 file +1999 −0")] {
            has(rig.reply_to(&rig.post(cue)).footer.unwrap(), expected);
        }
        has(rig.read(&rig.reply_to(&rig.post("/diff")).files[0]), "+2000\n");
        rig.ask("/undo");
        assert_eq!(rig.read("claw/workspace/a"), "1\n", "{agent:?}");
        rig.ask("/undo");
        assert!(!rig.workspace().join("a").exists());
        has(rig.refusal("/undo"), "left to undo");
    }
}

#[test]
fn a_command_profile_tells_of_no_tools_and_is_undone_all_the_same() {
    let rig = Rig::parrot("");
    rig.program("parrot", "#!/bin/sh\ncat >\"$TINYCLAW_PROJECT/said\"; echo done\n");
    let rig = rig.started();
    has(rig.reply_to(&rig.post("hello")).footer.unwrap(), "1 file +1 −0");
    rig.ask("/undo");
    assert!(!rig.workspace().join("said").exists());
}
