//! A disk that is full, read-only or damaged.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::phone_shows;
use crate::rig::*;

/// `tinyclaw`, in a namespace where the home is mounted as `how` says.
fn mounted(rig: &Rig, how: &[&str], script: &str) -> Command {
    let mut bwrap = rig.command("bwrap");
    bwrap.args(["--dev-bind", "/", "/"]).args(how).arg(&rig.home).args(["sh", "-c", script, &binary("tinyclaw")]);
    bwrap
}

#[test]
fn a_full_disk_is_reported_and_what_came_meanwhile_is_answered() {
    // The disk may fill between the command's end and its reply, and only then is it run again.
    let rig = Rig::parrot("profiles.parrot.replay = true").with_telegram();
    std::fs::copy(rig.home.join("config.toml"), rig.root.join("config.toml")).unwrap();
    let script = r#"cp ~/config.toml "$TINYCLAW_HOME"; echo $$ >~/pid; exec "$0" start --foreground"#;
    let mut running = mounted(&rig, &["--size", "100000000", "--tmpfs"], script).stdout(Stdio::null()).spawn().unwrap();
    rig.telegram.say(OWNER, "before");
    phone_shows(&rig, "before");
    let home = PathBuf::from(format!("/proc/{}/root{}", rig.read("pid").trim(), rig.home.display()));
    wait_until("the reserve", || home.join("state/reserve").exists());

    let mut filler = std::fs::File::create(home.join("filler")).unwrap();
    assert!(std::io::copy(&mut std::io::repeat(0), &mut filler).is_err());
    rig.telegram.say(OWNER, "during");
    phone_shows(&rig, "The disk has only");
    // Each delivery frees a few blocks, so it can take more than one round to leave no room for a message.
    let mut rounds = 0;
    wait_until("a message that is not acknowledged", || {
        assert!(std::io::copy(&mut std::io::repeat(0), &mut filler).is_err());
        let starts = rig.telegram.calls("getMe").len();
        rounds += 1;
        rig.telegram.say(OWNER, &format!("without room {rounds}."));
        let has_ended =
            || rig.telegram.calls("getMe").len() > starts || rig.process(&binary("telegram-client")).is_none();
        wait_until("its fate", || rig.telegram.unconfirmed() == 0 || has_ended());
        rig.telegram.unconfirmed() > 0
    });

    filler.set_len(0).unwrap();
    (1..=rounds).for_each(|round| phone_shows(&rig, &format!("without room {round}.")));
    std::fs::write(home.join("schedules/.wake"), "").unwrap();
    phone_shows(&rig, "The disk has room again");
    assert_eq!(rig.telegram.text(OWNER).matches("The disk has only").count(), 1);
    has(rig.telegram.text(OWNER), "during");
    rig.kill_all();
    running.wait().unwrap();
}

#[test]
fn a_read_only_home_is_named_and_nothing_is_acknowledged() {
    let rig = Rig::parrot("").with_telegram().started();
    rig.ok(&["stop"]);
    rig.telegram.say(OWNER, "waits");
    for command in ["start", "start --foreground", "send hello", "doctor"] {
        let done = mounted(&rig, &["--ro-bind", rig.home.to_str().unwrap()], &format!(r#""$0" {command} 2>&1"#))
            .output()
            .unwrap();
        assert_eq!(done.status.code(), Some(1));
        has(String::from_utf8_lossy(&done.stdout), "Read-only file system");
    }
    assert_eq!(rig.telegram.unconfirmed(), 1);
    phone_shows(&rig.started(), "waits");
}

#[test]
fn a_damaged_database_is_reported_and_messages_wait_for_its_cure() {
    let rig = Rig::parrot("").with_telegram().started();
    rig.ok(&["stop"]);
    rig.write(rig.home.join("history.db"), &"garbage ".repeat(1000));
    rig.telegram.say(OWNER, "waits");
    rig.run(&["start"]);
    phone_shows(&rig, "move it away and a new one is made");
    std::fs::remove_file(rig.home.join("history.db")).unwrap();
    phone_shows(&rig, "waits");
}

#[test]
fn damaged_state_files_lose_no_message() {
    let rig = Rig::parrot("").with_telegram().started();
    rig.ok(&["schedule", "add", "--name", "tea", "--every", "1d", "--text", "Tea"]);
    rig.telegram.say(OWNER, "/mode");
    phone_shows(&rig, "When busy");
    rig.ok(&["stop"]);
    let id = rig.post("waits");
    for folder in ["state", "state/schedules"] {
        let files = rig.home.join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
        files.filter(|path| path.is_file()).for_each(|file| std::fs::write(file, b"{\"version\":\xff").unwrap());
    }
    let rig = rig.started();
    rig.telegram.say(OWNER, "afterwards");
    phone_shows(&rig, "afterwards");
    assert_eq!(rig.reply_to(&id).message, "waits");
    rig.ok(&["status"]);
    assert_eq!(rig.console().get("/").status, 200);
}
