//! `tinyclaw chat`, in a real terminal.

use serde_json::json;

use crate::rig::*;

#[test]
fn it_streams_renders_asks_inline_and_ctrl_c_keeps_the_context() {
    let (rig, gate) = (Rig::claude("agent.sandbox = false").started(), Gate::new());
    rig.model.on(
        "apricot",
        [Step::tool("Bash", json!({ "command": "touch made" })), Step::say("Streaming **bold** words").paused(&gate)],
    );
    let terminal = rig.terminal(&[]);
    terminal.shows("›");
    terminal.press(&["apricot", "Enter"]);
    terminal.shows("3. Deny");
    terminal.press(&["1", "Enter"]);
    has(terminal.shows("Streaming\nWorking · "), "💻 touch made");
    terminal.press(&["C-c"]);
    lacks(terminal.shows("I had written:\n\nStreaming\n1 file +0 −0\nDiff: /diff 1 · Undo: /undo 1\n\n›"), "Working");
    gate.open();
    rig.model.on("again", [Step::say("# Title\n\n- **bold** words")]);
    terminal.press(&["again", "Enter"]);
    terminal.shows("Title\n\n• bold words\n↑100 ⚡1k ↓50");
    has(rig.model.last(), "apricot");
    terminal.shows("s\n\n›");
    terminal.press(&["C-d"]);
    terminal.shows("exit code 0");
}

#[test]
fn it_completes_commands_picks_by_number_takes_a_paste_and_remembers_lines() {
    let rig = Rig::parrot("");
    {
        let terminal = rig.terminal(&["chat"]);
        terminal.shows("›");
        terminal.press(&["/appr", "Tab", "Enter"]);
        terminal.shows("Answer with a number.\n\n›");
        terminal.press(&["3", "Enter"]);
        terminal.shows("without asking.\n\n›");
        terminal.paste("first\nsecond");
        terminal.shows("› first\nsecond");
        terminal.press(&["Enter"]);
        terminal.shows("second\nfirst\nsecond\n\n›");
        terminal.press(&["/exit", "Enter"]);
        terminal.shows("exit code 0");
    }
    let terminal = rig.terminal(&["chat"]);
    terminal.shows("›");
    terminal.press(&["Up"]);
    terminal.shows("› first\nsecond");
    assert_eq!(rig.read("ran"), "first\n");
}

#[test]
fn it_respects_no_color_and_a_narrow_window() {
    let mut rig = Rig::parrot("");
    rig.env.insert("NO_COLOR".into(), "1".into());
    let terminal = rig.terminal(&["chat"]);
    terminal.shows("›");
    terminal.tmux().args(["resize-window", "-x", "24"]).status().unwrap();
    terminal.press(&["**these** `words` are wrapped between and not within", "Enter"]);
    terminal.shows("these words are wrapped\nbetween and not within");
    assert!(!terminal.tmux().args(["capture-pane", "-p", "-e"]).output().unwrap().stdout.contains(&0x1b));
}

#[test]
fn lines_typed_during_a_turn_are_all_sent_after_it() {
    let rig = Rig::parrot("").started();
    let terminal = rig.terminal(&["chat"]);
    terminal.shows("›");
    terminal.press(&["block", "Enter"]);
    terminal.shows("Working");
    terminal.press(&["one", "Enter", "two", "Enter"]);
    rig.unblock();
    lacks(terminal.shows("› two\ntwo"), "Working");
    assert_eq!(rig.read("ran"), "block\none\ntwo\n");
}
