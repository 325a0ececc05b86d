//! `logs`: the end of one log or of all, in the order of time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use shared::home::Home;
use shared::logging;
use shared::service::Service;
use shared::watch::Watch;

use crate::terminal::{harmless, say};

/// How much is read of each log for one wanted line.
const BYTES_A_LINE: u64 = 1024;

#[derive(clap::Args)]
pub struct Logs {
    /// daemon, queue, telegram, whatsapp, heartbeat or activity; by default all
    name: Option<String>,
    /// Go on printing as the logs grow
    #[arg(long, short)]
    follow: bool,
    /// How many lines to begin with
    #[arg(long, short = 'n', default_value_t = 50)]
    lines: u32,
}

pub async fn print(home: &Home, options: Logs) -> Result<()> {
    let mut names = [&Service::ALL.map(Service::log_name)[..], &["daemon", "activity"]].concat();
    if let Some(wanted) = options.name.map(|name| name.to_lowercase()) {
        let found = names.iter().copied().find(|name| wanted.split(['-', '.']).next() == Some(name));
        names = vec![found.with_context(|| format!("there is no log `{wanted}`; there are: {}", names.join(", ")))?];
    }
    let most = u64::from(options.lines) * BYTES_A_LINE;
    let mut tails: BTreeMap<_, _> =
        names.iter().map(|name| (*name, Tail::new(logging::path(home, name), most))).collect();
    let mut show = |limit: usize| -> Result<()> {
        let mut lines: Vec<_> =
            tails.iter_mut().flat_map(|(name, tail)| tail.news().into_iter().map(move |it| (it, *name))).collect();
        lines.sort_by(|a, b| a.0.0.cmp(&b.0.0));
        for ((_, line), name) in &lines[lines.len().saturating_sub(limit)..] {
            say!("{}{}", if names.len() > 1 { format!("{name:<10}") } else { String::new() }, harmless(line));
        }
        Ok(())
    };
    show(options.lines as usize)?;
    if options.follow {
        crate::services::furnish(home)?;
        let mut watch = Watch::new(&home.logs(), "")?;
        loop {
            watch.changed().await;
            show(usize::MAX)?;
        }
    }
    Ok(())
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

    /// The lines since the last call, each with the time of its entry.
    fn news(&mut self) -> Vec<(String, String)> {
        let mut bytes = Vec::new();
        let inode = self.file.as_mut().and_then(|file| file.read_to_end(&mut bytes).and_then(|_| file.metadata()).ok());
        if self.path.metadata().is_ok_and(|now| Some(now.ino()) != inode.map(|about| about.ino())) {
            self.file = File::open(&self.path).ok();
            let _ = self.file.as_mut().map(|file| file.read_to_end(&mut bytes));
        }
        let mut time = String::new();
        let stamped = |line: &str| {
            if line.starts_with("20") {
                time = line.split(' ').next().unwrap_or_default().to_owned();
            }
            (time.clone(), line.to_owned())
        };
        String::from_utf8_lossy(&bytes).lines().map(stamped).collect()
    }
}
