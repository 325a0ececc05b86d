//! `logs`: the end of one log or of all, in the order of time.

use anyhow::Result;
use shared::base::watch::Watch;
use shared::config::home::Home;
use shared::service::logging::tail::{self, Tails};

use crate::terminal::{harmless, say};

#[derive(clap::Args)]
pub struct Logs {
    #[arg(help = format!("Which log to print: {}; by default all of them", tail::names().join(", ")))]
    name: Option<String>,
    /// Keep printing new lines as they are logged
    #[arg(long, short)]
    follow: bool,
    /// How many of the latest lines to print
    #[arg(long, short = 'n', default_value_t = 50)]
    lines: u32,
}

pub async fn print(home: &Home, options: Logs) -> Result<()> {
    let mut tails = Tails::open(home, options.name.as_deref(), options.lines)?;
    let mut show = |limit: usize| -> Result<()> {
        let lines = tails.news();
        for line in &lines[lines.len().saturating_sub(limit)..] {
            say!(
                "{}{}",
                if options.name.is_none() { format!("{:<10}", line.log) } else { String::new() },
                harmless(&line.text)
            );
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
