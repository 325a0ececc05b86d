//! What systemd and launchd each need. launchd is untested.

use std::path::{Path, PathBuf};

use shared::base::paths::expand;

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Systemd,
    Launchd,
}

#[derive(Clone, Copy)]
pub enum Verb {
    /// Fails if the manager cannot be reached.
    Reload,
    Enable,
    Disable,
    Check,
}

impl Manager {
    pub const HERE: Self = if shared::base::os::HAS_LAUNCHD { Self::Launchd } else { Self::Systemd };

    pub fn file(self, name: &str) -> PathBuf {
        let config = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        match self {
            Self::Systemd => {
                config.unwrap_or_else(|| expand(Path::new("~/.config"))).join(format!("systemd/user/{name}.service"))
            }
            Self::Launchd => expand(Path::new("~/Library/LaunchAgents")).join(format!("{name}.plist")),
        }
    }

    pub fn definition(self, name: &str, program: &str, environment: &[(String, String)]) -> String {
        let quoted = |text: &str| {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%").replace('\n', r"\n"))
        };
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;");
        let line = |(name, value): &(String, String)| match self {
            Self::Systemd => format!("Environment={}", quoted(&format!("{name}={value}"))),
            Self::Launchd => format!("    <key>{name}</key><string>{}</string>", escaped(value)),
        };
        let (template, program) = match self {
            Self::Systemd => (include_str!("tinyclaw.service"), quoted(program)),
            Self::Launchd => (include_str!("tinyclaw.plist"), escaped(program)),
        };
        let environment = environment.iter().map(line).collect::<Vec<_>>().join("\n");
        template.replace("@NAME@", name).replace("@PROGRAM@", &program).replace("@ENVIRONMENT@", &environment)
    }

    pub fn command(self, verb: Verb, name: &str) -> std::process::Command {
        let domain = format!("gui/{}", rustix::process::getuid().as_raw());
        let (target, file) = (format!("{domain}/{name}"), self.file(name).display().to_string());
        let words: &[&str] = match (self, verb) {
            (Self::Systemd, Verb::Reload) => &["systemctl", "--user", "daemon-reload"],
            (Self::Systemd, Verb::Enable) => &["systemctl", "--user", "enable", "--now", name],
            (Self::Systemd, Verb::Disable) => &["systemctl", "--user", "disable", "--now", name],
            (Self::Systemd, Verb::Check) => &["systemctl", "--user", "is-active", name],
            (Self::Launchd, Verb::Reload) => &["launchctl", "print", &domain],
            (Self::Launchd, Verb::Enable) => &["launchctl", "bootstrap", &domain, &file],
            (Self::Launchd, Verb::Disable) => &["launchctl", "bootout", &target],
            (Self::Launchd, Verb::Check) => &["launchctl", "print", &target],
        };
        let mut command = std::process::Command::new(words[0]);
        command.args(&words[1..]);
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_text_in_either_format() {
        let environment = [("PATH".to_owned(), "/a \"b\"/100%&<".to_owned())];
        let [unit, plist] =
            [Manager::Systemd, Manager::Launchd].map(|it| it.definition("tinyclaw", "/x", &environment));
        assert!(unit.contains(r#"Environment="PATH=/a \"b\"/100%%&<""#), "{unit}");
        assert!(plist.contains(r#"<key>PATH</key><string>/a "b"/100%&amp;&lt;</string>"#), "{plist}");
    }
}
