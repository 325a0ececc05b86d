//! The agent's tools for schedules. Those of other lanes do not exist for it.

use crate::approvals::rules::Rule;
use crate::limits::schedules::{add, check_pace, of_lane};
use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use shared::store::schedule::{Entry, Schedule, Schedules};
use std::path::Path;

use super::{Caller, Done, Tool};

/// Setting one of a group takes the place of the others.
const RIVALS: [&[&str]; 2] = [&["at", "every", "cron"], &["text", "prompt"]];

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Fields {
    /// A short name
    #[serde(skip_serializing)]
    name: Option<String>,
    /// Once: a delay such as 20m, a local time such as 2027-03-01 09:00, or RFC 3339
    at: Option<String>,
    /// An interval such as 2h
    every: Option<String>,
    /// Five fields, such as 0 9 * * 1-5
    cron: Option<String>,
    /// A plain reminder, sent as it is at no cost. Prefer this
    text: Option<String>,
    /// Work for you to do then, in a fresh conversation, so include all that it needs. If it answers NO_REPLY, nothing is sent
    prompt: Option<String>,
    /// An IANA zone, if not the user's
    tz: Option<String>,
    /// When it ends, in the forms of `at`
    expires: Option<String>,
    /// A shell command to run first; if it prints nothing, the run is skipped. Needs approval
    check: Option<String>,
    /// What its runs need to do unasked, such as WebSearch, WebFetch(domain:example.org) or Bash(git pull *). Needs approval
    allow: Option<Vec<String>>,
    /// Run the prompt in this conversation instead
    #[serde(rename = "continue")]
    continues: Option<bool>,
    paused: Option<bool>,
}

impl Fields {
    /// The owner is shown either a check, or rules with their prompt, and must see all that they allow.
    fn check_rules(&self) -> Result<()> {
        let given = |field: &Option<String>| field.as_ref().is_some_and(|text| !text.is_empty());
        for rule in self.allow.iter().flatten() {
            ensure!(given(&self.prompt), "give `prompt` along with `allow`, for the owner to approve");
            ensure!(!given(&self.check), "give `check` and `allow` in separate calls, first `allow`");
            Rule::parse(rule, Path::new("/"))?;
        }
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Create(Fields);

impl Tool for Create {
    const NAME: &str = "create_schedule";
    const ABOUT: &str = "Sets a reminder or a recurring task that lasts across restarts. Give one of at, every and cron, \
        and one of text and prompt.";

    fn run(self, caller: &Caller) -> Result<Done> {
        let (Self(fields), schedules, lane) = (self, caller.store().schedules(), &caller.for_lane);
        let mut schedule = overlay(&Schedule::default(), &fields)?;
        schedule.deliver_in(&caller.chat);
        schedule.set_lane(lane);
        schedule.project =
            caller.conversation.project.clone().filter(|_| schedule.prompt.is_some() && !schedule.continues);
        // A guest who could choose a name would learn which ones the owner has.
        let name = fields.name.filter(|name| !name.is_empty() && !lane.is_confined());
        Ok(add(&schedules, name.as_deref(), schedule)?.describe(schedules.settings).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Tool for List {
    const NAME: &str = "list_schedules";
    const ABOUT: &str = "Lists the reminders and recurring tasks.";

    fn run(self, caller: &Caller) -> Result<Done> {
        let schedules = caller.store().schedules();
        let lines: Vec<_> =
            of_lane(&schedules, &caller.for_lane).map(|entry| entry.describe(schedules.settings)).collect();
        Ok(if lines.is_empty() { "There are none.".into() } else { lines.join("\n").into() })
    }
}

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("required" = ["name"]))]
pub struct Change(Fields);

impl Tool for Change {
    const NAME: &str = "change_schedule";
    const ABOUT: &str = "Changes the given fields of a schedule. An empty string removes a field.";

    fn run(self, caller: &Caller) -> Result<Done> {
        let (Self(fields), schedules) = (self, caller.store().schedules());
        let Entry { name, schedule, .. } = named(&schedules, caller, fields.name.as_deref().unwrap_or_default())?;
        let mut changed = overlay(&schedule, &fields)?;
        // The owner has granted its rules for the prompt that it had.
        let have_lapsed = fields.allow.is_none()
            && changed.prompt != schedule.prompt
            && !std::mem::take(&mut changed.allow).is_empty();
        changed.check_sandbox.take_if(|_| changed.check != schedule.check);
        ensure!(
            schedule.check.is_none() || fields.check.is_some(),
            "this one has a `check`: give that again, for the owner to approve"
        );
        check_pace(&changed, schedules.settings)?;
        let lapse = if have_lapsed { " Its `allow` rules have lapsed with the old prompt." } else { "" };
        Ok((schedules.change(&name, &schedule, changed)?.describe(schedules.settings) + lapse).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    name: String,
}

impl Tool for Cancel {
    const NAME: &str = "cancel_schedule";
    const ABOUT: &str = "Deletes a schedule.";

    fn run(self, caller: &Caller) -> Result<Done> {
        let schedules = caller.store().schedules();
        schedules.remove(&named(&schedules, caller, &self.name)?.name)?;
        Ok("Cancelled.".into())
    }
}

fn named(schedules: &Schedules, caller: &Caller, name: &str) -> Result<Entry> {
    let entry = schedules.read(name).ok();
    entry
        .filter(|it| it.schedule.lane() == caller.for_lane)
        .context("there is no such schedule; list_schedules has the names")
}

fn overlay(schedule: &Schedule, changes: &Fields) -> Result<Schedule> {
    changes.check_rules()?;
    let (mut fields, changes) = (serde_json::to_value(schedule)?, serde_json::to_value(changes)?);
    let given = || changes.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    for rivals in
        RIVALS.iter().filter(|group| given().any(|(name, value)| group.contains(&name.as_str()) && value != ""))
    {
        rivals.iter().for_each(|rival| fields[rival] = Value::Null);
    }
    given().for_each(|(name, value)| fields[name] = if value == "" { Value::Null } else { value.clone() });
    Ok(serde_json::from_value(fields)?)
}
