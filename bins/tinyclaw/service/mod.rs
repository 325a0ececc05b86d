//! `service`: starting at boot, as a systemd user unit or a launchd agent.

mod manager;

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use shared::home::{self, Home};
use shared::{durable, secrets, settings};

use self::manager::{Manager, Verb};
use crate::services;
use crate::terminal::{output, say};

/// None of these is a secret.
const PASSED_ON: [&str; 6] = ["PATH", "LANG", "LC_ALL", "TZ", "CLAUDE_CONFIG_DIR", "CODEX_HOME"];

#[derive(clap::Subcommand)]
pub enum Action {
    /// Run TinyClaw under systemd or launchd, now and at every boot
    Install,
    /// Stop that, and remove the unit
    Uninstall,
    /// Exits 0 if it runs there, 1 if it is only installed, 3 if not
    Status,
}

/// A second home has a service of its own.
fn name(home: &Home) -> String {
    let digest = Sha256::digest(home.root().as_os_str().as_encoded_bytes());
    let is_usual = home.root() == home::resolve(&home::expand(Path::new(home::USUAL)));
    if is_usual { "tinyclaw".into() } else { format!("tinyclaw-{:02x}{:02x}", digest[0], digest[1]) }
}

fn tell(home: &Home, verb: Verb) -> Result<String> {
    output(&mut Manager::HERE.command(verb, &name(home)))
}

pub fn is_installed(home: &Home) -> bool {
    Manager::HERE.file(&name(home)).exists()
}

pub fn is_active(home: &Home) -> bool {
    is_installed(home) && tell(home, Verb::Check).is_ok()
}

pub async fn run(home: &Home, action: Action) -> Result<ExitCode> {
    match action {
        Action::Install => install(home).await?,
        Action::Uninstall if is_installed(home) => uninstall(home)?,
        Action::Uninstall => say!("No service is installed."),
        Action::Status if !is_installed(home) => {
            say!("No service is installed; `tinyclaw service install` starts TinyClaw at boot.");
            return Ok(3.into());
        }
        Action::Status => {
            let is_active = is_active(home);
            say!(
                "{} is installed, and {}.",
                Manager::HERE.file(&name(home)).display(),
                if is_active { "active" } else { "not active; install it again" }
            );
            lingering_advice().iter().for_each(|advice| eprintln!("{advice}"));
            return Ok(u8::from(!is_active).into());
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn install(home: &Home) -> Result<()> {
    services::furnish(home)?;
    let settings = settings::check(home)?.settings;
    let mut environment: Vec<_> =
        PASSED_ON.iter().filter_map(|name| Some(((*name).to_owned(), std::env::var(name).ok()?))).collect();
    environment.push((home::VARIABLE.into(), home.root().display().to_string()));
    let (file, program) = (Manager::HERE.file(&name(home)), home::program("tinyclaw")?);
    let (folder, definition) = (
        file.parent().unwrap_or(home.root()),
        Manager::HERE.definition(&name(home), &program.to_string_lossy(), &environment),
    );
    std::fs::create_dir_all(folder)?;
    durable::write(folder, &file, definition.as_bytes())?;
    tell(home, Verb::Reload).with_context(|| {
        format!(
            "wrote {}, but there is no service manager for this user. Log in directly, not through su or sudo, and run \
             this again; or have any supervisor run `tinyclaw start --foreground`",
            file.display()
        )
    })?;
    let _ = tell(home, Verb::Disable);
    services::halt(home).await?;
    tell(home, Verb::Enable)?;
    services::settle(home, &settings).await;
    say!("TinyClaw now starts at boot, by {}.", file.display());
    let own_keys: Vec<_> = settings.profiles.values().filter_map(|profile| profile.api_key_env.clone()).collect();
    let matters = |name: &String| {
        let is_override =
            name.starts_with("TINYCLAW_") && ![home::VARIABLE, "TINYCLAW_INVOKED_AS"].contains(&name.as_str());
        let is_agents = secrets::AGENT_CREDENTIALS.contains(&name.as_str()) || name == "ANTHROPIC_BASE_URL";
        is_override || is_agents || own_keys.contains(name) || name.eq_ignore_ascii_case("https_proxy")
    };
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(matters) {
        eprintln!("The service does not get {name} from this shell. Put its value in config.toml instead.");
    }
    lingering_advice().iter().for_each(|advice| eprintln!("{advice}"));
    Ok(())
}

pub fn uninstall(home: &Home) -> Result<()> {
    let _ = tell(home, Verb::Disable);
    durable::remove(&Manager::HERE.file(&name(home)))?;
    let _ = tell(home, Verb::Reload);
    say!("Removed the service. `tinyclaw start` runs TinyClaw in tmux.");
    Ok(())
}

fn lingering_advice() -> Option<&'static str> {
    let user = rustix::process::getuid().as_raw().to_string();
    let lingers = || {
        output(Command::new("loginctl").args(["show-user", &user, "--property=Linger"]))
            .is_ok_and(|it| it.contains("yes"))
    };
    (Manager::HERE == Manager::Systemd && !lingers()).then_some(
        "systemd runs your services only while you are logged in. To keep them from boot on, run:  loginctl enable-linger",
    )
}
