//! Claude Code without TinyClaw, against which the replies are measured. Times are in milliseconds.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};

use serde_json::json;

use crate::millis;
use crate::rig::Rig;

pub fn folder(rig: &Rig) -> PathBuf {
    rig.write("bare/empty", "").with_file_name("")
}

pub fn cold_reply(rig: &Rig) -> f64 {
    let mut claude = rig.command("claude");
    claude.args(["-c", "-p", "hello"]).current_dir(folder(rig));
    millis(|| assert!(claude.output().unwrap().status.success()))
}

pub struct Warm {
    claude: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Warm {
    pub fn start(rig: &Rig, arguments: &[&str]) -> Self {
        let mut command = rig.command("claude");
        command.args(["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]);
        command.args(arguments).current_dir(folder(rig)).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut claude = command.spawn().unwrap();
        Self { output: BufReader::new(claude.stdout.take().unwrap()).lines(), claude }
    }

    pub fn reply(&mut self, text: &str) -> f64 {
        let message = json!({ "type": "user", "message": { "role": "user", "content": text } });
        millis(|| {
            writeln!(self.claude.stdin.as_mut().unwrap(), "{message}").unwrap();
            self.output.find(|line| line.as_ref().unwrap().contains(r#""type":"result""#));
        })
    }

    /// Waiting closes its input, which ends it.
    pub fn end(mut self) {
        self.claude.wait().unwrap();
    }
}
