//! Whisper's audio encoder. It holds one layer at a time, where Candle's own would hold the whole model.

use candle_core::{Module, Result, Tensor};
use candle_nn::{Conv1dConfig, conv1d};

use super::layers::{self, Attention, FeedForward};
use super::model::Model;

/// From a spectrogram to positions × width.
pub fn encode(Model { config, weights }: &Model, spectrogram: &Tensor) -> Result<Tensor> {
    let (weights, width) = (weights.pp("model.encoder"), config.d_model);
    let convolve = |input: &Tensor, name: &str, stride| {
        let settings = Conv1dConfig { padding: 1, stride, ..Default::default() };
        conv1d(input.dim(1)?, width, 3, settings, weights.pp(name))?.forward(input)?.gelu()
    };
    let mut state = convolve(&convolve(spectrogram, "conv1", 1)?, "conv2", 2)?.squeeze(0)?.t()?.contiguous()?;
    state = (weights.get(state.shape(), "embed_positions.weight")? + state)?;
    for index in 0..config.encoder_layers {
        let layer = weights.pp(format!("layers.{index}"));
        let attention = Attention::load(&layer, "self_attn", width, config.encoder_attention_heads)?;
        let normed = attention.norm.forward(&state)?;
        state = (attention.attend(&normed, &attention.memorise(&normed)?)? + state)?;
        state = FeedForward::load(&layer, width)?.add_to(&state)?;
    }
    layers::norm(width, weights.pp("layer_norm"))?.forward(&state)
}
