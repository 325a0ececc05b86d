//! The heartbeat.

use serde_json::json;

use crate::rig::*;

/// Its agent notes what it is asked in `~/ran`, and answers with `~/verdict`.
fn rig(settings: &str) -> Rig {
    let rig = Rig::parrot(&format!("heartbeat.interval = '50ms'\n{settings}")).started();
    rig.ask("hello");
    rig.program("parrot", "#!/bin/sh\ncat >>\"$HOME/ran\"; cat \"$HOME/verdict\"");
    rig.write("verdict", "HEARTBEAT_OK");
    rig
}

fn beats(rig: &Rig) -> usize {
    rig.read("ran").matches("- the disk").count()
}

fn give_tasks(rig: &Rig) {
    rig.write(rig.home.join("heartbeat.md"), "# Checks\n- the disk\n");
}

/// Lets many intervals pass, by the service's own clock.
fn a_second_passes(rig: &Rig) {
    rig.ok(&["schedule", "add", "--at", "1s", "--text", "tick", "--to", "clock:tick"]);
    let tick =
        wait_for("the tick", || rig.files("outgoing").into_iter().find(|it| it.to_string_lossy().contains("/clock_")));
    std::fs::remove_file(tick).unwrap();
}

#[test]
fn only_tasks_reach_the_agent_and_only_a_new_alert_the_owner() {
    let rig = rig("");
    a_second_passes(&rig);
    assert_eq!(rig.read("ran"), "hello\n");

    give_tasks(&rig);
    wait_until("two beats", || beats(&rig) >= 2);
    rig.write("verdict", "The disk is full.");
    wait_until("two beats that know of the alert", || {
        rig.read("ran").matches("do not repeat it:\n- The disk is full.").count() >= 2
    });
    let to_owner: Vec<_> =
        rig.outgoing().into_iter().filter(|it| it.to.chat_id.as_str() == "ada").map(|it| it.message).collect();
    assert_eq!(to_owner, ["hello", "The disk is full."]);
    assert_eq!(rig.query::<u32>("SELECT count(*) FROM conversations WHERE lane = 'heartbeat'"), 1);
}

#[test]
fn quiet_beats_grow_rarer_until_the_owner_writes() {
    let rig = rig("");
    give_tasks(&rig);
    let quiet_beats = || {
        serde_json::from_str::<serde_json::Value>(&rig.read("claw/state/heartbeat.json")).ok()?["quiet_beats"].as_u64()
    };
    wait_until("a slow pace", || quiet_beats() >= Some(6));
    rig.ask("/status");
    wait_until("the usual pace", || quiet_beats().is_some_and(|beats| beats < 4));
}

#[test]
fn neither_outside_its_hours_nor_with_a_silent_check_is_the_agent_called() {
    let hour = (jiff::Timestamp::now().as_second() / 3600 + 3) % 24;
    let rig = rig(&format!("timezone = 'UTC'\nheartbeat.active_hours = '{hour}:00-{hour}:30'"));
    give_tasks(&rig);
    a_second_passes(&rig);
    rig.set("heartbeat.active_hours = 'always'\nheartbeat.check = 'echo >>~/checked; cat ~/findings'");
    wait_until("three checks", || rig.read("checked").len() >= 3);
    assert_eq!(beats(&rig), 0);
    rig.write("findings", "95% full");
    wait_until("a beat with the findings", || rig.read("ran").contains("95% full"));
}

#[test]
fn a_beat_runs_on_its_own_profile_never_streams_and_gives_way_to_a_person() {
    let settings = "heartbeat.interval = '50ms'\nheartbeat.profile = 'cheap'\nprofiles.cheap.model = 'haiku'";
    let (rig, gate) = (Rig::claude(settings).started(), Gate::new());
    rig.model.on("the disk", [Step::say("never ends").paused(&gate)]);
    give_tasks(&rig);
    wait_until("the beat", || gate.reached());
    has(rig.model.requests()[0]["model"].to_string(), "haiku");
    has(rig.ask("/status"), "`/stop heartbeat` to stop it");
    assert!(rig.files("live").is_empty());
    assert_eq!(rig.ask("hello"), "echo: hello");
    assert_eq!(rig.outgoing().iter().filter(|it| it.to.channel == "script").count(), 2);
}

#[test]
fn it_has_a_cap_of_its_own_and_the_conversation_knows_its_alerts() {
    let rig = Rig::claude("heartbeat.interval = '50ms'\nheartbeat.cost_cap = 0.0001").started();
    rig.ask("hello");
    rig.model.on("the disk", [Step::say("Only 3 GB are left.")]);
    give_tasks(&rig);
    rig.notice("heartbeat.cost_cap");
    wait_until("the alert", || {
        rig.outgoing().iter().any(|it| it.to.channel == "script" && it.message.contains("3 GB"))
    });
    rig.reply_to(&rig.post_with("clean it up", json!({ "chatId": "another device" })));
    has(rig.model.last(), "Only 3 GB are left.");
    assert_eq!((rig.model.calls(), rig.notices().len()), (3, 1));
}
