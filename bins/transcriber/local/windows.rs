//! Whisper hears 30 seconds at a time. A longer recording is cut in its pauses, so that no word is split.

use super::audio::RATE;

pub const WINDOW: usize = 30 * RATE;
/// Loudness is measured in steps of 20 ms.
const STEP: usize = RATE / 50;
/// In steps: how far before a border a cut may be, and a pause that is longer than the gaps within a word.
const SEARCH: usize = 400;
const PAUSE: usize = 10;
const SURROUNDINGS: usize = 50;
/// The mean power of -60 dBFS.
const SILENCE: f32 = 1e-6;

/// The parts in which there is anything to hear.
pub fn audible(samples: &[f32]) -> Vec<&[f32]> {
    let power = |step: &[f32]| step.iter().map(|sample| sample * sample).sum::<f32>() / STEP as f32;
    let powers: Vec<_> = samples.chunks(STEP).map(power).collect();
    let (mut windows, mut start) = (Vec::new(), 0);
    while start < powers.len() {
        let border = start + WINDOW / STEP;
        let around = |at: usize, steps: usize| powers[at - steps / 2..at + steps / 2].iter().sum::<f32>();
        // The surroundings count a little, which puts the cut in the middle of a long pause and not at a word's edge.
        let loudness = |at: &usize| around(*at, PAUSE) + around(*at, SURROUNDINGS) / 20.0;
        let quietest =
            || (border - SEARCH..border - SURROUNDINGS / 2).rev().min_by(|a, b| loudness(a).total_cmp(&loudness(b)));
        let end = if border >= powers.len() { powers.len() } else { quietest().unwrap_or(border) };
        if powers[start..end].iter().any(|power| *power > SILENCE) {
            windows.push(&samples[start * STEP..samples.len().min(end * STEP)]);
        }
        start = end;
    }
    windows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_falls_in_a_pause_and_loses_nothing() {
        let mut samples = vec![0.5; 40 * RATE + 7];
        samples[25 * RATE..26 * RATE].fill(0.0);
        let windows = audible(&samples);
        assert!((25 * RATE..26 * RATE).contains(&windows[0].len()));
        assert_eq!(windows.concat(), samples);
        assert!(audible(&[0.0; RATE]).is_empty() && audible(&[]).is_empty());
    }
}
