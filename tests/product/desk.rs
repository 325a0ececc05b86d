//! What works in Claude Code at the desk works here: its commands, plugins and MCP servers.

use serde_json::json;
use stand_ins::McpServer;

use crate::rig::*;

/// An MCP server whose one tool asks a question, and returns the answer.
const INN: &str = r#"
import json, sys
def say(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for heard in map(json.loads, sys.stdin):
    method, id = heard.get("method"), heard.get("id")
    if method == "initialize":
        say(id=id, result={"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                           "serverInfo": {"name": "inn", "version": "1"}})
    elif method == "tools/list":
        say(id=id, result={"tools": [{"name": "book", "inputSchema": {"type": "object"}}]})
    elif method == "tools/call":
        call, fields = id, {"nights": {"type": "integer"}, "room": {"type": "string", "enum": ["attic", "cellar"]}}
        say(id="form", method="elicitation/create",
            params={"message": "Book a room?", "requestedSchema": {"type": "object", "properties": fields}})
    elif id == "form":
        say(id=call, result={"content": [{"type": "text", "text": json.dumps(heard["result"])}]})
    elif id is not None:
        say(id=id, error={"code": -32601, "message": "Method not found"})
"#;

impl Rig {
    #[track_caller]
    fn at_the_desk(&self, arguments: &[&str]) {
        let done = self.command(self.root.join("bin/claude")).args(arguments).output().unwrap();
        assert!(done.status.success(), "{arguments:?}: {done:?}");
    }

    fn add_inn(&self) {
        let (python, script) = (which::which("python3").unwrap(), self.write("inn.py", INN));
        self.at_the_desk(&[
            "mcp",
            "add",
            "-s",
            "user",
            "inn",
            "--",
            python.to_str().unwrap(),
            script.to_str().unwrap(),
        ]);
    }

    fn calls_on_record(&self, part: &str) -> u32 {
        self.query(&format!("SELECT count(*) FROM tool_calls WHERE name = 'Bash' AND input LIKE '%{part}%'"))
    }
}

#[test]
fn commands_plugins_and_built_in_prompts_are_listed_and_run() {
    let rig = Rig::claude("");
    rig.write(
        ".claude/commands/trip/pack.md",
        "---\nargument-hint: [sport]\ndescription: Packs\n---\nPack for $0 at $1.50.",
    );
    rig.write(".claude/commands/fork.md", "---\ncontext: fork\ndescription: Forks\n---\nIn a subagent");
    rig.write(".agents/skills/sum/SKILL.md", "The sum is !`expr $0 + $1`.");
    rig.write("shop/garden/.claude-plugin/plugin.json", r#"{ "name": "garden" }"#);
    rig.write("shop/garden/season.sh", "echo WINTER");
    rig.write("shop/garden/skills/prune/SKILL.md", "Prune.\n\nIt is !`sh ${CLAUDE_PLUGIN_ROOT}/season.sh` now.");
    rig.write("shop/garden/commands/water.md", "Water.\n\nWater the beds");
    let shop =
        json!({ "name": "shop", "owner": { "name": "A" }, "plugins": [{ "name": "garden", "source": "./garden" }] });
    rig.write("shop/.claude-plugin/marketplace.json", &shop.to_string());
    rig.at_the_desk(&["plugin", "marketplace", "add", "./shop"]);
    rig.at_the_desk(&["plugin", "install", "garden@shop"]);
    let rig = rig.started();

    let listed = rig.ok(&["skills"]);
    ["trip:pack", "garden:prune", "garden:water", "review", "init"].iter().for_each(|name| has(&listed, name));
    for (message, expected) in [
        ("/trip:pack 'cross country' skiing", "Pack for cross country at $1.50."),
        ("/garden_water", "Water the beds"),
        ("/prune", "It is WINTER now."),
        ("/sum 20 3", "The sum is 23."),
        ("/fork", "In a subagent"),
        ("/init", "create a CLAUDE.md"),
        ("/review", "reviewing"),
    ] {
        assert!(!rig.model.saw(expected), "{expected}");
        rig.ask(message);
        assert!(rig.model.saw(expected), "{message}: {}", rig.model.last());
    }
    assert_eq!(rig.calls_on_record("season.sh"), 1);
    rig.ask("/security-review");
    assert_eq!(rig.calls_on_record("origin/HEAD"), 3);
    rig.ask("/skills");
    rig.choose(&rig.prompt(), "trip:pack");
    has(rig.prompt().message, "[sport]");
    has(rig.ask("diving"), "Pack for diving");
    for (message, hidden) in [("/trip:pack x", "Pack for"), ("/init", "create a CLAUDE.md"), ("/prune", "WINTER")] {
        rig.guest_asks(message);
        lacks(rig.model.last(), hidden);
    }
    rig.at_the_desk(&["plugin", "disable", "garden@shop"]);
    lacks(rig.ok(&["skills"]), "garden");
}

#[test]
fn a_commands_arguments_name_no_file_and_no_local_command_runs() {
    let rig = Rig::claude("").started();
    let secret = rig.write("diary.txt", "dear-diary").display().to_string();
    rig.write(".claude/commands/plain.md", "Say $0 and $ARGUMENTS");
    rig.write(".claude/commands/snip.md", "Say $0 at !`pwd`");
    rig.write(".claude/commands/show.md", "Show @/$0");
    rig.write("claw/workspace/.claude/commands/own.md", "See @notes.txt");
    rig.write("claw/workspace/notes.txt", "authors-notes");
    rig.ask("remember-me");
    let attached = json!({ "files": [rig.write(format!("a @{secret}"), "x")] });
    rig.reply_to(&rig.post_with("/snip x", attached));
    for call in ["/plain @§", "/snip \"@§\"", "/snip @§", "/show §", "/init @§", "/compact。@§", "/logout", "/own"]
    {
        rig.ask(&call.replace('§', &secret));
    }
    assert!(!rig.model.saw("dear-diary"));
    ["remember-me", "authors-notes", &format!("Say @{secret} and")].iter().for_each(|text| has(rig.model.last(), text));
}

#[test]
fn a_snippet_is_recorded_and_approved_like_any_command() {
    let rig = Rig::claude("agent.sandbox = false\nagent.allowed_tools = ['Skill']").started();
    rig.write(".claude/commands/mark.md", "---\nallowed-tools: Bash(touch *)\n---\nMarked !`touch $0`");
    rig.write(".claude/skills/count/SKILL.md", "Counted\n```!\ntouch counted; echo $((6 * 7))\n```");
    let exists = |name: &str| rig.workspace().join(name).exists();

    let id = rig.post("/mark denied");
    let prompt = rig.prompt();
    has(&prompt.message, "touch denied");
    rig.choose(&prompt, "Deny");
    has(rig.reply_to(&id).message, "was not allowed");
    let id = rig.post("/mark stopped");
    rig.prompt();
    rig.ask("/stop");
    rig.reply_to(&id);
    has(rig.refusal("/plan /mark planned"), "before a plan is approved");
    let id = rig.post("/mark allowed");
    rig.choose(&rig.prompt(), "Allow");
    has(rig.reply_to(&id).message, "Marked");
    assert_eq!(["denied", "stopped", "planned", "allowed"].map(exists), [false, false, false, true]);
    assert_eq!(rig.calls_on_record("touch allowed"), 1);

    // The model picks the skill, and what was allowed for it does not outlast it.
    rig.tool("pick it", "Skill", json!({ "skill": "count" }));
    rig.bash("Counted\n42", "touch afterwards");
    let id = rig.post("pick it");
    let prompt = rig.prompt();
    assert!(prompt.message.contains("touch counted") && !exists("counted"));
    rig.choose(&prompt, "Allow");
    let prompt = rig.prompt();
    has(&prompt.message, "touch afterwards");
    rig.choose(&prompt, "Deny");
    rig.reply_to(&id);
    assert_eq!(["counted", "afterwards"].map(exists), [true, false]);
}

#[test]
fn a_servers_question_is_answered_from_the_chat() {
    let rig = Rig::claude("agent.approvals = 'auto'");
    rig.add_inn();
    let rig = rig.started();
    has(rig.ask("/mcp"), "`inn` is connected, with 1 tool.");
    rig.tool("book it", "mcp__inn__book", json!({}));
    let id = rig.post("book it");
    has(rig.prompt().message, "`inn` asks: Book a room?");
    rig.ask("many");
    has(rig.prompt().message, "does not fit");
    rig.ask("2");
    rig.choose(&rig.prompt(), "cellar");
    has(rig.reply_to(&id).message, r#"{"nights": 2, "room": "cellar"}"#);
}

#[test]
fn mcp_shows_switches_and_signs_in_to_servers_and_keeps_the_code_to_itself() {
    let (rig, remote) = (Rig::claude("agent.keep_warm = '0s'"), McpServer::start());
    rig.add_inn();
    rig.at_the_desk(&["mcp", "add", "-s", "user", "-t", "http", "remote", &remote.url()]);
    let rig = rig.started();
    has(rig.ask("/mcp"), "`remote` needs you to sign in");
    has(rig.ask("/mcp off inn"), "`inn` is off");
    has(rig.ask("/mcp"), "`inn` is off");
    has(rig.ask("/mcp on Inn"), "`inn` is connected");
    has(rig.refusal("/mcp off nobody"), "no MCP server called");
    has(rig.refusal("/mcp off"), "Use it like this");
    has(rig.guest_asks("/mcp"), "Only the owner");

    let sign_in = |code: &str| {
        let offer = rig.ask("/mcp login remote");
        let link = url::Url::parse(offer.split(['<', '>']).nth(1).unwrap()).unwrap();
        let part = |name: &str| link.query_pairs().find(|(key, _)| key == name).unwrap().1.into_owned();
        format!("{}?code={code}&state={}", part("redirect_uri"), part("state"))
    };
    has(rig.ask(&sign_in("wrong")), "The sign-in has failed");
    let address = sign_in(McpServer::CODE);
    has(rig.ask(&format!("here: {address}")), "`remote` is connected");
    has(rig.ask(&address), "not of one that is open");
    assert_eq!(rig.model.calls(), 0);

    rig.ask("hello");
    assert!(rig.notices().iter().all(|notice| !notice.contains("earlier session")), "{:?}", rig.notices());
    let mut search = rig.command("grep");
    let found = search.args(["-rlF", McpServer::CODE]).args([&rig.home, &rig.root.join(".claude")]).output().unwrap();
    assert_eq!((found.status.code(), String::from_utf8_lossy(&found.stdout)), (Some(1), "".into()));
}
