//! Spoken replies, heard again through `transcriber`.

use serde_json::json;
use stand_ins::{Inbound, WhatsApp};

use crate::rig::*;
use crate::voice::tiny;

const ESPEAK: &str = "voice.speech_command = 'espeak-ng -v en-us -s 150 --stdin --stdout'";
const SENTENCE: &str = "What is the weather like today?";

fn notes(rig: &Rig) -> Vec<Vec<u8>> {
    let files = rig.telegram.messages(OWNER).into_iter().filter_map(|message| message.file);
    files.filter(|file| file.kind == "voice").map(|file| file.bytes).collect()
}

fn first_note(rig: &Rig) -> Vec<u8> {
    wait_for("a voice note", || notes(rig).into_iter().next())
}

/// The reference decoder must take it too.
fn heard(rig: &Rig, note: &[u8]) -> String {
    std::fs::write(rig.root.join("note.ogg"), note).unwrap();
    let decoded = rig.command(which::which("opusdec").unwrap()).args(["--quiet", "note.ogg", "note.wav"]).status();
    assert!(decoded.unwrap().success());
    rig.transcribe(&["note.ogg", "--model", tiny().to_str().unwrap(), "--language", "en"]).1.to_lowercase()
}

#[test]
fn the_prose_is_spoken_after_the_text_even_across_a_kill() {
    let rig = Rig::parrot("voice.speak = 'always'").with_telegram();
    let speaker = "#!/bin/sh\ncat >~/words; cat ~/go; exec espeak-ng -v en-us -s 150 --stdout -f ~/words";
    rig.program("speaker", speaker);
    rig.set("voice.speech_command = 'speaker'");
    let pipe = rig.root.join("go");
    assert!(rig.command(which::which("mkfifo").unwrap()).arg(&pipe).status().unwrap().success());
    let rig = rig.started();
    rig.telegram.say(OWNER, &format!("{SENTENCE}\n\n```\nbanana\n```"));
    rig.shown(OWNER, "banana");
    wait_until("the speaker", || rig.read("words").trim() == SENTENCE);
    rig.telegram.say(OWNER, "/status");
    rig.shown(OWNER, "Idle");

    rig.program("speaker.new", &speaker.replace("cat ~/go; ", ""));
    rig.set("voice.speech_command = 'speaker.new'");
    kill(rig.pid("telegram-client"));
    std::fs::write(pipe, "").unwrap();
    has(heard(&rig, &first_note(&rig)), "what is the weather like today");
    assert_eq!(notes(&rig).len(), 1);
}

#[test]
fn a_service_answers_a_voice_note_with_one_and_a_failure_is_told_once() {
    let rig = Rig::parrot("voice.speak = 'Reply'").with_telegram();
    let (_speech, rig) = (rig.speech_service(), rig.started());
    rig.telegram.say(OWNER, "typed");
    rig.shown(OWNER, "typed");
    rig.voice_note(SENTENCE, json!({}));
    has(heard(&rig, &first_note(&rig)), "what is the weather like today");

    rig.set("voice.speech_command = 'no-such-program'");
    for words in ["first", "second"] {
        rig.voice_note(words, json!({}));
        wait_until(words, || rig.telegram.messages(OWNER).iter().any(|message| message.text.starts_with(words)));
    }
    rig.shown(OWNER, "check voice.speech_command");
    wait_until("the end of the speaking", || !rig.read("claw/state/telegram.ledger.json").contains("#voice"));
    rig.telegram.say(OWNER, "last");
    rig.shown(OWNER, "last");
    let failures = rig.telegram.messages(OWNER).into_iter().filter(|it| it.text.contains("could not speak"));
    assert_eq!((failures.count(), notes(&rig).len()), (1, 1));
}

#[test]
fn on_whatsapp_it_is_a_voice_note_that_never_becomes_a_prompt() {
    let rig = Rig::parrot(&format!("voice.speak = 'always'\n{ESPEAK}")).started();
    let _speech = rig.speech_service();
    rig.link_whatsapp();
    rig.whatsapp.deliver(Inbound::text(WhatsApp::ACCOUNT, SENTENCE));
    let is_note =
        |sent: &stand_ins::Sent| sent.message.audio_message.as_option().is_some_and(|it| it.ptt == Some(true));
    let note = wait_for("a voice note", || rig.whatsapp.sent(WhatsApp::ACCOUNT).into_iter().find(is_note));
    has(heard(&rig, &rig.whatsapp.upload_of(&note)), "what is the weather like today");

    rig.whatsapp.deliver(Inbound::new(WhatsApp::ACCOUNT, note.message.clone()).with_id(&note.id));
    rig.whatsapp.deliver(Inbound::text(WhatsApp::ACCOUNT, "last"));
    wait_until("the next answer", || rig.read("ran").contains("last"));
    assert_eq!((rig.read("ran"), rig.whatsapp.downloads()), (format!("{SENTENCE}\nlast\n"), 0));
}
