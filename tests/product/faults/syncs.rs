//! Every acknowledgement follows its syncs, as strace sees it.

use std::process::{Child, Stdio};

use stand_ins::{Inbound, WhatsApp};

use super::phone_shows;
use crate::rig::*;

fn traced(rig: &Rig, options: &[&str]) -> Child {
    let mut strace = rig.command("strace");
    strace.args(["-f", "-y", "-s", "16384", "-o", "trace"]).args(options).arg(binary("tinyclaw"));
    strace.args(["start", "--foreground"]).stdout(Stdio::null()).spawn().unwrap()
}

/// Each step is the parts that one system call has.
#[track_caller]
fn in_order(trace: &str, steps: &[&[&str]]) {
    let mut calls = trace.lines().skip_while(|call| !steps[0].iter().all(|part| call.contains(part)));
    let (last, before) = steps.split_last().unwrap();
    let is_last = |call: &&str| last.iter().all(|part| call.contains(part));
    let mut until_last = calls.by_ref().take_while(|call| !is_last(call));
    for step in before {
        assert!(until_last.any(|call| step.iter().all(|part| call.contains(part))), "no {step:?} before {last:?}");
    }
    assert!(trace.lines().any(|call| is_last(&call)), "no {last:?}");
}

#[test]
fn a_message_a_tool_call_and_a_reply_are_each_synced_before_they_are_acted_on() {
    let rig = Rig::claude("agent.approvals = 'auto'\nagent.sandbox = false").with_telegram();
    rig.model
        .on("apricot", [Step::tool("Bash", serde_json::json!({ "command": "/bin/echo ran" })), Step::say("banana")]);
    let mut strace = traced(
        &rig,
        &["--seccomp-bpf", "-e", "trace=fsync,fdatasync,/^rename,/^unlink,read,write,writev,pwrite64,execve"],
    );
    wait_until("a poll", || !rig.telegram.calls("getUpdates").is_empty());
    rig.telegram.say(OWNER, "apricot");
    phone_shows(&rig, "banana");
    // A slow turn shows its answer as a preview first.
    wait_until("the delivery's end", || rig.files("processing").is_empty() && rig.files("outgoing").is_empty());
    rig.ok(&["stop"]);
    strace.wait().unwrap();

    let trace = rig.read("trace");
    let sync = |what| ["sync(", what];
    let confirmed = format!(
        r#"\"offset\":{}"#,
        rig.telegram.calls("getUpdates").iter().filter_map(|it| it.params["offset"].as_i64()).max().unwrap()
    );
    in_order(
        &trace,
        &[
            &["write(", "queue/tmp", "apricot"],
            &sync("queue/tmp"),
            &["rename", "queue/incoming/telegram"],
            &sync("queue/incoming>"),
            &[&confirmed],
        ],
    );
    in_order(
        &trace,
        &[
            &["read", r#"\"subtype\":\"hook_callback\""#],
            &["pwrite64(", "history.db-wal"],
            &sync("history.db-wal"),
            &["execve(", "/bin/echo", "ran"],
        ],
    );
    in_order(
        &trace,
        &[
            &["write(", "queue/tmp", "banana", r#"\"reply\""#],
            &sync("queue/tmp"),
            &["rename", "queue/processing/telegram"],
            &sync("queue/processing>"),
            &sync("history.db-wal"),
            &["rename", "queue/outgoing/telegram"],
            &["writev(", "banana"],
            &["unlink", "queue/outgoing/telegram"],
        ],
    );
}

#[test]
fn while_syncs_fail_no_channel_acknowledges() {
    // The files appear although their folder is not synced, so a turn may begin and be cut off.
    let rig = Rig::parrot("profiles.parrot.replay = true").with_telegram().started();
    rig.link_whatsapp();
    rig.ok(&["stop"]);
    let incoming = rig.folder("incoming");
    let mut strace =
        traced(&rig, &["-P", incoming.to_str().unwrap(), "-e", "trace=fsync", "-e", "inject=fsync:error=EIO"]);
    rig.telegram.say(OWNER, "one");
    rig.whatsapp.deliver(Inbound::text(WhatsApp::ACCOUNT, "two"));
    for log in ["telegram", "whatsapp"] {
        wait_until("a failed sync", || {
            rig.read(rig.home.join(format!("logs/{log}.log"))).contains("Input/output error")
        });
    }
    rig.ok(&["stop"]);
    strace.wait().unwrap();
    assert_eq!((rig.telegram.unconfirmed(), rig.whatsapp.pending()), (1, 1));

    let rig = rig.started();
    wait_until("both acknowledgements", || rig.telegram.unconfirmed() + rig.whatsapp.pending() == 0);
    wait_until("both turns", || {
        ["one", "two"].iter().all(|it| rig.read("ran").contains(it)) && rig.files("incoming").is_empty()
    });
}
