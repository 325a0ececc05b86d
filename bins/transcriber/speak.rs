//! From text to a voice note, by the owner's command or service.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use shared::base::{os, paths, secrets, text};
use shared::config::settings::Voice;
use shared::service;

use crate::{endpoint, local};

/// Gives the note's length in seconds.
pub fn to_file(voice: &Voice, words: &str, note: &Path) -> Result<usize> {
    let mut wav = tempfile::NamedTempFile::new()?;
    if let [program, arguments @ ..] = voice.speech_command.as_slice() {
        run(program, arguments, words, &wav)?;
    } else {
        let service = voice.endpoint()?.context("nothing is set up to speak; set voice.speech_command")?;
        wav.write_all(&service::block_on(endpoint::speak(&service, voice, words))??)?;
    }
    local::make_voice_note(wav.path(), note)
}

/// Both ends are files, as a WAV's header is written last, and a command may answer before it has read everything.
fn run(program: &str, arguments: &[String], words: &str, wav: &tempfile::NamedTempFile) -> Result<()> {
    let mut input = tempfile::tempfile()?;
    writeln!(input, "{words}")?;
    input.rewind()?;
    let mut command = Command::new(paths::expand(program.as_ref()));
    command.args(arguments.iter().map(|argument| paths::expand(argument.as_ref())));
    command.env_clear().envs(secrets::harmless_environment()).stdin(input).stdout(wav.reopen()?);
    os::end_with_parent(&mut command);
    let done = command.output().with_context(|| format!("cannot run `{program}`; check voice.speech_command"))?;
    let said = String::from_utf8_lossy(&done.stderr);
    let cause = text::excerpt(said.trim().lines().last().unwrap_or("no reason given"), 200);
    ensure!(done.status.success(), "`{program}` failed ({cause}); check voice.speech_command");
    Ok(())
}
