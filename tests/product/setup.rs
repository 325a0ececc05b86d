//! `setup`, `doctor`, `service`, `completions` and `uninstall`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use stand_ins::Telegram;

use crate::rig::*;

fn with_bot_api(rig: Rig) -> Rig {
    rig.set(&format!("telegram.api_url = '{}'", rig.telegram.url()));
    rig
}

#[test]
fn the_first_start_on_a_terminal_leads_to_an_answer_on_the_phone() {
    let rig = with_bot_api(Rig::claude(""));
    let terminal = rig.terminal(&["start"]);
    for (question, answer) in [
        ("Your time zone", "Mars/Olympus"),
        ("is not a time zone", "asia/tokyo"),
        ("holds your projects", "~/code"),
        ("/code. Create it?", "y"),
        ("paste the token", "123456:wrong-token"),
        ("does not accept the token", Telegram::TOKEN),
    ] {
        terminal.shows(question);
        terminal.press(&[answer, "Enter"]);
    }
    let screen = terminal.shows("can use this computer");
    lacks(&screen, Telegram::TOKEN);
    rig.telegram.say(OWNER, &format!("/start {}", screen.split("?start=").nth(1).unwrap().lines().next().unwrap()));
    for question in ["Link WhatsApp now?", "when this computer starts?"] {
        terminal.shows(question);
        terminal.press(&["Enter"]);
    }
    terminal.shows("exit code 0");
    assert!(rig.root.join("code").is_dir());
    rig.telegram.say(OWNER, "hello");
    wait_until("the answer", || rig.telegram.text(OWNER).contains("echo: hello"));
    drop(terminal);

    let before = rig.read(rig.home.join("config.toml"));
    let terminal = rig.terminal(&["setup"]);
    for question in ["[Asia/Tokyo]", "[~/code]", "[keep it]", "Link WhatsApp now?", "when this computer starts?"] {
        terminal.shows(question);
        terminal.press(&["Enter"]);
    }
    terminal.shows("exit code 0");
    assert_eq!(rig.read(rig.home.join("config.toml")), before);
}

#[test]
fn flags_answer_every_question() {
    let rig = with_bot_api(Rig::parrot(""));
    rig.write("code/token.txt", &format!("\u{feff}{}\r\n", Telegram::TOKEN));
    let flags = ["setup", "--timezone", "UTC", "--project-root", "code", "--telegram-token-file", "code/token.txt"];
    has(
        rig.ok(&[&flags[..], &["--whatsapp", "false", "--boot", "false", "--login", "false"]].concat()),
        "https://t.me/",
    );
    has(rig.read(rig.home.join("config.toml")), &format!("{}/code", rig.root.display()));
    let refused = rig.run_with(&["setup", "--telegram-token-file", "-"], b"123456:wrong-token");
    has(String::from_utf8_lossy(&refused.stderr), "does not accept the token");
    has(rig.read(rig.home.join("config.toml")), Telegram::TOKEN);
}

#[test]
fn the_doctor_names_each_failure_with_its_cure_and_calls_no_model() {
    let mut rig = Rig::claude("").with_telegram().started();
    has(rig.ok(&["doctor"]), "ok   database");
    rig.ok(&["stop"]);
    rig.set("agent.keep_worm = '1m'\ntelegram.token = '123456:wrong-token'");
    rig.write(rig.home.join("history.db"), &"not a database ".repeat(100));
    rig.write(rig.folder("failed").join("script_1.json"), "{}");
    std::fs::set_permissions(&rig.home, PermissionsExt::from_mode(0o755)).unwrap();
    rig.program("claude", "#!/bin/sh\n[ $1 = --version ] && echo '2.1.301 (Claude Code)' || echo '{}'");
    rig.only_with(&[]);
    let done = rig.run(&["doctor", "--json"]);
    let report: Value = serde_json::from_slice(&done.stdout).unwrap();
    let failures: Vec<_> = report["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false).collect();
    let cures = [
        "offers to install it",
        "`agent.keep_warm`",
        "chmod 700",
        "claude update",
        "tinyclaw login claude",
        "install bubblewrap",
        "@BotFather",
        "restore a backup",
        "tinyclaw queue list",
    ];
    assert_eq!((done.status.code(), failures.len(), rig.model.calls()), (Some(1), cures.len(), 0), "{report:#}");
    failures.iter().zip(cures).for_each(|(failure, cure)| has(failure["detail"].as_str().unwrap(), cure));
}

/// Stands in for a user's systemd, which a test cannot have: it runs the unit's own command, in the unit's environment.
const SYSTEMCTL: &str = r#"#!/bin/sh
unit=$(ls ~/.config/systemd/user/*.service)
case $2 in
enable) eval "exec env -i HOME=$HOME TINYCLAW_CONSOLE__PORT=0 $(sed -n 's/^Environment=//p' "$unit" | tr '\n' ' ') $(sed -n 's/^ExecStart=//p' "$unit")" >/dev/null 2>&1 &
  echo $! >~/main.pid ;;
disable) kill "$(cat ~/main.pid)" ;;
is-active) kill -0 "$(cat ~/main.pid)" ;;
esac
"#;

#[test]
fn the_unit_is_valid_and_takes_over_from_tmux() {
    let rig =
        Rig::in_folder("a claw's home", "profile = 'p'\nprofiles.p = { provider = 'command', command = 'parrot' }")
            .started();
    rig.program("systemctl", SYSTEMCTL);
    rig.program("loginctl", "#!/bin/sh\necho Linger=no");
    assert_eq!(rig.run(&["service", "status"]).status.code(), Some(3));
    let said = String::from_utf8(rig.run(&["service", "install"]).stderr).unwrap();
    has(&said, "loginctl enable-linger");
    has(&said, "does not get ANTHROPIC_API_KEY");
    let unit = rig.root.join(".config/systemd/user").read_dir().unwrap().next().unwrap().unwrap().path();
    lacks(rig.read(&unit), KEY);
    let verified = rig.command("systemd-analyze").arg("verify").arg(&unit).output().unwrap();
    assert_eq!((verified.status.success(), String::from_utf8(verified.stderr).unwrap().as_str()), (true, ""));
    assert_eq!((rig.send("hello").as_str(), rig.process("tmux")), ("hello", None));
    has(rig.ok(&["service", "status"]), "and active");
    rig.ok(&["service", "uninstall"]);
    wait_until("the end", || rig.processes().is_empty() && !unit.exists());
}

#[test]
fn supervisord_runs_it_in_the_foreground_and_stops_it_cleanly() {
    let rig = Rig::claude("");
    let program = format!(
        "[program:tinyclaw]\ncommand={} start --foreground\nstartsecs=0\nautorestart=true\n",
        binary("tinyclaw")
    );
    let config = rig.write(
        "supervisord.conf",
        &format!("[supervisord]\nnodaemon=true\nsilent=true\nchildlogdir=%(here)s\n{program}"),
    );
    let mut supervisord = rig.command("supervisord").arg("-c").arg(config).spawn().unwrap();
    let first = rig.pid("queue-processor");
    assert_eq!(rig.send("hello"), "echo: hello");
    has(rig.fails(&["start", "--foreground"]), "already runs");
    rig.ok(&["start"]);
    rig.ok(&["restart"]);
    assert!(rig.pid("queue-processor") != first && rig.process("tmux").is_none());
    assert_eq!(rig.send("again"), "echo: again");

    rustix::process::kill_process(rustix::process::Pid::from_child(&supervisord), rustix::process::Signal::TERM)
        .unwrap();
    supervisord.wait().unwrap();
    let log = rig.read("supervisord.log");
    has(&log, "stopped: tinyclaw (exit status 0)");
    assert_eq!((log.matches("spawned:").count(), rig.processes()), (1, vec![]));
}

#[test]
fn completions_complete() {
    let rig = Rig::parrot("");
    let script = rig.ok(&["completions", "bash"])
        + "\nCOMP_WORDS=(tinyclaw doc) COMP_CWORD=1; _tinyclaw tinyclaw doc tinyclaw; echo $COMPREPLY";
    assert_eq!(rig.command("bash").arg(rig.write("complete.bash", &script)).output().unwrap().stdout, b"doctor\n");
    has(rig.ok(&["completions", "zsh"]), "#compdef tinyclaw");
    has(rig.ok(&["completions", "fish"]), "complete -c tinyclaw");
}

#[test]
fn uninstalling_keeps_the_home_unless_told_otherwise() {
    let rig = Rig::parrot("").installed().started();
    has(rig.fails(&["uninstall"]), "nothing was removed");
    rig.ok(&["uninstall", "--yes"]);
    assert_eq!((rig.root.join("installed").read_dir().unwrap().count(), rig.processes()), (0, vec![]));
    assert!(rig.home.join("history.db").exists());
    let (rig, thesis) = (rig.installed(), "claw/thesis.txt");
    let thesis = rig.write(thesis, "");
    has(rig.fails(&["uninstall", "--yes", "--delete-home"]), "also holds thesis.txt");
    std::fs::remove_file(thesis).unwrap();
    rig.ok(&["uninstall", "--yes", "--delete-home"]);
    assert!(!rig.home.exists());
}

#[test]
fn the_sandbox_is_offered_like_tmux_and_a_blocked_one_gets_its_cure() {
    let mut rig = Rig::claude("");
    rig.only_with(&["tmux", "ln", "sh"]);
    rig.program("brew", "#!/bin/sh\nln -s blocked ~/bin/bwrap; ln -s blocked ~/bin/socat");
    rig.program("blocked", "#!/bin/sh\nexit 1");
    has(rig.ok(&["start"]), "install bubblewrap and socat");
    let terminal = rig.terminal(&["setup"]);
    terminal.shows("(bubblewrap and socat) is missing. Run `brew install bubblewrap socat`?");
    terminal.press(&["n", "Enter"]);
    terminal.shows("Your time zone");
    drop(terminal);
    has(rig.ok(&["start", "--yes"]), "sudo tee /etc/apparmor.d/bwrap");
}

#[test]
fn setup_says_once_who_is_billed() {
    assert_eq!(Rig::claude("").ok(&["setup", "--yes"]).matches("Billed to").count(), 1);
}

#[test]
fn a_service_keeps_the_cloud_settings_and_its_advice_for_a_login_token_works() {
    const TOKEN: &str = "sk-ant-oat01-dummy";
    let mut rig = Rig::claude("agent.keep_warm = '0s'");
    rig.program("systemctl", SYSTEMCTL);
    let cloud = [("AWS_REGION", "eu-west-1"), ("CLAUDE_CODE_USE_BEDROCK", "0"), ("CLOUD_ML_REGION", "global")];
    let secret = [("CLAUDE_CODE_OAUTH_TOKEN", TOKEN), ("AWS_SECRET_ACCESS_KEY", "dummy-aws-key")];
    rig.env.remove("ANTHROPIC_API_KEY");
    rig.env.extend(cloud.iter().chain(&secret).map(|(name, value)| (name.to_string(), value.to_string())));
    let mut env = json!({ "ANTHROPIC_BASE_URL": rig.model.url(), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1" });
    rig.write(".claude/settings.json", &json!({ "env": env }).to_string());

    let said = String::from_utf8(rig.run(&["service", "install"]).stderr).unwrap();
    let unit = rig.read(rig.root.join(".config/systemd/user").read_dir().unwrap().next().unwrap().unwrap().path());
    cloud.iter().for_each(|(name, value)| has(&unit, &format!("{name}={value}")));
    for (name, value) in secret {
        has(&said, &format!(r#".claude/settings.json, as in {{"env": {{"{name}": "#));
        lacks(format!("{said}{unit}"), value);
    }
    lacks(&said, "ANTHROPIC_BASE_URL");
    env["CLAUDE_CODE_OAUTH_TOKEN"] = TOKEN.into();
    rig.write(".claude/settings.json", &json!({ "env": env }).to_string());
    assert_eq!(rig.send("hello"), "echo: hello");
    assert_eq!((rig.model.last_key().as_str(), rig.model.key_was_bearer()), (TOKEN, true));
}

#[test]
fn a_login_token_given_as_a_profiles_key_goes_out_as_a_bearer_token() {
    let rig = Rig::claude("profiles.claude.api_key = 'sk-ant-oat01-dummy'");
    assert_eq!(rig.send("hello"), "echo: hello");
    assert_eq!((rig.model.last_key().as_str(), rig.model.key_was_bearer()), ("sk-ant-oat01-dummy", true));
}
