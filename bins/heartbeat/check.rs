//! A `check` command decides whether there is anything to do, before any model is asked.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use shared::base::paths::user_home;
use shared::base::process::Group;
use shared::base::{credentials, secrets, text};
use shared::config::home::Home;
use shared::config::sandbox::{Fence, View};
use shared::config::settings::Settings;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Semaphore;

use crate::exposure;

const PATIENCE: Duration = Duration::from_secs(60);
/// Each running check takes three of the process's open files.
static SLOTS: Semaphore = Semaphore::const_new(16);
const KEPT_BYTES: u64 = 64 << 10;

const WHY_SANDBOXED: &str = "uses a folder that the agent can change without asking";
const HOW_TO_TRUST: &str =
    "Move what it uses out of that folder, or set `check_sandbox` to false to run it without the sandbox";

pub struct Check {
    pub command: String,
    /// False if the owner has chosen that it never runs in a sandbox.
    pub may_be_sandboxed: bool,
}

impl Check {
    /// What the command printed, or `None` if that is nothing.
    pub fn run(self, home: &Home, settings: &Settings) -> impl Future<Output = Result<Option<String>>> + use<> {
        let view = self.view(home, settings);
        async move {
            let _slot = SLOTS.acquire().await?;
            let outcome = run(&self.command, view.as_ref()).await;
            outcome.map_err(|cause| match view {
                Some(_) => anyhow!(
                    "{cause:#}. It {WHY_SANDBOXED}, so it runs in a sandbox, where it can neither write nor use the \
                     network. {HOW_TO_TRUST}."
                ),
                None => cause,
            })
        }
    }

    /// The sandbox that it needs: what the agent can change unasked never runs with more rights than the agent has.
    fn view(&self, home: &Home, settings: &Settings) -> Option<View> {
        if !self.may_be_sandboxed {
            return None;
        }
        let named = exposure::named_in(&self.command, &exposure::agents_folders(home, settings));
        let View { hidden, readable, writable } = View::owners(home, settings);
        let view = View {
            hidden,
            readable: [readable, writable, named.iter().cloned().collect()].concat(),
            writable: Vec::new(),
        };
        (!named.is_empty()).then_some(view)
    }
}

async fn run(command: &str, view: Option<&View>) -> Result<Option<String>> {
    let mut shell = std::process::Command::new("/usr/bin/env");
    shell.current_dir(user_home()).env_clear().envs(secrets::harmless_environment());
    if let Some(view) = view {
        let fence = Fence::AroundCommand.command(view).filter(|_| which::which("bwrap").is_ok());
        shell.args(fence.context("its check needs the sandbox, so install bubblewrap")?);
        credentials::keys().for_each(|key| _ = shell.env_remove(key));
    }
    shell.args(["/bin/sh", "-c", command]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, _group) = Group::spawn(shell).context("its check cannot be run")?;
    let (stdout, stderr) = (start_of(child.stdout.take()), start_of(child.stderr.take()));
    let finished = tokio::time::timeout(PATIENCE, async { tokio::join!(child.wait(), stdout, stderr) }).await;
    let (status, output, complaint) = finished.ok().context("its check took longer than a minute")?;
    match status?.code() {
        _ if !output.is_empty() => Ok(Some(output)),
        // To grep and its like, 1 means that nothing was found.
        Some(0) => Ok(None),
        Some(1) if view.is_none() || complaint.is_empty() => Ok(None),
        _ => bail!("its check failed: {}", text::code(&text::excerpt(&complaint, 300))),
    }
}

async fn start_of(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        let _ = (&mut pipe).take(KEPT_BYTES).read_to_end(&mut bytes).await;
        let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    }
    String::from_utf8_lossy(&bytes).trim().to_owned()
}

/// The output, to be added to a prompt or a reminder.
pub fn quoted(output: &str) -> String {
    format!("\n\nThe check printed:\n{}", text::code_block("", output))
}
