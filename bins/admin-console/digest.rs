//! Comparing digests tells nothing of how much of a secret was right.

use sha2::{Digest, Sha256};

pub fn digest(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
