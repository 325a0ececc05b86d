//! Chat commands, through the queue.

use serde_json::json;
use shared::protocol::commands::TABLE;
use shared::protocol::message::{Kind, Role};

use crate::rig::*;

#[test]
fn help_and_the_rights_of_guests_come_from_the_table() {
    let rig = Rig::parrot("").started();
    let (owners, guests) = (rig.ask("/help"), rig.guest_asks("!HELP"));
    for spec in TABLE {
        has(rig.ask(&format!("/help {}", spec.name())), spec.about);
        let lists = |help: &str| help.split([' ', ',', ':', '\n', '`']).any(|word| word == format!("/{}", spec.name()));
        if spec.name() != "start" {
            assert_eq!((lists(&owners), lists(&guests)), (true, spec.needs == Role::Guest), "{}", spec.name());
        }
        if spec.needs == Role::Owner {
            has(rig.guest_asks(&format!("/{}", spec.name())), "Only the owner");
        }
    }
    has(rig.ask("/help /Remind"), "For example: `/remind tomorrow");
    has(rig.ask("/start"), "Hello!");
    has(rig.ask("/clear"), "Began a new conversation");
    has(rig.refusal("/stpo"), "Did you mean /stop?");
    has(rig.refusal("/reset my password"), "Use it like this");
    assert_eq!(rig.read("ran"), "");
}

#[test]
fn waiting_messages_say_so_and_can_be_listed_explained_and_dropped() {
    let rig = Rig::parrot("").started();
    let running = rig.block();
    let ids = ["one", "two", "three", "four"].map(|text| rig.post(text));
    rig.notice("waiting for the current work to finish");
    has(rig.ask("/status"), "4 messages waiting");
    has(rig.ask("/queue"), "1. `one`\n2. `two`");
    has(rig.ask("/why"), "waiting for the current work to finish");
    rig.ask("/drop");
    rig.ask("/drop 1");
    has(rig.refusal("/drop 9"), "No waiting message has that number");
    rig.ask("/stop");
    let kinds = [&running, &ids[0], &ids[1], &ids[2], &ids[3]].map(|id| rig.reply_to(id).kind);
    assert_eq!(kinds, [Kind::Error, Kind::Error, Kind::Reply, Kind::Reply, Kind::Error]);
    assert_eq!(rig.notices().len(), 1);
    has(rig.ask("/why"), "not delivered yet");
    rig.files("outgoing").iter().for_each(|file| std::fs::remove_file(file).unwrap());
    lacks(rig.ask("/why"), "not delivered");
    assert_eq!(rig.ask("/stop"), "Nothing is running.");
}

#[test]
fn stop_ends_the_turn_and_its_children_and_keeps_the_context() {
    let rig = Rig::claude("agent.approvals = 'auto'\nagent.sandbox = false").started();
    rig.bash("apricot", "(setsid tail -f /dev/null &); tail -F /dev/null");
    let id = rig.post("apricot");
    wait_until("the children", || rig.process("tail -f").and(rig.process("tail -F")).is_some());
    rig.ask("/stop");
    has(rig.reply_to(&id).message, "Stopped");
    wait_until("their end", || rig.process("tail").is_none());
    assert_eq!(rig.ask("next"), "echo: next");
    has(rig.model.last(), "apricot");
}

#[test]
fn a_message_can_interrupt_the_running_turn() {
    let rig = Rig::parrot("").started();
    rig.ask("/mode");
    has(rig.choose(&rig.prompt(), "interrupt"), "**interrupt**");
    let id = rig.block();
    assert_eq!(rig.ask("instead"), "instead");
    has(rig.reply_to(&id).message, "Interrupted");
}

#[test]
fn a_message_can_steer_the_running_turn_or_follow_it_if_too_late() {
    let rig = Rig::claude("agent.when_busy = 'steer'\nagent.approvals = 'auto'\nagent.sandbox = false").started();
    rig.model.on(
        "work",
        [
            Step::tool("Bash", json!({ "command": "touch ~/busy; until [ -e ~/go ]; do sleep 0.05; done" })),
            Step::say("done"),
        ],
    );
    let first = rig.post("work");
    wait_until("the tool", || rig.root.join("busy").exists());
    let second = rig.post("in blue");
    has(rig.ask("/queue"), "Running: `in blue`");
    rig.unblock();
    assert_eq!([&first, &second].map(|id| rig.reply_to(id).quiet), [true, false]);
    assert!(rig.model.calls() == 2 && rig.model.saw("in blue"));

    let gate = Gate::new();
    rig.model.on("talk", [Step::say("just talk").paused(&gate)]);
    let first = rig.post("talk");
    wait_until("the turn", || gate.reached());
    let second = rig.post("too late");
    has(rig.ask("/queue"), "Running: `too late`");
    gate.open();
    assert_eq!([&first, &second].map(|id| rig.reply_to(id).message), ["just talk", "echo: too late"]);
}

#[test]
fn conversations_can_be_begun_picked_renamed_exported_and_deleted() {
    let rig = Rig::claude("").started();
    rig.ask("apricot");
    rig.ask("/rename Fruit");
    has(rig.ask("/new Taxes"), "#2 Taxes");
    rig.ask("receipts");
    rig.ask("switch task");
    has(rig.choose(&rig.prompt(), "#1 Fruit"), "Now in conversation `#1 Fruit`");
    rig.ask("more");
    assert!(rig.model.last().contains("apricot") && !rig.model.last().contains("receipts"));
    has(rig.ask("/resume taxes"), "#2");
    has(rig.read(&rig.reply_to(&rig.post("/export")).files[0]), "receipts\n\n## Assistant\n\necho: receipts");
    has(rig.guest_asks("/export #1"), "no conversation");
    has(rig.guest_asks("/resume 1"), "no conversation");

    let session: String = rig.query("SELECT session FROM conversations WHERE id = 1");
    let transcripts =
        || String::from_utf8(rig.command("find").arg(".claude/projects").output().unwrap().stdout).unwrap();
    has(transcripts(), &session);
    rig.ask("/delete Fruit");
    wait_until("the transcript to go", || !transcripts().contains(&session));
    assert_eq!(rig.query::<u32>("SELECT count(*) FROM turns"), 1);
}

#[test]
fn a_long_picker_has_pages_and_a_number_counts_only_while_it_is_open() {
    let rig = Rig::parrot("").started();
    (1..=10).for_each(|number| drop(rig.ask(&format!("/new topic {number}"))));
    rig.ask("切换任务");
    rig.choose(&rig.prompt(), "Next");
    let second_page = rig.prompt();
    assert_eq!((second_page.message.as_str(), second_page.choices.len()), ("Conversations (2 of 2)", 3));
    has(rig.ask("2"), "#1 topic 1");
    rig.ask("/tasks");
    rig.ask("never mind");
    assert_eq!(rig.ask("2"), "2");
}

#[test]
fn the_terminal_lists_renames_exports_and_deletes_conversations() {
    let rig = Rig::parrot("");
    rig.send("hello");
    rig.ok(&["send", "--lane", "work", "report"]);
    rig.ok(&["task", "rename", "2", "The report"]);
    has(rig.ok(&["task", "list"]), "The report");
    let line: serde_json::Value = serde_json::from_str(&rig.ok(&["history", "export", "2"])).unwrap();
    assert_eq!([&line["prompt"], &line["reply"]], ["report", "report"]);
    rig.ok(&["history", "export", "the report", "-o", "out.md"]);
    assert_eq!(rig.read("out.md").trim_end(), rig.ok(&["task", "export", "2"]));
    rig.ok(&["task", "del", "2"]);
    has(rig.fails(&["task", "export", "2"]), "no conversation");
}

#[test]
fn the_context_can_be_seen_compacted_and_given_standing_instructions() {
    let rig = Rig::claude("").started();
    has(rig.refusal("/compact"), "nothing to compact");
    rig.ask("apricot");
    wait_until("a bar", || rig.ask("/context").starts_with("▓░░░░░░░░░ "));
    rig.ask("/prompt Answer in French.");
    has(rig.ask("/prompt"), "Answer in French.");
    rig.ask("hello");
    ["Answer in French.", "apricot"].iter().for_each(|text| has(rig.model.last(), text));
    has(rig.ask("/compress"), "Compacted the context");
    rig.ask("/prompt clear");
    rig.ask("again");
    lacks(rig.model.last(), "Answer in French.");
}

#[test]
fn deleting_a_conversation_follows_no_link_that_an_agent_left() {
    let rig = Rig::parrot("").started();
    rig.guest_asks("hello");
    let (kept, folders) =
        (rig.write("documents/1/kept.txt", "kept"), rig.home.join("guests/script-guest/conversations"));
    std::fs::remove_dir_all(&folders).unwrap();
    std::os::unix::fs::symlink(rig.root.join("documents"), folders).unwrap();
    has(rig.guest_asks("/delete 1"), "Deleted");
    assert!(kept.exists());
}
