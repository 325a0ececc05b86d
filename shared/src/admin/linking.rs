//! Linking a device to the owner's account. A front end asks for it, the client shows each step, and the front end draws it.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::durable;
use crate::base::watch::Watch;
use crate::config::channels::ChannelDescriptor;
use crate::config::home::Home;
use crate::config::{settings, state};
use crate::service::owner;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Tells this attempt's steps from those of an earlier one.
    pub id: String,
    /// Link by a code typed into this phone, instead of a QR code.
    pub phone: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    Scan { qr: String },
    Type { code: String },
    Linked { account: String },
    Failed { problem: String },
}

#[derive(Serialize, Deserialize)]
struct Shown {
    request: String,
    #[serde(flatten)]
    step: Step,
}

/// The files through which one channel is linked.
#[derive(Clone, Copy)]
pub struct Linking<'a> {
    pub home: &'a Home,
    pub channel: &'a ChannelDescriptor,
}

impl Linking<'_> {
    fn path(self, what: &str) -> PathBuf {
        self.home.state(&format!("{}.{what}.json", self.channel.name))
    }

    /// Asks for a link, and turns the channel on.
    pub fn request(self, phone: Option<String>) -> Result<Request> {
        let request = Request { id: uuid::Uuid::new_v4().to_string(), phone };
        state::snapshot(self.home, &self.path("request"), &request)?;
        settings::edit(self.home, (self.channel.name, "enabled"), |_| true).map(|()| request)
    }

    pub fn is_requested(self) -> bool {
        self.path("request").exists()
    }

    pub fn take_request(self) -> Result<Option<Request>> {
        let request = state::read(&self.path("request"));
        durable::remove(&self.path("request")).map(|()| request)
    }

    /// Wakes for requests and for steps.
    pub fn watch(self) -> Result<Watch> {
        Watch::new(&self.home.state(""), &format!("{}.", self.channel.name))
    }

    pub fn show(self, request: &Request, step: Step) -> Result<()> {
        state::snapshot(self.home, &self.path("step"), &Shown { request: request.id.clone(), step })
    }

    /// What to say after linking, if no chat of the owner's rings.
    pub fn silence_warning(self) -> Option<String> {
        owner::is_silent(self.home, &owner::any_chat(self.home)).then(|| {
            format!(
                "Your chat with yourself never rings or notifies you, so you may miss reminders and requests for \
                 approval. To be notified, add a bot with `tinyclaw setup`, or link a spare number and put your own in \
                 `owner` under [{}] in the settings.",
                self.channel.name
            )
        })
    }

    pub fn step(self, request_id: &str) -> Option<Step> {
        state::read::<Shown>(&self.path("step")).filter(|shown| shown.request == request_id).map(|shown| shown.step)
    }
}
