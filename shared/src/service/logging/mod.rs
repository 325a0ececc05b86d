//! Each service logs to stdout, after its name, and to `logs/<name>.log`. A full log becomes `<name>.log.1`, replacing the one before.

pub mod tail;

use std::fmt;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

use crate::base::secrets;
use crate::config::home::Home;
use crate::config::settings::LogLevel;
use crate::service::Service;

const FULL_BYTES: u64 = 2 << 20;

pub fn path(home: &Home, name: &str) -> PathBuf {
    home.logs().join(format!("{name}.log"))
}

/// Adds a line to a log that no service has for its own.
pub fn append(home: &Home, name: &str, line: &str) {
    let _ = Log(path(home, name)).append(&format!("{:.0} {}\n", jiff::Timestamp::now(), secrets::redact(line)));
}

pub fn start(home: &Home, name: &str) {
    let path = path(home, name);
    let timer: fn(&mut Writer<'_>) -> fmt::Result = |out| write!(out, "{:.3}", jiff::Timestamp::now());
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_timer(timer);
    let subscriber = tracing_subscriber::registry().with(lines.with_writer(move || Log(path.clone())));
    let _ = tracing::subscriber::set_global_default(subscriber.with(filter_fn(wanted)));
}

/// Libraries are heard only when something is wrong: their chatter can hold messages and keys.
fn wanted(event: &tracing::Metadata<'_>) -> bool {
    const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];
    static CRATES: LazyLock<Vec<String>> =
        LazyLock::new(|| Service::all().map(|it| it.name().replace('-', "_")).chain(["tinyclaw".into()]).collect());
    let ours = CRATES.iter().any(|name| event.target().starts_with(name));
    *event.level() <= if ours { LEVELS[LogLevel::current_index()] } else { Level::ERROR }
}

/// Opens the file for each line, so that several processes can share and rotate one log.
struct Log(PathBuf);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes);
        let line = secrets::redact(&line);
        // A closed pane or a full disk must not end the service.
        let _ = write!(io::stdout(), "{:<10}{line}", self.0.file_stem().unwrap_or_default().to_string_lossy());
        let _ = self.append(&line);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    fn append(&self, line: &str) -> io::Result<()> {
        if fs::metadata(&self.0).is_ok_and(|file| file.len() >= FULL_BYTES) {
            fs::rename(&self.0, self.0.with_extension("log.1"))?;
        }
        OpenOptions::new().create(true).append(true).mode(0o600).open(&self.0)?.write_all(line.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_log_is_rotated_and_only_one_old_one_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log(folder.path().join("queue.log"));
        let line = "x".repeat(1 << 20);
        (0..7).for_each(|_| log.append(&line).unwrap());
        let mut sizes: Vec<_> =
            folder.path().read_dir().unwrap().map(|it| it.unwrap().metadata().unwrap().len()).collect();
        sizes.sort();
        assert_eq!(sizes, [1 << 20, FULL_BYTES]);
    }
}
