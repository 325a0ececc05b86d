//! From an Ogg/Opus or WAV file to what Whisper hears: one channel at 16 kHz.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hound::{SampleFormat, WavReader};
use opus_pure::{MAX_PACKET_SAMPLES, OggOpusReader, Trim};
use rubato::{FftFixedIn, Resampler};

pub const RATE: usize = 16_000;
const MAX_MINUTES: usize = 30;

pub fn read(path: &Path) -> Result<Vec<f32>> {
    let mut file = BufReader::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?);
    match file.fill_buf()?.get(..4) {
        Some(b"OggS") => opus(file).context("cannot use this Ogg/Opus recording"),
        Some(b"RIFF") => wav(file).context("cannot use this WAV recording"),
        _ => bail!("the recording is neither Ogg/Opus nor WAV"),
    }
}

fn check_length(frames: usize, rate: usize) -> Result<()> {
    ensure!(frames / rate <= MAX_MINUTES * 60, "it is longer than {MAX_MINUTES} minutes; send it in parts");
    Ok(())
}

fn opus(file: BufReader<File>) -> Result<Vec<f32>> {
    let mut reader = OggOpusReader::new(file)?;
    let head = reader.head().clone();
    let channels = usize::from(head.channel_count);
    let (mut decoder, mut trim) = (head.decoder(RATE as i32)?, Trim::new(&head, RATE as i32, channels)?);
    // Unpacking is quick, so a recording that admits to its length is refused before any of it is decoded.
    for packet in reader.packets() {
        check_length(usize::try_from(packet?.page_granule).unwrap_or(0), 48_000)?;
    }
    reader.rewind()?;
    let (mut block, mut samples) = (vec![0.0; MAX_PACKET_SAMPLES * channels], Vec::new());
    for packet in reader.packets() {
        let packet = packet?;
        let frames = decoder.decode(&packet.data, MAX_PACKET_SAMPLES, &mut block)?;
        samples.extend_from_slice(trim.keep(&packet, &block[..frames * channels]));
        check_length(samples.len() / channels, RATE)?;
    }
    Ok(mono(samples, channels))
}

fn wav(file: BufReader<File>) -> Result<Vec<f32>> {
    let size = usize::try_from(file.get_ref().metadata()?.len())?;
    let reader = WavReader::new(file)?;
    let spec = reader.spec();
    let (rate, channels) = (spec.sample_rate as usize, usize::from(spec.channels));
    ensure!((4000..=384_000).contains(&rate), "its sample rate, {rate} Hz, is not one for sound");
    // A WAV that was written to a pipe claims any length, so its samples are read for as long as there are some.
    let count = (reader.len() as usize).min(size / usize::from(spec.bits_per_sample / 8).max(1));
    check_length(count / channels, rate)?;
    let full_scale = 2_f32.powi(i32::from(spec.bits_per_sample) - 1);
    let samples: Vec<f32> = match spec.sample_format {
        SampleFormat::Float => reader.into_samples().map_while(Result::ok).collect(),
        SampleFormat::Int => {
            reader.into_samples().map_while(Result::ok).map(|it: i32| it as f32 / full_scale).collect()
        }
    };
    ensure!(count == 0 || !samples.is_empty(), "its samples cannot be read; save it as 16-bit PCM");
    resample(mono(samples, channels), rate)
}

fn mono(samples: Vec<f32>, channels: usize) -> Vec<f32> {
    if channels == 1 {
        return samples;
    }
    samples.chunks_exact(channels).map(|frame| frame.iter().sum::<f32>() / channels as f32).collect()
}

fn resample(mut samples: Vec<f32>, rate: usize) -> Result<Vec<f32>> {
    const CHUNK: usize = 1024;
    if rate == RATE {
        return Ok(samples);
    }
    let mut resampler = FftFixedIn::<f32>::new(rate, RATE, CHUNK, 1, 1)?;
    let (delay, length) = (resampler.output_delay(), samples.len() * RATE / rate);
    // Silence pushes the end through the filter.
    samples.resize(samples.len() + 2 * rate + 2 * CHUNK, 0.0);
    let mut out = Vec::new();
    for chunk in samples.chunks_exact(CHUNK) {
        out.extend(resampler.process(&[chunk], None)?.concat());
    }
    Ok(out.into_iter().skip(delay).take(length).collect())
}
