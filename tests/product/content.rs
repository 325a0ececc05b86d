//! What people and models really send: old messages, pictures, and lists that are tapped much later.

use serde_json::json;
use shared::protocol::message::Kind;

use crate::rig::*;

#[test]
fn old_messages_wait_for_one_answer_also_across_a_restart_and_hold_nothing_up() {
    let rig = Rig::parrot("").started();
    let old = |chat: &str, text: &str| rig.post_with(text, json!({ "chatId": chat, "sentAt": 1_700_000_000_000_i64 }));
    let ids = [old("ada", "first"), old("ada", "second")];
    has(rig.prompt().message, "2 messages");
    assert_eq!(rig.ask("new"), "new");
    rig.ok(&["restart"]);
    has(rig.choose(&rig.prompt(), "Run"), "Running 2 old messages");
    rig.reply_to(&ids[1]);
    assert_eq!(rig.read("ran"), "new\nfirst\nsecond\n");

    let unwanted = old("bob", "/reset");
    rig.prompt();
    rig.post_with("2", json!({ "chatId": "bob" }));
    for id in [unwanted, old("bob", "straggler")] {
        let skipped = rig.reply_to(&id);
        assert_eq!((skipped.kind, skipped.quiet), (Kind::Error, true));
    }
}

#[test]
fn an_image_in_a_reply_is_sent_only_if_send_file_could_send_it_unasked() {
    let rig = Rig::parrot("").started();
    rig.write("claw/workspace/my route.png", "picture");
    let private = rig.write("private.png", "hush");
    std::os::unix::fs::symlink(rig.home.join("config.toml"), rig.workspace().join("link.png")).unwrap();
    let words =
        format!("See ![the route](my%20route.png), ![a]({}) ![b](link.png) `![c](my%20route.png)`", private.display());
    let reply = rig.reply_to(&rig.post(&words));
    assert_eq!(reply.files.iter().map(|file| rig.read(file)).collect::<Vec<_>>(), ["picture"]);
    assert!(
        reply.message.starts_with("See the route, ![a]") && reply.message.matches("not sent").count() == 2,
        "{}",
        reply.message
    );
}

#[test]
fn whoever_sends_a_heic_picture_is_told_how_to_send_it() {
    let rig = Rig::claude("").started();
    let photo = rig.write("photo.heic", "\0\0\0\x18ftypheic\0\0\0\0mif1heic");
    rig.reply_to(&rig.post_with("what is this?", json!({ "files": [photo] })));
    rig.notice("Send it as a photo");
}

#[test]
fn a_picker_leads_to_the_next_in_its_place_and_works_after_a_restart() {
    let rig = Rig::parrot("").with_telegram().started();
    rig.ok(&["schedule", "add", "--name", "tea", "--every", "2h", "--text", "tea"]);
    let has_button = |label: &str| wait_until(label, || rig.telegram.buttons(OWNER).contains(&label.into()));
    rig.telegram.say(OWNER, "/schedules");
    has_button("tea");
    wait_until("the delivery", || rig.files("outgoing").is_empty());
    rig.ok(&["restart"]);
    rig.telegram.tap(OWNER, OWNER, "tea");
    has_button("Delete");
    rig.telegram.tap(OWNER, OWNER, "Delete");
    wait_until("only the outcome", || rig.telegram.text(OWNER) == "Deleted tea.");
}

#[test]
fn an_edit_of_a_command_rings_nobody() {
    let rig = Rig::parrot("").started();
    let command = rig.post("/status");
    rig.reply_to(&command);
    assert!(rig.reply_to(&rig.post_with("reacted to", json!({ "edits": command }))).quiet);
}
