//! What used to take a trip to the terminal: settings, the checks, a subscription's limits and guests.

use crate::rig::*;

#[test]
fn a_setting_is_checked_first_keeps_its_comments_and_no_secret_passes_through_a_chat() {
    let rig = Rig::parrot("agent.keep_warm = '5m' # my note").with_telegram().started();
    assert_eq!(
        [rig.ok(&["config", "get", "Agent.Keep_Warm"]), rig.ok(&["config", "get", "agent.max_parallel"])],
        ["5m", "3"]
    );
    assert_eq!(rig.ask("/config agent.daily_cost_cap"), "`agent.daily_cost_cap` is not set.");
    rig.ask("/config agent.keep_warm = 10m");
    rig.ask("/config project_roots [“~/code”]");
    rig.ok(&["config", "set", "agents.work.footer", "false"]);
    let saved = rig.read("claw/config.toml");
    has(&saved, "agent.keep_warm = \"10m\" # my note");
    has(rig.ask("/config"), "agents.work.footer = false");
    has(rig.refusal("/config agent.keep_warm soon"), "is not a duration");
    has(rig.refusal("/config agent.keep_worm 1m"), "The nearest is `agent.keep_warm`");
    for secret in ["telegram.token 1:hush-hush-hush", "telegram.proxy=http://me:hush-hush-hush@localhost:1"] {
        has(rig.refusal(&format!("/config {secret}")), "not a safe place for a secret");
    }
    has(rig.guest_asks("/config agent.footer false"), "Only the owner");
    assert_eq!(rig.read("claw/config.toml"), saved);
    let said =
        format!("{:?}{}{}", rig.outgoing(), rig.ask("/config telegram"), rig.ok(&["config", "get", "telegram.token"]));
    assert!(!said.contains("hush-hush") && !said.contains(stand_ins::Telegram::TOKEN), "{said}");
    has(rig.ask("/doctor"), "✅ **settings**");
}

#[test]
fn the_owner_hears_silently_of_a_few_strangers_and_adds_one_with_a_tap() {
    let rig = Rig::parrot("").with_telegram().started();
    let shows = |chat, text: &str| wait_until(text, || rig.telegram.text(chat).contains(text));
    rig.telegram.say(OWNER, "first");
    shows(OWNER, "first");
    rig.telegram.say(STRANGER, "hello");
    shows(OWNER, "has written to your bot");
    assert!(rig.shown(OWNER, "has written to your bot").silent);
    rig.telegram.tap(OWNER, OWNER, "Add as guest");
    shows(OWNER, "Added 777");
    (800..810).for_each(|other| _ = rig.telegram.say(other, "hello"));
    rig.telegram.say(STRANGER, "again");
    shows(STRANGER, "again");
    rig.telegram.say(OWNER, "/guests");
    shows(OWNER, "Your guests");
    assert_eq!(
        (rig.telegram.text(OWNER).matches("has written").count(), rig.telegram.text(STRANGER).as_str()),
        (3, "again")
    );
    let listed = rig.ok(&["user", "list"]);
    assert!(listed.lines().any(|line| line.starts_with("guest") && line.split_whitespace().count() > 2), "{listed}");
}

#[test]
fn usage_shows_a_subscriptions_limits_and_warns_once_near_the_end() {
    let mut rig = Rig::claude("");
    rig.env.remove("ANTHROPIC_API_KEY");
    rig.env.insert("CLAUDE_CODE_OAUTH_TOKEN".into(), "sk-ant-oat01-dummy".into());
    let rig = rig.started();
    has(rig.ask("/usage"), "no figures yet");
    for used in [0.42, 0.92, 0.95] {
        rig.model.subscription_used(used);
        rig.ask("hello");
        has(rig.ask("/usage"), &format!("{:.0}% of the five-hour limit is used", used * 100.0));
    }
    has(rig.ask("/usage"), "10% of the weekly limit");
    assert_eq!(rig.notices().iter().filter(|notice| notice.contains("limit is used")).count(), 1);
}
