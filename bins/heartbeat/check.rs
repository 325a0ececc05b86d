//! A `check` command decides whether there is anything to do, before any model is asked.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use shared::process::Group;
use shared::{secrets, text};
use tokio::io::{AsyncRead, AsyncReadExt};

const PATIENCE: Duration = Duration::from_secs(60);
const KEPT_BYTES: u64 = 64 << 10;

/// What the command printed, or `None` if that is nothing. It is not sandboxed, and so does not run in the workspace,
/// where the agent could rewrite whatever it runs.
pub async fn run(command: String) -> Result<Option<String>> {
    let mut shell = std::process::Command::new("/bin/sh");
    shell
        .args(["-c", &command])
        .current_dir(shared::home::user_home())
        .env_clear()
        .envs(secrets::harmless_environment());
    shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, _group) = Group::spawn(shell).context("its check cannot be run")?;
    let (stdout, stderr) = (start_of(child.stdout.take()), start_of(child.stderr.take()));
    let finished = tokio::time::timeout(PATIENCE, async { tokio::join!(child.wait(), stdout, stderr) }).await;
    let (status, output, complaint) = finished.ok().context("its check took longer than a minute")?;
    match status?.code() {
        _ if !output.is_empty() => Ok(Some(output)),
        // To grep and its like, 1 means that nothing was found.
        Some(0 | 1) => Ok(None),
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
