//! Makes everyday work possible in Claude Code's sandbox. A guest's agent gets only a temporary folder.
//!
//! Claude Code calls a hook before and after each command, which reaches this module through a socket. It also sources
//! `prelude.sh` before each command. Nothing here grants a right: whatever leaves the sandbox still has to be allowed.

mod git_config;
mod outside;
mod placeholders;
mod ports;
pub mod temporary;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Pid;
use serde_json::{Value, json};
use shared::base::{durable, os, paths};
use shared::service::Service;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::placeholders::Placeholders;
use self::ports::Ports;
pub use self::temporary::TemporaryFolder;
use super::acp::mcp_bridge;
use super::process::MAX_OUTPUT_BYTES;
use super::{Activity, Launch, protected};

const ABOUT_GIT: &str = "Send `git push` as a command of its own, without a chain or a pipe, so that the user can allow it \
    once and for all. The user has no /sandbox command.";
const ABOUT_NAMESPACES: &str = " TinyClaw adapts the Bash sandbox, and this overrides what you are told about it elsewhere. \
    Git ignores the sandbox's placeholder files, so `git add -A` and `git stash -u` work. Start a server with \
    run_in_background, inside the sandbox: the user can open its port on localhost, and so can your later commands. To \
    reach another service on localhost, name its port in the command.";

/// How often to look for new servers and files, while something runs in the background.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A hook that takes longer is given up, and its command runs without.
const PATIENCE: Duration = Duration::from_secs(20);

/// What the agent needs to know about all this.
pub fn instructions() -> String {
    format!("{ABOUT_GIT}{}\n\n", if os::SANDBOX_HAS_NAMESPACES { ABOUT_NAMESPACES } else { "" })
}

/// What has been set up for one agent.
#[derive(Clone, Debug)]
pub enum Setup {
    Owner(Files),
    Guest { temporary: PathBuf },
}

/// The files through which one agent is supported. Its sandboxed commands can read them, and cannot change them.
#[derive(Clone, Debug)]
pub struct Files {
    pub folder: PathBuf,
}

impl Files {
    pub fn prelude(&self) -> PathBuf {
        self.folder.join("prelude.sh")
    }

    fn socket(&self) -> PathBuf {
        self.folder.join("hook")
    }

    /// The `hooks` of Claude Code's settings.
    pub fn hooks(&self) -> Result<Value> {
        let program = paths::program(Service::Processor.name())?;
        let command = format!("{} {} {}", quoted(&program)?, mcp_bridge::FLAG, quoted(&self.socket())?);
        let hook = json!([{ "matcher": "Bash|Monitor", "hooks": [{ "type": "command", "command": command }] }]);
        Ok(json!({ "PreToolUse": hook, "PostToolUse": hook, "PostToolUseFailure": hook }))
    }

    /// A command may read the file at any moment, so it is replaced whole.
    fn write(&self, name: &str, content: &str) -> Result<()> {
        durable::snapshot(&self.folder, &self.folder.join(name), content.as_bytes())
    }
}

fn quoted(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
}

pub struct Support {
    pub files: Files,
    launch: Launch,
    listener: UnixListener,
    placeholders: Placeholders,
    ports: Ports,
    _scratch: TempDir,
}

impl Support {
    pub async fn start(launch: &Launch) -> Result<Self> {
        let private = PermissionsExt::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix("tinyclaw-").permissions(private).tempdir();
        let scratch = scratch.context("cannot make a temporary folder")?;
        let files = Files { folder: paths::resolve(scratch.path()) };
        let owners = std::env::var_os("CLAUDE_ENV_FILE").and_then(|file| fs::read_to_string(file).ok());
        let (owners, ours) = (owners.unwrap_or_default(), include_str!("prelude.sh"));
        files.write("prelude.sh", &format!("{owners}\ntinyclaw_files={}\n{ours}", quoted(&files.folder)?))?;
        git_config::write(&files, launch, &launch.folder).await?;
        Ok(Self {
            listener: UnixListener::bind(files.socket()).context("cannot open a socket in the temporary folder")?,
            placeholders: Placeholders::new(&launch.folder, protected::programs(launch)),
            ports: Ports::default(),
            launch: launch.clone(),
            files,
            _scratch: scratch,
        })
    }

    /// Runs until it is dropped.
    pub async fn serve(&mut self, mut activity: watch::Receiver<Activity>) -> std::convert::Infallible {
        loop {
            let has_background = *activity.borrow() == Activity::Background;
            tokio::select! {
                Ok((connection, _)) = self.listener.accept() => {
                    let has_background = *activity.borrow() == Activity::Background;
                    let answered = timeout(PATIENCE, self.answer(connection, has_background)).await;
                    if let Err(cause) = answered.context("it took too long").flatten() {
                        tracing::warn!("cannot prepare the sandbox for a command: {cause:#}");
                    }
                }
                Ok(()) = activity.changed() => if *activity.borrow() == Activity::Idle {
                    self.placeholders.release();
                    self.ports = Ports::default();
                },
                () = sleep(LOOK_EVERY), if has_background => {
                    self.placeholders.refresh();
                    self.ports.publish();
                }
                else => std::future::pending().await,
            }
        }
    }

    async fn answer(&mut self, mut connection: UnixStream, has_background: bool) -> Result<()> {
        let mut request = Vec::new();
        (&mut connection).take(MAX_OUTPUT_BYTES).read_to_end(&mut request).await?;
        let request: Value = serde_json::from_str(&String::from_utf8_lossy(&request))?;
        let event = &request["hook_event_name"];
        let output = if event == "PreToolUse" {
            let agent = connection.peer_cred()?.pid().and_then(Pid::from_raw).and_then(os::child_above);
            let input = self.before_command(&request, agent, has_background).await?;
            input.map(|input| json!({ "hookEventName": event, "updatedInput": input }))
        } else {
            hint_after(&request).map(|hint| json!({ "hookEventName": event, "additionalContext": hint }))
        };
        let answer = output.map_or_else(|| json!({}), |output| json!({ "hookSpecificOutput": output }));
        Ok(connection.write_all(answer.to_string().as_bytes()).await?)
    }

    /// Gives the input with which the command should run instead, if any.
    async fn before_command(
        &mut self,
        request: &Value,
        agent: Option<Pid>,
        has_background: bool,
    ) -> Result<Option<Value>> {
        let input = &request["tool_input"];
        let Some(command) = input["command"].as_str() else { return Ok(None) };
        let must_leave = request["tool_name"] == "Bash" && outside::is_needed(command);
        if must_leave || input["dangerouslyDisableSandbox"] == true {
            if has_background {
                self.placeholders.refresh()
            } else {
                self.placeholders.release()
            }
            let mut input = input.clone();
            input["dangerouslyDisableSandbox"] = true.into();
            return Ok(must_leave.then_some(input));
        }
        let current = request["cwd"].as_str().map(|folder| paths::resolve(Path::new(folder)));
        let current = current.filter(|it| it.starts_with(&self.launch.folder)).unwrap_or(self.launch.folder.clone());
        self.placeholders.expect_in(&current);
        git_config::write(&self.files, &self.launch, &current).await?;
        let ports = self.ports.for_command(agent, command, input["run_in_background"] == true).await;
        self.files.write("ports", &ports.iter().map(|port| format!("{port}\n")).collect::<String>())?;
        Ok(None)
    }
}

fn hint_after(request: &Value) -> Option<String> {
    let outputs = [&request["error"], &request["tool_response"]["stdout"], &request["tool_response"]["stderr"]];
    let was_sandboxed = request["tool_input"]["dangerouslyDisableSandbox"] != true;
    outputs.into_iter().filter_map(Value::as_str).find_map(outside::hint).filter(|_| was_sandboxed)
}
