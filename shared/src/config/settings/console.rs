//! `[console]`.

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(default)]
pub struct Console {
    pub enabled: bool,
    /// 0 picks a free one.
    #[serde(deserialize_with = "super::values::whole")]
    pub port: u16,
}

impl Default for Console {
    fn default() -> Self {
        Self { enabled: true, port: 8085 }
    }
}
