//! A tmux server of this home's own, with a titled pane for each service and one for the logs.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use shared::home::{self, Home};
use shared::service::Service;

use crate::terminal::output as run;

const SESSION: &str = "tinyclaw";
const LOGS: &str = "logs";

const OPTIONS: &[[&str; 2]] = &[
    ["remain-on-exit", "on"],
    ["pane-border-status", "top"],
    ["pane-border-format", " #{pane_title} "],
    ["history-limit", "300"],
    // A clock in the status line, or a name that follows the program, would wake the server.
    ["status-interval", "0"],
    ["automatic-rename", "off"],
    ["status-right", "Ctrl-B D leaves "],
];

/// The socket goes by a relative path, as a whole one could pass the limit of about 100 bytes.
fn tmux(home: &Home) -> Command {
    let mut tmux = Command::new("tmux");
    tmux.args(["-u", "-S", "tmux.sock", "-f", "/dev/null"]).current_dir(home.state(""));
    tmux.env(home::VARIABLE, home.root()).env_remove("TMUX").env_remove("TMUX_PANE").env_remove("PWD");
    tmux
}

/// Given as several arguments, a pane's command runs with no shell.
fn command_of(title: &str) -> Result<[OsString; 3]> {
    let [first, second] = if title == LOGS { [LOGS, "--follow"] } else { ["run-service", title] };
    Ok([home::program("tinyclaw")?.into(), first.into(), second.into()])
}

/// Makes whatever is missing of the session, and revives its dead panes.
pub fn ensure_session(home: &Home) -> Result<()> {
    let panes =
        run(tmux(home).args(["list-panes", "-a", "-F", "#{pane_id} #{pane_dead} #{pane_title}"])).unwrap_or_default();
    let mut script = tmux(home);
    script.arg("start-server");
    for [option, value] in OPTIONS {
        script.args([";", "set-option", "-g", option, value]);
    }
    let mut is_new = panes.is_empty();
    for title in Service::ALL.map(Service::name).into_iter().chain([LOGS]) {
        let pane = panes.lines().map(|line| line.split(' ').collect::<Vec<_>>()).find(|it| it.last() == Some(&title));
        match pane.as_deref() {
            Some([id, "1", _]) => script.args([";", "respawn-pane", "-t", id]).args(command_of(title)?),
            Some(_) => continue,
            None => {
                if std::mem::take(&mut is_new) {
                    script.args([";", "new-session", "-d", "-s", SESSION, "-n", SESSION, "-x", "160", "-y", "48"]);
                } else {
                    script.args([";", "split-window"]);
                }
                script.args(command_of(title)?).args([";", "select-pane", "-T", title, ";", "select-layout", "tiled"])
            }
        };
    }
    run(&mut script)?;
    // A second line of defence, for a runner that is killed. This hook misses some deaths, and needs tmux 3.2.
    let _ = run(tmux(home).args(["set-hook", "-g", "pane-died", "run-shell -d 0.5 ; respawn-pane"]));
    Ok(())
}

pub fn is_running(home: &Home) -> bool {
    run(tmux(home).arg("has-session")).is_ok()
}

/// Every pane gets SIGHUP.
pub fn kill(home: &Home) {
    let _ = run(tmux(home).arg("kill-server"));
}

pub fn attach(home: &Home) -> Result<()> {
    ensure!(!crate::services::foreground(home).is_held(), "TinyClaw runs without tmux; `tinyclaw logs -f` shows it");
    ensure!(is_running(home), "TinyClaw is not running; `tinyclaw start` starts it");
    Err(tmux(home).arg("attach-session").exec()).context("cannot run tmux")
}
