//! Talking to the person at the keyboard.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;
use inquire::PasswordDisplayMode;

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

/// `usual` is what Enter alone means.
pub fn confirm(question: &str, usual: bool) -> Result<bool> {
    eprint!("{question} {} ", if usual { "[Y/n]" } else { "[y/N]" });
    let mut answer = String::new();
    let answered = io::stdin().read_line(&mut answer)? > 0;
    let answer = answer.trim().to_lowercase();
    Ok(answered && if answer.is_empty() { usual } else { answer == "y" || answer == "yes" })
}

/// A line that is not shown while it is typed.
pub fn secret(question: &str) -> Result<String> {
    Ok(inquire::Password::new(question)
        .without_confirmation()
        .with_display_mode(PasswordDisplayMode::Masked)
        .prompt()?)
}

/// Other people's and models' text without the control characters that a terminal would obey.
pub fn harmless(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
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
