//! Replies to earlier messages.

use super::incoming::document;
use super::*;

fn reply(rig: &Rig, words: &str, earlier: Value) {
    rig.telegram.post(OWNER, OWNER, json!({ "text": words, "reply_to_message": earlier }));
}

#[test]
fn a_reply_brings_the_file_that_it_quotes_under_its_own_name() {
    let rig = Rig::parrot("").with_telegram();
    let (_speech, rig) = (rig.speech_service(), rig.started());
    reply(&rig, "read it", json!({ "document": document(&rig, ".हिन्दी (2).txt", "content") }));
    has(rig.shown(OWNER, "read it").text, "-.हिन्दी (2).txt]");
    let kept = rig.workspace().join("files").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(std::fs::read_to_string(&kept).unwrap(), "content");
    rig.queue_reply("back", OWNER, json!({ "message": "here", "files": [kept] }));
    let sent = wait_for("the file", || rig.telegram.messages(OWNER).into_iter().find_map(|it| it.file));
    assert_eq!(sent.name, ".हिन्दी (2).txt");

    reply(&rig, "translate", json!({ "voice": { "file_id": rig.telegram.add_file("Guten Tag") } }));
    let answer = rig.shown(OWNER, "translate").text;
    ["Guten Tag", "-voice.ogg]"].iter().for_each(|part| has(&answer, part));
}

#[test]
fn a_reply_runs_without_a_file_that_cannot_be_had_and_a_command_fetches_none() {
    let rig = parrot("");
    reply(&rig, "/help", json!({ "document": document(&rig, "a.txt", "a") }));
    rig.shown(OWNER, "/status");
    assert!(rig.telegram.calls("getFile").is_empty());
    reply(&rig, "what now", json!({ "document": { "file_id": "gone", "file_name": "b.txt" } }));
    rig.shown(OWNER, "I could not get b.txt");
    has(rig.shown(OWNER, "what now").text, "could not be downloaded");
}

#[test]
fn words_that_quote_an_open_request_answer_it() {
    let rig = Rig::claude("agent.sandbox = false").with_telegram().started();
    rig.bash("risky", "touch made");
    rig.telegram.say(OWNER, "risky");
    let request = rig.shown(OWNER, "touch made");
    rig.delivered();
    reply(&rig, "yes", json!({ "message_id": request.id, "from": { "id": stand_ins::Telegram::BOT_ID } }));
    assert_eq!(rig.shown(OWNER, "Allowed").id, request.id);
    wait_until("the command to run", || rig.workspace().join("made").exists());
}
