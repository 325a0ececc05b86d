//! How each agent is started. All settings go in its environment, so that the user's own files stay as they are.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use agent_client_protocol::v1::schema::{McpServer, McpServerStdio};
use anyhow::{Context, Result};
use serde_json::json;
use shared::base::paths::{self, resolve};
use shared::config::providers::Provider;
use shared::config::sandbox::View;
use shared::service::Service;
use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::process::Command;
use tokio::task::JoinSet;

use super::processor::ProcessorLink;
use super::proxy::ModelProxy;
use super::{codex_view, instructions, mcp_bridge};
use crate::agent::own_tools::SERVER;
use crate::agent::{Launch, Resume, process};

/// The name under which an agent knows the profile's endpoint.
const ENDPOINT: &str = "tinyclaw";
const SHELL: &str = "bash";

/// A tool call may wait for the owner, and agents give up on one after a minute.
const TOOL_SECONDS: u64 = 86_400;

/// Linux takes 128 KiB for one variable, and JSON adds escapes.
const LONGEST_VARIABLE: usize = 60 << 10;

pub struct Recipe {
    pub servers: Vec<McpServer>,
    /// To go before the first prompt.
    pub instructions: Option<String>,
    /// As the agent names it.
    pub model: Option<String>,
    /// The session must be in this one, or the agent would do more unasked than it may.
    pub mode: Option<String>,
    pub proxy: Option<ModelProxy>,
    scratch: TempDir,
    _bridge: JoinSet<()>,
}

impl Recipe {
    pub async fn prepare(launch: &Launch, resume: &Resume, processor: &Rc<ProcessorLink>) -> Result<(Self, Command)> {
        // Not in the home, whose path may be too long for a socket.
        let private = PermissionsExt::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix("tinyclaw").permissions(private).tempdir()?;
        let (socket, program) = (scratch.path().join("tools"), paths::program(Service::Processor.name())?);
        let mut bridge = JoinSet::new();
        bridge.spawn_local(mcp_bridge::listen(
            UnixListener::bind(&socket).context("cannot offer the tools")?,
            processor.clone(),
        ));
        let server =
            McpServerStdio::new(SERVER, &program).args(vec![mcp_bridge::FLAG.into(), socket.display().to_string()]);

        let mut command = process::fenced_command(launch, &launch.folder, &resume.channel, fence(launch, program))?;
        let (servers, instructions) =
            (vec![McpServer::Stdio(server.clone())], Some(instructions::compose(launch, resume)));
        let model = launch.profile.model.clone();
        let proxy = match launch.profile.endpoint().filter(|_| launch.profile.provider != Provider::Acp) {
            Some(_) => Some(ModelProxy::start(&launch.profile, launch.max_turns, &processor.reporter).await?),
            None => None,
        };
        let direct = ["NO_PROXY", "no_proxy"].iter().find_map(|name| std::env::var(name).ok()).unwrap_or_default();
        command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, format!("127.0.0.1,{direct}"))));
        let mut recipe = Self { servers, instructions, model, mode: None, proxy, scratch, _bridge: bridge };
        match launch.profile.provider {
            Provider::Codex => recipe.for_codex(launch, resume, &server, &mut command)?,
            Provider::OpenAi => recipe.for_opencode(launch, &mut command)?,
            _ => {}
        }
        Ok((recipe, command))
    }

    /// Where an approved command is noted for `ticket-shell.sh`.
    pub fn tickets(&self) -> Option<PathBuf> {
        Some(self.scratch.path().to_owned()).filter(|scratch| scratch.join(SHELL).exists())
    }

    /// By default a reviewer model would approve its actions, and its commands could write in the folder unasked.
    fn for_codex(
        &mut self,
        launch: &Launch,
        resume: &Resume,
        server: &McpServerStdio,
        command: &mut Command,
    ) -> Result<()> {
        let profile = &launch.profile;
        self.servers.clear();
        let mut config = json!({
            "shell_environment_policy": { "exclude": ["CODEX_CONFIG", "*API_KEY", "*AUTH_TOKEN"] },
            "web_search": "disabled",
            "mcp_servers": { SERVER: {
                "command": server.command, "args": server.args, "required": true,
                "tool_timeout_sec": TOOL_SECONDS, "default_tools_approval_mode": "approve",
            }},
        });
        // A resumed session keeps the ones that it began with.
        let instructions = self
            .instructions
            .take_if(|instructions| resume.session.is_none() && instructions.len() <= LONGEST_VARIABLE);
        let effort = profile.effort.map(|effort| effort.to_string());
        for (key, value) in [
            ("developer_instructions", instructions),
            ("model", self.model.clone()),
            ("model_reasoning_effort", effort),
        ] {
            value.into_iter().for_each(|value| config[key] = value.into());
        }
        if !launch.trusted {
            let folders =
                launch.folder.ancestors().map(|it| (it.to_string_lossy(), json!({ "trust_level": "untrusted" })));
            config["projects"] = folders.collect();
        }
        if let Some(proxy) = &self.proxy {
            let endpoint = json!({
                "name": ENDPOINT, "base_url": proxy.url, "wire_api": "responses", "request_max_retries": 0, "stream_max_retries": 2,
            });
            (config["model_provider"], config["model_providers"]) = (ENDPOINT.into(), json!({ ENDPOINT: endpoint }));
            command.env("MODEL_PROVIDER", ENDPOINT);
        }
        let mode = match &launch.sandbox {
            Some(view) => codex_view::apply(launch, view, self.scratch.path(), command)?,
            None => "read-only".into(),
        };
        command.env("INITIAL_AGENT_MODE", &mode).env("CODEX_CONFIG", config.to_string());
        self.mode = Some(mode);
        Ok(())
    }

    /// By default it would ask for nothing, load a project's plugins, and serve HTTP without a password.
    fn for_opencode(&mut self, launch: &Launch, command: &mut Command) -> Result<()> {
        let (profile, instructions_file) = (&launch.profile, self.scratch.path().join("instructions.md"));
        std::fs::write(&instructions_file, self.instructions.take().unwrap_or_default())?;
        let shell = self.scratch.path().join(SHELL);
        std::fs::write(&shell, include_str!("ticket-shell.sh"))?;
        std::fs::set_permissions(&shell, PermissionsExt::from_mode(0o700))?;
        let url = self.proxy.as_ref().map(|proxy| &proxy.url);
        let name = profile.model.clone().unwrap_or_default();
        let model = self.model.insert(format!("{ENDPOINT}/{name}"));
        // The last rule that fits counts. A subagent's requests never arrive, and paths are judged on our side.
        let permission = json!({
            "*": "ask", "external_directory": "allow", "todowrite": "allow", format!("{SERVER}_*"): "allow",
            "task": "deny", "skill": "deny", "question": "deny",
        });
        let agent = json!({ "mode": "primary", "permission": permission });
        let options: serde_json::Value = profile.effort.iter().map(|it| ("reasoningEffort", it.to_string())).collect();
        let config = json!({
            "model": model, "enabled_providers": [ENDPOINT], "instructions": [instructions_file], "shell": shell,
            "provider": { ENDPOINT: {
                "npm": "@ai-sdk/openai-compatible",
                "options": { "baseURL": url },
                "models": { name: { "options": options, "modalities": { "input": ["text", "image"], "output": ["text"] } } },
            }},
            "default_agent": "tinyclaw", "agent": { "tinyclaw": agent, "title": { "disable": true } },
            "share": "disabled", "autoupdate": false, "snapshot": false, "formatter": false, "lsp": false,
            "experimental": { "continue_loop_on_deny": true, "mcp_timeout": TOOL_SECONDS * 1000 },
        });
        command.args(profile.command.is_empty().then_some("acp")).env("OPENCODE_CONFIG_CONTENT", config.to_string());
        let off = ["PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS", "MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD"];
        command.envs(off.map(|feature| (format!("OPENCODE_DISABLE_{feature}"), "1"))).env("OPENCODE_PURE", "1");
        command.env("OPENCODE_SERVER_PASSWORD", shared::base::secrets::token());
        Ok(())
    }
}

/// These agents have no rule that hides a file from a command, so the whole agent runs where the home is empty.
fn fence(launch: &Launch, bridge: PathBuf) -> Option<View> {
    let (home, config) = (launch.home.root(), resolve(&launch.home.config()));
    let is_inside = |path: &&Path| path.starts_with(home) && *path != home;
    // OpenCode would add files to its folder of settings, and a line to the settings.
    let opencodes = Some(paths::expand(Path::new("~/.config/opencode")))
        .filter(|it| launch.profile.provider == Provider::OpenAi && it.is_dir());
    launch.sandbox.as_ref().map(|_| View {
        hidden: [home.to_owned()]
            .into_iter()
            .chain((!config.starts_with(home)).then_some(config))
            .chain(opencodes)
            .collect(),
        writable: [launch.lane_folder.as_path()].into_iter().filter(is_inside).map(Path::to_owned).collect(),
        readable: vec![bridge],
    })
}
