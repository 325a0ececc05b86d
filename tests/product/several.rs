//! Several things at once: requests that block nobody, side questions, background tasks and switching projects.

use serde_json::json;
use shared::protocol::message::Kind;

use crate::rig::*;

fn paused(rig: &Rig, cue: &str) -> (String, Gate) {
    let gate = Gate::new();
    rig.model.on(cue, [Step::say(format!("finished {cue}")).paused(&gate)]);
    let id = rig.post(cue);
    wait_until("the paused turn", || gate.reached());
    (id, gate)
}

#[test]
fn a_request_frees_its_folder_follows_the_owner_and_takes_its_turn_again() {
    let rig = Rig::claude("").with_telegram().started();
    rig.model.on("risky", [Agent::Claude.run("touch ~/made"), Step::say("all made")]);
    let asker = rig.post_with("risky", json!({ "lane": "topic", "chatId": "topic" }));
    let first = rig.prompt();
    let gate = Gate::new();
    rig.model.on("morning", [Step::say("good morning").paused(&gate)]);
    rig.telegram.say(OWNER, "morning");
    wait_until("the copy", || gate.reached() && rig.telegram.buttons(OWNER).contains(&"Allow".into()));
    rig.telegram.tap(OWNER, OWNER, "Allow");
    wait_until("the answer", || rig.telegram.text(OWNER).contains("continue after your task"));
    wait_until("the first to close", || rig.outgoing().iter().any(|it| it.prompt_id == first.prompt_id));
    has(rig.choose(&first, "Deny"), "no longer open");
    assert!(!rig.root.join("made").exists());
    gate.open();
    assert_eq!(rig.reply_to(&asker).message, "all made");
    assert!(rig.root.join("made").exists());
}

#[test]
fn a_side_question_and_a_background_task_pass_the_running_turn() {
    let rig = Rig::claude("").started();
    rig.ask("remember the quince");
    let (long, gate) = paused(&rig, "long");
    rig.model.on("which fruit", [Step::say("a quince")]);
    assert_eq!(rig.ask("/btw which fruit"), "a quince");
    has(rig.model.last(), "remember the quince");

    rig.model.on("count the pips", [Step::say("seven pips")]);
    let result = rig.reply_to(&rig.post("/bg count the pips"));
    assert_eq!(
        (result.heading.as_deref(), result.message.as_str()),
        (Some("Background task: count the pips"), "seven pips")
    );
    has(rig.model.last(), "remember the quince");

    rig.model.on("hurried", [Step::say("at once")]);
    let waiting = rig.post("hurried");
    let queued = wait_for("a notice", || rig.outgoing().into_iter().find(|it| it.message.contains("Queued")));
    assert_eq!(
        queued.offers.iter().map(|it| it.label.as_str()).collect::<Vec<_>>(),
        ["Run alongside", "Steer", "Interrupt"]
    );
    rig.ask(&queued.offers[0].command);
    assert_eq!(rig.reply_to(&waiting).message, "at once");
    gate.open();
    assert_eq!(rig.reply_to(&long).heading, None);
    rig.ask("and now");
    has(rig.model.last(), "seven pips");
    lacks(rig.model.last(), "which fruit");
}

#[test]
fn after_a_switch_the_earlier_turn_and_its_server_go_on_and_jobs_stops_each() {
    let rig = Rig::claude("project_roots = ['~/code']").started();
    ["shed", "barn"].iter().for_each(|name| drop(rig.write(format!("code/{name}/a"), "")));
    rig.ask("/project shed");
    rig.tool(
        "serve",
        "Bash",
        json!({ "command": "sleep 7654", "description": "dev server", "run_in_background": true }),
    );
    rig.ask("serve");
    let (long, _gate) = paused(&rig, "long");
    rig.ask("/project barn");
    assert_eq!(rig.reply_to(&rig.post("hello")).heading.as_deref(), Some("barn"));
    assert!(rig.process("sleep 7654").is_some());

    rig.ask("/jobs");
    let jobs = rig.prompt();
    has(&jobs.message, "1. your task `long` in the project `shed`");
    has(&jobs.message, "2. `dev server`");
    rig.choose(&jobs, "Stop 2");
    wait_until("the server's end", || rig.process("sleep 7654").is_none());
    rig.ask("/jobs stop 1");
    let stopped = rig.reply_to(&long);
    assert_eq!((stopped.kind, stopped.heading.as_deref()), (Kind::Error, Some("shed")));
}

#[test]
fn a_queued_message_can_steer_or_interrupt_from_a_phone_or_the_terminal() {
    let rig = Rig::claude("").with_telegram().started();
    let gate = Gate::new();
    rig.model.on("long", [Step::tool("Glob", json!({ "pattern": "*" })).after_saying("One moment.").paused(&gate)]);
    rig.telegram.say(OWNER, "long");
    wait_until("the turn", || gate.reached());
    rig.model.on("quick", [Step::say("aside")]);
    assert_eq!(rig.send("/btw quick"), "aside");
    rig.telegram.say(OWNER, "and medlars");
    wait_until("the offers", || rig.telegram.buttons(OWNER).contains(&"Steer".into()));
    rig.telegram.tap(OWNER, OWNER, "Steer");
    wait_until("the steering", || rig.telegram.text(OWNER).contains("Adding it to what I am working on"));
    gate.open();
    wait_until("the shared turn", || rig.model.saw("and medlars") && rig.files("processing").is_empty());

    let (long, _gate) = paused(&rig, "slow");
    let next = rig.post("next");
    rig.notice("Queued");
    rig.send("/queue interrupt");
    has(rig.reply_to(&long).message, "Stopped");
    has(rig.reply_to(&next).message, "next");
}
