//! Tests of the real binaries, in real tmux, with the real Claude Code CLI. Only remote services are stand-ins.

#![allow(clippy::unwrap_used)]

mod agents;
mod answers;
mod approvals;
mod chat;
mod checkout;
mod checks;
mod claude;
mod coding;
mod command_provider;
mod commands;
mod console;
mod content;
mod crashes;
mod deletion;
mod desk;
mod faults;
mod from_afar;
mod guests;
mod heartbeat;
mod knowledge;
mod learning;
mod limits;
mod links;
mod models;
mod moves;
mod operations;
mod outages;
mod own_settings;
mod pick_up;
mod projects;
mod providers;
mod queue;
mod reminders;
mod repository;
mod rig;
mod sandbox;
mod schedules;
mod secrets;
mod services;
mod setup;
mod several;
mod slack;
#[cfg(feature = "local-speech")]
mod speech;
mod structure;
mod telegram;
mod tools;
mod unattended;
mod undo;
mod upgrades;
mod versions;
mod voice;
mod webhooks;
mod whatsapp;
