//! A real terminal to type into: a pane of a tmux server of the test's own.

use std::process::Command;

use super::{Rig, wait_for};

pub struct Terminal<'a>(&'a Rig);

impl Rig {
    /// Runs `tinyclaw` with these arguments in a terminal.
    pub fn terminal(&self, arguments: &[&str]) -> Terminal<'_> {
        let terminal = Terminal(self);
        let script = r#"trap : INT; "$@"; echo "exit code $?"; read -r _"#;
        let session = [
            "new-session",
            "-d",
            "-x",
            "120",
            "-y",
            "70",
            "/bin/sh",
            "-c",
            script,
            "sh",
            env!("CARGO_BIN_EXE_tinyclaw"),
        ];
        assert!(terminal.tmux().args(session).args(arguments).status().unwrap().success());
        terminal
    }
}

impl Terminal<'_> {
    pub fn tmux(&self) -> Command {
        let mut tmux = self.0.command(which::which("tmux").unwrap());
        tmux.args(["-u", "-S", "terminal.sock", "-f", "/dev/null"]);
        tmux
    }

    /// Keys as tmux names them, such as `Enter` and `C-c`.
    pub fn press(&self, keys: &[&str]) {
        assert!(self.tmux().arg("send-keys").args(keys).status().unwrap().success());
    }

    pub fn paste(&self, text: &str) {
        assert!(self.tmux().args(["set-buffer", text, ";", "paste-buffer", "-p"]).status().unwrap().success());
    }

    /// Waits for this text, and gives the whole screen.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        let screen = || {
            let captured =
                String::from_utf8(self.tmux().args(["capture-pane", "-p", "-J"]).output().unwrap().stdout).unwrap();
            captured.lines().map(|line| format!("{}\n", line.trim_end())).collect::<String>()
        };
        wait_for(&format!("{text:?} on the screen"), || Some(screen()).filter(|screen| screen.contains(text)))
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.shows("").trim_end());
        }
        let _ = self.tmux().arg("kill-server").output();
        // The next terminal must not meet this server on its way out.
        let _ = std::fs::remove_file(self.0.root.join("terminal.sock"));
    }
}
