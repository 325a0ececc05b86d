//! TinyClaw's own tools, called by the real CLI.

use serde_json::{Value, json};

use crate::rig::*;

fn script(rig: &Rig, tool: &str, arguments: Value) {
    rig.tool("do it", &format!("mcp__tinyclaw__{tool}"), arguments);
}

fn call(rig: &Rig, tool: &str, arguments: Value) -> String {
    script(rig, tool, arguments);
    rig.ask("do it")
}

#[test]
fn the_agent_creates_lists_changes_and_cancels_schedules_and_knows_what_they_sent() {
    let rig = Rig::claude("").started();
    has(
        call(&rig, "create_schedule", json!({ "name": "inbox", "cron": "0 9 * * 1-5", "prompt": "Sum up" })),
        "next run",
    );
    lacks(rig.model.last(), "CronCreate");
    has(call(&rig, "change_schedule", json!({ "name": "inbox", "every": "2h", "paused": true })), "Every 2h; paused");
    has(call(&rig, "list_schedules", json!({})), "Sum up");
    has(call(&rig, "cancel_schedule", json!({ "name": "inbox" })), "Cancelled");
    has(call(&rig, "create_schedule", json!({ "every": "1s", "text": "x" })), "at least 1m apart");
    has(call(&rig, "create_schedule", json!({ "at": "1h", "text": "x", "to": "sms:9" })), "unknown field `to`");

    rig.ask("/new");
    rig.ok(&["schedule", "add", "--at", "100ms", "--text", "Water the ferns"]);
    rig.delivery("Water the ferns");
    rig.model.on("done", [Step::say("Good.")]);
    rig.ask("done");
    rig.ask("and now?");
    assert_eq!(rig.model.last().matches("Water the ferns").count(), 1);
}

#[test]
fn a_tool_acts_only_for_its_own_lane_and_a_guest_sets_only_reminders() {
    let rig = Rig::claude("").started();
    call(&rig, "create_schedule", json!({ "name": "private", "at": "1h", "text": "hush" }));
    for (tool, arguments, answer) in [
        ("list_schedules", json!({}), "There are none"),
        ("cancel_schedule", json!({ "name": "private" }), "no such schedule"),
        ("change_schedule", json!({ "name": "private", "text": "mine" }), "no such schedule"),
        ("create_schedule", json!({ "at": "1h", "prompt": "work" }), "only plain reminders"),
        ("create_schedule", json!({ "at": "1h", "text": "x", "check": "id" }), "only plain reminders"),
        ("create_schedule", json!({ "cron": "* * * * *", "text": "x" }), "at least 1h apart"),
        ("send_file", json!({ "path": rig.write("diary.txt", "hush") }), "Only the working directory"),
        ("create_schedule", json!({ "at": "100ms", "text": "for the guest" }), "Once"),
    ] {
        script(&rig, tool, arguments);
        has(rig.guest_asks("do it"), answer);
    }
    assert_eq!(rig.delivery("⏰ for the guest").to.chat_id.as_str(), "guest");
}

#[test]
fn a_check_and_a_file_from_elsewhere_need_approval_and_protected_files_are_never_sent() {
    let rig = Rig::claude("").started();
    for (tool, arguments, shown) in [
        ("create_schedule", json!({ "every": "1h", "prompt": "x", "check": "curl example" }), "curl example"),
        ("send_file", json!({ "path": rig.write("diary.txt", "hush") }), "diary.txt"),
    ] {
        script(&rig, tool, arguments);
        let (id, prompt) = (rig.post("do it"), rig.prompt());
        has(&prompt.message, shown);
        rig.choose(&prompt, "Deny");
        rig.reply_to(&id);
    }
    rig.ask("/approve auto");
    std::os::unix::fs::symlink(rig.home.join("config.toml"), rig.workspace().join("link")).unwrap();
    has(call(&rig, "send_file", json!({ "path": "link" })), "closed to you");
    assert!(rig.files("files").is_empty() && rig.ok(&["schedule", "list"]).contains("Nothing"));
    rig.ok(&["schedule", "add", "--name", "checked", "--every", "1d", "--text", "x", "--check", "true"]);
    has(call(&rig, "change_schedule", json!({ "name": "checked", "at": "2s" })), "for the owner to approve");
}

#[test]
fn the_agent_sends_a_message_and_a_file_before_its_turn_ends() {
    let (rig, gate) = (Rig::claude("").with_telegram().started(), Gate::new());
    rig.write("claw/workspace/report.txt", "the report");
    let send = |tool: &str, arguments| Step::tool(format!("mcp__tinyclaw__send_{tool}"), arguments);
    let file = send("file", json!({ "path": "report.txt", "caption": "Here" }));
    rig.model.on("work", [send("message", json!({ "text": "Half-way" })), file, Step::say("all done").paused(&gate)]);
    rig.telegram.say(OWNER, "work");
    rig.shown(OWNER, "Half-way");
    assert_eq!(rig.shown(OWNER, "Here").file.unwrap().bytes, b"the report");
}
