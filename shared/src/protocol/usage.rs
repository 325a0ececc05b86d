//! What a turn has used: tokens and dollars.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input: u64,
    pub cache_write: u64,
    pub cache_read: u64,
    pub output: u64,
    /// `None` is unknown.
    pub cost: Option<f64>,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        [self.input, self.cache_write, self.cache_read, self.output].into_iter().fold(0, u64::saturating_add)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add, self.cost.into_iter().chain(other.cost).reduce(|a, b| a + b))
    }

    pub fn at_most(self, tokens: u64) -> Self {
        let most = Self { input: tokens, cache_write: tokens, cache_read: tokens, output: tokens, cost: None };
        self.combine(most, u64::min, self.cost.map(|cost| cost.clamp(0.0, tokens as f64)))
    }

    /// Never less than nothing.
    pub fn minus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub, self.cost.map(|cost| (cost - other.cost.unwrap_or(0.0)).max(0.0)))
    }

    fn combine(self, other: Self, tokens: fn(u64, u64) -> u64, cost: Option<f64>) -> Self {
        Self {
            input: tokens(self.input, other.input),
            cache_write: tokens(self.cache_write, other.cache_write),
            cache_read: tokens(self.cache_read, other.cache_read),
            output: tokens(self.output, other.output),
            cost,
        }
    }
}
