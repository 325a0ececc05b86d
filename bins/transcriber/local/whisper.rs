//! From 30 seconds of sound to words: whether anybody speaks, in which language, and the likeliest tokens.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::whisper::model::{self, AudioEncoder};
use candle_transformers::models::whisper::{self as names, Config};
use tokenizers::Tokenizer;

use super::decoder::Decoder;
use super::mel::Spectrograph;
use super::store::{CONFIG, TOKENIZER, WEIGHTS};

/// Silence and noise score above 0.75, and speech below 0.4.
const NO_SPEECH: f32 = 0.6;
/// Models for English alone have fewer tokens, and are told neither a language nor a task.
const MULTILINGUAL_TOKENS: usize = 51_865;

pub struct Whisper {
    spectrograph: Spectrograph,
    encoder: AudioEncoder,
    decoder: Decoder,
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
        let ([no_captions, no_speech], start) = (names::NO_SPEECH_TOKENS, id(names::SOT_TOKEN)?);
        Ok(Self {
            start,
            end: id(names::EOT_TOKEN)?,
            languages: start + 1..id(names::TRANSLATE_TOKEN)?,
            transcribe: id(names::TRANSCRIBE_TOKEN)?,
            no_speech: id(no_captions).or_else(|_| id(no_speech))?,
            no_timestamps: id(names::NO_TIMESTAMPS_TOKEN)?,
        })
    }
}

impl Whisper {
    pub fn load(folder: &Path) -> Result<Self> {
        let config: Config = serde_json::from_slice(&std::fs::read(folder.join(CONFIG))?).context(CONFIG)?;
        let path = folder.join(TOKENIZER);
        let tokenizer = std::thread::spawn(|| Tokenizer::from_file(path));
        let tensors = candle_core::safetensors::load(folder.join(WEIGHTS), &Device::Cpu).context(WEIGHTS)?;
        let weights = VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu);
        // The encoder can be had only as a part of the whole.
        let encoder = model::Whisper::load(&weights, Config { decoder_layers: 0, ..config.clone() })?.encoder;
        let decoder = Decoder::load(&weights.pp("model.decoder"), &config)?;
        let tokenizer = tokenizer.join().map_err(|_| anyhow!("{TOKENIZER} cannot be read"))?;
        let tokenizer = tokenizer.map_err(|cause| anyhow!("{TOKENIZER}: {cause}"))?;
        let special = Special::of(&tokenizer)?;
        let is_speech = |id| id == special.end || (id < special.end && !config.suppress_tokens.contains(&id));
        let suppressed = (0..).take(config.vocab_size).map(|id| if is_speech(id) { 0.0 } else { f32::NEG_INFINITY });
        Ok(Self {
            spectrograph: Spectrograph::new(config.num_mel_bins)?,
            suppressed: Tensor::from_iter(suppressed, &Device::Cpu)?,
            is_multilingual: config.vocab_size >= MULTILINGUAL_TOKENS,
            language: None,
            encoder,
            decoder,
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
        let (decoder, special) = (&self.decoder, &self.special);
        let audio = self.encoder.forward(&self.spectrograph.of(window)?, true)?.squeeze(0)?;
        let mut context = decoder.begin(&audio)?;
        let scores = decoder.step(&mut context, special.start)?;
        if candle_nn::ops::softmax(&scores, 0)?.get(special.no_speech as usize)?.to_scalar::<f32>()? > NO_SPEECH {
            return Ok(String::new());
        }
        if self.is_multilingual {
            let languages = scores.narrow(0, special.languages.start as usize, special.languages.len())?;
            let language = self.language.get_or_insert(special.languages.start + best(&languages)?);
            decoder.step(&mut context, *language)?;
            decoder.step(&mut context, special.transcribe)?;
        }
        let (mut tokens, mut token) = (Vec::new(), special.no_timestamps);
        while decoder.has_room(&context) {
            token = best(&(decoder.step(&mut context, token)? + &self.suppressed)?)?;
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
