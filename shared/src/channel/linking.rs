//! Linking WhatsApp. `tinyclaw pair whatsapp` asks for it, the client shows each step, and any front end can draw those.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::durable;
use crate::base::watch::Watch;
use crate::config::home::Home;
use crate::config::state;

pub const WARNING: &str = "This is an unofficial client, and WhatsApp may restrict accounts that use one.";
pub const WHERE_TO_SCAN: &str = "On the phone, open WhatsApp > Settings > Linked devices > Link a device.";

const REQUEST: &str = "whatsapp.request.json";
const STEP: &str = "whatsapp.step.json";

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

impl Request {
    pub fn make(home: &Home, phone: Option<String>) -> Result<Self> {
        let request = Self { id: uuid::Uuid::new_v4().to_string(), phone };
        state::snapshot(home, &home.state(REQUEST), &request).map(|()| request)
    }

    pub fn is_pending(home: &Home) -> bool {
        home.state(REQUEST).exists()
    }

    pub fn take(home: &Home) -> Result<Option<Self>> {
        let request = state::read(&home.state(REQUEST));
        durable::remove(&home.state(REQUEST)).map(|()| request)
    }

    /// Wakes for requests and for steps.
    pub fn watch(home: &Home) -> Result<Watch> {
        Watch::new(&home.state(""), "whatsapp.")
    }

    pub fn show(&self, home: &Home, step: Step) -> Result<()> {
        state::snapshot(home, &home.state(STEP), &Shown { request: self.id.clone(), step })
    }

    pub fn step(&self, home: &Home) -> Option<Step> {
        state::read::<Shown>(&home.state(STEP)).filter(|shown| shown.request == self.id).map(|shown| shown.step)
    }
}
