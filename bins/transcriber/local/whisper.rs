//! From 30 seconds of sound to words: whether anybody speaks, in which language, and the likeliest tokens.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use candle_core::{Device, Tensor};
use tokenizers::Tokenizer;

use super::decoder::Decoder;
use super::encoder;
use super::mel::Spectrograph;
use super::model::Model;
use super::store::TOKENIZER;

/// Silence and noise score above 0.75, and speech below 0.4.
const NO_SPEECH: f32 = 0.6;
/// Models for English alone have fewer tokens, and are told neither a language nor a task.
const MULTILINGUAL_TOKENS: usize = 51_865;

pub struct Whisper {
    spectrograph: Spectrograph,
    model: Model,
    tokenizer: Tokenizer,
    special: Special,
    /// Added to the scores, to rule out the tokens that are not speech.
    suppressed: Tensor,
    is_multilingual: bool,
    /// Unless it is set, the first speech decides it: a short last window is too little to go by.
    language: Option<u32>,
}

struct Special {
    start: u32,
    end: u32,
    languages: Range<u32>,
    transcribe: u32,
    no_speech: u32,
    no_timestamps: u32,
}

impl Special {
    fn of(tokenizer: &Tokenizer) -> Result<Self> {
        let id = |name: &str| tokenizer.token_to_id(name).with_context(|| format!("{TOKENIZER} lacks {name}"));
        let start = id("<|startoftranscript|>")?;
        Ok(Self {
            start,
            end: id("<|endoftext|>")?,
            languages: start + 1..id("<|translate|>")?,
            transcribe: id("<|transcribe|>")?,
            no_speech: id("<|nocaptions|>").or_else(|_| id("<|nospeech|>"))?,
            no_timestamps: id("<|notimestamps|>")?,
        })
    }
}

impl Whisper {
    pub fn load(folder: &Path) -> Result<Self> {
        let model = Model::open(folder)?;
        let tokenizer =
            Tokenizer::from_file(folder.join(TOKENIZER)).map_err(|cause| anyhow!("{TOKENIZER}: {cause}"))?;
        let config = &model.config;
        let special = Special::of(&tokenizer)?;
        let is_speech = |id| id == special.end || (id < special.end && !config.suppress_tokens.contains(&id));
        let suppressed = (0..).take(config.vocab_size).map(|id| if is_speech(id) { 0.0 } else { f32::NEG_INFINITY });
        Ok(Self {
            spectrograph: Spectrograph::new(config.num_mel_bins)?,
            suppressed: Tensor::from_iter(suppressed, &Device::Cpu)?,
            is_multilingual: config.vocab_size >= MULTILINGUAL_TOKENS,
            language: None,
            model,
            tokenizer,
            special,
        })
    }

    pub fn set_language(&mut self, code: &str) -> Result<()> {
        let token = self.tokenizer.token_to_id(&format!("<|{code}|>")).filter(|id| self.special.languages.contains(id));
        let refusal = || format!(r#"the model knows no language `{code}`; use a code such as "en" or "de", or "auto""#);
        self.language = Some(token.with_context(refusal)?);
        Ok(())
    }

    /// Empty if nobody speaks.
    pub fn transcribe(&mut self, window: &[f32]) -> Result<String> {
        let special = &self.special;
        let audio = encoder::encode(&self.model, &self.spectrograph.of(window)?)?;
        // It is read anew for each window, so that it is never in memory beside the encoder.
        let mut decoder = Decoder::load(&self.model, &audio)?;
        let scores = decoder.step(special.start)?;
        if candle_nn::ops::softmax(&scores, 0)?.get(special.no_speech as usize)?.to_scalar::<f32>()? > NO_SPEECH {
            return Ok(String::new());
        }
        if self.is_multilingual {
            let languages = scores.narrow(0, special.languages.start as usize, special.languages.len())?;
            let language = self.language.get_or_insert(special.languages.start + best(&languages)?);
            decoder.step(*language)?;
            decoder.step(special.transcribe)?;
        }
        let (mut tokens, mut token) = (Vec::new(), special.no_timestamps);
        while decoder.has_room() {
            token = best(&(decoder.step(token)? + &self.suppressed)?)?;
            if token == special.end {
                break;
            }
            tokens.push(token);
        }
        self.tokenizer.decode(without_loop(&tokens), true).map_err(|cause| anyhow!("{TOKENIZER}: {cause}"))
    }
}

fn best(scores: &Tensor) -> Result<u32> {
    Ok(scores.argmax(0)?.to_scalar()?)
}

/// A model that has lost its way repeats a phrase until it has no more room. One of those is kept.
fn without_loop(tokens: &[u32]) -> &[u32] {
    const SUSPECT: usize = 100;
    let repeated =
        |period| tokens.iter().rev().zip(tokens.iter().rev().skip(period)).take_while(|(a, b)| a == b).count();
    let surplus = (1..SUSPECT / 2).map(repeated).find(|surplus| *surplus >= SUSPECT);
    &tokens[..tokens.len() - surplus.unwrap_or(0)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_repetition_is_cut_and_a_spoken_one_is_not() {
        assert_eq!(without_loop(&[vec![1], [2, 3].repeat(200)].concat()), [1, 2, 3]);
        assert_eq!(without_loop(&[2, 3].repeat(5)).len(), 10);
    }
}
