//! Whisper's text decoder, one token at a time. Candle's own works through all earlier tokens again for each new one.

use candle_core::{Module, Result, Tensor};
use candle_nn::LayerNorm;

use super::layers::{self, Attention, FeedForward, Memory};
use super::model::Model;

struct Layer {
    to_text: Attention,
    to_audio: Attention,
    feed_forward: FeedForward,
    audio: Memory,
    text: Option<Memory>,
}

/// Writes down one window.
pub struct Decoder {
    tokens: Tensor,
    positions: Tensor,
    layers: Vec<Layer>,
    norm: LayerNorm,
    position: usize,
}

impl Decoder {
    pub fn load(Model { config, weights }: &Model, audio: &Tensor) -> Result<Self> {
        let (weights, width, heads) = (weights.pp("model.decoder"), config.d_model, config.decoder_attention_heads);
        let layer = |index| {
            let weights = weights.pp(format!("layers.{index}"));
            let to_audio = Attention::load(&weights, "encoder_attn", width, heads)?;
            Ok(Layer {
                to_text: Attention::load(&weights, "self_attn", width, heads)?,
                feed_forward: FeedForward::load(&weights, width)?,
                audio: to_audio.memorise(audio)?,
                to_audio,
                text: None,
            })
        };
        Ok(Self {
            // These come first: they are half of the decoder, and take twice their size while they are read.
            tokens: weights.get((config.vocab_size, width), "embed_tokens.weight")?,
            positions: weights.get((config.max_target_positions, width), "embed_positions.weight")?,
            layers: (0..config.decoder_layers).map(layer).collect::<Result<_>>()?,
            norm: layers::norm(width, weights.pp("layer_norm"))?,
            position: 0,
        })
    }

    pub fn has_room(&self) -> bool {
        self.positions.dim(0).is_ok_and(|most| self.position < most)
    }

    /// Takes in a token, and scores every one that could follow.
    pub fn step(&mut self, token: u32) -> Result<Tensor> {
        let mut state = (self.tokens.narrow(0, token as usize, 1)? + self.positions.narrow(0, self.position, 1)?)?;
        self.position += 1;
        for layer in &mut self.layers {
            let normed = layer.to_text.norm.forward(&state)?;
            let (key, value) = layer.to_text.memorise(&normed)?;
            let so_far = match layer.text.take() {
                Some((keys, values)) => (Tensor::cat(&[keys, key], 1)?, Tensor::cat(&[values, value], 1)?),
                None => (key, value),
            };
            state = (state + layer.to_text.attend(&normed, layer.text.insert(so_far))?)?;
            state = (layer.to_audio.attend(&layer.to_audio.norm.forward(&state)?, &layer.audio)? + state)?;
            state = layer.feed_forward.add_to(&state)?;
        }
        self.norm.forward(&state)?.matmul(&self.tokens.t()?)?.squeeze(0)
    }
}
