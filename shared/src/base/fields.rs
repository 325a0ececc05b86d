//! The fields of files that people write, whose names may be in any letter case.

use serde_json::{Map, Value};

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is given twice; remove one")]
pub struct GivenTwice(String);

/// Without those that are null.
pub fn in_lower_case(fields: Map<String, Value>) -> impl Iterator<Item = (String, Value)> {
    fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.trim().to_lowercase(), value))
}

/// Neither of two spellings may win in silence.
pub fn collect_once(fields: impl IntoIterator<Item = (String, Value)>) -> Result<Map<String, Value>, GivenTwice> {
    let mut all = Map::new();
    for (name, value) in fields {
        if all.insert(name.clone(), value).is_some() {
            return Err(GivenTwice(name));
        }
    }
    Ok(all)
}
