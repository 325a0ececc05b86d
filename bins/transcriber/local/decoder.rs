//! Whisper's text decoder, one token at a time. Candle's own works through all earlier tokens again for each new one.

use candle_core::{Module, Result, Tensor};
use candle_nn::{LayerNorm, Linear, VarBuilder, layer_norm, linear, linear_no_bias};
use candle_transformers::models::whisper::Config;

/// Keys and values, each heads × positions × width.
type Memory = (Tensor, Tensor);

struct Attention {
    norm: LayerNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    out: Linear,
    heads: usize,
}

impl Attention {
    fn load(layer: &VarBuilder, name: &str, config: &Config) -> Result<Self> {
        let (weights, width) = (layer.pp(name), config.d_model);
        Ok(Self {
            norm: layer_norm(width, 1e-5, layer.pp(format!("{name}_layer_norm")))?,
            query: linear(width, width, weights.pp("q_proj"))?,
            key: linear_no_bias(width, width, weights.pp("k_proj"))?,
            value: linear(width, width, weights.pp("v_proj"))?,
            out: linear(width, width, weights.pp("out_proj"))?,
            heads: config.decoder_attention_heads,
        })
    }

    fn by_head(&self, projection: &Linear, input: &Tensor) -> Result<Tensor> {
        projection.forward(input)?.reshape((input.dim(0)?, self.heads, ()))?.transpose(0, 1)?.contiguous()
    }

    fn memorise(&self, input: &Tensor) -> Result<Memory> {
        Ok((self.by_head(&self.key, input)?, self.by_head(&self.value, input)?))
    }

    fn attend(&self, normed: &Tensor, (keys, values): &Memory) -> Result<Tensor> {
        let query = (self.by_head(&self.query, normed)? / (keys.dim(2)? as f64).sqrt())?;
        let weights = candle_nn::ops::softmax_last_dim(&query.matmul(&keys.t()?)?)?;
        self.out.forward(&weights.matmul(values)?.reshape((1, ()))?)
    }
}

struct Layer {
    to_text: Attention,
    to_audio: Attention,
    norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
}

pub struct Decoder {
    tokens: Tensor,
    positions: Tensor,
    layers: Vec<Layer>,
    norm: LayerNorm,
}

/// What each layer remembers of one window: its audio, and the text so far.
pub struct Context {
    layers: Vec<(Memory, Option<Memory>)>,
    position: usize,
}

impl Decoder {
    pub fn load(weights: &VarBuilder, config: &Config) -> Result<Self> {
        let width = config.d_model;
        let layer = |index| {
            let weights = weights.pp(format!("layers.{index}"));
            Ok(Layer {
                to_text: Attention::load(&weights, "self_attn", config)?,
                to_audio: Attention::load(&weights, "encoder_attn", config)?,
                norm: layer_norm(width, 1e-5, weights.pp("final_layer_norm"))?,
                widen: linear(width, 4 * width, weights.pp("fc1"))?,
                narrow: linear(4 * width, width, weights.pp("fc2"))?,
            })
        };
        Ok(Self {
            tokens: weights.get((config.vocab_size, width), "embed_tokens.weight")?,
            positions: weights.get((config.max_target_positions, width), "embed_positions.weight")?,
            layers: (0..config.decoder_layers).map(layer).collect::<Result<_>>()?,
            norm: layer_norm(width, 1e-5, weights.pp("layer_norm"))?,
        })
    }

    pub fn begin(&self, audio: &Tensor) -> Result<Context> {
        let layers = self.layers.iter().map(|layer| Ok((layer.to_audio.memorise(audio)?, None)));
        Ok(Context { layers: layers.collect::<Result<_>>()?, position: 0 })
    }

    pub fn has_room(&self, context: &Context) -> bool {
        self.positions.dim(0).is_ok_and(|most| context.position < most)
    }

    /// Takes in a token, and scores every one that could follow.
    pub fn step(&self, context: &mut Context, token: u32) -> Result<Tensor> {
        let mut state = (self.tokens.narrow(0, token as usize, 1)? + self.positions.narrow(0, context.position, 1)?)?;
        context.position += 1;
        for (layer, (audio, text)) in self.layers.iter().zip(&mut context.layers) {
            let normed = layer.to_text.norm.forward(&state)?;
            let (key, value) = layer.to_text.memorise(&normed)?;
            let so_far = match text.take() {
                Some((keys, values)) => (Tensor::cat(&[keys, key], 1)?, Tensor::cat(&[values, value], 1)?),
                None => (key, value),
            };
            state = (state + layer.to_text.attend(&normed, text.insert(so_far))?)?;
            state = (layer.to_audio.attend(&layer.to_audio.norm.forward(&state)?, audio)? + state)?;
            state = (layer.narrow.forward(&layer.widen.forward(&layer.norm.forward(&state)?)?.gelu()?)? + state)?;
        }
        self.norm.forward(&state)?.matmul(&self.tokens.t()?)?.squeeze(0)
    }
}
