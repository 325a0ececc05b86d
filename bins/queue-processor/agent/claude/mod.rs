//! The `claude` driver: one long-lived `claude -p`, with stream-json both ways, continued by session id.

mod failure;
mod forms;
mod launch;
mod output;
mod protocol;
mod servers;
pub mod sessions;
mod skills;
mod tools;

use anyhow::{Error, Result, bail};
pub use failure::outage_in_text;
pub use launch::{choose_model, permissions};
use protocol::Protocol;
use serde_json::Value;
use shared::config::claude_version;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::ChildStdin;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::process::{self, MAX_OUTPUT_BYTES, Process};
use super::{Event, Launch, Orders, Outage, Reporter, Resume};

/// Runs the agent until it dies, its orders end, or `fault` gives a reason to end it. It has gone when this returns.
pub(super) async fn drive(
    launch: &Launch,
    resume: &Resume,
    mut orders: Orders,
    reporter: &Reporter,
    fault: impl Future<Output = Error>,
) -> Result<()> {
    let (process, stdin, stdout) = Process::spawn(launch::command(launch, resume)?)?;
    // Asked while the agent starts, so that it costs no time. The agent hears nothing before the answer.
    if let Some(objection) = claude_version::objection(&version(launch, resume).await?) {
        process.end().await?;
        reporter.send(Event::Unusable(Outage::Outdated(objection)));
        return Ok(());
    }
    let input = writer(stdin);
    let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
    let mut protocol = Protocol::new(launch, resume);
    let mut fault = std::pin::pin!(fault);
    let end = loop {
        for message in protocol.take_output() {
            let _ = input.send(message);
        }
        let mut rest_of_line = (&mut stdout).take(MAX_OUTPUT_BYTES - line.len() as u64);
        let deadline = protocol.deadline();
        tokio::select! {
            () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                reporter.send(protocol.on_time(Instant::now()));
            }
            cause = &mut fault => break End::Fault(cause),
            order = orders.recv() => match order {
                Some(order) => protocol.obey(order).into_iter().for_each(|event| reporter.send(event)),
                None => break End::Released,
            },
            read = rest_of_line.read_until(b'\n', &mut line) => {
                if !read.is_ok_and(|read| read > 0) || line.len() as u64 == MAX_OUTPUT_BYTES {
                    break End::Died;
                }
                protocol.read(&std::mem::take(&mut line)).into_iter().for_each(|event| reporter.send(event));
            }
        }
    };
    // It may have more to print before it can exit.
    tokio::spawn(async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await });
    let (status, last_words) = process.end().await?;
    match end {
        End::Released => Ok(()),
        End::Died => bail!(process::describe_exit("Claude Code", status, &last_words)),
        End::Fault(cause) => Err(cause),
    }
}

enum End {
    Released,
    Died,
    Fault(Error),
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

/// Writes apart from reading, so that a long prompt and a long answer cannot block each other.
fn writer(mut stdin: ChildStdin) -> mpsc::UnboundedSender<Value> {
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
