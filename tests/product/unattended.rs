//! Work that runs while nobody watches: a schedule's own rules, staying silent, and the heartbeat's checklist.

use serde_json::json;

use crate::rig::*;

fn own(name: &str, input: serde_json::Value) -> [Step; 1] {
    [Agent::Claude.own_tool(name, input)]
}

#[test]
fn a_schedules_rules_are_granted_once_cover_only_it_and_lapse_with_its_prompt() {
    let rig = Rig::claude("").started();
    rig.model
        .on("briefing", [Agent::Claude.run("echo a >>~/ran"), Agent::Claude.run("touch ~/b"), Step::say("briefed")]);
    rig.model.on(
        "make it",
        own(
            "create_schedule",
            json!({ "name": "news", "every": "1d", "prompt": "briefing", "allow": ["Bash(touch *)"] }),
        ),
    );
    let (id, grant) = (rig.post("make it"), rig.prompt());
    has(&grant.message, "Bash(touch *)");
    rig.choose(&grant, "Allow");
    has(rig.reply_to(&id).message, "It may use `Bash(touch *)` without asking");

    let briefings = |count| {
        wait_until("a briefing", || rig.replies().iter().filter(|it| it.message.ends_with("briefed")).count() == count)
    };
    rig.ask("/cron run news");
    let request = rig.prompt();
    has(&request.message, "This comes from the schedule `news`.");
    rig.choose(&request, "Always for this schedule");
    briefings(1);
    has(rig.model.last(), "Nobody is watching");
    rig.ok(&["restart"]);
    rig.ask("/cron run news");
    briefings(2);
    assert_eq!(rig.read("ran"), "a\na\n");

    let id = rig.post("briefing");
    (0..2).for_each(|_| drop(rig.choose(&rig.prompt(), "Deny")));
    rig.reply_to(&id);
    rig.model.on("reword", own("change_schedule", json!({ "name": "news", "prompt": "something else" })));
    has(rig.ask("reword"), "have lapsed");
    lacks(rig.read("claw/schedules/news.json"), "allow");
}

#[test]
fn the_agent_reads_the_checklist_proposes_a_change_and_checks_its_own_health() {
    let rig = Rig::claude("heartbeat.interval = '0s'").started();
    rig.write("claw/heartbeat.md", "- the disk\n");
    rig.model.on("look", own("read_checklist", json!({})));
    has(rig.ask("look"), "- the disk");
    lacks(rig.guest_asks("look"), "the disk");
    rig.model.on("watch", own("change_checklist", json!({ "text": "- the disk\n- the ferry\n" })));
    let (id, request) = (rig.post("watch"), rig.prompt());
    has(&request.message, "\n+- the ferry\n");
    rig.choose(&request, "Allow");
    rig.reply_to(&id);
    has(rig.read("claw/heartbeat.md"), "ferry");
    rig.model.on("health", own("check_health", json!({})));
    has(rig.ask("health"), "✅ **database**");
}
