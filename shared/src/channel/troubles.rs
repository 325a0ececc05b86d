//! What is wrong with a channel at present. `tinyclaw status` shows the gravest problem, with its cure.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::config::home::Home;
use crate::service::alerts::Alert;
use crate::service::{Health, Service};

/// The gravest first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Connection,
    /// Another program uses the same bot.
    Rival,
    /// With the chat's id.
    Unwritable(String),
    Unreadable(String),
}

pub struct Troubles {
    home: Home,
    service: Service,
    problems: RefCell<BTreeMap<Trouble, String>>,
    is_halted: Cell<bool>,
}

impl Troubles {
    pub fn new(home: &Home, service: Service) -> Self {
        Self { home: home.clone(), service, problems: RefCell::default(), is_halted: false.into() }
    }

    pub fn raise(&self, trouble: Trouble, problem: &str) {
        self.problems.borrow_mut().insert(trouble, problem.to_owned());
        self.report();
    }

    pub fn clear(&self, trouble: &Trouble) {
        if self.problems.borrow_mut().remove(trouble).is_some() {
            self.report();
        }
    }

    /// Forgets the troubles of chats that are no longer listed.
    pub fn keep_to(&self, chats: &[String]) {
        let troubles: Vec<_> = self.problems.borrow().keys().cloned().collect();
        let is_gone = |it: &&Trouble| matches!(it, Trouble::Unwritable(chat) | Trouble::Unreadable(chat) if !chats.contains(chat));
        troubles.iter().filter(is_gone).for_each(|trouble| self.clear(trouble));
    }

    pub fn report(&self) {
        if !self.is_halted.get() {
            let health = self.problems.borrow().values().next().map_or(Health::Running, |it| Health::degraded(it));
            self.service.report(&self.home, health);
        }
    }

    /// Nothing more is tried until the owner has done something.
    pub fn halt(&self, name: &str, problem: &str) {
        self.is_halted.set(true);
        self.service.report(&self.home, Health::Halted { name: name.into(), problem: problem.into() });
        Alert::Disconnected(self.service).raise(&self.home, problem);
    }
}
