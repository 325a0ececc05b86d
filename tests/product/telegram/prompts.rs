//! Prompts as buttons.

use stand_ins::Fault;

use super::*;

fn asking(settings: &str) -> Rig {
    let rig = Rig::claude(&format!("agent.sandbox = false\ntelegram.guests = [{GUEST}]\n{settings}"))
        .with_telegram()
        .started();
    rig.model.on("risky", [Step::tool("Bash", json!({ "command": "touch made" })), Step::say("finished")]);
    rig
}

fn no_prompt_is_left(rig: &Rig) {
    wait_until("the buttons to go", || !rig.telegram.buttons(OWNER).contains(&"Allow".into()));
}

#[test]
fn only_the_owners_tap_approves_and_the_prompt_is_spent_in_place() {
    let rig = asking("");
    rig.telegram.say(OWNER, "risky");
    let prompt = rig.shown(OWNER, "touch made");
    rig.tap(STRANGER, OWNER, "Allow");
    rig.tap(GUEST, OWNER, "Allow");
    rig.telegram.say(OWNER, "1");
    rig.telegram.say(OWNER, "/status");
    rig.shown(OWNER, "Waiting for an answer to a request, 1 message waiting");
    rig.telegram.tap(OWNER, OWNER, "Allow");
    assert_eq!(rig.shown(OWNER, "Allowed").id, prompt.id);
    rig.shown(OWNER, "finished");
    assert!(rig.workspace().join("made").exists());
    no_prompt_is_left(&rig);
}

#[test]
fn a_prompt_loses_its_buttons_after_a_power_cut() {
    let rig = asking("");
    rig.telegram.say(OWNER, "risky");
    rig.shown(OWNER, "touch made");
    rig.delivered();
    rig.kill_all();
    rig.ok(&["start"]);
    rig.shown(OWNER, "cancelled because TinyClaw restarted");
    no_prompt_is_left(&rig);
}

#[test]
fn blocked_edits_hold_up_no_reply_and_the_buttons_still_go() {
    let rig = asking("");
    rig.telegram.fail("editMessageText", usize::MAX, Fault::RetryAfter(14_000));
    rig.telegram.say(OWNER, "risky");
    rig.tap(OWNER, OWNER, "Deny");
    rig.shown(OWNER, "finished");
    no_prompt_is_left(&rig);
}

#[test]
fn a_guests_approval_reaches_an_owner_who_has_never_written() {
    let rig = asking("");
    rig.telegram.open_chat(OWNER);
    rig.telegram.say(GUEST, "risky");
    rig.shown(GUEST, "owner's approval");
    rig.tap(OWNER, OWNER, "Allow");
    rig.shown(GUEST, "finished");
    assert!(rig.home.join("guests/telegram-43/made").exists());
}

#[test]
fn a_picker_turns_its_pages_in_place() {
    let rig = parrot("");
    (1..=10).for_each(|number| drop(rig.send(&format!("/new topic {number}"))));
    rig.telegram.say(OWNER, "/tasks");
    rig.tap(OWNER, OWNER, "Next");
    rig.tap(OWNER, OWNER, "#1 topic 1");
    assert_eq!((rig.shown(OWNER, "Now in").edits, rig.telegram.messages(OWNER).len()), (2, 1));
}

#[test]
fn a_failed_message_runs_again_with_its_file_at_a_tap_but_only_once() {
    let rig = parrot("");
    rig.program("parrot", "#!/bin/sh\n[ -e ~/mended ] && cat");
    let notes = rig.write("notes.txt", "some notes");
    let fields = serde_json::json!({ "channel": "telegram", "chatId": OWNER, "senderId": OWNER, "files": [notes] });
    rig.telegram.open_chat(OWNER);
    rig.post_with("apricot", fields);
    rig.shown(OWNER, "/retry tries it again");
    rig.write("mended", "");
    rig.tap(OWNER, OWNER, "Retry");
    has(rig.shown(OWNER, "notes.txt]").text, "apricot");
    rig.tap(OWNER, OWNER, "Retry");
    rig.shown(OWNER, "nothing to try again");
}
