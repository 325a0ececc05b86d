//! Talking to the person at the keyboard.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};

/// `println!`, but a closed pipe is an error and not a panic.
macro_rules! say {
    ($($words:tt)*) => {{
        use std::io::Write;
        writeln!(std::io::stdout(), $($words)*)?
    }};
}
pub(crate) use say;

pub fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn confirm(question: &str) -> Result<bool> {
    eprint!("{question} [Y/n] ");
    io::stderr().flush()?;
    let mut answer = String::new();
    let answered = io::stdin().read_line(&mut answer)? > 0;
    Ok(answered && ["", "y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Other people's and models' text without the control characters that a terminal would obey.
pub fn harmless(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

/// Black on white, whatever the terminal's theme.
pub fn qr_code(content: &str) -> Result<String> {
    let drawn = QrCode::with_error_correction_level(content, EcLevel::L)?.render::<Dense1x2>().build();
    Ok(drawn.lines().map(|row| format!("\x1b[38;5;16;48;5;231m{row}\x1b[0m\n")).collect())
}

/// Returns whether `condition` came true in time.
pub async fn wait_until(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let poll = async {
        while !condition() {
            tokio::time::sleep(patience.div_f32(1000.0).max(Duration::from_millis(4))).await;
        }
    };
    tokio::time::timeout(patience, poll).await.is_ok()
}
