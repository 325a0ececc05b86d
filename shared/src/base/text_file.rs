//! Text files as people save them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The most that a file which people write by hand may take.
pub const HANDWRITTEN_BYTES: u64 = 256 << 10;

/// `None` if there is no such file. A pipe would block for ever, and a huge file take all memory.
pub fn read(path: &Path, most: u64) -> Result<Option<String>> {
    let read = || {
        let Some(about) = crate::base::durable::if_present(path.metadata())? else { return Ok(None) };
        ensure!(about.is_file(), "it is not a regular file");
        ensure!(about.len() <= most, "it is larger than {} KiB; shorten it", most >> 10);
        String::from_utf8(fs::read(path)?)
            .ok()
            .context("it is not UTF-8 text; save it with the UTF-8 encoding")
            .map(Some)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Windows editors begin UTF-8 files with a byte order mark.
pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Without a byte order mark, and with `\n` for every kind of line end.
pub fn with_plain_lines(text: &str) -> String {
    without_bom(text).replace("\r\n", "\n").replace('\r', "\n")
}
