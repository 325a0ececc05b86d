//! The real OpenCode and Codex, each with the stand-in as its model.

use std::os::unix::fs::symlink;

use serde_json::json;
use stand_ins::Step;

use super::{Rig, tool};

pub const PROFILE_KEY: &str = "sk-dummy-profile-key";

/// All that Codex would fetch by itself.
const CODEX_OFFLINE: &str = "check_for_update_on_startup analytics.enabled feedback.enabled features.plugins \
    features.remote_plugin features.plugin_sharing features.apps features.api_key_model_discovery \
    features.model_catalog_lookup features.daemon_auto_start features.daemon_updates features.in_app_updates \
    features.tool_suggest";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Claude,
    OpenCode,
    Codex,
}

impl Agent {
    pub fn profile(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::OpenCode => "open",
            Self::Codex => "gpt",
        }
    }

    /// A command that needs approval.
    pub fn run(self, command: &str) -> Step {
        match self {
            Self::Claude => Step::tool("Bash", json!({ "command": command, "dangerouslyDisableSandbox": true })),
            Self::OpenCode => Step::tool("bash", json!({ "command": command, "description": "a command" })),
            Self::Codex => Step::tool(
                "exec_command",
                json!({ "cmd": command, "sandbox_permissions": "require_escalated", "justification": "a command" }),
            ),
        }
    }

    pub fn write(self, path: &std::path::Path, line: &str) -> Step {
        match self {
            Self::Claude => Step::tool("Write", json!({ "file_path": path, "content": format!("{line}\n") })),
            Self::OpenCode => Step::tool("write", json!({ "filePath": path, "content": format!("{line}\n") })),
            Self::Codex => {
                let patch = format!("*** Begin Patch\n*** Add File: {}\n+{line}\n*** End Patch", path.display());
                Step::tool("apply_patch", patch.into())
            }
        }
    }

    pub fn own_tool(self, name: &str, input: serde_json::Value) -> Step {
        match self {
            Self::Claude if name == "ExitPlanMode" => Step::tool(name, input),
            Self::Claude => Step::tool(format!("mcp__tinyclaw__{name}"), input),
            Self::OpenCode => Step::tool(format!("tinyclaw_{name}"), input),
            Self::Codex => Step::tool(format!("mcp__tinyclaw/{name}"), input),
        }
    }
}

impl Rig {
    /// With the profiles `open` and `gpt` beside `claude`, and that of `agent` as the default.
    pub fn with_agents(agent: Agent, settings: &str) -> Self {
        let mut rig = Self::claude("");
        for program in ["node_modules/.bin/opencode", "node_modules/.bin/codex-acp", "node22/bin/node"] {
            symlink(tool(program), rig.root.join("bin").join(program.rsplit('/').next().unwrap())).unwrap();
        }
        rig.write(
            ".codex/config.toml",
            &CODEX_OFFLINE.split(' ').map(|key| format!("{key} = false\n")).collect::<String>(),
        );
        let url = rig.model.url();
        rig.env.insert("npm_config_registry".into(), url.clone());
        rig.env.insert("TMPDIR".into(), rig.write("tmp/.keep", "").with_file_name("").display().to_string());
        for (name, provider, model) in [("open", "openai", "small"), ("gpt", "codex", "gpt-5.5")] {
            let keys = [("provider", provider), ("model", model), ("base_url", &url), ("api_key", PROFILE_KEY)];
            rig.set(&keys.map(|(key, value)| format!("profiles.{name}.{key} = '{value}'")).join("\n"));
        }
        rig.set(&format!("profile = '{}'", agent.profile()));
        rig.set(settings);
        rig
    }
}
