//! The queue as a script meets it.

use std::fs;

use serde_json::{Value, json};
use shared::protocol::message::Kind;

use crate::rig::*;

#[test]
fn a_reply_has_the_documented_shape() {
    let rig = Rig::parrot("").started();
    let message =
        r#"{"channel": "sms", "sender": "Ada", "senderId": 15550100, "message": "hello", "messageId": 7, "x": 1}"#;
    rig.write(rig.folder("incoming").join("sms_7.json"), message);
    rig.reply_to("7");
    let [file] = &rig.files("outgoing")[..] else { panic!("not one file") };
    assert!(file.file_name().unwrap().to_str().unwrap().starts_with("sms_"));
    let mut reply: Value = serde_json::from_str(&rig.read(file)).unwrap();
    assert!(reply["timestamp"].take().as_i64() > Some(1_700_000_000_000));
    let expected = json!({
        "channel": "sms", "chatId": "15550100", "sender": "Ada", "senderId": "15550100", "messageId": "7", "kind": "reply",
        "message": "hello", "originalMessage": "hello", "timestamp": null, "queueVersion": 1,
    });
    assert_eq!(reply, expected);
}

#[test]
fn the_channel_in_the_docs_works() {
    let rig = Rig::parrot("").started();
    let script = include_str!("../../docs/queue.md").split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(script.lines().count() <= 10);
    let jq = which::which("jq").expect("scripts/test.sh installs jq");
    std::os::unix::fs::symlink(jq, rig.root.join("bin/jq")).unwrap();
    let done = rig.command("sh").arg(rig.write("channel.sh", script)).arg("a \"quoted\" $word").output().unwrap();
    assert_eq!(String::from_utf8(done.stdout).unwrap(), "a \"quoted\" $word\n");
    assert!(rig.files("outgoing").is_empty());
}

#[test]
fn a_lane_runs_in_the_order_sent_whatever_the_names() {
    let rig = Rig::parrot("");
    for (text, timestamp) in [("third", 3), ("first", 1), ("second", 2)] {
        rig.post_with(text, json!({ "timestamp": 1_798_870_000_000_i64 + timestamp }));
    }
    let rig = rig.started();
    let later: Vec<_> = (0..30).map(|number| format!("later {number}")).collect();
    let ids: Vec<_> =
        later.iter().map(|text| rig.post_with(text, json!({ "timestamp": 1_798_870_001_000_i64 }))).collect();
    rig.reply_to(ids.last().unwrap());
    assert_eq!(rig.read("ran"), format!("first\nsecond\nthird\n{}\n", later.join("\n")));
}

#[test]
fn a_repeat_is_dropped_while_it_waits_and_after_a_restart() {
    let rig = Rig::parrot("").started();
    rig.block();
    let again = |text| rig.post_with(text, json!({ "messageId": "same" }));
    again("once");
    again("twice");
    rig.ask("/status");
    rig.unblock();
    rig.reply_to("same");
    rig.ok(&["restart"]);
    again("thrice");
    rig.post_with("another chat", json!({ "messageId": "same", "chatId": "other" }));
    rig.ask("last");
    assert_eq!(rig.read("ran"), "block\nonce\nanother chat\nlast\n");
}

#[test]
fn a_script_may_use_one_name_and_no_ids() {
    let rig = Rig::parrot("").started();
    rig.block();
    let path = rig.folder("incoming").join("sms.json");
    for text in ["one", "two"] {
        rig.write(&path, &json!({ "channel": "sms", "message": text }).to_string());
        wait_until("the name to be free", || !path.exists());
    }
    rig.unblock();
    wait_until("three replies", || rig.replies().len() == 3);
    assert_eq!(rig.read("ran"), "block\none\ntwo\n");
}

#[test]
fn a_file_that_is_written_slowly_is_waited_for() {
    let rig = Rig::parrot("").started();
    let path = rig.write(rig.folder("incoming").join("sms_slow.json"), r#"{"channel": "sms", "mess"#);
    rig.ask("meanwhile");
    rig.write(path, r#"{"channel": "sms", "message": "slow", "messageId": "slow"}"#);
    assert_eq!(rig.reply_to("slow").message, "slow");
}

#[test]
fn bad_files_are_set_aside_with_their_reasons_and_block_nothing() {
    let rig = Rig::parrot("").started();
    let incoming = rig.folder("incoming");
    rig.write(incoming.join("half.json"), r#"{"channel": "sms", "mess"#);
    rig.write(incoming.join("foreign.json"), r#"{"name": "package"}"#);
    rig.write(incoming.join("notes.txt"), "not for the queue");
    fs::write(incoming.join("latin.json"), b"{\"channel\": \"sms\", \"message\": \"\xe9\"}").unwrap();
    fs::File::create(incoming.join("huge.json")).unwrap().set_len(1 << 40).unwrap();
    fs::create_dir(incoming.join("folder.json")).unwrap();
    std::os::unix::fs::symlink("nowhere", incoming.join("link.json")).unwrap();
    assert!(rig.command("mkfifo").arg(incoming.join("pipe.json")).status().unwrap().success());
    assert_eq!(rig.ask("fine"), "fine");

    wait_until("seven failures", || rig.status()["queue"]["failed"] == 7);
    for (name, reason) in [
        ("half", "not valid JSON"),
        ("foreign", "missing field"),
        ("latin", "UTF-8"),
        ("huge", "8 MiB"),
        ("pipe", "regular"),
    ] {
        has(rig.read(rig.folder("failed").join(format!("{name}.json.reason"))), reason);
    }
    has(rig.ok(&["queue", "list"]), "notes.txt is ignored");
    rig.write(rig.folder("failed").join("half.json"), r#"{"channel": "sms", "message": "mended", "messageId": "x"}"#);
    rig.ok(&["queue", "retry", "half"]);
    assert_eq!(rig.reply_to("x").message, "mended");
    rig.ok(&["queue", "drop", "--all"]);
    assert!(rig.files("failed").is_empty());
}

#[test]
fn text_may_take_one_mebibyte_and_no_more() {
    let rig = Rig::parrot("").started();
    let most = "é".repeat(1 << 19);
    assert!(rig.ask(&most) == most);
    has(rig.refusal(&format!("{most}x")), "1 MiB");
    wait_until("the failure", || rig.status()["queue"]["failed"] == 1);
    let refused = rig.run_with(&["send", "-"], format!("{most}x").as_bytes());
    has(String::from_utf8(refused.stderr).unwrap(), "1 MiB");
}

#[test]
fn ids_and_names_never_become_paths() {
    let rig = Rig::parrot("").started();
    let fields = json!({ "channel": "../../x", "messageId": "../../y", "lane": "../../z", "role": "guest" });
    assert_eq!(rig.reply_to(&rig.post_with("hello", fields)).kind, Kind::Reply);
    assert!(rig.home.join("guests/%2E%2E%2F%2E%2E%2Fz").is_dir());
}

#[test]
fn the_sender_of_a_dropped_message_is_told() {
    let rig = Rig::parrot("").started();
    rig.block();
    let id = rig.post("doomed");
    has(rig.ask("/queue"), "doomed");
    rig.ok(&["queue", "drop", "script_1_"]);
    has(rig.reply_to(&id).message, "dropped");
}

#[test]
fn lanes_in_one_folder_take_turns_and_others_run_side_by_side() {
    let rig = Rig::parrot("").started();
    rig.block();
    let same_folder = rig.post_with("same folder", json!({ "lane": "other" }));
    assert_eq!(rig.guest_asks("elsewhere"), "elsewhere");
    lacks(rig.read("ran"), "same folder");
    rig.set("agent.parallel_in_folder = true");
    rig.reply_to(&same_folder);
}

#[test]
fn a_file_with_a_bad_field_gets_an_error_and_a_time_without_a_zone_is_local() {
    let mut rig = Rig::parrot("");
    rig.env.insert("TZ".into(), "Asia/Tokyo".into());
    rig.post_with("second", json!({ "timestamp": "2027-01-02T02:00:00Z" }));
    rig.post_with("first", json!({ "timestamp": "2027-01-02 10:00:00.123456" }));
    let rig = rig.started();
    for (field, value) in
        [("timestamp", json!("teatime")), ("role", json!("boss")), ("files", json!(7)), ("message", json!([]))]
    {
        let error = rig.reply_to(&rig.post_with("hello", json!({ field: value })));
        assert_eq!((error.kind, error.to.chat_id.as_str()), (Kind::Error, "ada"));
        has(error.message, field);
    }
    wait_until("both answers", || rig.read("ran") == "first\nsecond\n");
}

#[test]
fn a_reply_goes_back_out_even_without_its_reason_and_a_dropped_one_is_not_delivered() {
    let rig = Rig::parrot("").started();
    rig.ask("apricot");
    let reply = rig.files("outgoing").remove(0);
    std::fs::rename(&reply, rig.folder("failed").join(reply.file_name().unwrap())).unwrap();
    rig.ok(&["queue", "retry", "--all"]);
    assert!(reply.exists());
    rig.ok(&["queue", "drop", reply.to_str().unwrap()]);
    rig.send("banana");
    let why = rig.send("/why");
    assert!(
        why.contains("the reply was removed before it was delivered\n\n`banana`") && why.ends_with("· delivered"),
        "{why}"
    );
}

#[test]
fn a_file_that_cannot_go_into_the_workspace_is_not_deleted() {
    let rig = Rig::parrot("").started();
    rig.send("apricot");
    std::os::unix::fs::symlink(&rig.root, rig.workspace().join("files")).unwrap();
    let said = String::from_utf8(rig.run(&["send", "/export"]).stderr).unwrap();
    has(rig.read(said.trim().strip_prefix("File: ").unwrap()), "apricot");
}

#[test]
fn a_file_that_is_whole_but_still_open_is_not_overtaken() {
    let rig = Rig::parrot("").started();
    let mut open = std::fs::File::create(rig.folder("incoming").join("script_open.json")).unwrap();
    rig.ask("warm");
    let first = json!({ "channel": "script", "message": "first" });
    std::io::Write::write_all(&mut open, first.to_string().as_bytes()).unwrap();
    rig.ask("second");
    assert_eq!(rig.read("ran"), "warm\nfirst\nsecond\n");
}
