//! Choosing, switching and paying for profiles, and what happens when one fails.

use stand_ins::Model;

use crate::rig::*;

#[test]
fn a_switch_hands_the_thread_over_and_holds_for_one_conversation() {
    let rig = Rig::with_agents(Agent::Claude, "").started();
    rig.ask("apricot");
    rig.ask("切换模型");
    let picker = rig.prompt();
    has(picker.choices.join("\n"), "claude › Opus");
    has(rig.choose(&picker, "open (small)"), "cannot be enforced");
    has(rig.reply_to(&rig.post("banana")).footer.unwrap(), "cost unknown");
    has(rig.model.last(), "User: apricot");
    has(rig.ask("/cost"), "and 1 turn of unknown cost");
    rig.ask("/model LARGE");
    rig.ask("cherry");
    has(rig.model.last(), r#""model":"large""#);
    has(rig.refusal("/model huge"), "/models lists them");

    rig.ask("/model plain");
    rig.ask("date");
    has(rig.model.last(), "User: cherry");
    rig.ask("/model claude haiku");
    rig.ask("elder");
    has(rig.model.requests().last().unwrap()["model"].to_string(), "haiku");
    has(rig.model.last(), r"lacks:\n\nUser: banana");
    rig.ask("/new");
    has(rig.ask("/status"), "Model: claude\n");
    assert_eq!(rig.notices().into_iter().filter(|it| it.contains("fresh")).count(), 0);
}

#[test]
fn a_profile_is_one_whole_choice() {
    let (rig, elsewhere) = (Rig::with_agents(Agent::Claude, ""), Model::start());
    let url = elsewhere.url();
    let prices = ["--input-price", "1000", "--output-price", "2000", "--cache-read-price", "100"];
    for (name, provider, expected) in [
        ("a", "claude", [r#""effort":"low""#, r#""max_tokens":9000"#]),
        ("b", "openai", [r#""reasoning_effort":"low""#, r#""max_tokens":9000"#]),
        ("c", "codex", [r#""effort":"low""#, r#""model":"gpt-5.5""#]),
    ] {
        let model = if provider == "claude" { "claude-opus-4-6" } else { "gpt-5.5" };
        let add = ["model", "add", name, "--provider", provider, "--model", model, "--base-url", &url, "--api-key"];
        let choice = [&add[..], &prices, &["--effort", "low", "--max-tokens", "9000"]].concat();
        assert!(rig.run_with(&choice, format!("sk-dummy-{name}\n").as_bytes()).status.success());
        rig.ok(&["model", "set", name]);
        has(rig.ok(&["send", "hello", "--json"]), "$0.30");
        expected.iter().for_each(|part| has(elsewhere.last(), part));
        assert_eq!(elsewhere.last_key(), format!("sk-dummy-{name}"));
    }
    assert_eq!(rig.model.calls(), 0);
    has(rig.ok(&["model", "list"]), "* c ");
    has(rig.fails(&["model", "remove", "c"]), "is the default");
    rig.ok(&["model", "remove", "A"]);
    has(rig.fails(&["model", "add", "d", "--provider", "openai"]), "needs a `model`");
    lacks(rig.read(rig.home.join("config.toml")), "sk-dummy-a");
    let status = rig.ok(&["login", "status"]);
    has(&status, "the API key from ANTHROPIC_API_KEY, which is used instead of your login");
    has(&status, &format!("the key from config.toml, at {url}"));
}

#[test]
fn a_fallback_takes_over_says_so_and_hands_back() {
    let (rig, spare) = (Rig::with_agents(Agent::OpenCode, "fallback = 'gpt'"), Model::start());
    rig.set(&format!("profiles.gpt.base_url = '{}'", spare.url()));
    let rig = rig.started();
    rig.ask("apricot");
    for (status, cause) in [(429, "usage limit of the profile `open`"), (500, "is down")] {
        rig.model.outage(Some(status));
        has(rig.ask("banana"), "banana");
        has(rig.notice(cause), "The fallback `gpt` will answer in the meantime");
        has(spare.last(), "apricot");
        let calls = rig.model.calls();
        rig.ask("cherry");
        assert_eq!(rig.model.calls(), calls);
        rig.model.outage(None);
        rig.ask("/lift");
        rig.ask("date");
        has(rig.model.last(), "User: cherry");
        rig.notice("works again");
    }
}

#[test]
fn a_wrong_key_address_or_model_is_named_with_its_cure() {
    for agent in [Agent::OpenCode, Agent::Codex] {
        let (rig, name) = (Rig::with_agents(agent, "").started(), agent.profile());
        rig.model.outage(Some(404));
        has(rig.refusal("hello"), &format!("`model` and `base_url` of the profile `{name}`"));
        rig.model.outage(Some(401));
        let id = rig.post("hello");
        has(rig.notice("valid API key"), &format!("config set profiles.{name}.api_key"));
        rig.model.outage(None);
        rig.set(&format!("profiles.{name}.api_key = 'sk-dummy-mended'"));
        has(rig.reply_to(&id).message, "hello");
        // Privileged, so that no other test's server can come to lie there.
        rig.set(&format!("profiles.{name}.base_url = 'http://127.0.0.1:1'"));
        has(rig.fails(&["send", "hello"]), "Check that it is up, and `base_url`");
    }
}

#[test]
fn no_endpoint_keeps_opencode_calling_for_ever() {
    let rig = Rig::with_agents(Agent::OpenCode, "agent.max_turns = 3").started();
    rig.model.on("loop", vec![Agent::OpenCode.own_tool("list_schedules", serde_json::json!({})); 9]);
    has(rig.refusal("loop"), "agent.max_turns");
    assert_eq!(rig.model.calls(), 3);
    rig.model.on("cut", [Step::fail(200)]);
    has(rig.fails(&["send", "cut"]), "the answer broke off");
    assert_eq!(rig.model.calls(), 5);
    rig.model.on("forbidden", [Step::fail(403)]);
    has(rig.refusal("forbidden"), "Permission denied");
}

#[test]
fn a_missing_agent_is_offered_and_an_old_node_is_named() {
    let mut rig = Rig::with_agents(Agent::Claude, "");
    rig.only_with(&["sh", "chmod"]);
    std::fs::remove_file(rig.root.join("bin/opencode")).unwrap();
    has(rig.fails(&["send", "/model open"]), "tinyclaw model install open");
    rig.program(
        "npm",
        "#!/bin/sh\n[ $1 = install ] || exit; echo \"$@\" >~/asked; : >~/bin/opencode; chmod +x ~/bin/opencode",
    );
    has(rig.fails(&["model", "install", "open"]), "opencode-ai");
    rig.ok(&["model", "install", "open", "--yes"]);
    has(rig.read("asked"), "opencode-ai");
    rig.program("node", "#!/bin/sh\necho v20.1.0");
    has(rig.fails(&["send", "/model gpt"]), "needs Node 22 or newer, and this is Node 20");
}

#[test]
fn login_is_the_vendors_own() {
    let rig = Rig::with_agents(Agent::Claude, "profiles.chatgpt.provider = 'codex'");
    has(rig.ok(&["login", "status"]), "Codex is not logged in. Run `tinyclaw login openai`");
    let done = rig.run_with(&["login", "openai", "--with-api-key"], PROFILE_KEY.as_bytes());
    has(String::from_utf8_lossy(&done.stdout), "the API key that Codex has stored");
    has(rig.ok(&["login", "logout", "openai"]), "not logged in");
    rig.program("claude", "#!/bin/sh\necho \"$@\" >>~/asked");
    rig.ok(&["login", "claude", "--console"]);
    has(rig.read("asked"), "auth login --console");
}
