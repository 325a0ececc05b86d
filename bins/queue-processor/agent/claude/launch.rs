//! Claude Code's command line, and the settings that fence it in.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use shared::base::claude_settings;
use shared::base::credentials::{self, CLAUDE_KEYS, CLOUD_SWITCHES};
use shared::base::paths::{self, resolve};
use shared::config::sandbox::View;
use shared::config::settings::Profile;
use shared::config::{channels, home};
use tokio::process::Command;

use crate::agent::sandbox::{Setup, temporary};
use crate::agent::{Launch, Resume, environment, process, protected, reaper};

/// Names that a setup lacks are passed over. Left out: the cron tools and `ScheduleWakeup`, whose jobs die with the process;
/// the worktree tools, which move the folder; `ListAgents`, which shows other sessions; and `ReportFindings`, whose
/// findings no chat would show.
const OWNERS_TOOLS: &str = "AskUserQuestion,Bash,Edit,EnterPlanMode,ExitPlanMode,Glob,Grep,LSP,ListMcpResourcesTool,\
                            Monitor,NotebookEdit,Read,ReadMcpResourceDirTool,ReadMcpResourceTool,SendMessage,Skill,Task,\
                            TaskCreate,TaskGet,TaskList,TaskOutput,TaskStop,TaskUpdate,TodoWrite,ToolSearch,WebFetch,\
                            WebSearch,Workflow,Write";
const GUESTS_TOOLS: &str = "AskUserQuestion,Bash,Edit,Glob,Grep,Read,WebFetch,WebSearch,Write";

#[derive(Clone, Copy, PartialEq)]
pub enum SandboxStart {
    AtOnce,
    /// See `late_sandbox`.
    Late,
}

/// Also gives the sandbox's settings, if those are still to be switched on.
pub fn command(launch: &Launch, resume: &Resume, start: SandboxStart) -> Result<(Command, Option<Value>)> {
    let mut command = process::command(launch, &launch.folder, &resume.channel)?;
    command.args(["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]);
    command.args(["--include-partial-messages", "--permission-prompt-tool", "stdio", "--permission-mode", "manual"]);
    // Otherwise the instructions of a session's first turn stay for good.
    command.args(["--system-prompt-snapshot", "off"]);
    command.env("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", "1").env("CLAUDE_CODE_DISABLE_CRON", "1");
    command.args(resume.session.iter().map(|session| format!("--resume={session}")));
    command.args((resume.fork && resume.session.is_some()).then_some("--fork-session"));
    choose_model(&launch.profile, &mut command);
    command.args(launch.max_turns.map(|turns| format!("--max-turns={turns}")));

    let mut settings = json!({ "permissions": permissions(launch), "sandbox": { "enabled": false } });
    // Otherwise a model decides in the owner's place while the agent plans, and any file can be read unasked.
    settings["useAutoModeDuringPlan"] = false.into();
    let mut late_sandbox = None;
    if let Some(view) = &launch.sandbox {
        settings["sandbox"] = sandbox_settings(launch, view, resume, &hidden_variables(launch, &command));
        if start == SandboxStart::Late {
            late_sandbox = Some(settings["sandbox"].clone());
            settings["sandbox"]["enabled"] = false.into();
        }
    }
    match &resume.support {
        Some(Setup::Owner(files)) => {
            command.env("CLAUDE_ENV_FILE", files.prelude()).env(reaper::TEMPORARY_FOLDER, &files.folder);
        }
        Some(Setup::Guest { temporary }) => {
            command.env("CLAUDE_CODE_TMPDIR", temporary).env(reaper::TEMPORARY_FOLDER, temporary);
        }
        None => {}
    }
    if launch.lane.is_confined() {
        add_owners_login(&mut settings, launch);
    } else {
        // It also reaches the user's other sessions, which have no sandbox of ours.
        settings["permissions"]["ask"] = json!(["SendMessage"]);
        // By itself, Claude Code keeps a memory for each folder.
        settings["autoMemoryDirectory"] = launch.lane_folder.join("memory").to_string_lossy().into();
    }
    command.arg("--settings").arg(settings_argument(launch, &settings)?);
    command.args(resume.mirror.iter().flat_map(|mirror| ["--add-dir".as_ref(), mirror.as_os_str()]));
    if launch.lane.is_confined() {
        command.args(["--setting-sources", "", "--strict-mcp-config", "--tools", GUESTS_TOOLS]);
        command.env("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1").env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
        command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1").env("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1");
    } else {
        command.args(["--tools", OWNERS_TOOLS]);
        if !launch.trusted {
            command.args(["--setting-sources", "user", "--strict-mcp-config"]);
        }
    }
    Ok((command, late_sandbox))
}

pub fn choose_model(profile: &Profile, command: &mut Command) {
    command.args(profile.model.iter().map(|model| format!("--model={model}")));
    command.args(profile.effort.map(|effort| format!("--effort={effort}")));
    command.envs(profile.thinking_budget.map(|budget| ("MAX_THINKING_TOKENS", budget.to_string())));
    command.envs(profile.max_tokens.map(|most| ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", most.to_string())));
    let url = profile.endpoint();
    // Without a key of its own, the CLI would show another vendor the owner's login.
    let Some(key) = profile.key().or(url.as_ref().map(|_| "none".into())) else { return };
    // A cloud's switch would send the messages there, whatever the profile says.
    CLAUDE_KEYS.iter().chain(&CLOUD_SWITCHES).for_each(|name| _ = command.env_remove(name));
    // Or the user's own settings could send this key elsewhere.
    command.env(credentials::variable_for(&key), &key).env("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1");
    if let Some(url) = url {
        command.env_remove("ANTHROPIC_CUSTOM_HEADERS");
        // Vendors differ in the header that they read, and have none of the models that the CLI uses for its chores.
        command.env("ANTHROPIC_BASE_URL", url).env("ANTHROPIC_AUTH_TOKEN", key);
        for (size, model) in ["HAIKU", "SONNET", "OPUS"].iter().zip(profile.model.iter().cycle()) {
            command.env(format!("ANTHROPIC_DEFAULT_{size}_MODEL"), model);
        }
    }
}

/// A guest's agent loads none of the owner's settings, and must still reach the model in the same way.
fn add_owners_login(settings: &mut Value, launch: &Launch) {
    if launch.profile.key().is_some() || launch.profile.endpoint().is_some() {
        return;
    }
    let owners = claude_settings::read();
    for helper in environment::HELPERS {
        // It runs outside the sandbox, so it must not find the guest's files in its working directory.
        if let Some(command) = owners[helper].as_str() {
            settings[helper] = format!("cd \"$HOME\" || exit; {command}").into();
        }
    }
    for key in ["forceLoginMethod", "forceLoginOrgUUID", "forceLoginGatewayUrl", "modelOverrides"] {
        if let Some(value) = owners.get(key) {
            settings[key] = value.clone();
        }
    }
}

/// A helper's command may hold a key, which no argument list may.
fn settings_argument(launch: &Launch, settings: &Value) -> Result<OsString> {
    if environment::HELPERS.iter().all(|helper| settings.get(helper).is_none()) {
        return Ok(settings.to_string().into());
    }
    let path = launch.home.state(&format!("{}.claude.json", paths::file_name(launch.lane.as_str())));
    launch.home.write(&path, settings.to_string().as_bytes()).map(|()| path.into())
}

/// The variables that Claude Code has, and that its sandboxed commands must not.
fn hidden_variables(launch: &Launch, command: &Command) -> BTreeSet<String> {
    let given = command.as_std().get_envs().map(|(name, _)| name.to_string_lossy().into_owned());
    let is_owners =
        |name: &String| !environment::is_for_commands(name) && !name.starts_with("TINYCLAW_") && name != "PWD";
    given
        .filter(|name| launch.lane.is_confined() && is_owners(name))
        .chain(credentials::keys().map(Into::into))
        .collect()
}

pub fn permissions(launch: &Launch) -> Value {
    let patterns = tinyclaws_files(launch).into_iter().map(|path| pattern(&path));
    let rules =
        patterns.flat_map(|it| ["Read", "Edit"].map(|tool| [format!("{tool}({it})"), format!("{tool}({it}/**)")]));
    let deny: Vec<_> = rules.flatten().chain(launch.denied_tools.iter().cloned()).collect();
    let project = &launch.project_permissions;
    let projects_rules = project.rules.iter().map(|rule| anchored(rule, &launch.folder));
    let allow: Vec<_> = launch.allowed_tools.iter().cloned().chain(projects_rules).collect();
    json!({
        "allow": allow,
        "additionalDirectories": lossy(&project.folders),
        "deny": deny,
        "denyInsteadOfPrompting": false,
    })
}

/// In a project's rule, a path that begins with one slash starts at the project.
fn anchored(rule: &str, folder: &Path) -> String {
    match rule.split_once("(/") {
        Some((tool @ ("Edit" | "Read" | "Write"), path)) if !path.starts_with('/') => {
            format!("{tool}({}/{path}", pattern(folder))
        }
        _ => rule.to_owned(),
    }
}

/// Everything in the home but the lane's own folder. A deny rule has no exceptions, so each neighbour is named.
fn tinyclaws_files(launch: &Launch) -> BTreeSet<PathBuf> {
    let (home, own) = (launch.home.root(), &launch.lane_folder);
    let on_the_way = own.ancestors().skip(1).take_while(|folder| folder.starts_with(home)).chain([home]);
    let present = on_the_way.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten()).map(|it| it.path());
    let known = home::ENTRIES.into_iter().chain(channels::private_folders()).map(|name| home.join(name));
    let all = present.chain(known).chain([resolve(&launch.home.config())]);
    all.filter(|path| !own.starts_with(resolve(path))).collect()
}

/// An absolute path in a rule. `?` stands in for the characters that mean something there.
fn pattern(path: &Path) -> String {
    format!("/{}", path.to_string_lossy().replace(['*', '[', ']', '(', ')', '{', '}', '\\'], "?"))
}

fn sandbox_settings(launch: &Launch, sandbox: &View, resume: &Resume, hidden_variables: &BTreeSet<String>) -> Value {
    let own = [launch.folder.clone(), launch.lane_folder.clone()];
    let program = process::find(launch).map(|program| resolve(&program));
    let skills = shared::store::skills::folders(&launch.knowledge.skills);
    let support = match &resume.support {
        Some(Setup::Owner(files)) => Some(&files.folder),
        _ => None,
    };
    // Commands get a copy of these settings, without the credentials.
    let git_config = paths::user_home().join(".gitconfig");
    let listed = sandbox.readable.iter().filter(|path| **path != git_config).chain(&sandbox.writable);
    let readable: Vec<_> = own.iter().chain(&skills).chain(listed).chain(&program).chain(support).collect();
    let read_only = protected::read_only(launch);
    let owners_temporary = temporary::shared_folders().filter(|_| launch.lane.is_confined());
    // Unlike `denyRead`, these hold against an `allowRead` of the user's that names them.
    let closed = tinyclaws_files(launch).into_iter().chain(owners_temporary).filter(|path| path.exists());
    let closed: Value = closed.map(|path| json!({ "path": path.to_string_lossy(), "mode": "deny" })).collect();
    let variables: Value = hidden_variables.iter().map(|name| json!({ "name": name, "mode": "deny" })).collect();
    json!({
        "enabled": true,
        "failIfUnavailable": true,
        "autoAllowBashIfSandboxed": true,
        "allowUnsandboxedCommands": !launch.lane.is_confined(),
        "credentials": { "envVars": variables, "files": closed },
        "filesystem": {
            "denyRead": lossy(&sandbox.hidden),
            "allowRead": lossy(readable),
            "allowWrite": lossy(&sandbox.writable),
            "denyWrite": lossy(read_only.iter().chain(support)),
            "disabled": false,
        },
        // The user's settings are merged into these, and each of the rest would be a way out of the sandbox.
        "limits": "all",
        "allowAppleEvents": false,
        "allowNestedUserNamespaces": false,
        "allowNewRepositories": false,
        "enableWeakerNestedSandbox": false,
        "network": { "allowAllUnixSockets": false, "allowedDomains": launch.sandbox_hosts },
    })
}

fn lossy<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.into_iter().map(|path| path.to_string_lossy().into_owned()).collect()
}
