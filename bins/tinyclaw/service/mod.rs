//! `service`: starting at boot, as a systemd user unit or a launchd agent.

mod manager;

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use shared::base::{claude_settings, credentials, durable, paths};
use shared::config::home::{self, Home};
use shared::config::settings::{self, Settings};

use self::manager::{Manager, Verb};
use crate::services;
use crate::terminal::{output, say};

/// None of these is a secret.
const PASSED_ON: [&str; 6] = ["PATH", "LANG", "LC_ALL", "TZ", "CLAUDE_CONFIG_DIR", "CODEX_HOME"];

#[derive(clap::Subcommand)]
pub enum Action {
    /// Run TinyClaw under systemd or launchd, now and at every boot
    Install,
    /// Stop the service, and no longer start it at boot
    Uninstall,
    /// Show the service's state. Exits 0 if it is running, 1 if it is only installed, 3 if it is not installed
    Status,
}

/// A second home has a service of its own.
fn name(home: &Home) -> String {
    let digest = Sha256::digest(home.root().as_os_str().as_encoded_bytes());
    let is_usual = home.root() == paths::resolve(&paths::expand(Path::new(home::USUAL)));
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
            say!("No service is installed. To start TinyClaw at boot, run `tinyclaw service install`.");
            return Ok(3.into());
        }
        Action::Status => {
            let is_active = is_active(home);
            say!(
                "{} is installed, and {}.",
                Manager::HERE.file(&name(home)).display(),
                if is_active { "active" } else { "not active; install it again" }
            );
            uptime_advice().iter().for_each(|advice| eprintln!("{advice}"));
            return Ok(u8::from(!is_active).into());
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn install(home: &Home) -> Result<()> {
    services::furnish(home)?;
    let settings = settings::check(home)?.settings;
    let mut environment: Vec<_> = variables().filter(|(name, value)| is_passed_on(name, value)).collect();
    environment.push((home::VARIABLE.into(), home.root().display().to_string()));
    let (file, program) = (Manager::HERE.file(&name(home)), paths::program("tinyclaw")?);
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
    say!("TinyClaw now starts by itself, through {}.", file.display());
    left_behind(&settings).iter().for_each(|advice| eprintln!("{advice}"));
    uptime_advice().iter().for_each(|advice| eprintln!("{advice}"));
    Ok(())
}

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

/// Anybody may read the unit, so it holds no secret.
fn is_passed_on(name: &str, value: &str) -> bool {
    let has_password = url::Url::parse(value).is_ok_and(|url| url.password().is_some());
    PASSED_ON.contains(&name) || (credentials::is_cloud_setting(name) && !has_password)
}

/// What to do about each variable that matters to TinyClaw, and that the service does not get.
fn left_behind(settings: &Settings) -> Vec<String> {
    let claudes_own = claude_settings::read();
    let advice = |(name, value): (String, String)| {
        let profile = settings.profiles.iter().find(|(_, profile)| profile.api_key_env.as_ref() == Some(&name));
        let is_claudes =
            credentials::is_key(&name) || credentials::is_cloud_setting(&name) || name == "ANTHROPIC_BASE_URL";
        let cure = match (profile, name.strip_prefix("TINYCLAW_")) {
            _ if is_passed_on(&name, &value) => return None,
            (Some((profile, _)), _) => {
                format!("run `tinyclaw config set profiles.{profile}.api_key -` and type its value")
            }
            (_, Some("HOME" | "INVOKED_AS")) => return None,
            (_, Some(key)) => format!("run `tinyclaw config set {} VALUE`", key.to_lowercase().replace("__", ".")),
            _ if name == "GROQ_API_KEY" => "run `tinyclaw config set voice.api_key -` and type its value".into(),
            _ if claudes_own["env"].get(&name).is_some() => return None,
            _ if is_claudes || name.eq_ignore_ascii_case("https_proxy") => format!(
                r#"add it to {}, as in {{"env": {{"{name}": "its value"}}}}{}"#,
                claude_settings::path().display(),
                if is_claudes { "" } else { ", and set your channel's `proxy` with `tinyclaw config set`" }
            ),
            _ => return None,
        };
        Some(format!("The service does not get {name} from this shell. To keep it, {cure}."))
    };
    variables().filter_map(advice).collect()
}

pub fn uninstall(home: &Home) -> Result<()> {
    let _ = tell(home, Verb::Disable);
    durable::remove(&Manager::HERE.file(&name(home)))?;
    let _ = tell(home, Verb::Reload);
    say!("Removed the service. To run TinyClaw without it, use `tinyclaw start`.");
    Ok(())
}

/// When the service will not be running, though the owner may expect it to.
fn uptime_advice() -> Option<&'static str> {
    let user = rustix::process::getuid().as_raw().to_string();
    let lingers = || {
        output(Command::new("loginctl").args(["show-user", &user, "--property=Linger"]))
            .is_ok_and(|it| it.contains("yes"))
    };
    match Manager::HERE {
        Manager::Systemd if lingers() => None,
        Manager::Systemd => Some(
            "systemd runs your services only while you are logged in. To have them run from boot, run:  loginctl \
             enable-linger",
        ),
        Manager::Launchd => Some(
            "On macOS, TinyClaw starts when you log in, not at boot, and it stops while the Mac sleeps. To keep it \
             answering, turn on automatic login and turn off sleep in System Settings.",
        ),
    }
}
