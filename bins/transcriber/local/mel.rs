//! The log-mel spectrogram that Whisper was trained on. Its Fourier transform is one matrix product.

use std::f64::consts::TAU;

use candle_core::{Device, Result, Tensor};

use super::audio::RATE;
use super::windows::WINDOW;

const FRAME: usize = 400;
const HOP: usize = 160;
const BINS: usize = FRAME / 2 + 1;

pub struct Spectrograph {
    /// The cosines and then the sines, under a Hann window.
    fourier: Tensor,
    filters: Tensor,
}

impl Spectrograph {
    pub fn new(bands: usize) -> Result<Self> {
        let wave = |index: usize| {
            let (row, time) = (index / FRAME, (index % FRAME) as f64 / FRAME as f64);
            let angle = TAU * time * (row % BINS) as f64;
            ((0.5 - 0.5 * (TAU * time).cos()) * if row < BINS { angle.cos() } else { angle.sin() }) as f32
        };
        Ok(Self {
            fourier: Tensor::from_vec((0..2 * BINS * FRAME).map(wave).collect(), (2 * BINS, FRAME), &Device::Cpu)?,
            filters: Tensor::from_vec(slaney_filters(bands), (bands, BINS), &Device::Cpu)?,
        })
    }

    /// Of up to 30 seconds, filled up with silence: 1 × bands × 3000.
    pub fn of(&self, samples: &[f32]) -> Result<Tensor> {
        let mut padded = [&[0.0; FRAME / 2], samples].concat();
        padded.resize(WINDOW + FRAME, 0.0);
        let frames: Vec<_> = padded.windows(FRAME).step_by(HOP).take(WINDOW / HOP).collect();
        let frames = Tensor::from_vec(frames.concat(), (WINDOW / HOP, FRAME), &Device::Cpu)?;
        let squares = self.fourier.matmul(&frames.t()?)?.sqr()?;
        let power = (squares.narrow(0, 0, BINS)? + squares.narrow(0, BINS, BINS)?)?;
        let log = (self.filters.matmul(&power)?.maximum(1e-10_f32)?.log()? / std::f64::consts::LN_10)?;
        let floor = log.max_all()?.to_scalar::<f32>()? - 8.0;
        log.maximum(floor)?.affine(0.25, 1.0)?.unsqueeze(0)
    }
}

/// Triangles of equal area, on a scale that is linear up to 1 kHz (15 mel) and logarithmic above.
fn slaney_filters(bands: usize) -> Vec<f32> {
    let (highest, log_step) = (RATE as f64 / 2.0, 6.4_f64.ln() / 27.0);
    let top = 15.0 + (highest / 1000.0).ln() / log_step;
    let edge = |index: usize| match top * index as f64 / (bands + 1) as f64 {
        mel @ ..15.0 => mel * 200.0 / 3.0,
        mel => 1000.0 * (log_step * (mel - 15.0)).exp(),
    };
    let weight = |index: usize| {
        let (band, hertz) = (index / BINS, highest * (index % BINS) as f64 / (BINS - 1) as f64);
        let (low, middle, high) = (edge(band), edge(band + 1), edge(band + 2));
        let height = ((hertz - low) / (middle - low)).min((high - hertz) / (high - middle)).max(0.0);
        (height * 2.0 / (high - low)) as f32
    };
    (0..bands * BINS).map(weight).collect()
}
