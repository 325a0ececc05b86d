//! QR codes for a terminal and for a page.

use anyhow::Result;
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};

/// Black on white, whatever the terminal's theme.
pub fn draw(content: &str) -> Result<String> {
    let drawn = QrCode::with_error_correction_level(content, EcLevel::L)?.render::<Dense1x2>().build();
    Ok(drawn.lines().map(|row| format!("\x1b[38;5;16;48;5;231m{row}\x1b[0m\n")).collect())
}

pub fn svg(content: &str) -> Result<String> {
    let document =
        QrCode::with_error_correction_level(content, EcLevel::L)?.render::<qrcode::render::svg::Color>().build();
    Ok(document.split_once("?>").map_or(document.as_str(), |(_, element)| element).to_owned())
}
