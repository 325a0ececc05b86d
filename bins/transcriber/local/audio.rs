//! From an Ogg/Opus, WAV or MP4 file to what Whisper hears: one channel at 16 kHz.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hound::{SampleFormat, WavReader};
use opus_pure::{MAX_PACKET_SAMPLES, OggOpusReader, Trim};
use rubato::{FftFixedIn, Resampler};
use shared::channel::voice;
use symphonia::core::audio::SampleBuffer;
use symphonia::core::codecs::{CODEC_TYPE_AAC, Decoder, DecoderOptions};
use symphonia::core::errors::Error;
use symphonia::core::formats::{FormatOptions, FormatReader};
use symphonia::core::io::{MediaSourceStream, MediaSourceStreamOptions};
use symphonia::default::codecs::AacDecoder;
use symphonia::default::formats::IsoMp4Reader;

pub const RATE: usize = 16_000;
const MAX_MINUTES: usize = 30;

pub fn read(path: &Path) -> Result<Vec<f32>> {
    let mut file = BufReader::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?);
    if voice::is_video(file.fill_buf()?) {
        return mp4(file).context("cannot use the sound of this MP4 recording");
    }
    match file.fill_buf()?.get(..4) {
        Some(b"OggS") => opus(file).context("cannot use this Ogg/Opus recording"),
        Some(b"RIFF") => wav(file).context("cannot use this WAV recording"),
        _ => bail!("the recording is neither Ogg/Opus nor WAV nor MP4"),
    }
}

fn check_rate(rate: usize) -> Result<()> {
    ensure!((4000..=384_000).contains(&rate), "its sample rate, {rate} Hz, is not one for sound");
    Ok(())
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
    check_rate(rate)?;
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

fn mp4(file: BufReader<File>) -> Result<Vec<f32>> {
    let mut file = file.into_inner();
    file.rewind()?;
    let source = MediaSourceStream::new(Box::new(file), MediaSourceStreamOptions::default());
    let mut reader = IsoMp4Reader::try_new(source, &FormatOptions::default())?;
    let track = reader.tracks().iter().find(|track| track.codec_params.codec == CODEC_TYPE_AAC);
    let track = track.context("it has no AAC sound")?.clone();
    let rate = track.codec_params.sample_rate.unwrap_or(0) as usize;
    check_rate(rate)?;
    let (mut decoder, mut samples) =
        (AacDecoder::try_new(&track.codec_params, &DecoderOptions::default())?, Vec::new());
    loop {
        let packet = match reader.next_packet() {
            Err(Error::IoError(end)) if end.kind() == ErrorKind::UnexpectedEof => return resample(samples, rate),
            packet => packet?,
        };
        if packet.track_id() == track.id {
            let decoded = decoder.decode(&packet)?;
            let spec = *decoded.spec();
            let mut block = SampleBuffer::<f32>::new(decoded.capacity() as u64, spec);
            block.copy_interleaved_ref(decoded);
            samples.extend(mono(block.samples().to_vec(), spec.channels.count()));
            check_length(samples.len(), rate)?;
        }
    }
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
