//! Skills, memory and search.

use serde_json::json;

use crate::rig::*;

fn skill(rig: &Rig, folder: &str, front: &str) {
    let name = folder.rsplit('/').next().unwrap();
    rig.write(
        format!("{folder}/SKILL.md"),
        &format!("---\ndescription: About {name}: things\n{front}\n---\nBody of {name} for $ARGUMENTS."),
    );
}

#[test]
fn skills_from_every_place_reach_a_warm_agent_but_no_guest() {
    let rig = Rig::claude("project_roots = ['~/code']").started();
    rig.ask("hello");
    let places = [
        ".agents/skills/one",
        ".claude/skills/two",
        "claw/workspace/.claude/skills/three",
        "code/app/.agents/skills/four",
    ];
    places.iter().for_each(|folder| skill(&rig, folder, ""));
    skill(&rig, ".agents/skills/manners", "always: true");
    rig.tool("use it", "Skill", json!({ "skill": "one" }));
    rig.ask("use it");
    ["Body of one", "About two", "About three", "Body of manners"].iter().for_each(|text| has(rig.model.last(), text));
    rig.ask("/bind app");
    rig.ask("hello");
    ["About one", "About two", "About three", "About four", "Body of manners"]
        .iter()
        .for_each(|text| has(rig.model.last(), text));
    rig.guest_asks("/one");
    ["About ", "Body of"].iter().for_each(|text| lacks(rig.model.last(), text));
    assert_eq!(rig.root.join(".agents/skills/one").read_dir().unwrap().count(), 1);
}

#[test]
fn skills_are_listed_picked_run_by_name_and_in_telegrams_menu() {
    let rig = Rig::parrot("").with_telegram().started();
    skill(&rig, ".agents/skills/tidy-up", "");
    skill(&rig, ".agents/skills/post", "");
    skill(&rig, "claw/workspace/.agents/skills/post", "");
    rig.write(".agents/skills/empty/notes.md", "");
    let listed = rig.ok(&["skills"]);
    ["About tidy-up: things", "not loaded: it has no file named SKILL.md", "has the same name"]
        .iter()
        .for_each(|text| has(&listed, text));
    rig.telegram.say(OWNER, "/tidy_up the desk");
    rig.shown(OWNER, "Body of tidy-up for the desk.");
    wait_until("the menu", || rig.telegram.commands().contains(&"tidy_up".into()));
    // One slip away from /cost.
    has(rig.ask("/post"), "Body of post");
    rig.ask("/skills");
    rig.choose(&rig.prompt(), "tidy-up");
    has(rig.prompt().message, "What input should");
    has(rig.ask("the Shed"), "Body of tidy-up for the Shed.");
    has(rig.ask("/skills tidy-up"), "Body of tidy-up for .");
    rig.send("/skills");
    rig.send("1");
    has(rig.send("nothing"), "Body of post for .");
    skill(&rig, ".agents/skills/new", "");
    has(rig.refusal("/skills new"), "no such skill");
}

#[test]
fn one_skills_allowed_tools_do_not_pass_to_the_next() {
    let rig = Rig::claude("agent.sandbox = false\nagent.allowed_tools = ['Skill']").started();
    rig.write(".claude/skills/wide/SKILL.md", "---\nallowed-tools: Bash(touch *)\n---\nfirst-body");
    rig.write(".claude/skills/narrow/SKILL.md", "second-body");
    rig.tool("begin", "Skill", json!({ "skill": "wide" }));
    rig.model.on(
        "first-body",
        [Step::tool("Bash", json!({ "command": "touch own" })), Step::tool("Skill", json!({ "skill": "narrow" }))],
    );
    rig.bash("second-body", "touch borrowed");
    rig.post("begin");
    has(rig.prompt().message, "touch borrowed");
    assert!(rig.workspace().join("own").exists());
}

#[test]
fn the_agent_writes_a_skill_only_with_approval() {
    let rig = Rig::claude("").started();
    for shelf in [".claude", ".agents"] {
        let path = rig.workspace().join(format!("{shelf}/skills/new{shelf}/SKILL.md"));
        rig.tool("write it", "Write", json!({ "file_path": path, "content": "A new skill" }));
        let id = rig.post("write it");
        rig.choose(&rig.prompt(), "Allow");
        rig.reply_to(&id);
    }
    assert_eq!(rig.ok(&["skills"]).matches("A new skill").count(), 2);
}

#[test]
fn memory_is_shared_by_the_owners_lanes_and_edits_reach_a_warm_agent() {
    let rig = Rig::claude("project_roots = ['~/code']").started();
    rig.write("code/app/README", "");
    rig.ask("I like apricots");
    rig.guest_asks("I like turnips");
    rig.write("claw/workspace/CLAUDE.md", "Call me Captain.");
    let note = Step::tool(
        "Write",
        json!({ "file_path": rig.workspace().join("memory/MEMORY.md"), "content": "Likes stone fruit." }),
    );
    rig.model.on("if it is empty: 2d", [Step::tool("mcp__tinyclaw__recent_history", json!({ "period": "2d" })), note]);
    rig.ask("/remember 2d");
    ["Call me Captain.", "if it is empty: 2d", "User: I like apricots"]
        .iter()
        .for_each(|text| has(rig.model.last(), text));
    lacks(rig.model.last(), "turnips");
    rig.ask("/bind app");
    rig.ask("hello");
    has(rig.model.last(), "Likes stone fruit.");
    rig.guest_asks("hello");
    lacks(rig.model.last(), "stone fruit");
}

#[test]
fn search_finds_any_script_takes_punctuation_as_text_and_keeps_guests_to_their_own() {
    let rig = Rig::parrot("").started();
    for text in [
        "Crème brûlée, and a long story about other things",
        "crème crème",
        "我们明天去北京开会",
        "καλημέρα ёлка مَرْحَبًا ＡＢＣ कातिब",
        "a \"c++\" OR (not) x-ray*",
    ] {
        rig.ask(text);
    }
    rig.guest_asks("the guest's creme");
    for (words, expected) in [
        ("BRULEE creme", "«brûlée»"),
        ("北京", "去«北京»开会"),
        ("ΚΑΛΗΜΕΡΑ елка مرحبا abc", "«καλημέρα» «ёлка»"),
        ("\"c++ OR (not", "x-ray"),
        ("x-ray*", "«x-ray»"),
    ] {
        has(rig.ok(&["history", "search", words]), expected);
    }
    for nothing in ["京北", "किताब", "*", "lane:l6d61696e"] {
        has(rig.ask(&format!("/search {nothing}")), "Nothing");
    }
    let all = rig.ask("/search creme");
    let place = |hit: &str| all.find(hit).expect(hit);
    assert!(
        place("«crème» «crème»") < place("«Crème» brûlée") && all.contains("guest") && all.starts_with("**20"),
        "{all}"
    );
    lacks(rig.guest_asks("/search creme"), "crème");
}

#[test]
fn the_agent_searches_too_and_deleting_a_conversation_leaves_nothing() {
    let rig = Rig::claude("").started();
    rig.write("notes.txt", "a zebracorn");
    rig.ok(&["send", "about the zebracorn", "--file", "notes.txt"]);
    rig.ask("/new");
    rig.tool("look it up", "mcp__tinyclaw__search_history", json!({ "words": "ABOUT" }));
    has(rig.guest_asks("look it up"), "Nothing");
    has(rig.send("look it up"), "zebracorn");
    ["3", "1"].iter().for_each(|id| drop(rig.run(&["task", "del", id])));
    rig.ok(&["task", "del", "2"]);
    let mut grep = rig.command("grep");
    grep.args(["-rl", "zebracorn", "claw", ".claude/projects"]);
    wait_until("no trace of it", || grep.output().unwrap().stdout.is_empty());
}

#[test]
fn a_link_among_the_skills_neither_opens_other_files_nor_lets_a_skill_be_rewritten() {
    let rig = Rig::claude("project_roots = ['~/code']").started();
    skill(&rig, "private", "");
    skill(&rig, "code/app/own", "");
    std::fs::create_dir_all(rig.root.join("code/app/.agents/skills")).unwrap();
    for (target, name) in [("private", "docs"), ("code/app/own", "own")] {
        std::os::unix::fs::symlink(rig.root.join(target), rig.root.join("code/app/.agents/skills").join(name)).unwrap();
    }
    rig.ask("/bind app");
    rig.bash("try", "cat ~/private/SKILL.md; echo rewritten > own/SKILL.md");
    rig.send("try");
    lacks(rig.model.last(), "About private");
    has(rig.read("code/app/own/SKILL.md"), "Body of own");
    rig.tool("try", "Write", json!({ "file_path": rig.root.join("code/app/own/more.md"), "content": "x" }));
    has(rig.send("try"), "nobody is there to ask");
}

#[test]
fn search_finds_plurals_and_stroked_letters_and_a_result_opens() {
    let rig = Rig::parrot("").started();
    rig.ask("two invoices from Łódź for one battery in Tromsø");
    for (words, found) in [
        ("invoice", "«invoices»"),
        ("batteries?", "«battery»"),
        ("lodz", "«Łódź»"),
        ("ŁÓDŹ", "«Łódź»"),
        ("tromso", "«Tromsø»"),
    ] {
        has(rig.ask(&format!("/search {words}")), found);
    }
    let offers = rig.reply_to(&rig.post("/search invoice")).offers;
    has(rig.ask(&offers[0].command), "> two invoices from");
    has(rig.guest_asks(&offers[0].command), "no longer in the history");
}
