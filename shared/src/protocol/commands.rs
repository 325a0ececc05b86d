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
        row(Status, &["status"], "", Guest, "Show what runs, where and in which mode"),
        row(Stop, &["stop"], "[NAME|all]", Guest, "End the running turn and keep its context"),
        row(Retry, &["retry"], "", Guest, "Try the messages again that have just failed"),
        row(
            Queue,
            &["queue"],
            "[alongside|steer|interrupt]",
            Guest,
            "List the messages that wait, or hurry the last one",
        ),
        row(Drop, &["drop"], "[NUMBER|all]", Guest, "Drop a waiting message, by default the last"),
        row(Why, &["why"], "", Guest, "Tell what became of the last messages"),
        row(Btw, &["btw"], "TEXT", Owner, "Ask a side question, while the turn goes on"),
        row(Bg, &["bg"], "TEXT", Owner, "Run a task in a copy of the conversation, beside whatever else runs"),
        row(Jobs, &["jobs"], "[stop JOB]", Owner, "List all that runs, and stop any of it"),
        row(Mode, &["mode"], "[queue|steer|interrupt]", Owner, "Choose what a message does while a turn runs"),
        row(
            Approve,
            &["approve"],
            "[ask|plan|auto|list|add RULE|clear [NUMBER|TOOL]]",
            Owner,
            "Choose what needs your approval",
        ),
        row(Plan, &["plan"], "TEXT", Owner, "Have one task planned before anything changes"),
        row(Diff, &["diff"], "[NUMBER]", Owner, "Show what the last turn changed in the files"),
        row(Undo, &["undo"], "[NUMBER]", Owner, "Take back what the last turn changed in the files"),
        row(Redo, &["redo"], "[NUMBER]", Owner, "Make the changes again that /undo took back"),
        row(New, &["new"], "[NAME]", Guest, "Begin a conversation"),
        row(Reset, &["reset", "clear"], "", Guest, "Begin afresh; the old conversation stays in /tasks"),
        row(Tasks, &["tasks"], "", Guest, "Pick a conversation"),
        row(Resume, &["resume"], "[NUMBER|NAME]", Guest, "Go back to a conversation"),
        row(Rename, &["rename"], "[#NUMBER] NAME", Guest, "Name this conversation, or another"),
        row(Delete, &["delete"], "[NUMBER|NAME]", Guest, "Delete a conversation for good"),
        row(Export, &["export"], "[NUMBER|NAME]", Guest, "Get a conversation as a Markdown file"),
        row(Compact, &["compact", "compress"], "[FOCUS]", Guest, "Summarise the context to make room"),
        row(Context, &["context"], "", Guest, "Show how full the context is"),
        row(Prompt, &["prompt"], "[TEXT|clear]", Guest, "Set standing instructions for this chat"),
        row(Search, &["search"], "WORDS", Guest, "Search the history"),
        row(Skills, &["skills"], "[NAME [ARGUMENTS]]", Owner, "Pick a skill to run"),
        row(Mcp, &["mcp"], "[on|off|login NAME]", Owner, "Show the MCP servers, turn one on or off, or sign in"),
        row(Agents, &["agents"], "", Owner, "Pick one of your agents for this chat"),
        row(Agent, &["agent"], "[new|remove] NAME", Owner, "Switch this chat to an agent, or make or remove one"),
        row(Models, &["models"], "", Owner, "Pick a profile or a model for this conversation"),
        row(Model, &["model"], "[PROFILE] [MODEL]", Owner, "Switch to one by name, or back to default"),
        row(Projects, &["projects"], "", Owner, "Pick a project"),
        row(Project, &["project"], "[new] NAME", Owner, "Work in a project, or create one"),
        row(Bind, &["bind"], "PATH", Owner, "Work in a folder under the project roots"),
        row(Unbind, &["unbind"], "", Owner, "Go back to the workspace"),
        row(Sessions, &["sessions"], "[all]", Owner, "Pick a Claude Code session of this folder, or of all"),
        row(Switch, &["switch"], "[SESSION]", Owner, "Take over a copy of a Claude Code session"),
        row(Continue, &["continue"], "", Owner, "Take over a copy of this folder's newest session"),
        row(Remind, &["remind"], "WHEN TEXT", Guest, "Set a reminder"),
        row(Schedules, &["schedules"], "", Owner, "Pick a schedule to pause, run or delete"),
        row(
            Cron,
            &["cron"],
            "EXPR | PROMPT, or list|rm|enable|disable|run [NAME]",
            Owner,
            "Schedule work for the agent",
        ),
        row(Cost, &["cost"], "", Guest, "Show the cost of today, this week and this month"),
        row(Lift, &["lift"], "", Owner, "Lift the caps that were reached, for today"),
        row(Usage, &["usage"], "", Owner, "Show how much of the subscription's limits is used"),
        row(Config, &["config"], "[KEY [VALUE]]", Owner, "Show or change a setting"),
        row(Doctor, &["doctor"], "", Owner, "Check everything that TinyClaw relies on"),
        row(Guests, &["guests"], "[add|remove ID]", Owner, "List, add or remove guests"),
        row(Restart, &["restart"], "", Owner, "Restart TinyClaw once the running turns have ended"),
        row(Upgrade, &["upgrade"], "[PATH]", Owner, "Switch to a new build, and go back if it fails"),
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
