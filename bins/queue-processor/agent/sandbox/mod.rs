//! Makes everyday work possible in Claude Code's sandbox. A guest's agent gets only a temporary folder.
//!
//! Claude Code calls a hook before and after each command, which its driver passes on to this module. It also sources
//! `prelude.sh` before each command. Nothing here grants a right: whatever leaves the sandbox still has to be allowed.

mod git_config;
mod outside;
mod placeholders;
mod ports;
pub mod temporary;

use std::convert::Infallible;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Error, Result};
use rustix::process::Pid;
use serde_json::{Value, json};
use shared::base::{durable, os, paths};
use tempfile::TempDir;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use self::placeholders::Placeholders;
use self::ports::Ports;
use self::temporary::TemporaryFolder;
use super::{Activity, Launch, RequestId, protected};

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

    /// A command may read the file at any moment, so it is replaced whole.
    fn write(&self, name: &str, content: &str) -> Result<()> {
        let path = self.folder.join(name);
        if fs::read(&path).is_ok_and(|present| present == content.as_bytes()) {
            return Ok(());
        }
        durable::snapshot(&self.folder, &path, content.as_bytes())
    }
}

fn quoted(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
}

/// A call of the hook: its id, and what Claude Code says of the command.
pub type HookCall = (RequestId, Value);

/// What one agent process needs beside it.
pub enum Support {
    Owner(Box<OwnersSupport>),
    Guest(TemporaryFolder),
    None,
}

impl Support {
    pub fn new(launch: &Launch) -> Result<Self> {
        Ok(match launch.sandbox {
            _ if launch.lane.is_confined() => Self::Guest(TemporaryFolder::new()?),
            Some(_) => Self::Owner(Box::new(OwnersSupport::new(launch)?)),
            None => Self::None,
        })
    }

    pub fn setup(&self) -> Option<Setup> {
        match self {
            Self::Owner(support) => Some(Setup::Owner(support.files.clone())),
            Self::Guest(temporary) => Some(Setup::Guest { temporary: temporary.path().into() }),
            Self::None => None,
        }
    }

    /// Returns only with a reason to end the agent.
    pub async fn serve(
        &mut self,
        agent: Option<Pid>,
        activity: watch::Receiver<Activity>,
        calls: mpsc::UnboundedReceiver<HookCall>,
        respond: impl Fn(&RequestId, &Value),
    ) -> Error {
        match self {
            Self::Owner(support) => match support.serve(agent, activity, calls, respond).await {},
            Self::Guest(temporary) => temporary.overflow(activity).await,
            Self::None => std::future::pending().await,
        }
    }
}

pub struct OwnersSupport {
    files: Files,
    launch: Launch,
    placeholders: Placeholders,
    ports: Ports,
    _scratch: TempDir,
}

impl OwnersSupport {
    fn new(launch: &Launch) -> Result<Self> {
        let private = PermissionsExt::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix("tinyclaw-").permissions(private).tempdir();
        let scratch = scratch.context("cannot make a temporary folder")?;
        let files = Files { folder: paths::resolve(scratch.path()) };
        let owners = std::env::var_os("CLAUDE_ENV_FILE").and_then(|file| fs::read_to_string(file).ok());
        let (owners, ours) = (owners.unwrap_or_default(), include_str!("prelude.sh"));
        files.write("prelude.sh", &format!("{owners}\ntinyclaw_files={}\n{ours}", quoted(&files.folder)?))?;
        Ok(Self {
            placeholders: Placeholders::new(&launch.folder, protected::programs(launch)),
            ports: Ports::default(),
            launch: launch.clone(),
            files,
            _scratch: scratch,
        })
    }

    async fn serve(
        &mut self,
        agent: Option<Pid>,
        mut activity: watch::Receiver<Activity>,
        mut calls: mpsc::UnboundedReceiver<HookCall>,
        respond: impl Fn(&RequestId, &Value),
    ) -> Infallible {
        let warn = |cause: Error| tracing::warn!("cannot prepare the sandbox for a command: {cause:#}");
        // A skill's own commands run without the hook.
        git_config::write(&self.files, &self.launch, &self.launch.folder).await.unwrap_or_else(warn);
        loop {
            let has_background = *activity.borrow() == Activity::Background;
            tokio::select! {
                Some((id, request)) = calls.recv() => {
                    let has_background = *activity.borrow() == Activity::Background;
                    let output = timeout(PATIENCE, self.answer(&request, agent, has_background)).await;
                    let output = output.context("it took too long").flatten().map_err(warn).ok().flatten();
                    respond(&id, &output.map_or_else(|| json!({}), |output| json!({ "hookSpecificOutput": output })));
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

    async fn answer(&mut self, request: &Value, agent: Option<Pid>, has_background: bool) -> Result<Option<Value>> {
        let event = &request["hook_event_name"];
        if event != "PreToolUse" {
            return Ok(hint_after(request).map(|hint| json!({ "hookEventName": event, "additionalContext": hint })));
        }
        let input = self.before_command(request, agent, has_background).await?;
        Ok(input.map(|input| json!({ "hookEventName": event, "updatedInput": input })))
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
