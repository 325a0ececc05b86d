//! Everything that differs between Linux and macOS. The macOS half is untested.

pub use platform::*;
use rustix::process::Pid;

pub const HAS_LAUNCHD: bool = cfg!(target_os = "macos");

/// Claude Code's sandbox then gives each command its own network, and mounts placeholders over protected names.
pub const SANDBOX_HAS_NAMESPACES: bool = cfg!(target_os = "linux");

/// Every live process below this one.
pub fn descendants() -> Vec<Pid> {
    descendants_of(rustix::process::getpid())
}

pub fn descendants_of(ancestor: Pid) -> Vec<Pid> {
    let family = platform::children_and_parents();
    let mut found = vec![ancestor.as_raw_pid()];
    let mut next = 0;
    while let Some(&ancestor) = found.get(next) {
        found.extend(family.iter().filter(|(_, parent)| *parent == ancestor).map(|(child, _)| child));
        next += 1;
    }
    found.into_iter().skip(1).filter_map(Pid::from_raw).collect()
}

#[cfg(target_os = "linux")]
mod platform {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use notify::EventKindMask;
    use rustix::process::{self, Signal};

    /// Asking for closes instead of writes keeps the database's writes from waking those who watch its folder.
    pub const FILE_WRITTEN: EventKindMask = EventKindMask::ACCESS_CLOSE;

    /// The program that shows a link in the desktop's browser.
    pub fn opener() -> Option<&'static str> {
        ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some()).then_some("xdg-open")
    }

    /// Programs, each with its package.
    pub const SANDBOX_NEEDS: &[(&str, &str)] = &[("bwrap", "bubblewrap"), ("socat", "socat")];

    const ALLOW_NAMESPACES: &str = "let bwrap create user namespaces. On Ubuntu 24.04 and later, AppArmor forbids that \
        until you run `echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo tee \
        /etc/apparmor.d/bwrap && sudo systemctl reload apparmor`";

    /// Makes orphans below this process its children, so that none can slip away.
    pub fn adopt_orphans() {
        let _ = process::set_child_subreaper(Some(process::getpid()));
    }

    /// Has the kernel send SIGTERM to the child when the calling thread ends.
    #[allow(unsafe_code)]
    pub fn end_with_parent(command: &mut Command) {
        // SAFETY: the closure makes one system call and allocates nothing, as is required between fork and exec.
        unsafe { command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?)) };
    }

    /// Why Claude Code's sandbox cannot run here, with the cure.
    pub fn sandbox_obstacle() -> Option<&'static str> {
        let run = |program: &str, arguments: &[&str]| {
            Command::new(program).args(arguments).stdin(Stdio::null()).output().map(|done| done.status.success())
        };
        let trial = ["--ro-bind", "/", "/", "--unshare-all", "--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c", ":"];
        match (run("bwrap", &trial), run("socat", &["-V"])) {
            (Ok(true), Ok(_)) => None,
            (Ok(false), Ok(_)) => Some(ALLOW_NAMESPACES),
            _ => Some("install bubblewrap and socat (`sudo apt-get install bubblewrap socat`)"),
        }
    }

    pub(super) fn children_and_parents() -> Vec<(i32, i32)> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let live = entries.filter_map(|entry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let stat = std::fs::read(entry.path().join("stat")).ok()?;
            let stat = String::from_utf8_lossy(&stat);
            let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
            let (state, parent) = (fields.next()?, fields.next()?.parse().ok()?);
            (state != "Z").then_some((pid, parent))
        });
        live.collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::process::Command;

    use notify::EventKindMask;

    pub const FILE_WRITTEN: EventKindMask = EventKindMask::MODIFY_DATA;

    pub fn opener() -> Option<&'static str> {
        Some("open")
    }

    pub const SANDBOX_NEEDS: &[(&str, &str)] = &[];

    /// macOS has no such call, so a process that detaches itself from the agent is out of reach.
    pub fn adopt_orphans() {}

    pub fn end_with_parent(_: &mut Command) {}

    /// The sandbox is part of macOS.
    pub fn sandbox_obstacle() -> Option<&'static str> {
        None
    }

    pub(super) fn children_and_parents() -> Vec<(i32, i32)> {
        let table = Command::new("/bin/ps").args(["-A", "-o", "pid=,ppid=,stat=,comm="]).output();
        let table = table.map(|done| done.stdout).unwrap_or_default();
        let row = |line: &str| {
            let mut fields = line.split_whitespace();
            let (pid, parent) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
            (!fields.next()?.starts_with('Z') && fields.next()? != "/bin/ps").then_some((pid, parent))
        };
        String::from_utf8_lossy(&table).lines().filter_map(row).collect()
    }
}
