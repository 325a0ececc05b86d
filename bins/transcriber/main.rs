//! `transcriber FILE` prints what is said in a recording, and exits. Only the text goes to stdout.

mod endpoint;
#[cfg(feature = "local-speech")]
mod local;
mod speak;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use shared::channel::voice::{NOTHING_HEARD, NOTHING_HEARD_CODE};
use shared::config::home::Home;
use shared::config::settings;
use shared::service;

/// Prints the text of an Ogg/Opus, WAV or MP4 file. Exits with 3 if there is no speech in it.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    file: PathBuf,
    /// A Whisper model on Hugging Face, or a folder with one. The audio then stays here, even if there is a key
    #[arg(long, value_name = "NAME_OR_FOLDER")]
    model: Option<String>,
    /// A code such as "de", or "auto"
    #[arg(long, value_name = "XX")]
    language: Option<String>,
    /// The other way round: speaks the text on stdin into FILE as Ogg/Opus, and prints its length in seconds
    #[arg(long, conflicts_with_all = ["model", "language"])]
    speak: bool,
}

fn main() -> ExitCode {
    service::exit_code("transcriber", run(Arguments::parse()))
}

fn run(Arguments { file, model, language, speak }: Arguments) -> Result<ExitCode> {
    let home = Home::locate()?;
    let voice = settings::load(&home)?.settings.voice;
    if speak {
        let seconds = speak::to_file(&voice, &std::io::read_to_string(std::io::stdin())?, &file)?;
        writeln!(std::io::stdout(), "{seconds}")?;
        return Ok(ExitCode::SUCCESS);
    }
    let language = language.as_ref().unwrap_or(&voice.language).trim().to_lowercase();
    // Whisper knows languages, not regions such as the one in "de-AT".
    let language = language.split(['-', '_']).next().filter(|code| !["", "auto"].contains(code));
    let about = file.metadata().with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(about.is_file(), "{} is not a regular file", file.display());
    let text = match model {
        Some(model) => local::transcribe(&file, &model, ".".as_ref(), language)?,
        None => match voice.endpoint()? {
            Some(_) if local::is_silent(&file) => String::new(),
            Some(endpoint) => service::block_on(endpoint::transcribe(&endpoint, &file, language))??,
            None => local::transcribe(&file, &voice.model, home.root(), language)?,
        },
    };
    if !text.contains(char::is_alphanumeric) {
        report(NOTHING_HEARD);
        return Ok(NOTHING_HEARD_CODE.into());
    }
    writeln!(std::io::stdout(), "{}", text.trim())?;
    Ok(ExitCode::SUCCESS)
}

fn report(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

fn http_client() -> Result<reqwest::Client> {
    let client = reqwest::Client::builder().user_agent(concat!("tinyclaw/", env!("CARGO_PKG_VERSION")));
    Ok(client.connect_timeout(Duration::from_secs(20)).read_timeout(Duration::from_secs(180)).build()?)
}

#[cfg(not(feature = "local-speech"))]
mod local {
    use std::path::Path;

    pub fn transcribe(_file: &Path, _model: &str, _base: &Path, _language: Option<&str>) -> anyhow::Result<String> {
        anyhow::bail!("this build has no local speech; give [voice] a key, or build with the feature local-speech")
    }

    pub fn make_voice_note(_wav: &Path, _note: &Path) -> anyhow::Result<usize> {
        anyhow::bail!("this build cannot make voice notes; build with the feature local-speech")
    }

    /// Without the decoders, only the endpoint can tell.
    pub fn is_silent(_file: &Path) -> bool {
        false
    }
}
