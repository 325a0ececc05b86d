//! A Markdown image that names a file on this computer is sent as that picture.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pulldown_cmark::{Event, Parser, Tag};
use shared::base::text;
use shared::protocol::message::Outgoing;

use super::{Dispatcher, refusal};
use crate::agent::{Action, Gate, own_tools};
use crate::approvals::Scope;
use crate::approvals::rules::{Right, Rule};
use crate::worker_id::WorkerId;

const MOST_PICTURES: usize = 10;

impl Dispatcher {
    /// Attaches what `send_file` could send unasked. The turn is over, so for anything else the reader is told how to get it.
    pub(super) fn with_pictures(&self, worker: &WorkerId, mut reply: Outgoing) -> Result<Outgoing> {
        let Some(agent) = self.lanes.agent(worker).filter(|_| !reply.quiet && reply.message.contains("![")) else {
            return Ok(reply);
        };
        let (scope, written) = (Scope::of(agent.launch()), std::mem::take(&mut reply.message));
        let (mut done, mut sent) = (0, Vec::new());
        for (range, file) in local_images(&written, &scope.folder).into_iter().take(MOST_PICTURES) {
            let action = Action::Send(file.clone());
            let rule = Rule::exact(Right::Send, file.to_string_lossy().into_owned(), &scope.folder);
            let is_allowed = scope.gate(&action, false) == Gate::Pass
                && (scope.is_free(&action, true, self.view().approvals_now(worker)?)
                    || rule.is_covered_by(&self.store.history.notes()?, true));
            let obstacle = match is_allowed {
                _ if sent.contains(&file) => None,
                true => {
                    self.store.attach_file(&file).map(|copy| reply.files.push(copy)).err().map(refusal).transpose()?
                }
                false => Some("it is outside the working folder. Ask me to send it".to_owned()),
            };
            let image = &written[range.clone()];
            reply.message += &written[done..range.start];
            match obstacle {
                Some(obstacle) => reply.message += &format!("{image} (not sent: {})", text::literal(&obstacle)),
                // A script gets the reply as it was written.
                None if reply.to.abilities.fleeting => reply.message += image,
                None => reply.message += image[2..].rsplit_once("](").map_or(image, |(description, _)| description),
            }
            sent.extend(is_allowed.then_some(file));
            done = range.end;
        }
        reply.message += &written[done..];
        Ok(reply)
    }
}

/// Each with the real path of its file.
fn local_images(markdown: &str, folder: &Path) -> Vec<(Range<usize>, PathBuf)> {
    let mut images = Vec::<(Range<usize>, PathBuf)>::new();
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        let Event::Start(Tag::Image { dest_url, .. }) = event else { continue };
        let as_address = url::Url::from_directory_path(folder).ok().and_then(|base| base.join(&dest_url).ok());
        let Some(decoded) = as_address.filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok())
        else {
            continue;
        };
        let literal = Some(own_tools::file_to_send(&dest_url, folder)).filter(|file| file.exists());
        if images.last().is_none_or(|(last, _)| last.end <= range.start) {
            images.push((range, literal.unwrap_or_else(|| shared::base::paths::resolve(&decoded))));
        }
    }
    images
}
