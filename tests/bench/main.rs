//! The measurements behind `docs/benchmarks.md`. `scripts/bench.sh` runs this on release builds.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../product/rig/mod.rs"]
mod rig;

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rig::*;
use serde_json::json;
use shared::channel::linking::{Request, Step};
use shared::history::History;
use shared::home::Home;
use shared::message::LaneId;
use stand_ins::{Inbound, WhatsApp};

const MEASURES: [(&str, fn()); 6] = [
    ("latency", latency),
    ("idle", idle),
    ("backlog", backlog),
    ("history", history),
    ("schedules", schedules),
    ("voice", voice),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    MEASURES
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
        .for_each(|(_, measure)| measure());
}

fn millis(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e3
}

fn median(times: impl IntoIterator<Item = f64>) -> f64 {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn link_whatsapp(rig: &Rig) {
    let home = Home::at(&rig.home);
    let request = Request::make(&home, None).unwrap();
    rig.set("whatsapp.enabled = true");
    rig.whatsapp
        .scan(&wait_for("a code", || if let Step::Scan { qr } = request.step(&home)? { Some(qr) } else { None }));
    wait_until("the link", || matches!(request.step(&home), Some(Step::Linked { .. })));
}

/// From a message being ready to its reply reaching the server, beside the bare CLI.
fn latency() {
    let rig = Rig::claude("").with_telegram().started();
    link_whatsapp(&rig);
    let stream = ["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"];
    let folder = rig.write("bare/empty", "").with_file_name("");
    let mut bare = rig
        .command("claude")
        .args(stream)
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut output) = (bare.stdin.take().unwrap(), BufReader::new(bare.stdout.take().unwrap()).lines());
    let mut rounds = Vec::new();
    for round in 0..25 {
        let text = format!("round {round}");
        let warm = millis(|| {
            writeln!(input, "{}", json!({ "type": "user", "message": { "role": "user", "content": text } })).unwrap();
            output.find(|line| line.as_ref().unwrap().contains(r#""type":"result""#));
        });
        sleep(Duration::from_millis(400));
        let began = Instant::now();
        rig.telegram.say(OWNER, &text);
        sleep(Duration::from_millis(400));
        let telegram = wait_for("the reply", || rig.telegram.calls("sendMessage").into_iter().nth(round)).at - began;
        let before = rig.whatsapp.sent(WhatsApp::ACCOUNT).len();
        let whatsapp = millis(|| {
            rig.whatsapp.deliver(Inbound::text(WhatsApp::ACCOUNT, &text));
            while rig.whatsapp.sent(WhatsApp::ACCOUNT).len() == before {
                sleep(Duration::from_micros(500));
            }
        });
        sleep(Duration::from_millis(400));
        rounds.push([warm, telegram.as_secs_f64() * 1e3, whatsapp]);
    }
    let [warm, telegram, whatsapp] = [0, 1, 2].map(|column| median(rounds[4..].iter().map(|round| round[column])));
    println!("A bare warm claude: {warm:.1} ms. Telegram: {:.2}x. WhatsApp: {:.2}x.", telegram / warm, whatsapp / warm);
    drop(input);
    bare.wait().unwrap();
}

/// The sum of a field in the files that `paths` lead to.
fn total(paths: impl Iterator<Item = std::path::PathBuf>, field: &str) -> f64 {
    let texts = paths.filter_map(|path| std::fs::read_to_string(path).ok());
    texts
        .filter_map(|text| {
            text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok())
        })
        .sum()
}

fn of_threads(pids: &[u32], file: &str, field: &str) -> f64 {
    let threads = pids.iter().flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten());
    total(threads.map(|thread| thread.path().join(file)), field)
}

fn mebibytes(pids: &[u32]) -> f64 {
    total(pids.iter().map(|pid| format!("/proc/{pid}/smaps_rollup").into()), "Pss:") / 1024.0
}

fn idle() {
    let rig = Rig::claude("agent.keep_warm = '1s'").with_telegram().started();
    for channels in ["Telegram", "Telegram and WhatsApp"] {
        if channels != "Telegram" {
            link_whatsapp(&rig);
            rig.whatsapp.deliver(Inbound::text(WhatsApp::ACCOUNT, "hello"));
        }
        rig.telegram.say(OWNER, "hello");
        sleep(Duration::from_secs(14));
        let pids: Vec<_> = rig.processes().into_iter().map(|(pid, _)| pid).collect();
        let wake_ups = || of_threads(&pids, "status", "voluntary_ctxt_switches:");
        let before = wake_ups();
        sleep(Duration::from_secs(20));
        println!(
            "Idle with {channels}: {:.1} MiB, {:.2} wake-ups a second.",
            mebibytes(&pids),
            (wake_ups() - before) / 20.0
        );
    }
    println!("The WhatsApp client alone: {:.1} MiB.", mebibytes(&[rig.pid("whatsapp-client")]));
}

fn backlog() {
    let [small, large] = [300, 3000].map(|count| {
        let rig = Rig::parrot("profiles.cat.provider = 'command'\nprofiles.cat.command = ['cat']");
        rig.set("profile = 'cat'");
        (0..count).for_each(|number| drop(rig.post(&format!("message {number}"))));
        let rig = rig.started();
        let answered = || f64::from(rig.query::<u32>("SELECT count(*) FROM turns"));
        wait_until("the first turn", || answered() > 0.0);
        let before = answered();
        let took = millis(|| {
            while answered() < f64::from(count) {
                sleep(Duration::from_millis(50));
            }
        });
        took / (f64::from(count) - before)
    });
    println!("A message in a backlog of 300: {small:.1} ms. Of 3,000: {:.2}x.", large / small);
}

fn history() {
    const CALLS: [&[&str]; 6] = [
        &["status"],
        &["send", "/cost"],
        &["send", "/tasks"],
        &["history", "search", "word1999"],
        &["history", "search", "the", "word1"],
        &["send", "/search the"],
    ];
    let [small, large] = [100, 100_000].map(|turns| {
        let rig = Rig::parrot("");
        let (history, lane) = (History::open(&Home::at(&rig.home)).unwrap(), LaneId::main());
        // A few words are in every turn, and most are rare.
        let words = |turn: u64, count: u64| {
            (1..count).map(|at| format!("the word{} ", (turn * 7919 + at * at * 31) % (at * 50))).collect::<String>()
        };
        let fill = || {
            for turn in 0..turns {
                let conversation = if turn % 100 == 0 {
                    history.begin_conversation(&lane, None, None)
                } else {
                    history.current_conversation(&lane)
                };
                history.end_turn(
                    history.begin_turn(conversation?.id, "cli", Some(&words(turn, 10)))?,
                    &words(turn, 50),
                    false,
                )?;
            }
            Ok(())
        };
        history.durably(fill).unwrap();
        drop(history);
        let rig = rig.started();
        CALLS.map(|call| median((0..9).map(|_| millis(|| drop(rig.ok(call))))))
    });
    for ((call, small), large) in CALLS.iter().zip(small).zip(large) {
        println!("`{}` over 100,000 turns: {large:.0} ms, {:.1}x that over 100.", call.join(" "), large / small);
    }
}

fn schedules() {
    let rigs = [1, 1000].map(|count| {
        let rig = Rig::parrot("");
        (0..count).for_each(|name| {
            drop(rig.write(format!("claw/schedules/{name}.json"), r#"{"cron": "0 9 29 2 *", "text": "x"}"#))
        });
        let rig = rig.started();
        wait_until("every schedule to be read", || {
            rig.home.join("state/schedules").read_dir().unwrap().count() == count
        });
        rig
    });
    sleep(Duration::from_secs(2));
    let nanoseconds = || rigs.each_ref().map(|rig| of_threads(&[rig.pid("heartbeat")], "schedstat", ""));
    let before = nanoseconds();
    sleep(Duration::from_secs(40));
    let [one, thousand] = [0, 1].map(|index| (nanoseconds()[index] - before[index]) / 1e6);
    println!("CPU in 40 idle seconds with one schedule: {one:.2} ms. With 1,000: {thousand:.2} ms.");
}

fn voice() {
    let rig = Rig::parrot("");
    let speech = "Good morning. Please remind me to water the plants this evening, and to call the dentist tomorrow. I would also like a \
                  summary of the messages that came in during the night. After that, look at the weather for the weekend and tell me \
                  whether we should take the train or the bicycles. Thank you, and have a very nice day.";
    let run = |program: &str, arguments: &[&str]| {
        assert!(rig.command(program).args(arguments).output().unwrap().status.success(), "{program}")
    };
    run("espeak-ng", &["-s", "165", "-w", "note.wav", speech]);
    run("opusenc", &["note.wav", "note.ogg"]);
    let seconds = rig.root.join("note.wav").metadata().unwrap().len() / (2 * 22_050);
    for model in ["whisper-tiny", "whisper-base"] {
        let folder = format!("{}/target/tools/{model}", env!("CARGO_MANIFEST_DIR"));
        let took = median((0..3).map(|_| millis(|| run(&binary("transcriber"), &["note.ogg", "--model", &folder]))));
        println!("A note of {seconds} seconds with {model}: {:.1} s.", took / 1e3);
    }
}
