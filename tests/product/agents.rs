//! Named agents.

use serde_json::json;
use stand_ins::{Inbound, WhatsApp};

use crate::rig::*;

#[test]
fn an_agent_has_its_own_persona_files_and_history_also_in_a_project() {
    let rig = Rig::claude("project_roots = ['~/code']").started();
    has(rig.ok(&["agent", "add", "Work", "--instructions", "Be formal."]), "claw/agents/work");
    rig.write("claw/agents/work/CLAUDE.md", "You love medlars.");
    rig.write("code/shed/a", "");
    rig.ask("the main agent keeps a quince");
    let upload = rig.write("notes.txt", "figures");
    rig.ok(&["send", "--agent", "work", "--file", upload.to_str().unwrap(), "the work agent keeps a sloe"]);
    ["Be formal.", "You love medlars.", "claw/agents/work/files/"].iter().for_each(|part| has(rig.model.last(), part));
    lacks(rig.model.last(), "quince");
    assert_eq!(rig.workspace().join("files").read_dir().unwrap().count(), 0);

    rig.model.on("search", [Agent::Claude.own_tool("search_history", json!({ "words": "keeps" }))]);
    for (call, own, other) in [("search", "quince", "sloe"), ("@work search", "sloe", "quince")] {
        let found = rig.ask(call);
        assert!(found.contains(own) && !found.contains(other), "{call}: {found}");
    }
    rig.tool("peek", "Read", json!({ "file_path": rig.home.join("agents/work/CLAUDE.md") }));
    lacks(rig.ask("peek"), "medlars");

    rig.ask("/agent work");
    rig.ask("/project shed");
    assert_eq!(rig.reply_to(&rig.post("hello")).agent.as_deref(), Some("work"));
    has(rig.model.last(), "You love medlars.");
    ["Agent `work`", "Project `shed`"].iter().for_each(|part| has(rig.ask("/cost"), part));
    rig.guest_asks("@work hello");
    lacks(rig.model.last(), "Be formal.");

    has(rig.ok(&["agent", "remove", "work"]), "Its files stay in");
    has(rig.refusal("hello"), "back with the main agent");
    assert_eq!(rig.reply_to(&rig.post("@work hello")).agent, None);
    assert_eq!(rig.read("claw/agents/work/CLAUDE.md"), "You love medlars.");
}

#[test]
fn agents_work_side_by_side_and_each_keeps_to_its_own_cap() {
    let rig = Rig::claude("agents.work.daily_token_cap = 1").started();
    let gate = Gate::new();
    rig.model.on("long", [Step::say("finished").paused(&gate)]);
    let long = rig.post("long");
    wait_until("the long turn", || gate.reached());
    rig.ask("@work hello");
    has(rig.refusal("@work again"), "agents.work.daily_token_cap");
    gate.open();
    rig.reply_to(&long);
    rig.ask("the main agent goes on");
    has(rig.fails(&["send", "--agent", "wrok", "hello"]), "There is no agent `wrok`. You have work");
}

#[test]
fn a_reply_to_an_agents_message_or_its_schedule_goes_to_it_on_every_channel() {
    let rig = Rig::parrot("").with_telegram();
    rig.program("parrot", "#!/bin/sh\necho \"$(tail -n 1) in $TINYCLAW_LANE\"\n");
    let rig = rig.started();
    rig.link_whatsapp();
    rig.ask("/agent new work");
    let shown =
        |text: &str| wait_for(text, || rig.telegram.messages(OWNER).into_iter().find(|it| it.text.contains(text)));
    rig.telegram.say(OWNER, "hello");
    rig.ok(&["schedule", "add", "--at", "1s", "--agent", "work", "--prompt", "report", "--to", "telegram:42"]);
    let report = shown("report in agents/work/schedule-");
    assert!(report.text.starts_with("work\n"), "{}", report.text);
    wait_until("its delivery to end", || rig.outgoing().iter().all(|it| it.to.channel.as_str() != "telegram"));
    let quoted = json!({ "message_id": report.id, "text": report.text, "from": { "id": 1 } });
    rig.telegram.post(OWNER, OWNER, json!({ "text": "more", "reply_to_message": quoted }));
    shown("more in agents/work/main");

    rig.whatsapp.deliver(Inbound::text(WhatsApp::ACCOUNT, "@work hello"));
    let is_answer = |sent: &stand_ins::Sent| format!("{:?}", sent.message).contains("hello in agents/work/main");
    let answer = wait_for("the agent's answer", || rig.whatsapp.sent(WhatsApp::ACCOUNT).into_iter().find(is_answer));
    rig.whatsapp.deliver(Inbound::new(WhatsApp::ACCOUNT, crate::whatsapp::quoting("more", &answer)));
    wait_until("its next", || {
        crate::whatsapp::final_texts(&rig).iter().any(|it| it.contains("more in agents/work/main"))
    });
}

#[test]
fn the_console_answers_a_request_from_any_chat_and_talks_to_an_agent() {
    let rig = Rig::claude("agents.work.instructions = 'Be formal.'").started();
    rig.model.on("risky", [Agent::Claude.run("touch ~/made"), Step::say("all made")]);
    let id = rig.post("@work risky");
    has(rig.prompt().message, "This comes from the agent `work`.");
    let browser = rig.browser();
    browser.shows("touch ~/made");
    browser.click("Allow");
    assert_eq!(rig.reply_to(&id).message, "all made");
    browser.open("/chat?lane=agents/work/main");
    browser.shows("all made");
}
