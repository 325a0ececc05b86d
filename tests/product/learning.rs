//! Approvals that learn: wide rules, a whole task, and words instead of a choice.

use serde_json::json;

use crate::rig::*;

fn outside(command: &str) -> Step {
    Agent::Claude.run(command)
}

#[test]
fn a_wide_rule_frees_its_command_but_no_chain_and_no_interpreter_gets_one() {
    let rig = Rig::claude("").started();
    rig.write("claw/workspace/Makefile", "test:\n\t@echo ran$(V) >> ~/made\n");
    rig.model.on("first", [outside("make test V=1")]);
    let id = rig.post("first");
    let prompt = rig.prompt();
    assert_eq!(prompt.choices, ["Allow", "Always allow", "Deny", "Always: make test *", "Allow for this task"]);
    rig.choose(&prompt, "Always: ");
    rig.reply_to(&id);
    rig.model.on("second", [outside("make test V=2 2>&1 | tail -3")]);
    rig.ask("second");
    assert_eq!(rig.read("made"), "ran1\nran2\n");

    for command in ["make test && touch ~/more", "python3 -m this"] {
        rig.model.on("more", [outside(command)]);
        let (id, prompt) = (rig.post("more"), rig.prompt());
        lacks(prompt.choices.join("|"), "python");
        rig.choose(&prompt, "Deny");
        rig.reply_to(&id);
    }
    has(rig.ask("/approve add Bash(touch:*)"), "`touch *`");
    rig.model.on("more", [outside("make test && touch ~/more")]);
    rig.ask("more");
    assert!(rig.root.join("more").exists());
    has(rig.ask("/approve clear bash"), "make test *");
    has(rig.ask("/approve list"), "You have no");
    has(rig.refusal("/approve add Bsh(ls)"), "do not know the tool");
}

#[test]
fn allowing_a_task_lasts_for_that_turn_alone() {
    let rig = Rig::claude("").started();
    rig.model.on("task", [outside("touch ~/a"), Agent::Claude.write(&rig.root.join("b"), "b"), Step::say("done")]);
    let id = rig.post("task");
    rig.choose(&rig.prompt(), "for this task");
    assert_eq!((rig.reply_to(&id).message.as_str(), rig.read("b").as_str()), ("done", "b\n"));
    rig.post("task");
    has(rig.prompt().message, "touch ~/a");
}

#[test]
fn words_deny_and_reach_the_agent_at_once_unless_they_are_for_another_conversation() {
    let rig = Rig::claude("").started();
    rig.model.on("task", [outside("touch ~/a")]);
    let (id, _) = (rig.post("task"), rig.prompt());
    has(rig.ask("call it quince instead"), "Denied");
    has(rig.reply_to(&id).message, "call it quince instead");
    assert!(!rig.root.join("a").exists());

    let (id, _) = (rig.post("task"), rig.prompt());
    has(rig.ask("Y"), "Allowed");
    rig.reply_to(&id);
    assert!(rig.root.join("a").exists());

    let (_, prompt) = (rig.post("task"), rig.prompt());
    rig.ask("/new");
    let other = rig.post("something else");
    has(rig.ask("/queue"), "something else");
    let quoting = json!({ "answer": { "promptId": prompt.prompt_id } });
    has(rig.reply_to(&rig.post_with("not that", quoting)).message, "Denied");
    lacks(rig.reply_to(&other).message, "Denied");
}

#[test]
fn plan_holds_one_task_back_and_leaves_the_mode_alone() {
    let rig = Rig::claude("").started();
    let write = || Agent::Claude.write(&rig.workspace().join("a"), "a");
    rig.model.on("hasty", [write()]);
    has(rig.ask("/plan be hasty"), "until the plan is approved");
    let request = rig.model.last();
    let file = request.split(' ').find(|word| word.contains("/plans/") && word.ends_with(".md")).unwrap();
    let plan = Agent::Claude.write(file.as_ref(), "Write a.");
    rig.model.on("shed", [plan, Step::tool("ExitPlanMode", json!({})), write(), Step::say("built")]);
    let id = rig.post("/plan build a shed");
    let prompt = rig.prompt();
    assert!(!rig.workspace().join("a").exists());
    rig.choose(&prompt, "Allow");
    assert_eq!(rig.reply_to(&id).message, "built");
    rig.model.on("more", [Agent::Claude.write(&rig.workspace().join("b"), "b")]);
    rig.ask("more");
    assert_eq!(rig.read("claw/workspace/a") + &rig.read("claw/workspace/b"), "a\nb\n");
}
