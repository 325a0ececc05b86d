//! One scratch installation: its own HOME, a cleared environment and a dummy key.

mod browser;
mod providers;
mod script;
mod terminal;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

pub use browser::http;
pub use providers::{Agent, PROFILE_KEY};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
pub use stand_ins::{Gate, Step, wait_for, wait_until};
use stand_ins::{Model, Slack, Telegram, WhatsApp};
use tempfile::TempDir;

pub const OWNER: i64 = 42;
pub const GUEST: i64 = 43;
pub const STRANGER: i64 = 777;
pub const KEY: &str = "sk-ant-dummy-key";

/// An agent that repeats its input and notes it in `~/ran`. On "block" it first waits for `~/go`.
const PARROT: &str = r#"#!/bin/sh
said=$(cat)
printf '%s\n' "$said" | head -n 1 >>"$HOME/ran"
case $said in *block*) until [ -e "$HOME/go" ]; do sleep 0.02; done ;; esac
printf '%s' "$said"
"#;

pub struct Rig {
    pub root: PathBuf,
    pub home: PathBuf,
    pub model: Model,
    pub slack: Slack,
    pub telegram: Telegram,
    pub whatsapp: WhatsApp,
    pub env: BTreeMap<String, String>,
    /// The `tinyclaw` that commands run.
    pub program: PathBuf,
    next_id: Cell<u32>,
    _scratch: TempDir,
}

impl Rig {
    /// With Claude Code as the agent. `settings` are lines with dotted keys. Nothing is started yet.
    pub fn claude(settings: &str) -> Self {
        Self::in_folder("claw", settings)
    }

    /// With the quick `command` provider, for tests that are not about the agent.
    pub fn parrot(settings: &str) -> Self {
        Self::claude(&format!(
            "profile = 'parrot'\nprofiles.parrot.provider = 'command'\nprofiles.parrot.command = ['parrot']\n\
             profiles.parrot.guests = true\n{settings}"
        ))
    }

    pub fn in_folder(name: &str, settings: &str) -> Self {
        let scratch = tempfile::Builder::new().prefix("tc").tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let (home, model, whatsapp) = (root.join(name), Model::start(), WhatsApp::start());
        let system: Vec<_> = ["tmux", "git", "sh", "cat"]
            .map(|it| which::which(it).unwrap().parent().unwrap().display().to_string())
            .into();
        let env = [
            ("PATH", format!("{}/bin:{}", root.display(), system.join(":"))),
            ("HOME", root.display().to_string()),
            ("LANG", "C.UTF-8".into()),
            ("TINYCLAW_HOME", home.display().to_string()),
            ("ANTHROPIC_API_KEY", KEY.into()),
            ("ANTHROPIC_BASE_URL", model.url()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
            ("DISABLE_AUTOUPDATER", "1".into()),
            ("TINYCLAW_CONSOLE__PORT", "0".into()),
            ("WHATSAPP_STAND_IN", whatsapp.url()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let rig = Self {
            root,
            home,
            model,
            slack: Slack::start(),
            telegram: Telegram::start(),
            whatsapp,
            env,
            program: binary("tinyclaw").into(),
            next_id: Cell::new(0),
            _scratch: scratch,
        };
        rig.program("parrot", PARROT);
        symlink(tool("node_modules/.bin/claude"), rig.root.join("bin/claude")).unwrap();
        rig.write(rig.home.join("config.toml"), settings);
        rig
    }

    /// Adds a bot that the owner may write to.
    pub fn with_telegram(self) -> Self {
        let (token, url) = (Telegram::TOKEN, self.telegram.url());
        self.set(&format!("telegram.token = '{token}'\ntelegram.api_url = '{url}'\ntelegram.owner = [{OWNER}]"));
        self
    }

    /// With the programs in a folder of its own, as a package leaves them.
    pub fn installed(mut self) -> Self {
        self.program = self.programs_in("installed", &[]).join("tinyclaw");
        self
    }

    /// A set of the programs, with these scripts in the place of some.
    pub fn programs_in(&self, folder: &str, scripts: &[(&str, &str)]) -> PathBuf {
        let folder = self.root.join(folder);
        fs::create_dir_all(&folder).unwrap();
        for name in
            fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/bins")).unwrap().map(|it| it.unwrap().file_name())
        {
            let (built, copy) = (binary(name.to_str().unwrap()), folder.join(&name));
            match scripts.iter().find(|script| script.0 == name) {
                Some((_, script)) => fs::set_permissions(self.write(copy, script), PermissionsExt::from_mode(0o755)),
                None => fs::hard_link(&built, &copy).or_else(|_| fs::copy(&built, &copy).map(drop)),
            }
            .unwrap();
        }
        folder
    }

    /// Links the stand-in's account to a TinyClaw that runs.
    pub fn link_whatsapp(&self) {
        use shared::admin::linking::{Linking, Step};
        let home = shared::config::home::Home::at(&self.home);
        let linking = Linking { home: &home, channel: &shared::config::channels::whatsapp::CHANNEL };
        // The request then changes this line, instead of adding a section that `set` could not keep.
        self.set("whatsapp.enabled = false");
        let request = linking.request(None).unwrap();
        let code =
            wait_for("a code", || if let Step::Scan { qr } = linking.step(&request.id)? { Some(qr) } else { None });
        self.whatsapp.scan(&code);
        wait_until("the link", || matches!(linking.step(&request.id), Some(Step::Linked { .. })));
    }

    pub fn started(self) -> Self {
        self.ok(&["start"]);
        self
    }

    /// Adds these lines to the settings, in place of any with the same keys.
    pub fn set(&self, lines: &str) {
        let key = |line: &str| line.split('=').next().unwrap().trim().to_owned();
        let old = self.read(self.home.join("config.toml"));
        let kept = old.lines().filter(|line| !lines.lines().any(|new| key(new) == key(line)));
        let draft = self.write("config.draft", &kept.chain(lines.lines()).collect::<Vec<_>>().join("\n"));
        fs::rename(draft, self.home.join("config.toml")).unwrap();
    }

    /// A relative path starts at the scratch HOME.
    pub fn write(&self, path: impl AsRef<Path>, content: &str) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Empty if there is no such file.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_default()
    }

    /// Puts a script on the PATH.
    pub fn program(&self, name: &str, script: &str) {
        let _ = fs::remove_file(self.root.join("bin").join(name));
        fs::set_permissions(self.write(format!("bin/{name}"), script), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Leaves nothing on the PATH but the scratch programs and these.
    pub fn only_with(&mut self, programs: &[&str]) {
        programs
            .iter()
            .for_each(|name| symlink(which::which(name).unwrap(), self.root.join("bin").join(name)).unwrap());
        self.env.insert("PATH".into(), format!("{}/bin", self.root.display()));
    }

    pub fn workspace(&self) -> PathBuf {
        self.home.join("workspace")
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.root).stdin(Stdio::null());
        command
    }

    pub fn tinyclaw(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&self.program);
        command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.run_with(arguments, b"")
    }

    pub fn run_with(&self, arguments: &[&str], stdin: &[u8]) -> Output {
        let mut child = self.tinyclaw(arguments).stdin(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(stdin);
        let (pid, (finished, done)) = (child.id(), std::sync::mpsc::channel());
        std::thread::spawn(move || finished.send(child.wait_with_output().unwrap()));
        done.recv_timeout(std::time::Duration::from_secs(60)).unwrap_or_else(|_| {
            kill(pid);
            panic!("{arguments:?} did not end")
        })
    }

    /// Its stdout.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let done = self.run(arguments);
        let stdout = String::from_utf8(done.stdout).unwrap();
        assert!(done.status.success(), "{arguments:?}: {stdout}{}", String::from_utf8_lossy(&done.stderr));
        stdout.trim_end().to_owned()
    }

    /// Its stderr.
    #[track_caller]
    pub fn fails(&self, arguments: &[&str]) -> String {
        let done = self.run(arguments);
        assert!(!done.status.success(), "{arguments:?} succeeded: {}", String::from_utf8_lossy(&done.stdout));
        String::from_utf8(done.stderr).unwrap()
    }

    #[track_caller]
    pub fn send(&self, text: &str) -> String {
        self.ok(&["send", text])
    }

    pub fn status(&self) -> Value {
        serde_json::from_slice(&self.run(&["status", "--json"]).stdout).unwrap()
    }

    pub fn service(&self, name: &str) -> Value {
        self.status()["services"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
    }

    pub fn pid(&self, name: &str) -> u32 {
        wait_for(name, || self.service(name)["pid"].as_u64()).try_into().unwrap()
    }

    /// Has the program killed when it next gets to this step. The closure tells whether it has been.
    pub fn crash_at(&self, program: &str, step: &str) -> impl Fn() -> bool + use<> {
        let trigger = self.write(self.home.join(format!("state/crash-{program}-at-{step}")), "");
        move || !trigger.exists()
    }

    /// The id and command line of every live process that has this rig's HOME.
    pub fn processes(&self) -> Vec<(u32, String)> {
        let marker = format!("HOME={}\0", self.root.display());
        let text = |path: PathBuf| Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned());
        let all = fs::read_dir("/proc").expect("these tests find processes through /proc").flatten();
        let ours = all.filter(|entry| text(entry.path().join("environ")).is_some_and(|env| env.contains(&marker)));
        ours.filter_map(|it| {
            Some((it.file_name().to_str()?.parse().ok()?, text(it.path().join("cmdline"))?.replace('\0', " ")))
        })
        .collect()
    }

    pub fn process(&self, start: &str) -> Option<u32> {
        self.processes().into_iter().find(|(_, line)| line.starts_with(start)).map(|(pid, _)| pid)
    }

    pub fn agent(&self) -> Option<u32> {
        self.process(&format!("{}/bin/claude -p", self.root.display()))
    }

    /// A power cut: everything is frozen first, so that no process sees another one die.
    pub fn kill_all(&self) {
        wait_until("the end of all processes", || {
            let all = self.processes();
            for signal in [Signal::STOP, Signal::KILL] {
                all.iter().for_each(|(pid, _)| _ = kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal));
            }
            all.is_empty()
        });
        // A dying process loses its environment before its files.
        let is_locked = |file: fs::DirEntry| {
            let lock = Some(file.path()).filter(|path| path.extension().is_some_and(|it| it == "lock"));
            lock.and_then(|path| fs::File::open(path).ok()).is_some_and(|file| file.try_lock().is_err())
        };
        wait_until("free locks", || !self.home.join("state").read_dir().into_iter().flatten().flatten().any(is_locked));
    }

    pub fn query<T: rusqlite::types::FromSql>(&self, sql: &str) -> T {
        rusqlite::Connection::open(self.home.join("history.db")).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    /// Has the model answer `cue` with one tool call, and then with that call's result.
    pub fn tool(&self, cue: &str, name: &str, input: Value) {
        self.model.on(cue, [Step::tool(name, input)]);
    }

    pub fn bash(&self, cue: &str, command: &str) {
        self.tool(cue, "Bash", json!({ "command": command }));
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = self.tinyclaw(&["stop"]).output();
        self.kill_all();
        if std::thread::panicking() {
            let logs = self.tinyclaw(&["logs", "-n", "25"]).output().map(|done| done.stdout).unwrap_or_default();
            eprintln!(
                "{}\nchat: {:?}\noutgoing: {:?}",
                String::from_utf8_lossy(&logs),
                self.telegram.text(OWNER),
                self.outgoing()
            );
        }
    }
}

/// One of the programs that `scripts/test.sh` installs.
pub fn tool(path: &str) -> PathBuf {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools").join(path);
    assert!(cfg!(feature = "testing") && program.exists(), "run these tests through scripts/test.sh");
    program
}

/// One of the programs under test, or with `TINYCLAW_BIN` one from that folder.
pub fn binary(name: &str) -> String {
    let built = Path::new(env!("CARGO_BIN_EXE_tinyclaw")).with_file_name("");
    std::env::var_os("TINYCLAW_BIN").map_or(built, PathBuf::from).join(name).display().to_string()
}

pub fn kill(pid: u32) {
    let _ = kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::KILL);
}

#[track_caller]
pub fn has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "no {part:?} in {:?}", shared::base::text::excerpt(text.as_ref(), 3000));
}

#[track_caller]
pub fn lacks(text: impl AsRef<str>, part: &str) {
    assert!(!text.as_ref().contains(part), "{part:?} is in {:?}", shared::base::text::excerpt(text.as_ref(), 3000));
}
