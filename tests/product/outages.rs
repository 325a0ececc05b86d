//! A model that is overloaded or out of reach.

use serde_json::json;
use shared::protocol::message::Kind;

use crate::rig::*;

fn rig() -> Rig {
    let mut rig = Rig::claude("");
    rig.env.insert("CLAUDE_CODE_MAX_RETRIES".into(), "0".into());
    rig
}

fn probes(rig: &Rig) -> usize {
    rig.model.requests().iter().filter(|it| it.to_string().contains("checks that you can be reached")).count()
}

#[test]
fn messages_and_schedules_wait_in_order_with_one_notice_but_send_fails() {
    let rig = rig().started();
    rig.ask("hello");
    rig.model.outage(Some(529));
    let ids = ["first", "second", "third"].map(|text| rig.post(text));
    rig.ok(&["schedule", "add", "--at", "1s", "--prompt", "chore"]);
    has(rig.notice("overloaded"), "Messages wait");
    has(rig.fails(&["send", "from a script"]), "overloaded");
    wait_until("two probes", || probes(&rig) >= 2);
    rig.model.outage(None);

    rig.reply_to(&ids[2]);
    let answers = || rig.replies().into_iter().filter(|it| it.to.channel == "script").map(|it| it.message);
    wait_until("the scheduled run", || answers().any(|it| it.contains("echo: chore")));
    assert_eq!(
        answers().take(4).collect::<Vec<_>>(),
        ["hello", "first", "second", "third"].map(|it| format!("echo: {it}"))
    );
    assert_eq!(answers().count(), 5, "no schedule has failed");
    assert_eq!(rig.notices().iter().filter(|it| it.contains("overloaded")).count(), 1);
}

#[test]
fn a_message_on_which_the_model_fails_lets_the_others_pass_and_can_be_retried() {
    let rig = rig().started();
    rig.model.on("poison", [Step::fail(500)]);
    let [poison, next] = ["poison", "next"].map(|text| rig.post(text));
    assert_eq!(rig.reply_to(&next).message, "echo: next");
    wait_until("another probe", || probes(&rig) >= 3);
    let error = rig.reply_to(&poison);
    assert_eq!((error.kind, error.offers[0].label.as_str()), (Kind::Error, "↻ Retry"));
    rig.model.on("poison", [Step::say("Cured.")]);
    assert_eq!(rig.ask("/retry"), "Cured.");
    has(rig.refusal("/retry"), "nothing to try again");
}

#[test]
fn what_was_written_before_an_outage_arrives_at_once() {
    let rig = rig().started();
    rig.model.on("ferry", [Step::tool("Glob", json!({ "pattern": "*" })).after_saying("At 21:40."), Step::fail(529)]);
    rig.post("ferry");
    assert_eq!(rig.notice("21:40"), "At 21:40.");
}

#[test]
fn the_progress_says_what_a_stalled_turn_waits_for() {
    let (rig, gate) = (Rig::claude("").started(), Gate::new());
    let shows = |words| wait_until(words, || rig.files("live").iter().any(|file| rig.read(file).contains(words)));
    rig.model.on("stall", [Step::say("never ends").paused(&gate)]);
    rig.model.outage(Some(529));
    rig.post("stall");
    shows("the model, which is overloaded");
    rig.model.outage(None);
    shows("the model, which has sent nothing");
}
