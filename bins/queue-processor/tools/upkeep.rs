//! The agent's tools for the heartbeat's checklist and for TinyClaw's own health, as the home is closed to it.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use shared::base::paths::resolve;
use shared::base::{clock, durable, text_file};

use super::{Caller, Done, Tool};

fn check_owners(caller: &Caller) -> Result<()> {
    ensure!(!caller.lane.is_confined(), "this is only for the owner's conversations");
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadChecklist {}

impl Tool for ReadChecklist {
    const NAME: &str = "read_checklist";
    const ABOUT: &str =
        "Reads the heartbeat's checklist: what you look at every few minutes. For \"keep an eye on X\".";

    fn run(self, caller: &Caller) -> Result<Done> {
        check_owners(caller)?;
        let text = text_file::read(&caller.store().home.checklist(), text_file::HANDWRITTEN_BYTES)?.unwrap_or_default();
        let interval = caller.store().settings().heartbeat.interval;
        let pace = if interval.is_zero() {
            "The heartbeat is off".into()
        } else {
            format!("It runs every {}", clock::span(interval))
        };
        Ok(format!("{pace}. The checklist:\n\n{text}").into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangeChecklist {
    /// The whole new checklist, in Markdown. Each task must make sense without this conversation
    text: String,
}

impl Tool for ChangeChecklist {
    const NAME: &str = "change_checklist";
    const ABOUT: &str =
        "Proposes a new checklist for the heartbeat. Read it first. The owner sees the change and approves it.";

    fn run(self, caller: &Caller) -> Result<Done> {
        check_owners(caller)?;
        ensure!(self.text.len() as u64 <= text_file::HANDWRITTEN_BYTES, "the checklist may take 256 KiB");
        let (home, file) = (&caller.store().home, resolve(&caller.store().home.checklist()));
        durable::write(file.parent().unwrap_or(home.root()), &file, self.text.as_bytes())?;
        Ok("The checklist is saved.".into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckHealth {}

impl Tool for CheckHealth {
    const NAME: &str = "check_health";
    const ABOUT: &str = "Runs TinyClaw's own checks, as `tinyclaw doctor` does. Each failure comes with its cure.";

    fn run(self, caller: &Caller) -> Result<Done> {
        check_owners(caller)?;
        let program = shared::base::paths::program("tinyclaw")?;
        Ok(Done {
            adds_checks: true,
            ..format!("The command line is {}, outside the sandbox.\n\n", program.display()).into()
        })
    }
}
