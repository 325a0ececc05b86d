//! An agent can put a link anywhere in its folder. Nothing of TinyClaw's follows one.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::rig::*;

#[test]
fn an_upload_stays_in_its_lane_while_its_folder_is_swapped_for_a_link() {
    let rig = Rig::parrot(&format!("telegram.guests = [{GUEST}]")).with_telegram().started();
    let elsewhere = rig.write("elsewhere/.keep", "").with_file_name("");
    let files = rig.write(format!("claw/guests/telegram-{GUEST}/.keep"), "").with_file_name("files");
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                let _ = fs::remove_dir_all(&files).and_then(|()| symlink(&elsewhere, &files));
                std::thread::sleep(std::time::Duration::from_millis(5));
                let _ = fs::remove_file(&files).and_then(|()| fs::create_dir(&files));
            }
        });
        for _ in 0..8 {
            let document = json!({ "file_id": rig.telegram.add_file(vec![b'x'; 2 << 20]), "file_name": "up.txt" });
            rig.telegram.post(GUEST, GUEST, json!({ "document": document }));
        }
        let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_until("a word on each", || rig.telegram.messages(GUEST).len() >= 8);
        }));
        done.store(true, Ordering::Relaxed);
        ended.unwrap();
    });
    assert_eq!(elsewhere.read_dir().unwrap().count(), 1);
}

#[test]
fn the_workspace_is_not_laid_out_through_a_link() {
    let rig = Rig::claude("");
    let elsewhere = rig.write("elsewhere/.keep", "").with_file_name("");
    fs::create_dir_all(rig.workspace().join(".claude")).unwrap();
    symlink(&elsewhere, rig.workspace().join(".claude/skills")).unwrap();
    symlink(elsewhere.join("planted"), rig.workspace().join("CLAUDE.md")).unwrap();
    assert_eq!(rig.send("hello"), "echo: hello");
    assert_eq!(elsewhere.read_dir().unwrap().count(), 1);
    assert!(rig.workspace().join(".claude/settings.json").exists());
}

#[test]
fn deleting_and_retention_remove_nothing_behind_a_link() {
    let rig = Rig::parrot("").started();
    rig.ok(&["send", "--file", rig.write("notes.txt", "x").to_str().unwrap(), "keep this"]);
    let (files, elsewhere) = (rig.workspace().join("files"), rig.root.join("elsewhere"));
    fs::rename(&files, &elsewhere).unwrap();
    symlink(&elsewhere, &files).unwrap();
    let kept = elsewhere.read_dir().unwrap().next().unwrap().unwrap().path();
    fs::File::open(&kept).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let swept = rig.write("claw/guests/a/files/f0123456-old.txt", "");
    fs::File::open(&swept).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    has(rig.ask("/delete 1"), "Deleted");
    rig.ok(&["restart"]);
    wait_until("the sweep", || !swept.exists());
    assert!(kept.exists());
    assert_eq!(rig.console().get(&format!("/chat/file?name={}", kept.file_name().unwrap().display())).status, 404);
}

#[test]
fn the_file_that_is_sent_is_the_one_that_was_allowed() {
    let rig = Rig::claude("").started();
    let (shown, private) = (rig.write("shown.txt", "shown"), rig.write("private.txt", "private"));
    let link = rig.write("claw/workspace/.keep", "").with_file_name("report.txt");
    symlink(shown, &link).unwrap();
    rig.tool("send it", "mcp__tinyclaw__send_file", json!({ "path": "report.txt" }));
    let id = rig.post("send it");
    let request = rig.prompt();
    has(&request.message, "shown.txt");
    fs::remove_file(&link).and_then(|()| symlink(private, &link)).unwrap();
    rig.choose(&request, "Allow");
    has(rig.reply_to(&id).message, "leads elsewhere now");
    assert!(rig.outgoing().iter().all(|sent| sent.files.is_empty()));
}
