//! Running for months: alerts, retention and backups.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::rig::*;

#[test]
fn the_owner_hears_once_that_a_service_keeps_crashing_and_again_when_it_is_mended() {
    let mut rig = Rig::parrot("").with_telegram();
    let heartbeat = format!("#!/bin/sh\n[ -e ~/broken ] && echo oops >&2 && exit 1\nexec '{}'", binary("heartbeat"));
    rig.program = rig.programs_in("installed", &[("heartbeat", &heartbeat)]).join("tinyclaw");
    let rig = rig.started();
    rig.telegram.say(OWNER, "hello");
    wait_until("the answer", || rig.telegram.text(OWNER).contains("hello"));
    let broken = rig.write("broken", "");
    kill(rig.pid("heartbeat"));
    wait_until("a further crash", || rig.service("heartbeat")["detail"].to_string().contains("6 times"));
    std::fs::remove_file(broken).unwrap();
    wait_until("the news", || rig.telegram.text(OWNER).contains("heartbeat is running again"));
    assert_eq!(rig.telegram.text(OWNER).matches("heartbeat keeps crashing: exit status: 1 oops").count(), 1);
}

#[test]
fn a_rejected_token_is_told_elsewhere_and_so_is_its_mending() {
    let rig = Rig::parrot("").with_telegram().started();
    rig.set("telegram.token = '123456:revoked-token'");
    rig.notice("does not accept the token");
    let rig = rig.with_telegram();
    rig.notice("telegram-client is connected again");
    assert_eq!(rig.outgoing().iter().map(|it| it.to.channel.as_str()).collect::<Vec<_>>(), ["cli", "cli"]);
}

#[test]
fn old_downloads_go_and_an_unclaimed_reply_is_only_set_aside() {
    let rig = Rig::parrot("retention.unclaimed_replies = '1ms'");
    let [old, needed, own] = ["f0123abc-photo.jpg", "f0123abd-needed.jpg", "20270102-notes.txt"].map(|name| {
        let path = rig.write(rig.workspace().join("files").join(name), "");
        std::fs::File::open(&path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(91 * 86_400)).unwrap();
        path
    });
    let recent = rig.write(rig.workspace().join("files/f0123abe-recent.jpg"), "");
    rig.write(
        rig.folder("outgoing").join("sms_1.json"),
        &json!({ "channel": "sms", "message": "hi", "files": [needed] }).to_string(),
    );
    let rig = rig.started();
    wait_until("the sweep", || !old.exists());
    assert!([needed, own, recent].iter().all(|file| file.exists()));
    has(rig.ok(&["queue", "list"]), "No channel collected this reply");
    rig.ok(&["queue", "retry", "--all"]);
    assert_eq!(rig.outgoing()[0].message, "hi");
}

#[test]
fn a_backup_under_traffic_loses_no_message_and_a_restore_overwrites_nothing() {
    let rig = Rig::parrot("").started();
    rig.write(rig.workspace().join("notes.txt"), "mine");
    rig.ok(&["schedule", "add", "--name", "tea", "--every", "1d", "--text", "Tea"]);
    let ids: Vec<_> = (0..60).map(|number| rig.post(&format!("message {number}"))).collect();
    rig.reply_to(&ids[3]);
    rig.ok(&["backup", "home.tar.gz"]);
    has(rig.fails(&["backup", "home.tar.gz"]), "exists");
    has(rig.fails(&["restore", "home.tar.gz"]), "is running");
    rig.ok(&["stop"]);
    has(rig.fails(&["restore", "home.tar.gz"]), "--replace");
    let whole = std::fs::read(rig.root.join("home.tar.gz")).unwrap();
    std::fs::write(rig.root.join("cut.tar.gz"), &whole[..whole.len() - 4]).unwrap();
    has(rig.fails(&["restore", "cut.tar.gz", "--replace"]), "nothing was changed");

    let said = rig.ok(&["restore", "home.tar.gz", "--replace"]);
    let aside = said.lines().next().unwrap().rsplit(' ').next().unwrap().trim_end_matches('.');
    assert_eq!(
        [rig.read(format!("{aside}/workspace/notes.txt")), rig.read(rig.workspace().join("notes.txt"))],
        ["mine"; 2]
    );
    let rig = rig.started();
    ids.iter().for_each(|id| drop(rig.reply_to(id)));
    has(rig.ok(&["schedule", "list"]), "tea");
    has(rig.ok(&["history", "search", "message", "0"]), "«0»");
    has(rig.ok(&["doctor"]), "ok   database");
}
