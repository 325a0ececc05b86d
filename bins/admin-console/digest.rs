//! Comparing digests tells nothing of how much of a secret was right.

use sha2::{Digest, Sha256};

pub fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
