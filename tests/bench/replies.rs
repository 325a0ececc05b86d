//! How long a reply takes, beside the bare CLI in the same run.

use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use stand_ins::WhatsApp;

use crate::chats::{Chats, Service};
use crate::rig::*;
use crate::{bare, median, millis};

/// Long enough for all that follows a reply, so that it does not slow the next one.
const SETTLING: Duration = Duration::from_millis(400);

/// From a message being ready to its reply reaching the server, in milliseconds.
fn time_reply(chats: &Chats, service: Service, text: &str) -> f64 {
    let Some(before) = chats.arrivals(service) else {
        let sent = || chats.rig.whatsapp.sent(WhatsApp::ACCOUNT).len();
        let before = sent();
        let took = millis(|| {
            chats.say(service, text);
            while sent() == before {
                sleep(Duration::from_micros(500));
            }
        });
        sleep(SETTLING);
        return took;
    };
    let began = Instant::now();
    chats.say(service, text);
    sleep(SETTLING);
    let arrived = wait_for("the reply", || chats.arrivals(service)?.get(before.len()).copied());
    (arrived - began).as_secs_f64() * 1e3
}

/// A reply on each chat service, beside the bare CLI.
pub fn latency() {
    let chats = Chats::start("");
    chats.connect_the_others();
    let mut claude = bare::Warm::start(&chats.rig, &[]);
    let mut rounds = Vec::new();
    for round in 0..25 {
        // The bare CLI takes a turn for each of ours, so that both conversations are equally long.
        rounds.push(Service::ALL.map(|service| {
            let text = format!("round {round}");
            let warm = claude.reply(&text);
            sleep(SETTLING);
            (warm, time_reply(&chats, service, &text))
        }));
    }
    let rounds = &rounds[4..];
    let warm = median(rounds.iter().flatten().map(|(warm, _)| *warm));
    print!("A bare warm claude: {warm:.1} ms.");
    for (column, service) in Service::ALL.iter().enumerate() {
        print!(" {service:?}: {:.2}x.", median(rounds.iter().map(|round| round[column].1)) / warm);
    }
    println!();
    claude.end();
}

/// `start`, and a message once it has returned and a person has had a second to type.
pub fn start() {
    let rig = Rig::claude("").with_telegram();
    let rounds: Vec<_> = (0..10)
        .map(|round| {
            let cold = bare::cold_reply(&rig);
            let (polls, began) = (rig.telegram.calls("getUpdates").len(), Instant::now());
            rig.ok(&["start"]);
            let poll = wait_for("a poll", || rig.telegram.calls("getUpdates").into_iter().nth(polls)).at - began;
            sleep(Duration::from_secs(1));
            let began = Instant::now();
            rig.telegram.say(OWNER, "hello");
            sleep(Duration::from_millis(500));
            let first = wait_for("the reply", || rig.telegram.calls("sendMessage").into_iter().nth(round)).at - began;
            rig.ok(&["stop"]);
            [cold, poll.as_secs_f64() * 1e3, first.as_secs_f64() * 1e3]
        })
        .collect();
    let [cold, poll, first] = [0, 1, 2].map(|column| median(rounds[1..].iter().map(|round| round[column])));
    println!(
        "A cold claude -c -p: {cold:.0} ms. To the first poll: {:.2}x. The first message: {:.2}x.",
        poll / cold,
        first / cold
    );
}

pub fn voice() {
    let rig = Rig::parrot("");
    let speech = "Good morning. Please remind me to water the plants this evening, and to call the dentist tomorrow. I would also like a \
                  summary of the messages that came in during the night.";
    let run = |program: &str, arguments: &[&str]| {
        assert!(rig.command(program).args(arguments).output().unwrap().status.success(), "{program}")
    };
    run("espeak-ng", &["-s", "165", "-w", "note.wav", speech]);
    run("opusenc", &["note.wav", "note.ogg"]);
    let seconds = rig.root.join("note.wav").metadata().unwrap().len() / (2 * 22_050);
    for model in ["whisper-tiny", "whisper-base"] {
        let folder = format!("{}/target/tools/{model}", env!("CARGO_MANIFEST_DIR"));
        let transcribe = |_| {
            let mut transcriber = rig.command(binary("transcriber"));
            let mut child = transcriber.args(["note.ogg", "--model", &folder]).stdout(Stdio::null()).spawn().unwrap();
            let mut peak = 0.0;
            let took = millis(|| {
                while child.try_wait().unwrap().is_none() {
                    peak = peak_mebibytes(child.id()).unwrap_or(peak);
                    sleep(Duration::from_millis(5));
                }
            });
            assert!(child.wait().unwrap().success());
            [took / 1e3, peak]
        };
        let rounds: Vec<_> = (0..3).map(transcribe).collect();
        let [took, peak] = [0, 1].map(|column| median(rounds.iter().map(|round| round[column])));
        println!("A note of {seconds} seconds with {model}: {took:.1} s and {peak:.0} MiB.");
    }
}

fn peak_mebibytes(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}
