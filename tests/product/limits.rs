//! Caps, usage limits, logins, and conversations that the API refuses.

use serde_json::json;
use shared::protocol::message::Kind;

use crate::rig::*;

fn endless(rig: &Rig) {
    rig.model.on("endless", (0..200).map(|step| Step::tool("Glob", json!({ "pattern": format!("*{step}") }))));
}

#[test]
fn a_cap_stops_a_turn_refuses_the_next_and_can_be_lifted() {
    for (setting, name) in
        [("agent.daily_token_cap = 3000", "daily_token_cap"), ("agent.daily_cost_cap = 0.004", "daily_cost_cap")]
    {
        let rig = Rig::claude(setting).started();
        endless(&rig);
        has(rig.refusal("endless"), &format!("I stopped. Today's cap is reached: `{name}`"));
        let calls = rig.model.calls();
        assert!(calls < 10, "{calls} calls");
        rig.ask("/delete 1");
        rig.ok(&["restart"]);
        has(rig.refusal("hello"), "/lift");
        assert_eq!(rig.model.calls(), calls);
        has(rig.ask("/lift"), name);
        assert_eq!(rig.ask("hello"), "echo: hello");
    }
}

#[test]
fn caps_reset_with_the_local_day() {
    let rig = Rig::claude("agent.daily_token_cap = 1\ntimezone = 'Etc/GMT+12'").started();
    rig.ask("hello");
    rig.refusal("hello");
    rig.set("timezone = 'Etc/GMT-14'");
    rig.ask("hello");
}

#[test]
fn max_turns_ends_a_turn_and_the_next_works() {
    let rig = Rig::claude("agent.max_turns = 3").started();
    endless(&rig);
    has(rig.refusal("endless"), "max_turns");
    assert_eq!((rig.model.calls(), rig.ask("hello")), (3, "echo: hello".into()));
}

#[test]
fn guests_and_background_work_have_caps_of_their_own_and_the_owner_hears_once() {
    let rig = Rig::claude("agent.guest_cost_cap = 0.0001\nagent.background_cost_cap = 0.0001").started();
    rig.ask("hello");
    assert_eq!(rig.guest_asks("hello"), "echo: hello");
    (0..2).for_each(|_| has(rig.guest_asks("again"), "cap is reached"));
    has(rig.guest_asks("/cost"), "1.1k tokens");
    assert_eq!(rig.reply_to(&rig.post_with("hi", json!({ "role": "guest", "senderId": "another" }))).kind, Kind::Reply);
    (0..3).for_each(|_| drop(rig.post_with("chore", json!({ "background": true, "lane": "chores" }))));
    rig.notice("background_cost_cap");
    assert_eq!(rig.ask("still mine"), "echo: still mine");
    wait_until("an empty queue", || rig.files("incoming").is_empty() && rig.files("processing").is_empty());
    assert_eq!(rig.notices().iter().filter(|it| it.contains("cap is reached")).count(), 2);
}

#[test]
fn an_outage_holds_the_queue_tells_once_and_then_people_go_first() {
    for (status, cause) in [(429, "usage limit"), (401, "tinyclaw login claude")] {
        let rig = Rig::claude("").started();
        rig.ask("hello");
        rig.model.outage(Some(status));
        let chore = rig.post_with("chore", json!({ "background": true, "lane": "chores" }));
        rig.notice(cause);
        let ids = [rig.post("first"), rig.post("second")];
        has(rig.ask("/status"), cause);
        has(rig.service("queue-processor")["detail"].to_string(), cause);
        wait_until("another try", || rig.model.saw("first"));
        rig.model.outage(None);
        rig.reply_to(&chore);
        let order: Vec<_> =
            rig.replies().into_iter().filter(|it| it.message.starts_with("echo")).map(|it| it.message).collect();
        assert_eq!(order, ["echo: hello", "echo: first", "echo: second", "echo: chore"], "{ids:?}");
        assert_eq!(rig.notices().iter().filter(|it| it.contains(cause)).count(), 1);
        rig.ok(&["status"]);
    }
}

#[test]
fn a_subscriptions_limit_says_when_it_resets() {
    let mut rig = Rig::claude("timezone = 'UTC'");
    rig.env.remove("ANTHROPIC_API_KEY");
    rig.env.insert("CLAUDE_CODE_OAUTH_TOKEN".into(), "dummy-token".into());
    let (rig, reset) = (rig.started(), jiff::Timestamp::now().as_second() + 7200);
    rig.model.usage_limit(Some(reset));
    let id = rig.post("hello");
    has(rig.notice("It resets at"), &jiff::Timestamp::from_second(reset).unwrap().strftime("%H:%M").to_string());
    rig.model.usage_limit(None);
    rig.ask("/lift");
    assert_eq!(rig.reply_to(&id).message, "echo: hello");
}

#[test]
fn without_a_login_start_says_how_and_messages_wait() {
    for profile in ["claude", "plain"] {
        let mut rig = Rig::claude(&format!("profile = '{profile}'"));
        rig.env.remove("ANTHROPIC_API_KEY");
        has(rig.ok(&["start"]), "Run `tinyclaw login claude`");
        let id = rig.post("hello");
        rig.notice("not logged in");
        rig.write(".claude/settings.json", &json!({ "apiKeyHelper": format!("echo {KEY}") }).to_string());
        assert_eq!(rig.reply_to(&id).message, "echo: hello");
    }
}

#[test]
fn a_conversation_that_keeps_being_refused_goes_on_in_a_fresh_session() {
    let rig = Rig::claude("").started();
    rig.ask("apricot");
    rig.model.on("poison", [Step::fail(400)]);
    has(rig.refusal("poison"), "refused this request");
    has(rig.refusal("poison again"), "refused this request");
    rig.notice("fresh");
    assert!(rig.ask("hello").ends_with("hello"));
    has(rig.model.last(), "User: apricot");
    lacks(rig.model.last(), "poison");
}

#[test]
fn a_spending_limit_holds_the_messages_and_keeps_the_session() {
    let rig = Rig::claude("").started();
    rig.ask("apricot");
    rig.model.spending_limit(true);
    let ids = [rig.post("first"), rig.post("second")];
    has(rig.notice("spending limit"), "regain access on 2099");
    wait_until("three tries", || rig.model.calls() >= 4);
    rig.model.spending_limit(false);
    rig.ask("/lift");
    assert_eq!(ids.map(|id| rig.reply_to(&id).message), ["echo: first", "echo: second"]);
    lacks(rig.notices().concat(), "fresh");
}
