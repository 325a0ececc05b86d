//! A Whisper model's files. Each weight is read when it is asked for, so that only those in use take memory.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, ensure};
use candle_core::{DType, Device, Result, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use safetensors::tensor::Metadata;
use serde::Deserialize;

use super::store::{CONFIG, WEIGHTS};

#[derive(Deserialize)]
pub struct Config {
    pub num_mel_bins: usize,
    pub d_model: usize,
    pub vocab_size: usize,
    pub encoder_layers: usize,
    pub encoder_attention_heads: usize,
    pub decoder_layers: usize,
    pub decoder_attention_heads: usize,
    pub max_target_positions: usize,
    #[serde(default)]
    pub suppress_tokens: Vec<u32>,
}

pub struct Model {
    pub config: Config,
    pub weights: VarBuilder<'static>,
}

impl Model {
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let config = serde_json::from_slice(&fs::read(folder.join(CONFIG))?).context(CONFIG)?;
        let file = WeightsFile::open(&folder.join(WEIGHTS)).context(WEIGHTS)?;
        Ok(Self { config, weights: VarBuilder::from_backend(Box::new(file), DType::F32, Device::Cpu) })
    }
}

struct WeightsFile {
    file: File,
    index: Metadata,
    data_start: u64,
}

impl WeightsFile {
    /// The file holds the length of its index, the index in JSON, and then the data.
    fn open(path: &Path) -> anyhow::Result<Self> {
        let (mut file, mut length) = (File::open(path)?, [0; 8]);
        file.read_exact(&mut length)?;
        let index_bytes = u64::from_le_bytes(length);
        let index: Metadata = serde_json::from_reader(std::io::BufReader::new((&file).take(index_bytes)))?;
        let data_start = index_bytes.saturating_add(8);
        ensure!(file.metadata()?.len().checked_sub(data_start) == Some(index.data_len() as u64), "it is incomplete");
        Ok(Self { file, index, data_start })
    }
}

impl SimpleBackend for WeightsFile {
    fn get(&self, shape: Shape, name: &str, _: Init, dtype: DType, device: &Device) -> Result<Tensor> {
        let tensor = self.get_unchecked(name, dtype, device)?;
        if *tensor.shape() != shape {
            candle_core::bail!("{name} has another shape than {CONFIG} says");
        }
        Ok(tensor)
    }

    fn get_unchecked(&self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        let Some(info) = self.index.info(name) else { candle_core::bail!("{WEIGHTS} lacks {name}") };
        let (start, end) = info.data_offsets;
        let mut bytes = vec![0; end - start];
        self.file.read_exact_at(&mut bytes, self.data_start + start as u64)?;
        Tensor::from_raw_buffer(&bytes, info.dtype.try_into()?, &info.shape, device)?.to_dtype(dtype)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.index.info(name).is_some()
    }
}
