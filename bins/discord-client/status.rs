//! The state that `tinyclaw status` shows. Each problem comes with its cure.

use std::cell::RefCell;
use std::collections::BTreeMap;

use shared::config::home::Home;
use shared::service::Health;
use shared::service::alerts::Alert;

use crate::SERVICE;

pub const BAD_TOKEN: &str = "Discord does not accept the token. Press Reset Token on the Bot page of your application at \
                             https://discord.com/developers/applications, and put the new one into `discord.token`.";
pub const MISSING_INTENT: &str = "Discord refuses the Message Content intent. Switch it on or off on the Bot page of your \
                                  application, and run `tinyclaw restart`.";
pub const RIVAL: &str = "Another program uses this bot, so you may be answered twice. Stop that one or reset the bot's \
                         token, and run `tinyclaw restart`.";
pub const ENDPOINT: &str = "This application has an Interactions Endpoint URL, so buttons and slash commands go to another \
                            program. Clear it under General Information, and run `tinyclaw restart`.";
pub const CHECK_NETWORK: &str = "Check the network, `discord.api_url` and `discord.proxy`.";

/// The gravest first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Connection,
    Rival,
    Unwritable(String),
    Unreadable(String),
}

pub struct Status {
    home: Home,
    troubles: RefCell<BTreeMap<Trouble, String>>,
    is_halted: std::cell::Cell<bool>,
}

impl Status {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), troubles: RefCell::default(), is_halted: false.into() }
    }

    pub fn raise(&self, trouble: Trouble, problem: &str) {
        self.troubles.borrow_mut().insert(trouble, problem.to_owned());
        self.report();
    }

    pub fn clear(&self, trouble: &Trouble) {
        if self.troubles.borrow_mut().remove(trouble).is_some() {
            self.report();
        }
    }

    /// Forgets the troubles of chats that are no longer listed.
    pub fn keep_to(&self, chats: &[String]) {
        let troubles: Vec<_> = self.troubles.borrow().keys().cloned().collect();
        let is_gone = |it: &&Trouble| matches!(it, Trouble::Unwritable(chat) | Trouble::Unreadable(chat) if !chats.contains(chat));
        troubles.iter().filter(is_gone).for_each(|trouble| self.clear(trouble));
    }

    pub fn report(&self) {
        if !self.is_halted.get() {
            let troubles = self.troubles.borrow();
            SERVICE.report(&self.home, troubles.values().next().map_or(Health::Running, |it| Health::degraded(it)));
        }
    }

    /// Nothing more is tried until the owner has done something.
    pub fn halt(&self, name: &str, problem: &str) {
        self.is_halted.set(true);
        SERVICE.report(&self.home, Health::Halted { name: name.into(), problem: problem.into() });
        Alert::Disconnected(SERVICE).raise(&self.home, problem);
    }
}
