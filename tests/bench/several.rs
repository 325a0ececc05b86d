//! Many agents and topics at once, and snapshots of a large folder.

use serde_json::json;

use crate::resources::mebibytes;
use crate::rig::*;
use crate::{median, millis};

fn own_processes(rig: &Rig) -> Vec<u32> {
    rig.processes().into_iter().filter(|(_, line)| !line.contains("/bin/claude")).map(|(pid, _)| pid).collect()
}

pub fn agents() {
    let rig = Rig::claude(&(0..20).map(|number| format!("agents.a{number} = {{}}\n")).collect::<String>()).started();
    let status = || median((0..9).map(|_| millis(|| drop(rig.send("/status")))));
    let (alone, gate) = (status(), Gate::new());
    rig.model.on("long", [Step::say("finished").paused(&gate)]);
    let (calls, ids) = (rig.model.calls(), [0, 1, 2].map(|number| rig.post(&format!("@a{number} long"))));
    wait_until("three turns", || rig.model.calls() >= calls + 3);
    let running = rig
        .processes()
        .iter()
        .filter(|(_, line)| line.starts_with(&format!("{}/bin/claude -p", rig.root.display())))
        .count();
    let memory = mebibytes(&own_processes(&rig), "Pss:");
    println!(
        "20 agents, 3 at work: {running} agent processes, {memory:.1} MiB beside them, /status {:.2}x that when idle.",
        status() / alone
    );
    gate.open();
    ids.iter().for_each(|id| drop(rig.reply_to(id)));

    let in_topic = |topic| rig.post_with("hello", json!({ "lane": format!("topic-{topic}"), "chatId": topic }));
    let one = median((100..105).map(|topic| millis(|| drop(rig.reply_to(&in_topic(topic))))));
    let all = millis(|| (0..30).map(in_topic).collect::<Vec<_>>().iter().for_each(|id| drop(rig.reply_to(id))));
    println!("30 topics at once: {all:.0} ms, {:.2}x that of 30 one after another.", all / (30.0 * one));
}

pub fn snapshots() {
    let rig = Rig::claude("project_roots = ['~/code']").started();
    let [small, large] = [100, 100_000].map(|count| {
        let folder = rig.root.join(format!("code/p{count}"));
        (0..count).for_each(|number| {
            drop(rig.write(folder.join(format!("{}/{number}.txt", number / 100)), &"some text\n".repeat(100)))
        });
        rig.ask(&format!("/project p{count}"));
        rig.ask("hello");
        let turn = |round: u32| {
            rig.model.on("edit", [Agent::Claude.write(&folder.join(format!("new-{round}.txt")), "new")]);
            millis(|| has(rig.reply_to(&rig.post("edit")).footer.unwrap(), "1 file"))
        };
        (turn(0), median((1..8).map(turn)), millis(|| drop(rig.ask("/undo"))))
    });
    println!(
        "A turn that edits one of 100 files: {:.0} ms. Of 100,000: {:.0} ms, so {:.0} ms a snapshot.",
        small.1,
        large.1,
        (large.1 - small.1) / 2.0
    );
    println!("The first turn there: {:.0} ms. /undo: {:.0} ms, and {:.0} ms among 100.", large.0, large.2, small.2);
}
