//! The stand-ins for Discord and Slack, proved with client libraries that others have written.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use stand_ins::{Discord, Slack};

use crate::rig::tool;
use crate::{discord, slack};

/// Runs one of the scripts, which says on stdout what the people or the service should do next.
fn run(script: &str, arguments: &[&str], act: impl Fn(&str)) {
    let home = tempfile::tempdir().unwrap();
    let mut python = Command::new(tool("python/bin/python"))
        .arg("-B")
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stand-ins/libraries").join(script))
        .args(arguments)
        .env_clear()
        .env("HOME", home.path())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(python.stdout.take().unwrap()).lines().for_each(|cue| act(&cue.unwrap()));
    let status = python.wait().unwrap();
    assert!(status.success(), "{script} ended with {status}");
}

#[test]
fn discord_py_logs_in_pages_sends_resumes_and_takes_a_button() {
    let (service, ada) = (Discord::start(), discord::ADA);
    (0..120).for_each(|number| _ = service.say(ada, &number.to_string()));
    run("with_discord_py.py", &[&service.url(), Discord::TOKEN, &ada.to_string()], |cue| match cue {
        "press" => _ = service.tap(ada, service.private(ada), "Go").unwrap(),
        "break the socket, and write" => {
            service.close(4000);
            service.say(ada, "meanwhile");
        }
        other => panic!("no such cue: {other}"),
    });
    assert_eq!(service.identifies(), 1);
}

#[test]
fn slacks_sdk_posts_pages_uploads_reconnects_and_takes_a_button() {
    let (service, ada) = (Slack::start(), slack::ADA);
    run("with_slack_sdk.py", &[&service.url(), Slack::BOT_TOKEN, Slack::APP_TOKEN, ada], |cue| match cue {
        "press" => service.tap(ada, ada, "Go"),
        "ask for a new socket" => service.refresh_sockets(),
        "write" => _ = service.say(ada, ada, "hello"),
        other => panic!("no such cue: {other}"),
    });
    stand_ins::wait_until("every acknowledgement", || service.unacknowledged() == 0);
}
