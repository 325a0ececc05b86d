//! How long a reply takes, beside the bare CLI in the same run.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use stand_ins::{Inbound, WhatsApp};

use crate::rig::*;
use crate::{median, millis};

/// From a message being ready to its reply reaching the server, beside the bare CLI.
pub fn latency() {
    let rig = Rig::claude("").with_telegram().started();
    rig.link_whatsapp();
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

/// `start`, and a message once it has returned and a person has had a second to type.
pub fn start() {
    let rig = Rig::claude("").with_telegram();
    let folder = rig.write("bare/empty", "").with_file_name("");
    let rounds: Vec<_> = (0..10)
        .map(|round| {
            let cold = millis(|| {
                assert!(
                    rig.command("claude")
                        .args(["-c", "-p", "hello"])
                        .current_dir(&folder)
                        .output()
                        .unwrap()
                        .status
                        .success()
                )
            });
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
