//! Whole turns: with an agent that must be started again, with many tool calls, and with many skills.

use std::time::Instant;

use serde_json::json;
use stand_ins::Step;

use crate::rig::*;
use crate::{bare, median};

/// From a message being ready in Telegram to the reply with `expected` reaching the server.
fn reply(rig: &Rig, text: &str, expected: &str) -> f64 {
    let began = Instant::now();
    rig.telegram.say(OWNER, text);
    let is_reply = |call: &stand_ins::Call| call.at > began && call.params["text"].to_string().contains(expected);
    let calls = || ["sendMessage", "editMessageText"].into_iter().flat_map(|method| rig.telegram.calls(method));
    (wait_for("the reply", || calls().filter(is_reply).map(|call| call.at).min()) - began).as_secs_f64() * 1e3
}

pub fn cold() {
    let rig = Rig::claude("agent.keep_warm = '1s'").with_telegram().started();
    let round = |round| {
        wait_until("the agent's release", || rig.agent().is_none());
        [bare::cold_reply(&rig), reply(&rig, &format!("round {round}."), "echo: round")]
    };
    let rounds: Vec<_> = (0..12).map(round).skip(1).collect();
    let [bare, ours] = [0, 1].map(|column| median(rounds.iter().map(|round| round[column])));
    println!("A bare cold claude -c -p: {bare:.0} ms. A reply from a released agent: {:.2}x.", ours / bare);
}

/// Five files are written by a tool and five by a command, in a warm agent.
pub fn tools() {
    let rig = Rig::claude("").with_telegram().started();
    let sandboxed = ["--permission-mode", "acceptEdits", "--settings", r#"{"sandbox":{"enabled":true}}"#];
    let (folder, mut claude) = (bare::folder(&rig), bare::Warm::start(&rig, &sandboxed));
    let round = |round| {
        let write = |n| Step::tool("Write", json!({ "file_path": format!("{round}-{n}.txt"), "content": "one" }));
        let append = |n| Step::tool("Bash", json!({ "command": format!("echo two >>{round}-{n}.txt") }));
        rig.model.on("edit", (0..5).flat_map(|n| [write(n), append(n)]).chain([Step::say("All done")]));
        let bare = claude.reply("edit");
        let ours = reply(&rig, "edit", "All done");
        for folder in [folder.clone(), rig.workspace()] {
            assert_eq!(rig.read(folder.join(format!("{round}-4.txt"))), "onetwo\n");
        }
        [bare, ours]
    };
    let rounds: Vec<_> = (0..9).map(round).skip(2).collect();
    let [alone, ours] = [0, 1].map(|column| median(rounds.iter().map(|round| round[column])));
    println!("Ten edits by a bare sandboxed claude: {alone:.0} ms. Through Telegram: {:.2}x.", ours / alone);
    claude.end();
}

pub fn skills() {
    let rigs = [0, 500].map(|count| {
        let rig = Rig::claude("").with_telegram();
        for n in 0..count {
            rig.write(format!(".claude/skills/s{n}/SKILL.md"), &format!("---\ndescription: Chore {n}\n---\nDo it."));
        }
        rig.bash("run", "echo $((6 * 7))-ran");
        rig.started()
    });
    let rounds: Vec<_> = (0..13).map(|_| rigs.each_ref().map(|rig| reply(rig, "run", "42-ran"))).skip(2).collect();
    let [none, many] = [0, 1].map(|column| median(rounds.iter().map(|round| round[column])));
    println!("A turn with one command: {none:.0} ms. With 500 skills: {:.2}x.", many / none);
}
