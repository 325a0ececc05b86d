//! A reminder or a scheduled run for a channel that nothing serves would lie in `outgoing/` with nobody the wiser.

use std::collections::HashSet;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use shared::base::{clock, text};
use shared::config::home::Home;
use shared::config::settings::Settings;
use shared::protocol::message::{Kind, Outgoing};
use shared::service::Service;
use shared::store::queue::{self, Folder};

use crate::tell;

/// A script may look for its files only once a minute.
const PATIENCE: Duration = Duration::from_secs(90);

/// The files that have been judged, so that each is read once.
#[derive(Default)]
pub struct Untaken(HashSet<OsString>);

impl Untaken {
    /// Tells the owner at most once a day of each channel.
    pub fn check(&mut self, home: &Home, settings: &Settings) -> Result<()> {
        let queue = home.queue();
        let names: HashSet<_> = queue.names(Folder::Outgoing)?.into_iter().collect();
        self.0.retain(|name| names.contains(name));
        for name in names {
            let path = queue.path(Folder::Outgoing, &name);
            let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|at| at.elapsed().ok());
            if age < Some(PATIENCE) || !self.0.insert(name) {
                continue;
            }
            let Some(run) = queue::read(&path).ok().filter(|run| is_stranded(run, settings)) else { continue };
            let (words, channel) = (text::code(&text::excerpt(&run.message, 200)), &run.to.channel);
            let news = format!(
                "⚠️ I could not deliver {words}: the channel {} has not collected it in {}. Start that channel, or \
                 correct `to` in the schedule.",
                text::code(channel),
                clock::span(PATIENCE)
            );
            tell(home, None, &format!("untaken:{channel}:{}", settings.now().date()), news, None)?;
        }
        Ok(())
    }
}

/// A channel of ours that is set up has alerts of its own.
fn is_stranded(run: &Outgoing, settings: &Settings) -> bool {
    let is_ours = Service::of_channel(&run.to.channel).is_some_and(|service| service.is_wanted(settings));
    run.kind == Kind::Reply && run.original_message.is_empty() && !run.quiet && !run.to.abilities.fleeting && !is_ours
}
