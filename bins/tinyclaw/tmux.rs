//! A tmux server of this home's own. Its one pane runs the supervisor, and shows what the services log.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use shared::base::paths;
use shared::config::home::{self, Home};
use shared::config::lock::Lock;

use crate::terminal::output as run;

const SESSION: &str = "tinyclaw";

const OPTIONS: &[[&str; 2]] = &[
    ["remain-on-exit", "on"],
    ["history-limit", "300"],
    // A clock in the status line, or a name that follows the program, would wake the server.
    ["status-interval", "0"],
    ["automatic-rename", "off"],
    ["status-right", "To leave: Ctrl-B, then D "],
];

/// The socket goes by a relative path, as a whole one could pass the limit of about 100 bytes.
fn tmux(home: &Home) -> Command {
    let mut tmux = Command::new("tmux");
    tmux.args(["-u", "-S", "tmux.sock", "-f", "/dev/null"]).current_dir(home.state(""));
    tmux.env(home::VARIABLE, home.root()).env_remove("TMUX").env_remove("TMUX_PANE").env_remove("PWD");
    tmux
}

/// Makes the session, or puts a new supervisor in the place of whatever is left in it.
pub fn start_supervisor(home: &Home) -> Result<()> {
    let mut script = tmux(home);
    script.arg("start-server");
    for [option, value] in OPTIONS {
        script.args([";", "set-option", "-g", option, value]);
    }
    if is_running(home) {
        script.args([";", "respawn-window", "-k", "-t", SESSION]);
    } else {
        script.args([";", "new-session", "-d", "-s", SESSION, "-n", SESSION, "-x", "160", "-y", "48"]);
    }
    // Given as several arguments, the command runs with no shell.
    run(script.arg(paths::program("tinyclaw")?).args(["start", "--foreground"]))?;
    // A second line of defence, for a supervisor that is killed. This hook misses some deaths, and needs tmux 3.2.
    let _ = run(tmux(home).args(["set-hook", "-g", "pane-died", "run-shell -d 0.5 ; respawn-pane"]));
    Ok(())
}

pub fn is_running(home: &Home) -> bool {
    run(tmux(home).arg("has-session")).is_ok()
}

/// The supervisor gets SIGHUP.
pub fn kill(home: &Home) {
    let _ = run(tmux(home).arg("kill-server"));
}

pub fn attach(home: &Home) -> Result<()> {
    if !is_running(home) {
        ensure!(
            !Lock::supervisor(home).is_held(),
            "TinyClaw is running without tmux; watch it with `tinyclaw logs -f`"
        );
        bail!("TinyClaw is not running; start it with `tinyclaw start`");
    }
    Err(tmux(home).arg("attach-session").exec()).context("cannot run tmux")
}
