//! Reading the end of one log or of all, in the order of time.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::config::home::Home;
use crate::service::Service;

/// How much is read of each log for one wanted line.
const BYTES_A_LINE: u64 = 1024;

pub fn names() -> Vec<&'static str> {
    Service::all().map(Service::log_name).chain(["daemon", "activity"]).collect()
}

/// The later lines of an entry have the time and the level of its first.
pub struct Line {
    pub log: &'static str,
    pub time: String,
    pub level: String,
    pub text: String,
}

impl Line {
    /// Without its time and level.
    pub fn words(&self) -> &str {
        let rest = self.text.strip_prefix(&self.time).map(str::trim_start);
        rest.map_or(&self.text, |rest| rest.strip_prefix(&self.level).unwrap_or(rest).trim_start())
    }
}

pub struct Tails(Vec<(&'static str, Tail)>);

impl Tails {
    pub fn open(home: &Home, only: Option<&str>, lines: u32) -> Result<Self> {
        let mut names = names();
        if let Some(wanted) = only.map(str::to_lowercase) {
            let found = names.iter().copied().find(|name| wanted.split(['-', '.']).any(|part| part == *name));
            names =
                vec![found.with_context(|| format!("there is no log `{wanted}`; there are: {}", names.join(", ")))?];
        }
        let tail = |name| (name, Tail::new(super::path(home, name), u64::from(lines) * BYTES_A_LINE));
        Ok(Self(names.into_iter().map(tail).collect()))
    }

    /// The lines since the last call.
    pub fn news(&mut self) -> Vec<Line> {
        let mut lines: Vec<_> = self.0.iter_mut().flat_map(|(name, tail)| tail.news(name)).collect();
        lines.sort_by(|a, b| a.time.cmp(&b.time));
        lines
    }
}

struct Tail {
    path: PathBuf,
    file: Option<File>,
}

impl Tail {
    /// Begins at the first whole line of the last `most` bytes.
    fn new(path: PathBuf, most: u64) -> Self {
        let mut file = File::open(&path).ok();
        if let Some(file) = &mut file
            && let Some(skipped) = file.metadata().ok().and_then(|about| about.len().checked_sub(most + 1))
            && file.seek(SeekFrom::Start(skipped)).is_ok()
        {
            let mut byte = [0];
            while file.read_exact(&mut byte).is_ok() && byte != *b"\n" {}
        }
        Self { path, file }
    }

    fn news(&mut self, log: &'static str) -> Vec<Line> {
        let mut bytes = Vec::new();
        let inode = self.file.as_mut().and_then(|file| file.read_to_end(&mut bytes).and_then(|_| file.metadata()).ok());
        if self.path.metadata().is_ok_and(|now| Some(now.ino()) != inode.map(|about| about.ino())) {
            self.file = File::open(&self.path).ok();
            let _ = self.file.as_mut().map(|file| file.read_to_end(&mut bytes));
        }
        let (mut time, mut level) = (String::new(), String::new());
        let stamped = |line: &str| {
            let mut words = line.split_whitespace();
            if let Some(first) = words.next().filter(|first| first.starts_with("20") && first.contains('T')) {
                let second = words.next().filter(|word| word.parse::<tracing::Level>().is_ok());
                (time, level) = (first.to_owned(), second.unwrap_or_default().to_owned());
            }
            Line { log, time: time.clone(), level: level.clone(), text: line.to_owned() }
        };
        String::from_utf8_lossy(&bytes).lines().map(stamped).collect()
    }
}
