//! How WhatsApp's servers and phones treat a linked device.

use std::time::{Duration, Instant};

use super::*;

const LID: &str = "200000000000001@lid";

#[test]
fn typing_ends_and_leaves_the_phone_ringing() {
    let rig = linked(Rig::parrot(""));
    let has_sent = |state: &str| rig.whatsapp.stanzas_to(SELF).contains(&format!("chatstate:{state}"));
    rig.note_to_self("block");
    wait_until("typing", || has_sent("composing"));
    wait_until("a phone that rings during the turn", || rig.whatsapp.phone_rings());
    rig.unblock();
    wait_until("the end of typing", || has_sent("paused") && rig.whatsapp.phone_rings());
}

fn remind(rig: &Rig, text: &str) {
    rig.ok(&["schedule", "add", "--name", text, "--at", "1s", "--text", text]);
}

#[test]
fn linking_warns_of_the_silent_chat_and_reminders_go_to_a_number_that_rings() {
    let rig = Rig::parrot("whatsapp.enabled = false");
    let terminal = rig.terminal(&["pair", "whatsapp"]);
    rig.whatsapp.scan(&decode(&terminal.shows("Link a device")).unwrap());
    terminal.shows("never rings");
    rig.self_echo("hello");
    remind(&rig, "quiet");
    rig.sent(SELF, "⏰ quiet");

    rig.set("whatsapp.enabled = true\nwhatsapp.owner = '+49 170 1234567'");
    rig.self_echo("again");
    remind(&rig, "loud");
    rig.sent(SPARE_OWNER, "⏰ loud");
}

#[test]
fn a_reminder_goes_to_telegram_though_the_owner_last_wrote_to_themselves() {
    let rig = linked(Rig::parrot("").with_telegram());
    rig.echo("here");
    lacks(rig.ok(&["pair", "whatsapp"]), "never rings");
    rig.self_echo("there");
    remind(&rig, "loud");
    rig.shown(OWNER, "⏰ loud");
}

#[test]
fn it_answers_though_the_first_sync_after_linking_fails() {
    let rig = Rig::parrot("");
    rig.whatsapp.fail_sync();
    linked(rig).self_echo("answered");
}

#[test]
fn a_reply_waits_while_it_cannot_be_encrypted_for_its_phone() {
    let rig = linked(Rig::parrot(&format!("whatsapp.guests = ['{FRIEND}']")));
    rig.whatsapp.withhold_keys(Some(FRIEND));
    let reply = json!({ "channel": "whatsapp", "chatId": FRIEND, "message": "for you" });
    rig.write(rig.folder("outgoing").join("whatsapp_reply.json"), &reply.to_string());
    wait_until("a try", || rig.ok(&["logs", "whatsapp"]).contains("no keys"));
    assert!(rig.whatsapp.stanzas_to(FRIEND).is_empty());
    rig.whatsapp.withhold_keys(None);
    rig.sent(FRIEND, "for you");
}

#[test]
fn the_history_gives_ids_and_privacy_tokens_but_no_prompts() {
    let rig = linked(Rig::parrot("whatsapp.owner = '+49 170 1234567'"));
    rig.whatsapp.send_history(SPARE_OWNER, LID, "secret-of-old");
    wait_until("the id on record", || {
        let session = rusqlite::Connection::open(rig.home.join("whatsapp-session/session.db")).unwrap();
        let known = "SELECT 1 FROM lid_pn_mapping WHERE phone_number = '491701234567'";
        session.query_row(known, [], |_| Ok(())).is_ok()
    });
    rig.whatsapp.deliver(Inbound::text(LID, "known by LID"));
    rig.sent(SPARE_OWNER, "known by LID");
    assert_eq!(rig.read("ran"), "known by LID\n");
    assert_eq!(rig.command("grep").args(["-rq", "secret-"]).arg(&rig.home).status().unwrap().code(), Some(1));
}

#[test]
fn it_is_back_within_half_a_minute_of_the_network() {
    let rig = linked(Rig::parrot(""));
    // This takes the library's pause to a quarter of an hour, as a long outage does.
    (0..3).for_each(|_| rig.whatsapp.throttle());
    rig.whatsapp.set_reachable(false);
    rig.whatsapp_is("degraded");
    wait_until("a try", || rig.whatsapp.refused_sockets() > 0);
    rig.whatsapp.set_reachable(true);
    let back = Instant::now();
    rig.self_echo("back");
    assert!(back.elapsed() < Duration::from_secs(30));
}

#[test]
fn a_message_that_has_waited_keeps_its_time_and_gets_no_reaction() {
    let rig = linked(Rig::parrot(""));
    rig.block();
    rig.whatsapp.deliver(Inbound::text(SELF, "an old note").aged(Duration::from_secs(7200)));
    let queued = wait_for("the note in the queue", || {
        let files = [rig.files("incoming"), rig.files("processing")].concat();
        files.into_iter().map(|file| rig.read(file)).find(|text| text.contains("an old note"))
    });
    let sent_at = serde_json::from_str::<serde_json::Value>(&queued).unwrap()["sentAt"].as_i64().unwrap();
    assert_eq!(shared::base::clock::since(sent_at).as_secs() / 3600, 2);
    let fresh = rig.note_to_self("a new note");
    let reacted_to = || -> Vec<_> {
        rig.whatsapp.sent(SELF).iter().filter_map(|it| it.message.reaction_message.key.id.clone()).collect()
    };
    wait_until("a reaction", || reacted_to().contains(&fresh));
    assert_eq!(reacted_to(), [fresh]);
}
