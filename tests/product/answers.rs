//! A reply holds all that the model wrote for the reader.

use serde_json::json;

use crate::rig::*;

#[test]
fn with_every_agent_an_answer_before_a_tool_arrives_and_a_remark_stays_in_the_history() {
    for agent in [Agent::Claude, Agent::OpenCode, Agent::Codex] {
        let rig = Rig::with_agents(agent, "").started();
        let call = |words| agent.own_tool("list_schedules", json!({})).after_saying(words);
        rig.model.on("ferry", [call("Let me look."), call("At 21:40."), Step::say("Noted.")]);
        assert_eq!(rig.ask("ferry"), "At 21:40.\n\nNoted.", "{agent:?}");
        assert_eq!(rig.query::<String>("SELECT reply FROM turns"), "Let me look.\n\nAt 21:40.\n\nNoted.");

        let gate = Gate::new();
        rig.model.on("stopped", [call("At 22:40."), Step::say("Halfway there").paused(&gate)]);
        let id = rig.post("stopped");
        wait_until("the first word", || rig.files("live").iter().any(|file| rig.read(file).contains("Halfway")));
        rig.ask("/stop");
        has(rig.reply_to(&id).message, "Stopped.\n\nSo far I had written:\n\nAt 22:40.\n\nHalfway");
    }
}

#[test]
fn neither_the_output_limit_nor_a_hook_nor_a_failure_buries_the_answer() {
    let rig = Rig::claude("");
    let objection = "[ -e ~/object ] || exit 0; rm ~/object; echo 'Mind the linter.' >&2; exit 2";
    let hooks = json!({ "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": objection }] }] } });
    rig.write(".claude/settings.json", &hooks.to_string());
    let rig = rig.started();
    rig.model.on("long", [Step::say("At 21:40, and").cut_off(), Step::say("later on Sundays.")]);
    assert_eq!(rig.ask("long"), "At 21:40, and later on Sundays.");

    rig.write("object", "");
    rig.model.on("hooked", [Step::say("At 22:40."), Step::say("The linter passes.")]);
    assert_eq!(rig.ask("hooked"), "At 22:40.\n\nThe linter passes.");

    rig.model.on("fails", [Step::tool("Glob", json!({ "pattern": "*" })).after_saying("At 23:40."), Step::fail(404)]);
    has(rig.refusal("fails"), "So far I had written:\n\nAt 23:40.");
}
