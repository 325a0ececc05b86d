//! A home that has moved, and a workspace that is new.

use std::fs;

use serde_json::json;
use shared::config::home::Home;
use shared::store::history::History;

use crate::rig::*;

fn upload(rig: &Rig, text: &str) -> String {
    rig.write("notes.txt", text);
    rig.ok(&["send", text, "--file", "notes.txt", "--no-wait"])
}

fn attached(rig: &Rig, id: &str) -> String {
    rig.reply_to(id).message.rsplit("[Attached file: ").next().unwrap().trim_end_matches(']').to_owned()
}

#[test]
fn uploads_replies_and_rules_follow_a_home_that_has_moved() {
    // The first release did not record where it was.
    for is_on_record in [true, false] {
        let mut rig = Rig::claude("").started();
        attached(&rig, &upload(&rig, "earlier"));
        let command = format!("touch {}/a", rig.workspace().display());
        rig.tool("touch", "Bash", json!({ "command": command, "dangerouslyDisableSandbox": true }));
        let id = rig.post("touch");
        rig.choose(&rig.prompt(), "Always");
        rig.reply_to(&id);
        let export = rig.post("/export");
        rig.reply_to(&export);
        rig.ok(&["stop"]);
        let waiting = upload(&rig, "waiting");
        if !is_on_record {
            rig.query::<String>("DELETE FROM notes WHERE topic = 'places' RETURNING key");
        }

        let (old, new) = (rig.home.display().to_string(), rig.root.join("moved"));
        fs::rename(&old, &new).unwrap();
        rig.env.insert("TINYCLAW_HOME".into(), new.display().to_string());
        rig.home = new;
        let rig = rig.started();
        assert_eq!(rig.read(attached(&rig, &waiting)), "waiting");
        has(rig.read(&rig.reply_to(&export).files[0]), "earlier");
        let rules = rig.ask("/approve list");
        has(&rules, &format!("`touch {0}/a` in `{0}`", rig.workspace().display()));
        lacks(rules, &old);
        assert_eq!(History::read_only(&Home::at(&rig.home)).unwrap().all_files().unwrap().len(), 2);
        rig.ask("/delete 1");
        assert_eq!(rig.workspace().join("files").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_new_or_deleted_workspace_is_laid_out_and_gets_the_waiting_uploads() {
    let rig = Rig::parrot("").started();
    let earlier = attached(&rig, &upload(&rig, "earlier"));
    rig.block();
    let waiting = upload(&rig, "waiting");
    rig.set("agent.workspace = '~/office'");
    rig.ask("/status");
    rig.unblock();
    let brought = attached(&rig, &waiting);
    assert!(brought.contains("/office/files/") && rig.read(&brought) == "waiting", "{brought}");
    has(rig.read("office/CLAUDE.md"), "TinyClaw");
    rig.ask("/delete 1");
    assert_eq!([rig.read(earlier), rig.read(brought)], ["", ""]);
    fs::remove_dir_all(rig.root.join("office")).unwrap();
    rig.ask("hello");
    has(rig.read("office/CLAUDE.md"), "TinyClaw");
}
