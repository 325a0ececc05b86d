//! From a WAV file to what chat apps take as a voice note: Ogg/Opus, with one channel.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use opus_pure::{Application, MAX_PACKET_BYTES, OggOpusWriter, OpusEncoder, OpusHead};

use super::audio::{self, RATE};

/// 20 milliseconds.
const FRAME: usize = RATE / 50;

/// Gives its length in seconds.
pub fn make_voice_note(wav: &Path, note: &Path) -> Result<usize> {
    let mut samples = audio::read(wav).context("the speech is not usable; it must come as WAV on stdout")?;
    ensure!(!samples.is_empty(), "the speech came out empty");
    let seconds = samples.len().div_ceil(RATE);
    // A frame of silence pushes the last sound through the encoder.
    samples.resize(samples.len().next_multiple_of(FRAME) + FRAME, 0.0);
    let mut encoder = OpusEncoder::new(RATE as i32, 1, Application::Voip)?;
    encoder.bitrate_bps = 32_000;
    let (mut bytes, mut packet) = (Vec::new(), [0; MAX_PACKET_BYTES]);
    let mut writer = OggOpusWriter::new(&mut bytes, OpusHead::for_encoder(&encoder, RATE as u32))?;
    for frame in samples.chunks(FRAME) {
        let length = encoder.encode(frame, FRAME, &mut packet)?;
        writer.write_packet(&packet[..length])?;
    }
    writer.finish()?;
    std::fs::write(note, bytes).with_context(|| format!("cannot write {}", note.display()))?;
    Ok(seconds)
}
