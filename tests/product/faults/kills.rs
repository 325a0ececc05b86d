//! Kills at random instants, under traffic on every channel.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;
use stand_ins::{Discord, Inbound, WhatsApp};

use super::caller::Caller;
use crate::discord::{self, ADA};
use crate::rig::*;
use crate::slack;

const CHANNELS: [&str; 9] =
    ["telegram", "whatsapp", "discord", "slack", "script", "reminder", "named agent", "background task", "webhook"];
/// The channels whose replies a service takes out of the queue.
const TAKEN: [&str; 6] = ["telegram", "whatsapp", "discord", "slack", "heartbeat", "webhook"];
const VICTIMS: [&str; 10] = [
    "queue-processor",
    "queue-processor",
    "telegram-client",
    "whatsapp-client",
    "discord-client",
    "slack-client",
    "heartbeat",
    "webhook-receiver",
    "agent",
    "all",
];
/// So long without progress is a failure. A webhook that has had too many calls takes none for a minute.
const STALL: Duration = Duration::from_secs(90);

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |given| given.parse().unwrap())
}

/// Every second message has the model run a command that leaves a line in `tools`.
fn send(rig: &Rig, discord: &Discord, caller: &mut Caller, channel: &str, number: u64, with_tool: bool) -> String {
    let text = format!("job-{number}.");
    let tool = with_tool.then(|| Step::tool("Bash", json!({ "command": format!("echo {text} >>~/tools") })));
    // A webhook's answer is quoted to the owner's conversation, where it must not be taken for a cue.
    let answer = if channel == "webhook" { handled(&text) } else { format!("done {text}") };
    rig.model.on(&text, tool.into_iter().chain([Step::say(answer)]));
    match channel {
        "telegram" => drop(rig.telegram.say(OWNER, &text)),
        "whatsapp" => drop(rig.whatsapp.deliver(Inbound::text(WhatsApp::ACCOUNT, &text))),
        "discord" => drop(discord.say(ADA, &text)),
        "slack" => drop(rig.slack.say(slack::ADA, slack::ADA, &text)),
        "script" => drop(rig.post_with(&text, json!({ "messageId": text }))),
        "webhook" => caller.add(&text),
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

fn handled(call: &str) -> String {
    call.replace("job-", "handled call ")
}

fn strike(rig: &Rig, victim: &str) -> bool {
    if victim == "all" {
        rig.kill_all();
        Caller::forget_port(rig);
        return rig.run(&["start"]).status.code().is_some();
    }
    let own = format!("{} ", binary(victim));
    let pid =
        if victim == "agent" { rig.agent() } else { rig.processes().into_iter().find(|it| it.1 == own).map(|it| it.0) };
    if pid.is_some() && victim == "webhook-receiver" {
        Caller::forget_port(rig);
    }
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
    // A long run would reach the daily cap for background work.
    rig.set(&format!("agent.background_cost_cap = 1000\n{}", Caller::settings()));
    let mut caller = Caller::default();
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
            &mut caller,
            channel,
            number,
            random.next_u32().is_multiple_of(2),
        ));
        caller.go_on(&rig);
        rig.model.forget_requests();
        // After 200 sessions in a row Discord's client rightly waits two minutes for each, which a long run would reach.
        if number % 100 == 99 {
            let _ = std::fs::remove_file(rig.home.join("state/discord.identifies.json"));
        }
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
    let answered = |chat: &str| {
        rig.query::<usize>(&format!("SELECT count(*) FROM receipts WHERE chat LIKE '{chat}' AND state = 'answered'"))
    };
    let is_drained = || {
        let ended: HashSet<_> = rig.replies().into_iter().map(|reply| reply.message_id.to_string()).collect();
        CHANNELS[..5].iter().all(|it| outcomes(&rig, it).len() >= sent[it].len())
            && side_by_side().all(|id| ended.contains(id))
            && answered("schedule:%") >= sent["reminder"].len()
            && answered("passed on") >= sent["webhook"].len()
            && rig.files("processing").is_empty()
            // Nothing takes the replies to scripts.
            && rig.outgoing().iter().all(|it| !TAKEN.contains(&it.to.channel.as_str()))
    };
    let (mut progress, mut since) = ((0, 0), Instant::now());
    while !(caller.is_done() && is_drained()) {
        caller.go_on(&rig);
        rig.model.forget_requests();
        let now = (rig.query::<usize>("SELECT count(*) FROM turns"), rig.files("outgoing").len());
        if std::mem::replace(&mut progress, now) != now {
            since = Instant::now();
        }
        let ended =
            || CHANNELS[..5].iter().map(|it| (it, outcomes(&rig, it).len(), sent[it].len())).collect::<Vec<_>>();
        assert!(
            since.elapsed() < STALL,
            "seed {seed}: stalled. Ended and sent: {:?}, and {:?} for the webhook. Unconfirmed: {} on WhatsApp and {} on \
             Telegram\n{}",
            ended(),
            (answered("passed on"), sent["webhook"].len()),
            rig.whatsapp.pending(),
            rig.telegram.unconfirmed(),
            rig.status()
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
        // After a while, a notice that nobody collects the script's replies quotes the first reminder.
        let rung = format!("⏰ {id}");
        let answers = replies
            .iter()
            .filter(|it| if reminder { it.message.starts_with(&rung) } else { it.message_id.as_str() == id });
        assert_eq!(answers.count(), 1, "seed {seed}: {id} ends exactly once");
        assert!(tools.lines().filter(|line| line == id).count() <= 1, "seed {seed}: the tool of {id} was replayed");
    }
    let (calls, quoted) = (outcomes(&rig, "webhook"), regex_lite::Regex::new(r"job-\d+\.").unwrap());
    let bodies: Vec<_> = calls.iter().map(|(prompt, _)| quoted.find(prompt).unwrap().as_str()).collect();
    assert_eq!(bodies, sent["webhook"], "seed {seed}: every call runs, in order");
    assert_eq!(answered("passed on"), calls.len(), "seed {seed}: each call's outcome is passed on once");
    for (body, (_, reply)) in bodies.iter().zip(&calls) {
        let times = replies.iter().filter(|it| it.message.ends_with(&handled(body))).count();
        assert_eq!(times, usize::from(reply.starts_with("handled")), "seed {seed}: the call {body} got {reply:?}");
        assert!(tools.lines().filter(|line| line == body).count() <= 1, "seed {seed}: the tool of {body} was replayed");
    }
    let in_mid_send = ["telegram-client", "all"].iter().filter_map(|victim| struck.get(victim)).sum();
    assert!(repeats <= in_mid_send, "seed {seed}: {repeats} repeats");
    println!("Seed {seed}. Kills: {struck:?}. Endings: {endings:?}. Repeats on Telegram: {repeats}.");
}
