//! `/start` and `/help`.

use anyhow::{Result, bail};
use shared::base::text;
use shared::protocol::commands::{self, Command, Parsed, Spec, TABLE};
use shared::protocol::message::Role;

use super::{Call, Response};

const FIRST: &[Command] = {
    use Command::*;
    &[Stop, Status, New, Tasks, Projects, Diff, Undo, Remind, Search, Cost]
};

const GROUPS: &[(&str, &[Command])] = {
    use Command::*;
    &[
        ("While I work", &[Btw, Bg, Jobs, Queue, Drop, Mode, Retry, Why]),
        ("Conversations", &[Reset, Resume, Rename, Delete, Export, Compact, Context, Prompt]),
        ("Coding", &[Project, Bind, Unbind, Plan, Approve, Redo, Sessions, Switch, Continue]),
        ("Agents and models", &[Agents, Agent, Models, Model, Skills, Mcp]),
        ("Scheduled work", &[Schedules, Cron]),
        ("Settings and maintenance", &[Config, Guests, Usage, Lift, Doctor, Restart, Upgrade]),
    ]
};

const FOOTER: &str = "The line under an answer counts tokens, which are pieces of words: ↑ sent to the model, ⚡ \
    read from its cache, and ↓ written by it. Then come the cost and the time taken.";

fn role(call: &Call) -> Role {
    if call.is_private() { call.message.role } else { Role::Guest }
}

pub fn welcome(call: &Call) -> Result<Response> {
    let offer = match role(call) {
        Role::Owner => {
            "I work on your computer: I can answer questions, change code, and remind you of things. I ask before anything risky."
        }
        Role::Guest => "I can answer questions, work on files that you send, and remind you of things.",
    };
    Ok(format!("Hello! {offer}\n\nJust write, or send a photo, a file or a voice note. /stop stops me, and /help lists the commands.").into())
}

pub fn help(call: &Call) -> Result<Response> {
    if call.arguments.is_empty() {
        return Ok(overview(role(call)).into());
    }
    match commands::parse(&format!("/{}", call.arguments.trim_start_matches(['/', '!']))) {
        Parsed::Command(spec, _) | Parsed::Typo(spec) => Ok(explain(spec).into()),
        Parsed::Text => {
            bail!("There is no command {}. /help lists them.", text::code(&text::excerpt(call.arguments, 40)))
        }
    }
}

fn overview(role: Role) -> String {
    let allowed = |commands: &'static [Command]| {
        commands
            .iter()
            .filter_map(move |command| TABLE.iter().find(|spec| spec.command == *command && spec.allows(role)))
    };
    let first: String = allowed(FIRST).map(|spec| format!("\n- /{}: {}", spec.name(), spec.about)).collect();
    let group = |(title, commands): &(&str, &'static [Command])| {
        let names: Vec<_> = allowed(commands).map(|spec| format!("/{}", spec.name())).collect();
        (!names.is_empty()).then(|| format!("\n- **{title}:** {}", names.join(", ")))
    };
    let groups: String = GROUPS.iter().filter_map(group).collect();
    format!(
        "Write anything, and I answer. Commands begin with / or !\n{first}\n\nHere are the other commands. `/help \
         NAME` explains any of them.\n{groups}\n\n{FOOTER}"
    )
}

fn explain(spec: &Spec) -> String {
    let mut lines = vec![text::code(&spec.usage()), format!("{}.", spec.about)];
    lines.extend(
        example(spec.command).map(|it| format!("For example: {}", text::code(&format!("/{} {it}", spec.name())))),
    );
    lines.extend(spec.names.iter().skip(1).map(|name| format!("/{name} does the same.")));
    lines.extend((spec.needs == Role::Owner).then(|| "Only the owner can use it, in a private chat.".to_owned()));
    lines.join("\n")
}

/// Arguments, for each command that takes any.
fn example(command: Command) -> Option<&'static str> {
    use Command::*;
    Some(match command {
        Help => "remind",
        Stop | Sessions => "all",
        Queue => "alongside",
        Drop => "2",
        Btw => "which file was that in?",
        Bg => "update the dependencies",
        Jobs => "stop 2",
        Mode => "steer",
        Approve => "add git push *",
        Plan => "move the settings into one file",
        Diff | Undo | Redo | Resume | Delete | Export => "12",
        New | Rename => "tax return",
        Compact => "keep the open questions",
        Prompt => "Answer in German.",
        Search => "invoice march",
        Skills => "review",
        Mcp => "off github",
        Agent => "new work",
        Model => "opus",
        Project => "new shop",
        Bind => "~/code/shop",
        Switch => "3f2a",
        Remind => "tomorrow 9am call the bank",
        Cron => "0 7 * * 1-5 | Give me the weather",
        Config => "agent.keep_warm 10m",
        Guests => "add 123456789",
        Upgrade => "~/tinyclaw-new",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_listed_once_and_has_an_example_of_its_arguments() {
        let listed = || {
            FIRST
                .iter()
                .chain(GROUPS.iter().flat_map(|(_, commands)| *commands))
                .chain(&[Command::Help, Command::Start])
        };
        for spec in TABLE {
            assert_eq!(listed().filter(|it| **it == spec.command).count(), 1, "{}", spec.name());
            assert_eq!(example(spec.command).is_some(), !spec.arguments.is_empty(), "{}", spec.name());
        }
    }
}
