//! Sound on this machine: transcription with Whisper, and the making of voice notes.

mod audio;
mod decoder;
mod encoder;
mod layers;
mod mel;
mod model;
mod note;
mod store;
mod whisper;
mod windows;

use std::path::Path;

use anyhow::{Context, Result};

pub use self::note::make_voice_note;
use self::whisper::Whisper;

/// Empty if there is no speech. A `model` that is a relative folder starts at `base`.
pub fn transcribe(file: &Path, model: &str, base: &Path, language: Option<&str>) -> Result<String> {
    // The audio comes first, so that neither junk nor silence costs a download.
    let samples = audio::read(file)?;
    let windows = windows::audible(&samples);
    if windows.is_empty() {
        return Ok(String::new());
    }
    let folder = store::folder_of(model, base)?;
    let unusable = || format!("{} holds no usable Whisper model", folder.display());
    let mut whisper = Whisper::load(&folder).with_context(unusable)?;
    if let Some(language) = language {
        whisper.set_language(language)?;
    }
    let mut text = String::new();
    for (index, window) in windows.iter().enumerate() {
        if windows.len() > 1 {
            crate::report(&format!("Part {} of {}", index + 1, windows.len()));
        }
        // Each part begins with a space, in the scripts that have them.
        text += &whisper.transcribe(window).with_context(unusable)?;
    }
    Ok(text)
}

/// Services invent words for silence too. A file that cannot be read here is left to them.
pub fn is_silent(file: &Path) -> bool {
    audio::read(file).is_ok_and(|samples| windows::audible(&samples).is_empty())
}
