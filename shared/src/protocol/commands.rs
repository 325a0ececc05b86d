//! The one table of chat commands. It yields `/help`, Telegram's menu and `docs/commands.md`.

use crate::protocol::message::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Start,
    Help,
    Status,
    Stop,
    Retry,
    Queue,
    Drop,
    Why,
    Btw,
    Bg,
    Jobs,
    Mode,
    Approve,
    Plan,
    Diff,
    Undo,
    Redo,
    New,
    Reset,
    Tasks,
    Resume,
    Rename,
    Delete,
    Export,
    Compact,
    Context,
    Prompt,
    Search,
    Skills,
    Mcp,
    Agents,
    Agent,
    Models,
    Model,
    Projects,
    Project,
    Bind,
    Unbind,
    Sessions,
    Switch,
    Continue,
    Remind,
    Schedules,
    Cron,
    Cost,
    Lift,
    Usage,
    Config,
    Doctor,
    Guests,
    Restart,
    Upgrade,
}

#[derive(Debug, PartialEq)]
pub struct Spec {
    pub command: Command,
    /// The first is its name, and the others work too.
    pub names: &'static [&'static str],
    pub arguments: &'static str,
    /// The least role that may use it.
    pub needs: Role,
    pub about: &'static str,
}

const fn row(
    command: Command,
    names: &'static [&'static str],
    arguments: &'static str,
    needs: Role,
    about: &'static str,
) -> Spec {
    Spec { command, names, arguments, needs, about }
}

pub const TABLE: &[Spec] = {
    use Command::*;
    use Role::{Guest, Owner};
    &[
        row(Help, &["help"], "[COMMAND]", Guest, "List the commands, or explain one"),
        row(Start, &["start"], "", Guest, "Say what the assistant can do"),
        row(Status, &["status"], "", Guest, "Show what the assistant is doing, in which folder and with which model"),
        row(Stop, &["stop"], "[NAME|all]", Guest, "Stop the current work, and keep the conversation"),
        row(Retry, &["retry"], "", Guest, "Retry the messages that have just failed"),
        row(
            Queue,
            &["queue"],
            "[alongside|steer|interrupt]",
            Guest,
            "List the waiting messages, or run the last one now",
        ),
        row(Drop, &["drop"], "[NUMBER|all]", Guest, "Cancel a waiting message, by default the last one"),
        row(Why, &["why"], "", Guest, "Show what happened to your last messages"),
        row(Btw, &["btw"], "TEXT", Owner, "Ask a side question without interrupting the work"),
        row(Bg, &["bg"], "TEXT", Owner, "Run a task in the background, in a copy of this conversation"),
        row(Jobs, &["jobs"], "[stop JOB]", Owner, "List everything that is running, or stop one job"),
        row(
            Mode,
            &["mode"],
            "[queue|steer|interrupt]",
            Owner,
            "Choose what happens to a message that you send while the assistant is busy",
        ),
        row(
            Approve,
            &["approve"],
            "[ask|plan|auto|list|add RULE|clear [NUMBER|TOOL]]",
            Owner,
            "Choose what needs your approval",
        ),
        row(Plan, &["plan"], "TEXT", Owner, "Get a plan for a task, and approve it before anything changes"),
        row(Diff, &["diff"], "[NUMBER]", Owner, "Show the latest changes that the assistant made to files"),
        row(Undo, &["undo"], "[NUMBER]", Owner, "Undo the latest changes that the assistant made to files"),
        row(Redo, &["redo"], "[NUMBER]", Owner, "Bring back the changes that /undo removed"),
        row(New, &["new"], "[NAME]", Guest, "Start a new conversation"),
        row(Reset, &["reset", "clear"], "", Guest, "Start over; the old conversation stays in /tasks"),
        row(Tasks, &["tasks"], "", Guest, "List your conversations, and switch to one"),
        row(Resume, &["resume"], "[NUMBER|NAME]", Guest, "Go back to a conversation"),
        row(Rename, &["rename"], "[#NUMBER] NAME", Guest, "Rename this conversation, or another one"),
        row(Delete, &["delete"], "[NUMBER|NAME]", Guest, "Delete a conversation permanently"),
        row(Export, &["export"], "[NUMBER|NAME]", Guest, "Get a conversation as a Markdown file"),
        row(
            Compact,
            &["compact", "compress"],
            "[FOCUS]",
            Guest,
            "Summarise the conversation so far, to free space in the model's context",
        ),
        row(Context, &["context"], "", Guest, "Show how much of the model's context this conversation fills"),
        row(Prompt, &["prompt"], "[TEXT|clear]", Guest, "Set instructions that apply to every message in this chat"),
        row(Search, &["search"], "WORDS", Guest, "Search your earlier conversations"),
        row(Skills, &["skills"], "[NAME [ARGUMENTS]]", Owner, "Pick a skill to run"),
        row(Mcp, &["mcp"], "[on|off|login NAME]", Owner, "Show the MCP servers, turn one on or off, or sign in"),
        row(Agents, &["agents"], "", Owner, "Pick one of your agents for this chat"),
        row(Agent, &["agent"], "[new|remove] NAME", Owner, "Switch this chat to an agent, or make or remove one"),
        row(Models, &["models"], "", Owner, "Pick a profile or a model for this conversation"),
        row(
            Model,
            &["model"],
            "[PROFILE] [MODEL]",
            Owner,
            "Switch to a profile or a model by name, or back to the default",
        ),
        row(Projects, &["projects"], "", Owner, "List your projects, and switch to one"),
        row(Project, &["project"], "[new] NAME", Owner, "Work in a project, or create one"),
        row(Bind, &["bind"], "PATH", Owner, "Work in one of your project folders, given by its name or path"),
        row(Unbind, &["unbind"], "", Owner, "Leave the project, and go back to the assistant's own folder"),
        row(
            Sessions,
            &["sessions"],
            "[all]",
            Owner,
            "List the Claude Code sessions of this folder, or of all projects",
        ),
        row(Switch, &["switch"], "[SESSION]", Owner, "Continue a Claude Code session here, in a copy"),
        row(Continue, &["continue"], "", Owner, "Continue this folder's newest Claude Code session here, in a copy"),
        row(Remind, &["remind"], "WHEN TEXT", Guest, "Set a reminder"),
        row(Schedules, &["schedules"], "", Owner, "Pick a schedule to pause, run or delete"),
        row(
            Cron,
            &["cron"],
            "EXPR | PROMPT, or list|rm|enable|disable|run [NAME]",
            Owner,
            "Schedule a recurring task with a cron expression, or manage the schedules",
        ),
        row(Cost, &["cost"], "", Guest, "Show what was spent today, this week and this month"),
        row(Lift, &["lift"], "", Owner, "Lift the daily spending caps that were reached, until midnight"),
        row(Usage, &["usage"], "", Owner, "Show how much of the subscription's limits is used"),
        row(Config, &["config"], "[KEY [VALUE]]", Owner, "Show or change a setting"),
        row(Doctor, &["doctor"], "", Owner, "Check the installation, and say how to fix any problem"),
        row(Guests, &["guests"], "[add|remove ID]", Owner, "List, add or remove guests"),
        row(Restart, &["restart"], "", Owner, "Restart TinyClaw once the current work has finished"),
        row(
            Upgrade,
            &["upgrade"],
            "[PATH]",
            Owner,
            "Upgrade TinyClaw, and go back to this version if the new one fails",
        ),
    ]
};

const PHRASES: &[(&str, &str)] =
    &[("switch task", "tasks"), ("切换任务", "tasks"), ("switch model", "models"), ("切换模型", "models")];

impl Spec {
    pub fn name(&self) -> &'static str {
        self.names.first().copied().unwrap_or_default()
    }

    pub fn usage(&self) -> String {
        format!("/{} {}", self.name(), self.arguments).trim_end().to_owned()
    }

    pub fn allows(&self, role: Role) -> bool {
        self.needs == Role::Guest || role == Role::Owner
    }
}

#[derive(Debug, PartialEq)]
pub enum Parsed<'a> {
    Command(&'static Spec, &'a str),
    /// A lone `/word` that is one slip away from this command.
    Typo(&'static Spec),
    /// For the agent. `/etc/hosts is broken` and `!important` are not commands.
    Text,
}

pub fn parse(message: &str) -> Parsed<'_> {
    let message = crate::base::text_file::without_bom(message).trim();
    let named = |word: &str| TABLE.iter().find(|spec| spec.names.iter().any(|name| name.eq_ignore_ascii_case(word)));
    let spoken = message.trim_end_matches(['.', '!', '。', '！']);
    if let Some(spec) =
        PHRASES.iter().find(|(phrase, _)| phrase.eq_ignore_ascii_case(spoken)).and_then(|it| named(it.1))
    {
        return Parsed::Command(spec, "");
    }
    let Some(rest) = message.strip_prefix(['/', '!']) else { return Parsed::Text };
    let (word, arguments) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    if let Some(spec) = named(word) {
        return Parsed::Command(spec, arguments.trim());
    }
    let lone = message.starts_with('/') && arguments.is_empty() && (3..16).contains(&word.len());
    let near = |spec: &&Spec| lone && strsim::damerau_levenshtein(spec.name(), &word.to_lowercase()) == 1;
    TABLE.iter().find(near).map_or(Parsed::Text, Parsed::Typo)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(message: &str) -> Option<(Command, &str)> {
        match parse(message) {
            Parsed::Command(spec, arguments) => Some((spec.command, arguments)),
            Parsed::Typo(_) | Parsed::Text => None,
        }
    }

    #[test]
    fn commands_are_told_from_text() {
        assert_eq!(read(" !Reset\r\n"), Some((Command::Reset, "")));
        assert_eq!(read("/new  tax\nreturn "), Some((Command::New, "tax\nreturn")));
        assert_eq!(read("/clear"), Some((Command::Reset, "")));
        assert_eq!(read("/compress"), Some((Command::Compact, "")));
        assert_eq!(read("Switch task."), Some((Command::Tasks, "")));
        assert_eq!(read("切换任务"), Some((Command::Tasks, "")));
        for text in ["/etc/hosts is broken", "!important", "please /reset", "/", "", "/logout", "switch task now"] {
            assert_eq!(parse(text), Parsed::Text, "{text}");
        }
        assert!(matches!(parse("/stpo"), Parsed::Typo(spec) if spec.command == Command::Stop));
    }
}
