//! What a chat shows while a turn runs.

use std::time::Duration;

use stand_ins::Fault;

use super::*;

fn preview(rig: &Rig, text: &str) -> Shown {
    wait_for(text, || {
        rig.telegram.messages(OWNER).into_iter().find(|it| it.text.contains(text) && !it.buttons.is_empty())
    })
}

#[test]
fn a_quick_answer_is_just_one_message() {
    let rig = parrot("");
    let id = rig.telegram.say(OWNER, "quick");
    wait_until("the reaction", || rig.telegram.reaction(OWNER, id).is_some());
    assert!(!rig.shown(OWNER, "quick").silent && rig.telegram.calls("sendMessage").len() == 1);
}

#[test]
fn a_long_turn_shows_one_silent_message_and_ends_in_a_fresh_one() {
    let (rig, gate) = (Rig::claude("").with_telegram().started(), Gate::new());
    rig.telegram.enforce_rates();
    let read = Step::tool("Read", json!({ "file_path": rig.write("claw/workspace/config.py", "x") }));
    rig.model.on(
        "work",
        [Step::tool("Bash", json!({ "command": "git status" })), read, Step::say("First and last").paused(&gate)],
    );
    rig.telegram.say(OWNER, "work");
    let shown = preview(&rig, "First");
    ["⏳ Working · ", "💻 git status\n📖 Read config.py\n\nFirst"].iter().for_each(|part| has(&shown.text, part));
    assert!(shown.silent && !rig.telegram.calls("sendChatAction").is_empty());
    wait_until("two edits", || rig.telegram.calls("editMessageText").len() >= 2);
    gate.open();
    let reply = rig.shown(OWNER, "First and last");
    wait_until("the preview to go", || rig.telegram.messages(OWNER).len() == 1);
    assert!(reply.id != shown.id && !reply.silent);
    let edits = rig.telegram.calls("editMessageText");
    assert!(edits.windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_secs(2)));
    assert!(rig.telegram.calls("").iter().all(|call| call.status != 429));
}

#[test]
fn thinking_shows() {
    let (rig, gate) = (Rig::claude("").with_telegram().started(), Gate::new());
    rig.model.on("ponder", [Step::tool("Glob", json!({ "pattern": "*" })).thinking("Let me see.").paused(&gate)]);
    rig.telegram.say(OWNER, "ponder");
    has(preview(&rig, "💭 Thinking").text, "Let me see.");
}

#[test]
fn the_stop_button_stops_and_a_preview_does_not_outlive_a_power_cut() {
    let rig = parrot("");
    rig.telegram.say(OWNER, "block");
    rig.tap(OWNER, OWNER, "Stop");
    wait_until("only the last word", || rig.telegram.text(OWNER) == "⏹ Stopped.");

    rig.telegram.say(OWNER, "block again");
    wait_until("the preview on record", || rig.read("claw/state/telegram.ledger.json").contains("telegram_2"));
    rig.kill_all();
    rig.ok(&["start"]);
    rig.shown(OWNER, "cut off");
    wait_until("the preview to go", || rig.telegram.buttons(OWNER).is_empty());
}

#[test]
fn a_reply_never_waits_for_an_edit() {
    for fault in [Fault::RetryAfter(14_000), Fault::Hang] {
        let rig = parrot("");
        rig.telegram.fail("editMessageText", usize::MAX, fault);
        rig.telegram.say(OWNER, "block");
        wait_until("an edit", || !rig.telegram.calls("editMessageText").is_empty());
        rig.unblock();
        rig.shown(OWNER, "block");
        assert_eq!(rig.telegram.calls("editMessageText").len(), 1);
    }
}

#[test]
fn drafts_show_progress_and_fall_back_on_an_older_server() {
    let rig = parrot("telegram.drafts = true");
    rig.telegram.say(OWNER, "block");
    has(wait_for("a draft", || rig.telegram.draft(OWNER)), "Working");
    rig.telegram.press_stop(OWNER);
    rig.shown(OWNER, "Stopped");
    assert_eq!(rig.telegram.calls("sendMessage").len(), 1);
    rig.telegram.without_modern_methods();
    rig.telegram.say(OWNER, "block again");
    preview(&rig, "Working");
}

#[test]
fn the_optional_keyboard_runs_commands() {
    let rig = parrot("telegram.keyboard = true");
    rig.echo("hello");
    let key = rig.telegram.calls("sendMessage")[0].params["reply_markup"]["keyboard"][0][0]["text"].clone();
    rig.telegram.say(OWNER, key.as_str().unwrap());
    rig.shown(OWNER, "Began a new conversation");
}
