//! The `claude` driver, against the real CLI.

use serde_json::json;
use shared::protocol::message::Kind;
use stand_ins::Model;

use crate::rig::*;

#[test]
fn one_warm_agent_keeps_the_conversation_over_a_restart_until_a_reset() {
    let rig = Rig::claude("").started();
    let warmed = wait_for("a warm agent", || rig.agent());
    assert_eq!(rig.send("apricot"), "echo: apricot");
    rig.ask("second");
    assert_eq!(rig.agent(), Some(warmed));
    rig.ok(&["restart"]);
    rig.send("third");
    has(rig.model.last(), "apricot");
    for reset in ["/reset", "!reset"] {
        rig.ask(reset);
        rig.send("afresh");
        lacks(rig.model.last(), "apricot");
        rig.send("apricot");
    }
    assert_eq!(rig.notices(), [""; 0]);
}

#[test]
fn a_reset_does_not_take_earlier_messages_along() {
    let rig = Rig::claude("");
    let ids = ["one", "apricot", "/reset", "afresh"].map(|text| rig.post(text));
    let rig = rig.started();
    rig.reply_to(&ids[3]);
    lacks(rig.model.last(), "apricot");
}

#[test]
fn chat_text_is_never_a_flag_a_file_or_a_command_of_the_cli() {
    let rig = Rig::claude("").started();
    let mention = format!("@{}", rig.write("secret.txt", "hush-hush").display());
    for text in ["--version", "/logout", "/permissions", "!ls", "# remember", &mention] {
        assert_eq!(rig.ask(text), format!("echo: {text}"));
    }
    has(rig.model.last(), "--version");
    assert!(!rig.model.saw("hush-hush"));
}

#[test]
fn turns_tool_calls_and_usage_are_recorded_and_the_footer_is_per_turn() {
    let rig = Rig::claude("").started();
    rig.tool("read", "Read", json!({ "file_path": rig.write(rig.workspace().join("a.txt"), "content") }));
    has(rig.ask("read"), "content");
    rig.ask("/status");
    assert_eq!(rig.query::<String>("SELECT name || ' ' || failed FROM tool_calls"), "Read 0");
    assert_eq!(rig.query::<u64>("SELECT output_tokens FROM turns"), 2 * Model::OUTPUT_TOKENS);
    let footer = || rig.reply_to(&rig.post("hi")).footer.map(|footer| footer.rsplit_once(" · ").unwrap().0.to_owned());
    let before = footer().unwrap();
    has(&before, "↑100 ⚡1k ↓50 · $0.00");
    rig.ok(&["restart"]);
    assert_eq!(footer().as_ref(), Some(&before));
    // Usage is recorded just after the reply has left.
    has(rig.ask("/cost"), "4.6k tokens");
    rig.kill_all();
    rig.ok(&["start"]);
    assert_eq!(footer(), Some(before));
    has(rig.ask("/cost"), "5.8k tokens");
    rig.set("agent.footer = false");
    assert_eq!(footer(), None);
}

#[test]
fn the_workspace_gets_its_hooks_and_keeps_the_owners_edits() {
    let rig = Rig::claude("timezone = 'Asia/Tokyo'");
    let own = rig.write(rig.workspace().join("CLAUDE.md"), "Call me Captain.");
    let rig = rig.started();
    rig.tool("read", "Read", json!({ "file_path": own }));
    has(rig.ask("read"), "Call me Captain.");
    has(rig.model.last(), "in the time zone Asia/Tokyo");
    has(rig.model.last(), "Asia/Tokyo. This comes through script");
    has(rig.ok(&["logs", "activity"]), "main Read");
    let hook = rig.command("sh").arg(rig.workspace().join(".claude/hooks/session-start.sh")).output().unwrap();
    assert_eq!(hook.stdout, b"");
}

#[test]
fn an_idle_agent_is_released_but_not_while_it_has_background_work() {
    let rig = Rig::claude("agent.keep_warm = '100ms'\nagent.approvals = 'auto'\nagent.sandbox = false").started();
    let job = json!({ "command": "until [ -e ~/go ]; do sleep 0.05; done", "run_in_background": true });
    rig.model.on("begin", [Step::tool("Bash", job), Step::say("begun")]);
    rig.model.on("task-notification", [Step::say("The job is done.")]);
    assert_eq!(rig.ask("begin"), "begun");
    // A whole cold turn elsewhere takes longer than `keep_warm`.
    rig.guest_asks("hello");
    has(rig.ask("/status"), "in the background");
    rig.unblock();
    let notice = wait_for("the follow-up", || rig.outgoing().into_iter().find(|it| it.kind == Kind::Notice));
    assert_eq!(notice.to.chat_id.as_str(), "ada");
    wait_until("the release", || rig.agent().is_none());
    rig.ask("again");
    has(rig.model.last(), "begun");
}

#[test]
fn a_missing_transcript_gives_a_fresh_session_with_the_recent_history() {
    let rig = Rig::claude("").started();
    rig.ask("apricot");
    rig.ok(&["stop"]);
    std::fs::remove_dir_all(rig.root.join(".claude/projects")).unwrap();
    let id = rig.post("next");
    let rig = rig.started();
    assert_eq!(rig.reply_to(&id).kind, Kind::Reply);
    has(rig.model.last(), "User: apricot");
    rig.ask("and again");
    assert_eq!(rig.notices().iter().filter(|it| it.contains("fresh")).count(), 1);
}

#[test]
fn an_api_error_a_dead_agent_and_a_timeout_each_end_in_plain_words() {
    let (mut rig, gate) = (Rig::claude(""), Gate::new());
    rig.env.insert("CLAUDE_CODE_MAX_RETRIES".into(), "0".into());
    let rig = rig.started();
    rig.model.on("break", [Step::fail(500)]);
    rig.model.on("hang", [Step::say("never ends").paused(&gate)]);
    has(rig.fails(&["send", "break"]), "servers are overloaded or failing");
    assert_eq!(rig.ask("one"), "echo: one");

    let id = rig.post("hang");
    wait_until("the turn", || gate.reached());
    for attempt in 1..=3 {
        let tries = || rig.model.requests().iter().filter(|it| it["stream"] == true).count();
        wait_until("another try", || tries() == 2 + attempt);
        kill(rig.agent().unwrap());
    }
    has(rig.reply_to(&id).message, "Claude Code was killed");
    assert_eq!(rig.ask("two"), "echo: two");

    rig.set("agent.turn_timeout = '1s'");
    has(rig.refusal("hang"), "longer than 1s");
    rig.set("agent.turn_timeout = '1h'");
    assert_eq!(rig.ask("three"), "echo: three");
}

#[test]
fn images_reach_the_model_and_other_files_the_workspace() {
    let rig = Rig::claude("").started();
    std::fs::write(rig.root.join("dot.png"), crate::telegram::PNG).unwrap();
    rig.write("notes.txt", "some notes");
    let reply = rig.ok(&["send", "look", "--file", "dot.png", "--file", "notes.txt"]);
    has(rig.model.last(), r#""media_type":"image/png""#);
    assert_eq!(rig.read(reply.rsplit("[Attached file: ").next().unwrap().trim_end_matches(']')), "some notes");
    has(rig.fails(&["send", "look", "--file", "missing.txt"]), "cannot attach missing.txt");
    has(
        rig.reply_to(&rig.post_with("look", json!({ "files": [rig.home.join("config.toml")] }))).message,
        "may not be read",
    );
}

#[test]
fn a_short_pdf_reaches_the_model_and_a_long_one_only_its_path() {
    let rig = Rig::claude("").started();
    let page = "1 0 obj <</Type/Page/Parent 2 0 R>> endobj\n";
    for (objects, is_sent) in [(page.repeat(11), false), ("<</Type /ObjStm>>".into(), false), (page.repeat(10), true)] {
        rig.write("paper.pdf", &format!("%PDF-1.5\n<</Type /Pages>>\n{objects}%%EOF"));
        has(rig.ok(&["send", "read", "--file", "paper.pdf"]), "paper.pdf]");
        assert_eq!(rig.model.last().contains(r#""media_type":"application/pdf""#), is_sent, "{objects}");
    }
}

#[test]
fn background_work_that_a_restart_a_crash_or_new_settings_end_is_named() {
    let rig = Rig::claude("agent.approvals = 'auto'\nagent.sandbox = false").started();
    let endings: [(&str, &dyn Fn()); 3] = [
        ("the build", &|| drop(rig.ask("/restart"))),
        ("the download", &|| kill(rig.pid("queue-processor"))),
        ("the server", &|| {
            rig.set("agent.max_turns = 9");
            rig.ask("hello");
        }),
    ];
    for (description, end) in endings {
        let job = json!({ "command": "sleep 600", "description": description, "run_in_background": true });
        rig.model.on(description, [Step::tool("Bash", job), Step::say("begun")]);
        rig.ask(description);
        end();
        has(rig.notice(description), "ended before it finished");
        rig.notice("has restarted");
    }
}

#[test]
fn a_message_that_is_interrupted_while_the_agent_starts_stays_in_the_conversation() {
    let rig = Rig::claude("agent.when_busy = 'interrupt'\nagent.keep_warm = '0s'");
    let real = tool("node_modules/.bin/claude");
    let slow =
        format!("#!/bin/sh\n: >~/starting; until [ -e ~/go ]; do sleep 0.02; done; exec '{}' \"$@\"", real.display());
    let rig = rig.started();
    rig.program("claude", &slow);
    let first = rig.post("Book a table");
    wait_until("the agent", || rig.root.join("starting").exists());
    let second = rig.post("at seven");
    has(rig.reply_to(&first).message, "Interrupted");
    rig.unblock();
    rig.reply_to(&second);
    has(rig.model.last(), "Book a table");
}
