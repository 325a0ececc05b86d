//! The two blocks of which Whisper's encoder and decoder are made.

use candle_core::{Module, Result, Tensor};
use candle_nn::{LayerNorm, Linear, VarBuilder, layer_norm, linear, linear_no_bias};

pub fn norm(width: usize, weights: VarBuilder) -> Result<LayerNorm> {
    layer_norm(width, 1e-5, weights)
}

/// Keys and values, each heads × positions × width.
pub type Memory = (Tensor, Tensor);

pub struct Attention {
    pub norm: LayerNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    out: Linear,
    heads: usize,
}

impl Attention {
    pub fn load(layer: &VarBuilder, name: &str, width: usize, heads: usize) -> Result<Self> {
        let weights = layer.pp(name);
        Ok(Self {
            norm: norm(width, layer.pp(format!("{name}_layer_norm")))?,
            query: linear(width, width, weights.pp("q_proj"))?,
            key: linear_no_bias(width, width, weights.pp("k_proj"))?,
            value: linear(width, width, weights.pp("v_proj"))?,
            out: linear(width, width, weights.pp("out_proj"))?,
            heads,
        })
    }

    fn by_head(&self, projection: &Linear, input: &Tensor) -> Result<Tensor> {
        projection.forward(input)?.reshape((input.dim(0)?, self.heads, ()))?.transpose(0, 1)?.contiguous()
    }

    pub fn memorise(&self, input: &Tensor) -> Result<Memory> {
        Ok((self.by_head(&self.key, input)?, self.by_head(&self.value, input)?))
    }

    pub fn attend(&self, normed: &Tensor, (keys, values): &Memory) -> Result<Tensor> {
        let queries = (self.by_head(&self.query, normed)? / (keys.dim(2)? as f64).sqrt())?;
        // One head at a time, as each takes 18 MB in the encoder.
        let heads = (0..self.heads).map(|head| {
            let scores = queries.get(head)?.matmul(&keys.get(head)?.t()?)?;
            candle_nn::ops::softmax_last_dim(&scores)?.matmul(&values.get(head)?)
        });
        self.out.forward(&Tensor::cat(&heads.collect::<Result<Vec<_>>>()?, 1)?)
    }
}

pub struct FeedForward {
    norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
}

impl FeedForward {
    pub fn load(layer: &VarBuilder, width: usize) -> Result<Self> {
        Ok(Self {
            norm: norm(width, layer.pp("final_layer_norm"))?,
            widen: linear(width, 4 * width, layer.pp("fc1"))?,
            narrow: linear(4 * width, width, layer.pp("fc2"))?,
        })
    }

    pub fn add_to(&self, state: &Tensor) -> Result<Tensor> {
        let wide = self.widen.forward(&self.norm.forward(state)?)?.gelu()?;
        self.narrow.forward(&wide)? + state
    }
}
