//! The vendors' programs: finding them, installing them, and what they say of their logins.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::base::paths::expand;
use crate::config::home::Home;
use crate::config::settings::Profile;

/// Installers that need no root put programs here, and PATH often lacks it until the next login.
pub const USER_PREFIX: &str = "~/.local";

pub fn find(home: &Home, program: &str) -> Option<PathBuf> {
    let on_path = which::which_in(expand(Path::new(program)), std::env::var_os("PATH"), home.root());
    on_path.or_else(|_| which::which_in(program, Some(expand(Path::new(USER_PREFIX)).join("bin")), home.root())).ok()
}

/// The npm package of a program that TinyClaw can install.
pub fn package(program: &str) -> Option<&'static str> {
    match program {
        "claude" => Some("@anthropic-ai/claude-code"),
        "codex-acp" => Some("@agentclientprotocol/codex-acp"),
        "opencode" => Some("opencode-ai"),
        _ => None,
    }
}

/// Why the profile's agent cannot start here, with the cure.
pub fn obstacle(home: &Home, profile: &Profile) -> Option<String> {
    let (program, name) = (profile.program(), &profile.name);
    if find(home, program).is_none() {
        let cure = match package(program) {
            Some(_) => format!("Run `tinyclaw model install {name}` on the computer, which offers to install it."),
            None => "Install it, or correct it with `/config profiles.NAME.command PROGRAM`.".into(),
        };
        return Some(format!("I cannot find the program {}. {cure}", crate::base::text::code(program)));
    }
    if let (Some(variable), None) = (&profile.api_key_env, profile.key()) {
        return Some(format!(
            "The profile `{name}` takes its key from `{variable}`, which is not set. Set it and run `tinyclaw restart`, \
             or put the key in `api_key`."
        ));
    }
    node_obstacle(profile)
}

pub fn node_obstacle(profile: &Profile) -> Option<String> {
    let oldest = profile.descriptor().oldest_node.filter(|_| profile.command.is_empty())?;
    let said = Command::new("node").arg("--version").stdin(Stdio::null()).output().ok();
    let major = said.and_then(|it| String::from_utf8(it.stdout).ok()?.get(1..)?.split('.').next()?.parse::<u32>().ok());
    let found = major.map_or("none is on the PATH".into(), |major| format!("this is Node {major}"));
    major.is_none_or(|major| major < oldest).then(|| {
        format!(
            "This agent needs Node {oldest} or newer, and {found}. Install it from https://nodejs.org, and run \
             `tinyclaw restart`."
        )
    })
}
