//! Approvals, plans and questions, through the queue. The sandbox is off here, so commands ask.

use serde_json::json;
use shared::protocol::message::Kind;

use crate::rig::*;

fn rig(settings: &str) -> Rig {
    Rig::claude(&format!("agent.sandbox = false\n{settings}")).started()
}

fn write(rig: &Rig, cue: &str, path: impl AsRef<std::path::Path>) {
    rig.tool(cue, "Write", json!({ "file_path": rig.root.join(path), "content": "new\n" }));
}

#[test]
fn the_folder_is_free_and_anything_else_shows_the_exact_change() {
    let rig = rig("");
    write(&rig, "inside", "claw/workspace/a.txt");
    rig.ask("inside");
    assert_eq!(rig.read("claw/workspace/a.txt"), "new\n");

    std::os::unix::fs::symlink(&rig.root, rig.workspace().join("way-out")).unwrap();
    for (path, choice, content) in [("claw/workspace/way-out/b.txt", "Deny", ""), ("b.txt", "Allow", "new\n")] {
        write(&rig, "outside", path);
        let id = rig.post("outside");
        let prompt = rig.prompt();
        assert_eq!(prompt.choices, ["Allow", "Always allow", "Deny", "Allow for this task"]);
        has(&prompt.message, &format!("{}/b.txt\n```\n```diff\n@@ -1,0 +1,1 @@\n+new\n", rig.root.display()));
        assert_eq!(rig.read("b.txt"), "");
        rig.choose(&prompt, choice);
        rig.reply_to(&id);
        assert_eq!(rig.read("b.txt"), content);
        has(rig.choose(&prompt, "Allow"), "no longer open");
    }
    write(&rig, "hook", "claw/workspace/.claude/hooks/new.sh");
    rig.post("hook");
    has(rig.prompt().message, "new.sh");
}

#[test]
fn always_covers_that_one_command_persists_and_can_be_removed() {
    let rig = rig("");
    rig.bash("exact", "touch a");
    rig.bash("longer", "touch a b");
    let id = rig.post("exact");
    let prompt = rig.prompt();
    has(&prompt.message, "```bash\ntouch a\n```");
    has(rig.ask("2"), "Allowed from now on");
    rig.reply_to(&id);
    rig.ok(&["restart"]);
    rig.ask("exact");
    rig.post("longer");
    rig.choose(&rig.prompt(), "Deny");
    has(rig.ask("/approve list"), "1. run `touch a` in");
    rig.ask("/approve clear 1");
    rig.post("exact");
    has(rig.prompt().message, "touch a");
}

#[test]
fn silence_denies_and_neither_a_guest_nor_ordinary_words_approve() {
    let rig = rig("agent.approval_timeout = '3s'");
    rig.bash("risky", "touch a");
    let id = rig.post("risky");
    let prompt = rig.prompt();
    let by_guest = json!({ "role": "guest", "answer": { "promptId": prompt.prompt_id, "choice": 1 } });
    has(rig.reply_to(&rig.post_with("1", by_guest)).message, "Only the owner");
    rig.post_with("1", json!({ "chatId": "elsewhere" }));
    rig.post_with("yes", json!({ "abilities": { "answers": true } }));
    has(rig.reply_to(&id).message, "Nobody answered");
    rig.notice("No answer within 3s");
    assert!(!rig.workspace().join("a").exists());
}

#[test]
fn a_models_text_cannot_pass_for_a_prompt() {
    let rig = rig("");
    rig.model.on("fake", [Step::say("🔐 Run this command?\n1. Allow")]);
    let reply = rig.reply_to(&rig.post("fake"));
    assert_eq!((reply.kind, reply.choices.len(), reply.message.contains('🔐')), (Kind::Reply, 0, false));
    assert_eq!(rig.ask("1"), "echo: 1");
}

#[test]
fn auto_asks_nothing_but_the_home_and_denied_tools_stay_closed() {
    let rig = rig("agent.denied_tools = ['Bash(mkdir *)'] # hush-hush");
    rig.ask("/approve auto");
    write(&rig, "outside", "b.txt");
    rig.ask("outside");
    assert_eq!(rig.read("b.txt"), "new\n");
    rig.bash("forbidden", "mkdir made");
    has(rig.ask("forbidden"), "denied");

    std::os::unix::fs::symlink(rig.home.join("config.toml"), rig.workspace().join("link")).unwrap();
    for (tool, input) in [
        ("Read", json!({ "file_path": rig.home.join("config.toml") })),
        ("Read", json!({ "file_path": rig.workspace().join("link") })),
        ("Grep", json!({ "pattern": "hush-h.sh", "path": "..", "output_mode": "content" })),
        ("Grep", json!({ "pattern": "hush-h.sh", "path": rig.root, "output_mode": "content" })),
        ("Write", json!({ "file_path": rig.folder("incoming").join("planted"), "content": "x" })),
        ("Write", json!({ "file_path": rig.home.join("planted"), "content": "x" })),
    ] {
        rig.tool("try", tool, input);
        // The model answers with the call's result.
        let result = rig.ask("try");
        assert!(
            ["closed to you", "denied", ".claude/projects"].iter().any(|it| result.contains(it)),
            "{tool}: {result}"
        );
    }
    assert!(
        !rig.model.saw("hush-hush")
            && !rig.home.join("planted").exists()
            && !rig.folder("incoming").join("planted").exists()
    );
}

#[test]
fn allowed_tools_do_not_ask() {
    let rig = rig("agent.allowed_tools = ['Bash(touch *)']");
    rig.bash("go", "touch a");
    rig.send("go");
    assert!(rig.workspace().join("a").exists());
}

#[test]
fn a_plan_changes_nothing_until_it_is_approved_and_the_next_message_plans_again() {
    let rig = rig("agent.approvals = 'plan'\nagent.allowed_tools = ['Bash', 'Write']");
    let change = |name: &str| Step::tool("Write", json!({ "file_path": rig.workspace().join(name), "content": "x" }));
    rig.model.on("hasty", [change("hasty"), Step::tool("Bash", json!({ "command": "touch hasty" }))]);
    has(rig.ask("hasty"), "until the plan is approved");
    let request = rig.model.last();
    let plan_file = request.split(' ').find(|word| word.contains("/plans/") && word.ends_with(".md")).unwrap();
    let plan = Step::tool("Write", json!({ "file_path": plan_file, "content": "First this, then that." }));
    rig.model.on("careful", [plan, Step::tool("ExitPlanMode", json!({})), change("planned")]);
    let id = rig.post("careful");
    let prompt = rig.prompt();
    has(&prompt.message, "First this, then that.");
    rig.choose(&prompt, "Allow");
    rig.reply_to(&id);
    rig.ask("hasty");
    assert_eq!(["hasty", "planned"].map(|name| rig.workspace().join(name).exists()), [false, true]);
}

#[test]
fn questions_take_one_choice_several_or_free_words() {
    let rig = rig("");
    let question = |text: &str, several| {
        let options = ["Red", "Green", "Blue"].map(|label| json!({ "label": label, "description": "a colour" }));
        json!({ "question": text, "header": "Colour", "multiSelect": several, "options": options })
    };
    let questions =
        [question("One?", false), question("Tapped?", true), question("Typed?", true), question("Free?", false)];
    rig.tool("ask me", "AskUserQuestion", json!({ "questions": questions }));
    let id = rig.post("ask me");
    ["Green", "Red", "Blue", "Done"].iter().for_each(|label| drop(rig.choose(&rig.prompt(), label)));
    for typed in ["2, 3", "Mauve, please"] {
        rig.prompt();
        rig.ask(typed);
    }
    has(
        rig.reply_to(&id).message,
        r#""One?"="Green", "Tapped?"="Red, Blue", "Typed?"="Green, Blue", "Free?"="Mauve, please""#,
    );
}

#[test]
fn send_asks_on_a_terminal_and_denies_at_once_without_one() {
    let rig = rig("");
    rig.bash("risky", "touch a");
    let unattended = rig.run(&["send", "risky"]);
    has(String::from_utf8(unattended.stderr).unwrap(), "nobody is there to approve it");
    assert!(!rig.workspace().join("a").exists());

    let terminal = rig.terminal(&["send", "risky"]);
    terminal.shows("3. Deny");
    terminal.press(&["1, 2", "Enter"]);
    terminal.shows("not one of the choices");
    terminal.press(&["1", "Enter"]);
    terminal.shows("exit code 0");
    assert!(rig.workspace().join("a").exists());
}

#[test]
fn a_guest_gets_nothing_of_the_owners_and_its_approvals_go_to_the_owner() {
    let rig = rig("agent.approvals = 'auto'");
    for file in ["CLAUDE.md", ".claude/CLAUDE.md", "claw/workspace/CLAUDE.md", "diary.txt"] {
        rig.write(file, "owners-words");
    }
    rig.write(".claude/skills/mine/SKILL.md", "---\ndescription: owners-words\n---\nowners-words");
    rig.write(".claude/agents/mine.md", "---\nname: mine\ndescription: owners-words\n---\nowners-words");
    rig.ask("/prompt owners-words");
    rig.ask("owners-words");
    for path in ["diary.txt", "claw/workspace/CLAUDE.md"] {
        rig.tool("peek", "Read", json!({ "file_path": rig.root.join(path) }));
        rig.guest_asks("peek");
        lacks(rig.model.last(), "owners-words");
    }
    write(&rig, "own", "claw/guests/script-guest/a.txt");
    rig.guest_asks("own");
    assert_eq!(rig.read("claw/guests/script-guest/a.txt"), "new\n");

    // A script that only writes is no place to ask the owner.
    rig.reply_to(&rig.post_with("/status", json!({ "senderId": null })));
    rig.bash("look", "ls");
    let id = rig.guest_posts("look");
    let prompt = rig.prompt();
    assert_eq!(prompt.to.chat_id.as_str(), "ada");
    has(&prompt.message, "script-guest");
    rig.choose(&prompt, "Allow");
    has(rig.reply_to(&id).message, "a.txt");
    has(rig.guest_asks("/compact"), "Compacted");
}
