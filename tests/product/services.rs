//! `start`, `stop`, `status`, `logs` and the supervisor.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::rig::*;

fn programs_running(rig: &Rig) -> Vec<String> {
    let name = |line: &str| line.split(' ').next().unwrap().rsplit('/').next().unwrap().to_owned();
    let mut names: Vec<_> = rig.processes().iter().map(|(_, line)| name(line)).collect();
    names.sort();
    names
}

#[test]
fn what_is_off_or_unvisited_has_no_process() {
    let (rig, idle) = (Rig::parrot("").started(), ["heartbeat", "queue-processor", "service-supervisor", "tmux"]);
    assert_eq!(programs_running(&rig), idle);
    assert_eq!(rig.service("admin-console")["state"], "running");
    assert_eq!(rig.console().get("/").status, 200);
    wait_until("the end of the console", || programs_running(&rig) == idle);
    rig.ok(&["schedule", "add", "--at", "1s", "--text", "Tea is ready", "--to", "console:main"]);
    rig.pid("admin-console");
    wait_until("the reminder", || rig.console().get("/chat").body.contains("Tea is ready"));
    rig.with_telegram().pid("telegram-client");
}

#[test]
fn the_first_start_makes_a_private_home_and_says_who_pays() {
    let rig = Rig::claude("");
    std::fs::remove_dir_all(&rig.home).unwrap();
    assert_eq!(rig.run(&["status"]).status.code(), Some(3));
    let said = rig.ok(&["start"]);
    ["queue-processor  running", "telegram-client  off", "API key from ANTHROPIC_API_KEY", "send \"hello\""]
        .iter()
        .for_each(|it| has(&said, it));
    let mode = |name: &str| rig.home.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode("config.toml"), mode("history.db")], [0o700, 0o600, 0o600]);

    let pid = rig.pid("queue-processor");
    rig.ok(&["start"]);
    assert_eq!(rig.pid("queue-processor"), pid);
    assert_eq!(rig.status()["queue"], json!({ "incoming": 0, "processing": 0, "outgoing": 0, "failed": 0 }));
    rig.ok(&["status"]);
    rig.ok(&["stop"]);
    wait_until("the end of all processes", || rig.processes().is_empty());
    assert_eq!((rig.run(&["status"]).status.code(), rig.model.calls()), (Some(3), 0));
}

#[test]
fn it_works_inside_another_tmux_with_any_configuration_and_an_awkward_path() {
    let rig = Rig::in_folder(&format!("it's a \"home\" #{{x}} $HOME (ü) {};", "long".repeat(30)), "");
    rig.write(
        ".tmux.conf",
        "set -g default-command false\nset -g base-index 5\nset -g destroy-unattached on\nnonsense",
    );
    [".bashrc", ".profile"].iter().for_each(|file| drop(rig.write(file, "exit 1")));
    rig.terminal(&["start", "--yes"]).shows("exit code 0");
    assert_eq!(rig.send("hello"), "echo: hello");
    rig.tool("peek", "Read", json!({ "file_path": rig.home.join("config.toml") }));
    has(rig.send("peek"), "denied by your permission settings");
    rig.terminal(&["attach"]).shows("answered in main");
}

#[test]
fn a_killed_service_comes_back_and_so_does_the_supervisor() {
    let rig = Rig::parrot("").started();
    for round in 0..6 {
        kill(rig.pid("queue-processor"));
        assert_eq!(rig.ask(&format!("round {round}")), format!("round {round}"));
    }
    let before = rig.pid("heartbeat");
    kill(rig.process(&binary("service-supervisor")).unwrap());
    wait_until("the end of the service", || rig.service("heartbeat")["pid"] != before);
    // tmux may miss the death, and then the next `start` mends it.
    wait_until("the service to be back", || rig.run(&["start"]).status.success());
}

#[test]
fn a_service_that_keeps_failing_shows_why() {
    let rig = Rig::parrot("");
    let damaged = rig.write(rig.home.join("history.db"), &"not a database ".repeat(100));
    assert_eq!(rig.run(&["start"]).status.code(), Some(1));
    wait_until("the failure", || rig.service("queue-processor")["state"] == "failing");
    has(rig.service("queue-processor")["detail"].to_string(), "if it is damaged, move it away");
    has(rig.fails(&["send", "waiting"]), "keeps failing");
    std::fs::remove_file(damaged).unwrap();
    wait_until("the waiting message", || rig.read("ran") == "waiting\n");
}

#[test]
fn a_second_copy_of_a_service_leaves_with_a_clear_message() {
    let rig = Rig::parrot("").started();
    let second = rig.command(env!("CARGO_BIN_EXE_queue-processor")).output().unwrap();
    has(String::from_utf8(second.stderr).unwrap(), "already runs");
}

#[test]
fn what_is_missing_is_offered_and_installed_only_when_accepted() {
    let mut rig = Rig::claude("");
    let claude = std::fs::read_link(rig.root.join("bin/claude")).unwrap();
    std::fs::remove_file(rig.root.join("bin/claude")).unwrap();
    rig.only_with(&["ln", "sh"]);
    rig.program("brew", &format!("#!/bin/sh\nln -s '{}' \"$HOME/bin/$2\"", which::which("tmux").unwrap().display()));
    rig.program("npm", &format!("#!/bin/sh\n[ $1 = prefix ] || ln -s '{}' \"$HOME/bin/claude\"", claude.display()));
    has(rig.fails(&["start"]), "brew install tmux");
    {
        let terminal = rig.terminal(&["start"]);
        terminal.shows("Run `brew install tmux`?");
        terminal.press(&["Enter"]);
        terminal.shows("Run `npm install -g --prefix ~/.local @anthropic-ai/claude-code`?");
        terminal.press(&["n", "Enter"]);
        terminal.shows("exit code 1");
    }
    has(rig.ok(&["start", "--yes"]), "To get it, install bubblewrap and socat");
}

#[test]
fn broken_settings_stop_a_start_but_not_what_runs() {
    let rig = Rig::parrot("agent.keep_worm = '1m'");
    has(rig.ok(&["start"]), "line 5: unknown setting `agent.keep_worm`; the nearest is `agent.keep_warm`");
    rig.set("agent.keep_warm = 'soon'");
    has(rig.fails(&["restart"]), "line 6: `agent.keep_warm`: `soon` is not a duration");
    kill(rig.pid("queue-processor"));
    assert_eq!(rig.ask("still the parrot"), "still the parrot");
    let status = rig.run(&["status"]);
    assert_eq!(status.status.code(), Some(1));
    has(String::from_utf8(status.stdout).unwrap(), "last good settings");
}

#[test]
fn send_works_with_nothing_started_and_leaves_nothing() {
    let rig = Rig::parrot("");
    let sends: Vec<_> =
        (0..3).map(|number| rig.tinyclaw(&["send", &format!("-n {number}")]).spawn().unwrap()).collect();
    for (number, send) in sends.into_iter().enumerate() {
        assert_eq!(String::from_utf8(send.wait_with_output().unwrap().stdout).unwrap(), format!("-n {number}\n"));
    }
    assert_eq!(rig.run_with(&["send", "-"], "\u{feff}piped\r\n".as_bytes()).stdout, b"piped\n");
    has(rig.ok(&["send", "--json", "hi"]), r#""kind":"reply","message":"hi""#);
    wait_until("the end of all processes", || rig.processes().is_empty());
    let id = rig.ok(&["send", "--no-wait", "later"]);
    assert_eq!(rig.status()["queue"]["incoming"], 1);
    assert_eq!(rig.started().reply_to(&id).message, "later");
}

#[test]
fn ctrl_c_stops_the_turn_that_send_began() {
    let rig = Rig::parrot("").started();
    let terminal = rig.terminal(&["send", "block"]);
    wait_until("the turn", || rig.read("ran") == "block\n");
    terminal.press(&["C-c"]);
    assert_eq!(rig.ask("next"), "next");
}

#[test]
fn logs_are_shown_followed_and_free_of_secrets() {
    let rig = Rig::parrot("log_level = 'trace'").with_telegram().started();
    rig.telegram.fail("sendMessage", 1, stand_ins::Fault::Disconnect);
    let terminal = rig.terminal(&["logs", "telegram-client", "-f"]);
    rig.telegram.say(OWNER, "private words");
    terminal.shows("is tried again");
    let logs = rig.ok(&["logs"]);
    has(&logs, "answered in main");
    [stand_ins::Telegram::TOKEN.split(':').nth(1).unwrap(), "private words"]
        .iter()
        .for_each(|secret| lacks(&logs, secret));
    has(rig.fails(&["logs", "../config"]), "there are: queue");
}

#[test]
fn the_owner_hears_when_the_tmux_server_is_killed_but_not_of_a_stop() {
    let rig = Rig::parrot("").with_telegram().started();
    rig.echo("hello");
    rig.ok(&["restart"]);
    rig.echo("again");
    assert_eq!(rig.telegram.messages(OWNER).len(), 2);
    kill(rig.process("tmux").unwrap());
    rig.shown(OWNER, "tmux server or terminal was closed");
    wait_until("the end", || rig.processes().is_empty());
}
