//! Talking to the person at the keyboard.

use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, LocalModes, OptionalActions};
use shared::base::{text, text_file};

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

/// `None` at the end of the input.
fn read_answer(question: &str) -> Result<Option<String>> {
    eprint!("{question} ");
    let mut answer = String::new();
    Ok((io::stdin().read_line(&mut answer)? > 0).then(|| answer.trim().to_owned()))
}

pub fn ask(question: &str) -> Result<String> {
    read_answer(question).map(Option::unwrap_or_default)
}

/// `usual` is what Enter alone means.
pub fn confirm(question: &str, usual: bool) -> Result<bool> {
    let answer = read_answer(&format!("{question} {}", if usual { "[Y/n]" } else { "[y/N]" }))?;
    Ok(answer.is_some_and(|it| if it.is_empty() { usual } else { ["y", "yes"].contains(&it.to_lowercase().as_str()) }))
}

/// A line that is not shown while it is typed.
pub fn secret(question: &str) -> Result<String> {
    set_echo(false);
    let answer = ask(question);
    set_echo(true);
    eprintln!();
    answer
}

/// A key or a token, from a pipe or a file.
pub fn read_secret(source: impl Read) -> Result<String> {
    read_secrets(source, 1)
}

/// At most `lines` of them, one a line.
pub fn read_secrets(source: impl Read, lines: usize) -> Result<String> {
    const LONGEST: usize = 16 << 10;
    let read = io::read_to_string(source.take(LONGEST as u64 + 1))?;
    let secrets = text_file::without_bom(&read).trim();
    let given = secrets.lines().filter(|line| !line.trim().is_empty()).count();
    ensure!(read.len() <= LONGEST && given <= lines, "that is not a key: it must be one line of at most 16 KiB");
    Ok(secrets.to_owned())
}

pub fn set_echo(echo: bool) {
    if let Ok(mut modes) = termios::tcgetattr(io::stdin()) {
        modes.local_modes.set(LocalModes::ECHO, echo);
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes);
    }
}

/// On a terminal, Enter gives up waiting for `work`.
pub async fn skippable(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::select! {
        done = work => done,
        _ = typed_line(), if is_attended() => Ok(()),
    }
}

/// Never blocks, so that no read is left pending when a prompt is withdrawn. `None` is Ctrl-D.
pub async fn typed_line() -> Result<Option<String>> {
    let mut terminal =
        std::fs::File::from(rustix::fs::open("/dev/tty", OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty())?);
    let mut line = [0; 4096];
    loop {
        match terminal.read(&mut line) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                tokio::time::sleep(Duration::from_millis(20)).await
            }
            read => {
                return Ok(Some(String::from_utf8_lossy(&line[..read?]))
                    .filter(|it| !it.is_empty())
                    .map(|it| it.trim().into()));
            }
        }
    }
}

/// What a program said, if it succeeded.
pub fn output(command: &mut Command) -> Result<String> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let done = command.stdin(std::process::Stdio::null()).output().with_context(|| format!("cannot run {name}"))?;
    let [stdout, stderr] = [done.stdout, done.stderr].map(|said| String::from_utf8_lossy(&said).into_owned());
    ensure!(done.status.success(), "{name} failed\n{}", text::code_block("", text::tail(&(stdout + &stderr), 1500)));
    Ok(stdout)
}

/// Other people's and models' text without the control characters that a terminal would obey.
pub fn harmless(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}
