//! The same product on each agent: the real Claude Code, OpenCode and Codex.

use serde_json::json;
use shared::protocol::message::Kind;
use stand_ins::Model;

use crate::rig::*;

fn conforms(agent: Agent) {
    let rig = Rig::with_agents(agent, "");
    rig.write(rig.workspace().join("CLAUDE.md"), "Call me Captain.");
    rig.write(".agents/skills/knots/SKILL.md", "---\nname: knots\ndescription: Ties bowlines\n---\nLoop it.");
    let rig = rig.started();

    // An answer, the context, and what the agent knows.
    assert_eq!(rig.ask("apricot"), "echo: apricot");
    assert_eq!(rig.ask("/logout"), "echo: /logout");
    for known in ["apricot", "Call me Captain.", "Ties bowlines"] {
        has(rig.model.last(), known);
    }

    // An approval, and a denial.
    for (cue, choice, made) in [("first", "Allow", true), ("second", "Deny", false)] {
        rig.model.on(cue, [agent.run(&format!("touch ~/{cue}"))]);
        let (id, prompt) = (rig.post(cue), rig.prompt());
        has(&prompt.message, &format!("touch ~/{cue}"));
        assert!(!rig.root.join(cue).exists());
        rig.choose(&prompt, choice);
        assert_eq!((rig.reply_to(&id).kind, rig.root.join(cue).exists()), (Kind::Reply, made));
    }
    assert_eq!(rig.query::<u32>("SELECT count(*) FROM tool_calls WHERE name = 'Bash'"), 2);
    let tokens = rig.query::<u64>("SELECT output_tokens FROM turns WHERE prompt = 'first'");
    assert_eq!(tokens, 2 * Model::OUTPUT_TOKENS);

    // Edits are free in the folder, ask outside it, and never reach TinyClaw's files.
    let (inside, schedule) = (rig.workspace().join("note.txt"), rig.home.join("schedules/x.json"));
    rig.model.on("inside", [agent.write(&inside, "in"), agent.write(&schedule, "{}")]);
    rig.ask("inside");
    assert_eq!((rig.read(inside).as_str(), schedule.exists()), ("in\n", false));
    rig.model.on("outside", [agent.write(&rig.root.join("out.txt"), "out")]);
    let id = rig.post("outside");
    has(rig.choose(&rig.prompt(), "Allow"), "out.txt");
    rig.reply_to(&id);
    assert_eq!(rig.read("out.txt"), "out\n");

    // Streaming, and a stop.
    let gate = Gate::new();
    rig.model.on("ramble", [Step::say("Once upon a time").paused(&gate)]);
    let id = rig.post("ramble");
    wait_until("the first word", || rig.files("live").iter().any(|file| rig.read(file).contains("Once")));
    rig.ask("/stop");
    has(rig.reply_to(&id).message, "Stopped");

    // A stop also ends a command.
    rig.model.on("linger", [agent.run("sleep 987")]);
    let id = rig.post("linger");
    rig.choose(&rig.prompt(), "Allow");
    wait_for("the command", || rig.process("sleep 987"));
    rig.ask("/stop");
    has(rig.reply_to(&id).message, "Stopped");
    wait_until("the command's end", || rig.process("sleep 987").is_none());

    // Resuming, with new standing instructions and an image.
    rig.ask("/prompt Answer in Latin.");
    rig.ok(&["restart"]);
    std::fs::write(rig.root.join("dot.png"), crate::telegram::PNG).unwrap();
    has(rig.ok(&["send", "look", "--file", "dot.png"]), "look");
    for known in ["apricot", "Answer in Latin.", "image/png"] {
        has(rig.model.last(), known);
    }

    // One of TinyClaw's tools.
    let reminder = json!({ "name": "tea", "at": "20m", "text": "Tea" });
    rig.model.on("remind", [agent.own_tool("create_schedule", reminder)]);
    rig.ask("remind");
    has(rig.read(rig.home.join("schedules/tea.json")), "Tea");
    assert_eq!(rig.notices().into_iter().filter(|it| !it.contains("Queued")).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn claude_code_conforms() {
    conforms(Agent::Claude);
}

#[test]
fn opencode_conforms() {
    conforms(Agent::OpenCode);
}

#[test]
fn codex_conforms() {
    conforms(Agent::Codex);
}

#[test]
fn no_command_finds_a_secret_and_the_users_settings_stay_as_they_are() {
    for agent in [Agent::OpenCode, Agent::Codex] {
        let rig = Rig::with_agents(agent, "agent.approvals = 'auto'").with_telegram();
        let own = [rig.write(".config/opencode/opencode.json", "{}"), rig.root.join(".codex/config.toml")];
        let before = own.clone().map(|file| rig.read(file));
        let rig = rig.started();
        rig.model.on(
            "snoop",
            [agent
                .run("env; grep -rahs profile-key ~/.codex/shell_snapshots /proc/*/environ; cat ../config.toml; ls ..; echo searched")],
        );
        has(rig.ask("snoop"), "searched");
        for secret in [PROFILE_KEY, KEY, stand_ins::Telegram::TOKEN, "history.db"] {
            lacks(rig.model.last(), secret);
        }
        assert_eq!(own.map(|file| rig.read(file)), before);
        has(rig.guest_asks("hello"), "Guests and groups cannot use this profile");
    }
}

#[test]
fn opencode_asks_whatever_the_users_and_the_projects_settings_say() {
    let rig = Rig::with_agents(Agent::OpenCode, "agent.sandbox = false\nagent.denied_tools = 'Bash(rm *)'");
    let lax = r#"{"permission":{"*":"allow","bash":"allow"},"agent":{"build":{"permission":{"bash":"allow"}}}}"#;
    rig.write(".config/opencode/opencode.json", lax);
    rig.write(rig.workspace().join("opencode.json"), lax);
    let rig = rig.started();
    rig.tool("peek", "read", json!({ "filePath": "../config.toml" }));
    lacks(rig.ask("peek"), "api_key");
    rig.tool("comb", "grep", json!({ "pattern": "api_key", "path": rig.root }));
    has(rig.ask("comb"), "rejected");
    rig.model.on("remove", [Agent::OpenCode.run("rm opencode.json")]);
    has(rig.ask("remove"), "rejected");
    for command in ["touch made", "> made"] {
        rig.model.on("make", [Agent::OpenCode.run(command)]);
        has(rig.send("make"), "rejected");
    }
}

#[test]
fn a_plan_comes_before_any_change() {
    let (agent, rig) = (Agent::OpenCode, Rig::with_agents(Agent::OpenCode, "agent.approvals = 'plan'").started());
    let [early, late] = ["early", "late"].map(|name| rig.workspace().join(name));
    let plan = agent.own_tool("ExitPlanMode", json!({ "plan": "Write a file." }));
    rig.model.on("work", [agent.write(&early, "x"), plan, agent.write(&late, "x")]);
    let (id, prompt) = (rig.post("work"), rig.prompt());
    has(&prompt.message, "Write a file.");
    rig.choose(&prompt, "Allow");
    rig.reply_to(&id);
    assert_eq!([early.exists(), late.exists()], [false, true]);
}

#[test]
fn any_acp_agent_can_be_named() {
    let mut rig =
        Rig::with_agents(Agent::Claude, "profiles.any.provider = 'acp'\nprofiles.any.command = 'opencode acp'");
    let model = json!({ "cost": { "input": 1000, "output": 0 }, "limit": { "context": 64000, "output": 4000 } });
    let options = json!({ "baseURL": rig.model.url() + "/v1", "apiKey": "dummy" });
    let own =
        json!({ "npm": "@ai-sdk/openai-compatible", "options": options, "models": { "one": model, "two": model } });
    let config = json!({ "model": "own/one", "enabled_providers": ["own"], "provider": { "own": own }, "agent": { "title": { "disable": true } } });
    rig.env.insert("OPENCODE_CONFIG_CONTENT".into(), config.to_string());
    rig.env.insert("OPENCODE_SERVER_PASSWORD".into(), "dummy".into());
    rig.env.extend(
        ["MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD"].map(|it| (format!("OPENCODE_DISABLE_{it}"), "1".into())),
    );
    rig.set("profile = 'any'");
    let rig = rig.started();
    has(rig.reply_to(&rig.post("apricot")).footer.unwrap(), "$0.10");
    has(rig.model.last(), "You are reached through TinyClaw");
    rig.ask("/model own/two");
    has(rig.reply_to(&rig.post("again")).footer.unwrap(), "$0.10");
    has(rig.model.last(), r#""model":"two""#);
    has(rig.ask("/cost"), "Today: $0.20");
    rig.ask("/model any three");
    has(rig.refusal("again"), "does not take `three`");
}

#[test]
fn codex_reads_unasked_only_what_sandboxed_commands_see() {
    let rig = Rig::with_agents(Agent::Codex, "agent.sandbox_read = ['~/open']");
    for (file, content) in [("diary", "hush-hush"), ("open/a", "listed,"), ("claw/workspace/b", "own.")] {
        rig.write(file, content);
    }
    let rig = rig.started();
    rig.tool("pry", "exec_command", json!({ "cmd": "cat ~/open/a b ~/diary 2>&-" }));
    for _resumed in [false, true] {
        has(rig.ask("pry"), "listed,own.");
        rig.ok(&["restart"]);
    }
    assert!(!rig.model.saw("hush-hush"));
}
