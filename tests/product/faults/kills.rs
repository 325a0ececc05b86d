//! Kills at random instants, under traffic on every channel.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;
use stand_ins::{Discord, Inbound, WhatsApp};

use crate::discord::{self, ADA};
use crate::rig::*;
use crate::slack;

const CHANNELS: [&str; 8] =
    ["telegram", "whatsapp", "discord", "slack", "script", "reminder", "named agent", "background task"];
const VICTIMS: [&str; 10] = [
    "queue-processor",
    "queue-processor",
    "telegram-client",
    "whatsapp-client",
    "discord-client",
    "slack-client",
    "heartbeat",
    "admin-console",
    "agent",
    "all",
];

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |given| given.parse().unwrap())
}

/// Every second message has the model run a command that leaves a line in `tools`.
fn send(rig: &Rig, discord: &Discord, channel: &str, number: u64, with_tool: bool) -> String {
    let text = format!("job-{number}.");
    let tool = with_tool.then(|| Step::tool("Bash", json!({ "command": format!("echo {text} >>~/tools") })));
    rig.model.on(&text, tool.into_iter().chain([Step::say(format!("done {text}"))]));
    match channel {
        "telegram" => drop(rig.telegram.say(OWNER, &text)),
        "whatsapp" => drop(rig.whatsapp.deliver(Inbound::text(WhatsApp::ACCOUNT, &text))),
        "discord" => drop(discord.say(ADA, &text)),
        "slack" => drop(rig.slack.say(slack::ADA, slack::ADA, &text)),
        "script" => drop(rig.post_with(&text, json!({ "messageId": text }))),
        "named agent" | "background task" => {
            let words = format!("{} {text}", if channel == "named agent" { "@work" } else { "/bg" });
            rig.post_with(&words, json!({ "channel": "side", "lane": "side", "messageId": text }));
        }
        _ => {
            let reminder =
                json!({ "at": jiff::Timestamp::now(), "text": format!("due-{number}."), "to": "script:ada" });
            std::fs::rename(
                rig.write("draft", &reminder.to_string()),
                rig.home.join(format!("schedules/{number}.json")),
            )
            .unwrap();
            return format!("due-{number}.");
        }
    }
    text
}

fn strike(rig: &Rig, victim: &str) -> bool {
    if victim == "all" {
        rig.kill_all();
        return rig.run(&["start"]).status.code().is_some();
    }
    let own = format!("{} ", binary(victim));
    let pid =
        if victim == "agent" { rig.agent() } else { rig.processes().into_iter().find(|it| it.1 == own).map(|it| it.0) };
    pid.map(kill).is_some()
}

/// What the history says that each of a channel's messages ended in, in the order in which they ran.
fn outcomes(rig: &Rig, channel: &str) -> Vec<(String, String)> {
    let sql = format!(
        "SELECT json_group_array(json_array(prompt, reply) ORDER BY id) FROM turns WHERE channel = '{channel}' AND reply NOTNULL"
    );
    serde_json::from_str(&rig.query::<String>(&sql)).unwrap()
}

fn shown(rig: &Rig, discord: &Discord, channel: &str) -> Vec<String> {
    match channel {
        "telegram" => rig.telegram.messages(OWNER).into_iter().map(|message| message.text).collect(),
        "whatsapp" => crate::whatsapp::final_texts(rig),
        "discord" => discord::replies(discord, discord.private(ADA)).iter().map(discord::content).collect(),
        "slack" => rig.slack.posts(slack::ADA).into_iter().map(|post| post.text).collect(),
        _ => rig.replies().into_iter().map(|reply| reply.message).collect(),
    }
}

#[test]
fn nothing_is_lost_reordered_or_replayed() {
    let (seed, kills) = (setting("FAULT_SEED", 1), setting("FAULT_KILLS", 24));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let rig = Rig::claude("agent.approvals = 'auto'\nagent.sandbox = false\nagent.footer = false\nagents.work = {}")
        .with_telegram()
        .with_slack();
    let discord::Bot { rig, discord } = discord::Bot::new(rig).started();
    rig.link_whatsapp();
    wait_until("Slack", || rig.service("slack-client")["state"] == "running");
    rig.model.on("Your last turn was cut off", [Step::say("resumed")]);
    let (mut sent, mut struck) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, u64>::new());
    for number in 0.. {
        let channel = CHANNELS[number as usize % CHANNELS.len()];
        sent.entry(channel).or_default().push(send(
            &rig,
            &discord,
            channel,
            number,
            random.next_u32().is_multiple_of(2),
        ));
        // Short pauses hit the intake, and long ones the turn and the delivery.
        let longest = [30, 300, 900][random.next_u32() as usize % 3];
        std::thread::sleep(Duration::from_micros(random.next_u64() % (longest * 1000)));
        let victim = VICTIMS[random.next_u32() as usize % VICTIMS.len()];
        *struck.entry(victim).or_default() += u64::from(strike(&rig, victim));
        if struck.values().sum::<u64>() >= kills && sent.len() == CHANNELS.len() {
            break;
        }
    }

    let side_by_side = || sent["named agent"].iter().chain(&sent["background task"]);
    let is_drained = || {
        let undelivered = rig
            .files("outgoing")
            .iter()
            .any(|file| !file.file_name().unwrap().to_string_lossy().starts_with(['s', 'c']))
            || rig.outgoing().iter().any(|it| it.to.channel.as_str() == "slack");
        let reminded =
            rig.query::<usize>("SELECT count(*) FROM receipts WHERE chat LIKE 'schedule:%' AND state = 'answered'");
        CHANNELS[..5].iter().all(|it| outcomes(&rig, it).len() >= sent[it].len())
            && side_by_side().all(|id| rig.replies().iter().any(|it| it.message_id.as_str() == id))
            && reminded >= sent["reminder"].len()
            && rig.files("processing").is_empty()
            && !undelivered
    };
    let (mut progress, mut since) = ((0, 0), Instant::now());
    while !is_drained() {
        let now = (rig.query::<usize>("SELECT count(*) FROM turns"), rig.files("outgoing").len());
        if std::mem::replace(&mut progress, now) != now {
            since = Instant::now();
        }
        assert!(
            since.elapsed() < Duration::from_secs(45),
            "seed {seed}: stalled, with {} unconfirmed on WhatsApp and {} on Telegram\n{}\n{}",
            rig.whatsapp.pending(),
            rig.telegram.unconfirmed(),
            rig.status(),
            rig.ok(&["logs", "whatsapp", "-n", "40"])
        );
        std::thread::sleep(Duration::from_millis(200));
    }

    let (tools, mut repeats, mut endings) = (rig.read("tools"), 0, BTreeMap::<_, u32>::new());
    for channel in &CHANNELS[..5] {
        let (outcomes, shown) = (outcomes(&rig, channel), shown(&rig, &discord, channel));
        let prompts: Vec<_> = outcomes.iter().map(|it| it.0.as_str()).collect();
        assert_eq!(prompts, sent[channel], "seed {seed}: every message of {channel} runs, in order");
        let mut unread = shown.iter();
        for (prompt, reply) in &outcomes {
            let start = shared::base::text::head(reply, 22);
            assert!(
                unread.any(|text| text.contains(start)),
                "seed {seed}: {channel} never showed {reply:?}, in its place"
            );
            assert!(
                tools.lines().filter(|line| line == prompt).count() <= 1,
                "seed {seed}: the tool of {prompt} was replayed"
            );
            assert!(!reply.starts_with("done") || reply.ends_with(prompt), "seed {seed}: {prompt} got {reply:?}");
            let times = shown.iter().filter(|text| text.ends_with(&format!("done {prompt}"))).count();
            assert!(times <= 1 || *channel == "telegram", "seed {seed}: {channel} showed {reply:?} {times} times");
            repeats += times.saturating_sub(1) as u64;
            *endings.entry(reply.split(" job-").next().unwrap().chars().take(30).collect::<String>()).or_default() += 1;
        }
    }
    let replies = rig.replies();
    for (id, reminder) in sent["script"]
        .iter()
        .chain(side_by_side())
        .map(|id| (id, false))
        .chain(sent["reminder"].iter().map(|text| (text, true)))
    {
        let answers =
            replies.iter().filter(|it| if reminder { it.message.contains(id) } else { it.message_id.as_str() == id });
        assert_eq!(answers.count(), 1, "seed {seed}: {id} ends exactly once");
        assert!(tools.lines().filter(|line| line == id).count() <= 1, "seed {seed}: the tool of {id} was replayed");
    }
    let in_mid_send = ["telegram-client", "all"].iter().filter_map(|victim| struck.get(victim)).sum();
    assert!(repeats <= in_mid_send, "seed {seed}: {repeats} repeats");
    println!("Seed {seed}. Kills: {struck:?}. Endings: {endings:?}. Repeats on Telegram: {repeats}.");
}
