//! A clock that jumps, lost events, agents that misbehave, a channel that is down, and a flood.

use stand_ins::Fault;

use super::phone_shows;
use crate::rig::*;

/// The wall clock of every process is then off by what `~/clock` says.
fn with_false_clock(mut rig: Rig) -> Rig {
    let found = rig
        .command(which::which("faketime").unwrap())
        .args(["-m", "-f", "+0", "sh", "-c", "echo $LD_PRELOAD"])
        .output();
    let (library, file) = (String::from_utf8(found.unwrap().stdout).unwrap(), rig.write("clock", "+0"));
    rig.env.extend([
        ("LD_PRELOAD".into(), library.trim().into()),
        ("FAKETIME_TIMESTAMP_FILE".into(), file.display().to_string()),
    ]);
    rig.env.extend(["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC"].map(|name| (name.into(), "1".into())));
    rig
}

fn jump(rig: &Rig, offset: &str) {
    std::fs::rename(rig.write("clock.new", offset), rig.root.join("clock")).unwrap();
    rig.write(rig.home.join("schedules/.wake"), "");
}

#[test]
fn a_clock_that_jumps_reorders_nothing_and_repeats_no_reminder() {
    let rig = with_false_clock(Rig::parrot("").with_telegram()).started();
    rig.ok(&["schedule", "add", "--at", "1h", "--text", "Tea"]);
    rig.telegram.say(OWNER, "block");
    wait_until("the turn", || rig.read("ran") == "block\n");
    for (offset, text) in [("+2h", "one"), ("-3d", "two"), ("+2h", "three"), ("-3d", "four")] {
        jump(&rig, offset);
        // A kill in the middle of a send may repeat it on Telegram, whatever the clock does.
        phone_shows(&rig, "Tea");
        wait_until("the delivery's end", || rig.files("outgoing").is_empty());
        // Not even a client that starts anew may put a later message first.
        kill(rig.pid("telegram-client"));
        rig.telegram.say(OWNER, text);
        wait_until("the message", || rig.telegram.unconfirmed() == 0);
    }
    rig.unblock();
    phone_shows(&rig, "four");
    assert_eq!(rig.read("ran"), "block\none\ntwo\nthree\nfour\n");
    assert_eq!(rig.telegram.text(OWNER).matches("Tea").count(), 1);
}

#[test]
fn a_channel_that_is_down_for_an_hour_then_delivers_everything_in_order() {
    let rig = with_false_clock(Rig::parrot("").with_telegram()).started();
    rig.telegram.fail("sendMessage", usize::MAX, Fault::Disconnect);
    ["one", "two"].iter().for_each(|text| _ = rig.telegram.say(OWNER, text));
    wait_until("a retry", || rig.telegram.calls("sendMessage").len() > 1 && rig.replies().len() == 2);
    rig.telegram.fail("getUpdates", usize::MAX, Fault::Status(502, "Bad Gateway"));
    jump(&rig, "+61m");
    let tried = rig.telegram.calls("sendMessage").len();
    wait_until("a later retry", || rig.telegram.calls("sendMessage").len() > tried);
    rig.telegram.say(OWNER, "three");
    rig.telegram.mend();
    wait_until("all three", || rig.telegram.text(OWNER) == "one\ntwo\nthree");
}

#[test]
fn a_lost_event_is_made_up_for_by_the_next_scan() {
    let rig = Rig::parrot("").started();
    // The watch stays on the old folder, so nothing that happens in the new one is heard of.
    std::fs::create_dir(rig.folder("new")).unwrap();
    std::fs::rename(rig.folder("new"), rig.folder("incoming")).unwrap();
    let id = rig.post("hello");
    // That may take all of the time between two scans.
    let began = std::time::Instant::now();
    wait_until("half of it", || !rig.replies().is_empty() || began.elapsed().as_secs() >= 15);
    assert_eq!(rig.reply_to(&id).message, "hello");
}

#[test]
fn an_agent_that_hangs_or_prints_garbage_ends_in_an_error() {
    let rig = Rig::claude("profiles.any = { provider = 'acp', command = 'claude' }");
    for profile in ["claude", "any"] {
        rig.set(&format!("profile = '{profile}'"));
        for (behaviour, words) in [
            ("trap '' TERM; echo '{\"type\": 5'; echo nonsense; exec sleep 999", "longer than 2s"),
            ("head -c 300000 /dev/urandom; exit 3", "/retry tries it again"),
            ("exec cat /dev/zero", "/retry tries it again"),
        ] {
            rig.set(&format!("agent.turn_timeout = '{}'", if behaviour.contains("sleep") { "2s" } else { "1h" }));
            rig.program("claude", &format!("#!/bin/sh\n{behaviour}"));
            has(rig.fails(&["send", "hello"]), words);
            wait_until("the agent's end", || rig.processes().is_empty());
        }
    }
}

#[test]
fn a_flood_from_strangers_gets_nothing_and_leaves_little() {
    let rig = Rig::parrot("").with_telegram().started();
    (0..2000).for_each(|number| _ = rig.telegram.say(1000 + number % 500, "let me in"));
    rig.telegram.say(OWNER, "hello");
    phone_shows(&rig, "hello");
    // The answer, and the day's three notes about strangers.
    let sent = rig.telegram.calls("sendMessage");
    assert!(sent.len() <= 4 && sent.iter().all(|call| call.params["chat_id"] == OWNER), "{sent:?}");
    assert_eq!(rig.read("ran"), "hello\n");
    assert_eq!(rig.ok(&["user", "list"]).matches("stranger").count(), 50);
}

#[test]
fn after_six_hours_of_an_outage_a_message_is_set_aside_and_its_sender_told() {
    let mut rig = with_false_clock(Rig::claude(""));
    rig.env.insert("CLAUDE_CODE_MAX_RETRIES".into(), "0".into());
    // Claude Code itself does not run under the false clock.
    rig.program(
        "claude",
        &format!("#!/bin/sh\nunset LD_PRELOAD\nexec '{}' \"$@\"", tool("node_modules/.bin/claude").display()),
    );
    let rig = rig.started();
    rig.model.outage(Some(529));
    let id = rig.post("hello");
    rig.notice("overloaded");
    jump(&rig, "+7h");
    has(rig.reply_to(&id).message, "set this aside after waiting 6h");
    rig.model.outage(None);
    has(rig.ask("/retry"), "hello");
    assert_eq!(rig.files("failed"), [] as [std::path::PathBuf; 0]);
}
