//! The `claude` driver: one long-lived `claude -p`, with stream-json both ways, continued by session id.

mod failure;
mod forms;
mod hooks;
mod late_sandbox;
mod launch;
mod line;
mod output;
mod protocol;
mod servers;
pub mod sessions;
mod skills;
mod tools;

use super::sandbox::{HookCall, Support};
use anyhow::{Error, Result, bail};
pub use failure::outage_in_text;
use launch::SandboxStart;
pub use launch::{choose_model, permissions};
pub use line::without_lone_surrogates;
use protocol::Protocol;
use serde_json::Value;
use shared::base::os;
use shared::config::claude_version;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::process::{self, MAX_OUTPUT_BYTES, Process};
use super::{Event, Launch, Order, Orders, Outage, Reporter, Resume};

/// Runs the agent until it dies or its orders end. It has gone when this returns.
pub(super) async fn drive(launch: &Launch, resume: Resume, orders: Orders, reporter: &Reporter) -> Result<()> {
    let mut driver = Driver { launch, resume, orders, reporter, held: Vec::new() };
    if os::SANDBOX_HAS_NAMESPACES && !launch.lane.is_confined() && driver.run(SandboxStart::Late).await? == Run::Over {
        return Ok(());
    }
    driver.run(SandboxStart::AtOnce).await.map(drop)
}

struct Driver<'a> {
    launch: &'a Launch,
    resume: Resume,
    orders: Orders,
    reporter: &'a Reporter,
    /// The orders that wait for the sandbox to be on.
    held: Vec<Order>,
}

#[derive(PartialEq)]
enum Run {
    Over,
    SandboxIsOff,
}

enum End {
    Clean(Run),
    Died,
    Fault(Error),
}

impl Driver<'_> {
    async fn run(&mut self, start: SandboxStart) -> Result<Run> {
        let mut support = Support::new(self.launch)?;
        self.resume.support = support.setup();
        let (command, late_sandbox) = launch::command(self.launch, &self.resume, start)?;
        let (process, stdin, stdout) = Process::spawn(command)?;
        // Asked while the agent starts, so that it costs no time. The agent hears nothing before the answer.
        if let Some(objection) = claude_version::objection(&version(self.launch, &self.resume).await?) {
            process.end().await?;
            self.reporter.send(Event::Unusable(Outage::Outdated(objection)));
            return Ok(Run::Over);
        }
        let (input, mut stdout, (hooks, calls)) = (writer(stdin), BufReader::new(stdout), mpsc::unbounded_channel());
        let respond = |id: &_, answer: &_| _ = input.send(output::response(id, answer));
        let end = tokio::select! {
            cause = support.serve(process.id(), self.reporter.activity.subscribe(), calls, respond) => End::Fault(cause),
            end = self.talk(&input, &mut stdout, hooks, late_sandbox) => end,
        };
        drop(input);
        // It may have more to print before it can exit.
        tokio::spawn(async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await });
        let (status, last_words) = process.end().await?;
        match end {
            End::Clean(run) => Ok(run),
            End::Died => bail!(process::describe_exit("Claude Code", status, &last_words)),
            End::Fault(cause) => Err(cause),
        }
    }

    async fn talk(
        &mut self,
        input: &Input,
        stdout: &mut BufReader<ChildStdout>,
        hooks: mpsc::UnboundedSender<HookCall>,
        late_sandbox: Option<Value>,
    ) -> End {
        let (mut protocol, mut line, reporter) = (Protocol::new(self.launch, &self.resume), Vec::new(), self.reporter);
        let send = |message| _ = input.send(message);
        protocol.take_output().into_iter().chain(late_sandbox.iter().flat_map(late_sandbox::requests)).for_each(send);
        let mut awaits_sandbox = late_sandbox.is_some();
        loop {
            // Claude Code asks for our tools while it starts, so that answer cannot wait.
            for order in self.held.extract_if(.., |order| !awaits_sandbox || matches!(order, Order::Mcp(..))) {
                protocol.obey(order).into_iter().for_each(|event| reporter.send(event));
            }
            protocol.take_output().into_iter().for_each(send);
            protocol.take_hook_calls().into_iter().for_each(|call| _ = hooks.send(call));
            let mut rest_of_line = (&mut *stdout).take(MAX_OUTPUT_BYTES - line.len() as u64);
            let deadline = protocol.deadline();
            tokio::select! {
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    reporter.send(protocol.on_time(Instant::now()));
                }
                order = self.orders.recv() => match order {
                    Some(order) => self.held.push(order),
                    None => return End::Clean(Run::Over),
                },
                read = rest_of_line.read_until(b'\n', &mut line) => {
                    if !read.is_ok_and(|read| read > 0) || line.len() as u64 == MAX_OUTPUT_BYTES {
                        return End::Died;
                    }
                    match awaits_sandbox.then(|| late_sandbox::is_on(&line)).flatten() {
                        Some(true) => awaits_sandbox = false,
                        Some(false) => return End::Clean(Run::SandboxIsOff),
                        None => {}
                    }
                    protocol.read(&std::mem::take(&mut line)).into_iter().for_each(|event| reporter.send(event));
                }
            }
        }
    }
}

/// What `claude --version` prints.
async fn version(launch: &Launch, resume: &Resume) -> Result<String> {
    let mut command = process::command(launch, &launch.folder, &resume.channel)?;
    command.arg("--version");
    let (process, _, stdout) = Process::spawn(command)?;
    let mut answer = String::new();
    let _ = tokio::time::timeout(claude_version::PATIENCE, stdout.take(1024).read_to_string(&mut answer)).await;
    process.end().await.map(|_| answer)
}

type Input = mpsc::UnboundedSender<Value>;

/// Writes apart from reading, so that a long prompt and a long answer cannot block each other.
fn writer(mut stdin: ChildStdin) -> Input {
    let (sender, mut messages) = mpsc::unbounded_channel::<Value>();
    tokio::spawn(async move {
        while let Some(message) = messages.recv().await
            && stdin.write_all(format!("{message}\n").as_bytes()).await.is_ok()
        {}
    });
    sender
}

/// Marks words as coming from the harness, and not from the user.
pub fn note(words: &str) -> String {
    format!("<system-reminder>{words}</system-reminder>")
}

/// Markdown for an address that a server has given. Only a web page's becomes a link.
fn link(address: &str) -> String {
    match url::Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme())) {
        Some(url) => format!("<{url}>"),
        None => shared::base::text::code(address),
    }
}

/// A string field, or nothing: the CLI adds and drops fields between versions.
fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
