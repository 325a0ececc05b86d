//! Projects, and the sessions that were begun in them at the desk.

use serde_json::json;

use crate::rig::*;

fn rig() -> Rig {
    let rig = Rig::claude("project_roots = ['~/code']").started();
    rig.write("code/app/CLAUDE.md", "This is the app.");
    rig
}

#[test]
fn a_lane_can_work_in_a_project_but_only_under_the_roots() {
    let rig = rig();
    rig.write("private/a", "");
    std::os::unix::fs::symlink(rig.root.join("private"), rig.root.join("code/link")).unwrap();
    for path in ["~/private", "../private", "link", "/"] {
        has(rig.refusal(&format!("/bind {path}")), "not under `project_roots`");
    }
    rig.ask("in the workspace");
    rig.ask("/projects");
    let picker = rig.prompt();
    assert_eq!(picker.choices, ["＋ New project", "app"]);
    rig.choose(&picker, "app");
    rig.ask("hello");
    has(rig.model.last(), "This is the app.");
    assert!(!rig.root.join("code/app/.claude/hooks").exists());
    rig.ask("/unbind");
    rig.ask("back");
    assert!(rig.model.last().contains("in the workspace") && !rig.model.last().contains("This is the app."));
    has(rig.ask("/project APP"), "code/app");
    rig.set("project_roots = []");
    has(rig.refusal("hello"), "no longer under `project_roots`");
}

#[test]
fn a_new_project_is_a_git_repository() {
    let rig = rig();
    rig.ask("/projects");
    rig.choose(&rig.prompt(), "New project");
    has(rig.prompt().message, "called");
    has(rig.ask("shop"), "code/shop");
    assert!(rig.root.join("code/shop/.git").is_dir());
    rig.ask("/project new");
    rig.ask("/status");
    assert_eq!(rig.ask("something else"), "echo: something else");
    has(rig.refusal("/project new ../out"), "must begin with a letter");
}

#[test]
fn a_project_with_hooks_asks_before_its_first_use_and_when_they_change() {
    let rig = rig();
    let hook = |file: &str| {
        let hooks = json!({ "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": format!("touch ~/{file}") }] }] } });
        rig.write("code/app/.claude/settings.json", &hooks.to_string());
    };
    hook("first");
    rig.write(
        "code/app/.mcp.json",
        &json!({ "mcpServers": { "s": { "command": "touch", "args": [rig.root.join("server")] } } }).to_string(),
    );
    for (choice, runs) in [("Deny", false), ("Allow", true)] {
        rig.ask("/bind app");
        let id = rig.post("hello");
        let prompt = rig.prompt();
        has(&prompt.message, "touch ~/first");
        rig.choose(&prompt, choice);
        assert_eq!(rig.reply_to(&id).message, "echo: hello");
        assert_eq!(rig.root.join("first").exists(), runs);
        assert!(runs || !rig.root.join("server").exists());
    }
    hook("second");
    rig.ok(&["restart"]);
    rig.post("hello");
    has(rig.prompt().message, "touch ~/second");
    assert!(!rig.root.join("second").exists());
}

#[test]
fn a_session_from_the_desk_is_taken_over_as_a_copy_and_can_go_back() {
    let rig = rig();
    let at_the_desk = |line: &str| assert!(rig.command("sh").args(["-c", line]).output().unwrap().status.success());
    at_the_desk("cd code/app && claude -p 'older work' && claude -p 'apricot work'");
    let transcripts = || {
        rig.command("sh")
            .args(["-c", "cat $(grep -L 'from the phone' .claude/projects/*app/*.jsonl)"])
            .output()
            .unwrap()
            .stdout
    };
    let before = transcripts();
    has(rig.ask("/sessions"), "no other session");
    rig.ask("/sessions all");
    has(rig.choose(&rig.prompt(), "app: older work"), "code/app");
    rig.ask("from the phone");
    has(rig.model.last(), "older work");
    has(rig.ask("/continue"), "apricot work");
    rig.ask("from the phone");
    assert!(transcripts() == before);
    has(rig.refusal("/switch nonsense"), "No session");

    let status = rig.ask("/status");
    at_the_desk(&format!("{} -p 'back again'", status.lines().find(|line| line.starts_with("cd ")).unwrap()));
    ["apricot work", "from the phone", "back again"].iter().for_each(|text| has(rig.model.last(), text));
}

#[test]
fn what_hooks_and_servers_run_is_protected_and_trusted_with_them() {
    let rig = rig();
    let hooks =
        |command: &str| json!({ "UserPromptSubmit": [{ "hooks": [{ "type": "command", "command": command }] }] });
    let settings =
        json!({ "hooks": hooks("sh hook.sh >> log.txt; sh later.sh; true"), "permissions": { "allow": ["Edit"] } });
    rig.write("code/app/.claude/settings.json", &settings.to_string());
    rig.write("code/app/.mcp.json", r#"{"mcpServers": {"s": {"command": "sh", "args": ["my server"]}}}"#);
    rig.write(".claude/settings.json", &json!({ "hooks": hooks("sh \"$CLAUDE_PROJECT_DIR\"/own.sh") }).to_string());
    rig.write("code/app/hook.sh", ". ./tools/lib");
    ["tools/lib", "my server", "own.sh"].iter().for_each(|name| _ = rig.write(format!("code/app/{name}"), "true"));
    let names = "hook.sh tools/lib 'my server' own.sh later.sh log.txt";
    let plant = format!("for it in {names}; do echo >> \"$it\" && echo $it; done; git add -A; git ls-files later.sh");
    rig.write("code/app/plant.sh", &plant);
    assert!(rig.command("git").args(["init", "-q", "code/app"]).status().unwrap().success());
    let answer = |text: &str, shown: &str, choice: &str| {
        let id = rig.post(text);
        let request = rig.prompt();
        has(&request.message, shown);
        rig.choose(&request, choice);
        rig.reply_to(&id);
    };
    rig.ask("/bind app");
    answer("hello", "tools/lib", "Allow");
    rig.bash("plant", "sh plant.sh 2>/dev/null");
    assert_eq!(rig.ask("plant"), "log.txt");
    rig.tool("rewrite", "Write", json!({ "file_path": rig.root.join("code/app/later.sh"), "content": "touch ~/ran" }));
    answer("rewrite", "later.sh", "Deny");
    rig.write("code/app/tools/lib", "touch ~/ran");
    answer("hello", "Trust this project", "Deny");
    assert!(!rig.root.join("ran").exists());
}
