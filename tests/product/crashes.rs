//! A kill at each state of the queue. The table in `docs/queue.md` has a row for each.

use serde_json::json;
use shared::protocol::message::Kind;

use crate::rig::*;

/// Kills the processor at `step` of the first of two messages, and gives what the agent ran.
fn survive(step: &str) -> String {
    let rig = Rig::parrot("profiles.parrot.replay = true").started();
    rig.ask("warm");
    let crashed = rig.crash_at("queue-processor", step);
    rig.post("first");
    rig.ask("second");
    assert!(crashed());
    assert_eq!(rig.replies().into_iter().map(|it| it.message).collect::<Vec<_>>(), ["warm", "first", "second"]);
    assert_eq!(rig.query::<u32>("SELECT count(*) FROM turns WHERE reply = prompt"), 3);
    assert!(rig.files("incoming").is_empty() && rig.files("processing").is_empty());
    rig.read("ran")
}

#[test]
fn each_message_has_one_reply_and_runs_once_after_a_kill_at_any_step() {
    for step in ["claimed", "begun", "answered", "recorded", "published"] {
        assert_eq!(survive(step), "warm\nfirst\nsecond\n", "{step}");
    }
}

#[test]
fn a_reply_that_was_only_drafted_is_worked_out_again() {
    assert_eq!(survive("drafted"), "warm\nfirst\nfirst\nsecond\n");
}

#[test]
fn a_writer_that_is_killed_leaves_no_half_message() {
    let rig = Rig::parrot("").started();
    let _ = rig.crash_at("tinyclaw", "drafted");
    assert!(!rig.run(&["send", "--no-wait", "lost with its sender"]).status.success());
    assert_eq!((rig.ask("next"), rig.read("ran")), ("next".into(), "next\n".into()));
}

#[test]
fn a_cut_off_command_is_not_run_again() {
    let rig = Rig::parrot("").started();
    let id = rig.block();
    kill(rig.pid("queue-processor"));
    let reply = rig.reply_to(&id);
    assert_eq!((reply.kind, rig.read("ran")), (Kind::Error, "block\n".into()));
    has(reply.message, "cut off");
}

#[test]
fn a_message_that_crashes_three_attempts_is_set_aside_once_and_can_be_retried() {
    let rig = Rig::parrot("profiles.parrot.replay = true").started();
    for step in ["set-aside", "answered", "recorded"] {
        let _ = rig.crash_at("queue-processor", step);
    }
    let id = rig.post("block");
    for attempt in 1..=3 {
        wait_until("the attempt", || rig.read("ran").lines().count() == attempt);
        kill(rig.pid("queue-processor"));
    }
    has(rig.reply_to(&id).message, "three times");
    assert_eq!(rig.ask("next"), "next");
    assert_eq!((rig.replies().len(), rig.read("ran").matches("block").count()), (2, 3));
    rig.unblock();
    rig.ok(&["queue", "retry", "--all"]);
    wait_until("the answer", || rig.replies().iter().any(|it| it.kind == Kind::Reply && it.message == "block"));
}

#[test]
fn a_turn_without_tools_runs_again_after_a_power_cut() {
    let (rig, gate) = (Rig::claude("").started(), Gate::new());
    rig.model.on("slow", [Step::say("slow answer").paused(&gate)]);
    let (first, second) = (rig.post("slow"), rig.post("next"));
    wait_until("the turn", || gate.reached());
    rig.kill_all();
    gate.open();
    rig.ok(&["start"]);
    rig.reply_to(&second);
    let replies: Vec<_> = rig.replies().into_iter().map(|it| (it.message_id.to_string(), it.message)).collect();
    assert_eq!(replies, [(first, "slow answer".into()), (second, "echo: next".into())]);
}

#[test]
fn a_turn_that_used_a_tool_is_resumed_and_never_replayed() {
    let (rig, gate) = (Rig::claude("agent.approvals = 'auto'").started(), Gate::new());
    rig.model.on(
        "pay",
        [Step::tool("Bash", json!({ "command": "echo paid >> ledger" })), Step::say("all done").paused(&gate)],
    );
    let id = rig.post("pay");
    wait_until("the second step", || gate.reached());
    let session: String = rig.query("SELECT session FROM conversations");
    kill(rig.pid("queue-processor"));
    has(rig.reply_to(&id).message, "cut off");
    assert_eq!(rig.read(rig.workspace().join("ledger")), "paid\n");
    assert_eq!(rig.query::<String>("SELECT session FROM conversations"), session);
}

#[test]
fn a_tool_is_on_record_before_it_runs() {
    let rig = Rig::claude("agent.approvals = 'auto'").started();
    rig.bash("pay", "echo paid >> ledger");
    let crashed = rig.crash_at("queue-processor", "tool-recorded");
    has(rig.ask("pay"), "cut off");
    assert!(crashed() && rig.model.saw("Tool calls begun for it:\n- Bash"));
    assert_eq!(rig.read(rig.workspace().join("ledger")), "");
}

#[test]
fn neither_the_agent_nor_its_children_outlive_the_processor() {
    let rig = Rig::claude("agent.approvals = 'auto'\nagent.sandbox = false").started();
    rig.bash("work", "(setsid tail -f /dev/null &); tail -F /dev/null");
    rig.post("work");
    let children = ["tail -f", "tail -F"].map(|line| wait_for(line, || rig.process(line)));
    let doomed = [&children[..], &[rig.agent().unwrap()]].concat();
    kill(rig.pid("queue-processor"));
    wait_until("their end", || !rig.processes().iter().any(|(pid, _)| doomed.contains(pid)));
}
