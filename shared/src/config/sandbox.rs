//! What a sandboxed command sees of the machine, whoever runs the sandbox: Claude Code, Codex or TinyClaw itself.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::credentials;
use crate::base::paths::{expand, resolve, user_home};
use crate::config::home::Home;
use crate::config::settings::Settings;
use crate::config::state;

/// What builds need from the user's home folder. None of it holds credentials, or the user's own projects.
const TOOLCHAINS: &str = ".asdf .bun .cargo/bin .cargo/git .cargo/registry .config/git/attributes .config/git/ignore \
                          .deno/bin .gitconfig .local/bin .local/share/mise .local/share/uv/python .nvm .pyenv \
                          .rbenv .rustup .sdkman .volta go/bin go/pkg/mod";

/// All that a guest's commands see of the machine.
const SYSTEM: &str = "bin dev etc lib lib32 lib64 libx32 nix opt proc sbin sys usr Applications Library System private";

/// Beside the working directory. The deepest of these paths decides.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    pub hidden: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

impl View {
    pub fn owners(home: &Home, settings: &Settings) -> Self {
        let real = |paths: &[PathBuf]| paths.iter().map(|path| resolve(&user_home().join(expand(path)))).collect();
        let toolchains = TOOLCHAINS.split(' ').map(|path| user_home().join(path)).filter(|path| path.exists());
        let (mut readable, writable): (Vec<_>, _) =
            (real(&settings.agent.sandbox_read), real(&settings.agent.sandbox_write));
        readable.extend(toolchains);
        Self { hidden: private(home), readable, writable }
    }

    pub fn guests(home: &Home, settings: &Settings) -> Self {
        let is_system = |folder: &PathBuf| SYSTEM.split(' ').any(|name| folder.ends_with(name));
        // On macOS, the temporary folder lies in one of the system's.
        let temporary = Some(resolve(Path::new("/tmp"))).filter(|it| it != Path::new("/tmp"));
        let others = top_folders().filter(|folder| !is_system(folder)).chain(temporary);
        let owners = settings.real_project_roots().into_iter().chain(home.workspaces(settings));
        Self { hidden: private(home).into_iter().chain(others).chain(owners).collect(), ..Self::default() }
    }
}

fn private(home: &Home) -> Vec<PathBuf> {
    let folders = [user_home(), home.root().to_owned()];
    // Either kind of file may lie outside those two.
    let files = credentials::files().chain([home.config()]).map(|file| resolve(&file));
    let files: Vec<_> = files.filter(|file| file.is_file() && !folders.iter().any(|it| file.starts_with(it))).collect();
    folders.into_iter().chain(files).collect()
}

/// Every project in which an agent has worked. What it left there stays, also when the conversation is deleted.
#[derive(Default, Serialize, Deserialize)]
pub struct WorkedIn {
    pub projects: BTreeSet<PathBuf>,
}

impl WorkedIn {
    const FILE: &str = "worked-in.json";

    pub fn read(home: &Home) -> Self {
        state::read(&home.state(Self::FILE)).unwrap_or_default()
    }

    /// Only the processor calls this.
    pub fn add(home: &Home, projects: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<()> {
        let mut all = Self::read(home);
        let before = all.projects.len();
        all.projects.extend(projects);
        if all.projects.len() == before { Ok(()) } else { state::write(home, &home.state(Self::FILE), &all) }
    }
}

/// The real folders directly under `/`.
pub fn top_folders() -> impl Iterator<Item = PathBuf> {
    let entries = Path::new("/").read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

/// TinyClaw's own use of bubblewrap. macOS has none: its sandboxes do not nest, and Codex brings one.
pub const CAN_FENCE: bool = cfg!(target_os = "linux");

#[derive(Clone, Copy)]
pub enum Fence {
    /// The rest of the machine stays as it is, but no other process shows.
    AroundAgent,
    /// The rest is read-only, and there is no network, and no socket of the machine's services.
    AroundCommand,
}

impl Fence {
    /// What goes before a program to run it in this view.
    pub fn command(self, view: &View) -> Option<Vec<OsString>> {
        let start = match self {
            Self::AroundAgent => "bwrap --dev-bind / / --unshare-pid --proc /proc",
            Self::AroundCommand => {
                "bwrap --ro-bind / / --unshare-all --die-with-parent --new-session --cap-drop ALL --proc /proc --dev /dev \
                 --tmpfs /tmp --tmpfs /run"
            }
        };
        let mount = |how: &[&str], paths: &[&PathBuf]| -> Vec<OsString> {
            how.iter().map(Into::into).chain(paths.iter().map(Into::into)).collect()
        };
        let empty = |path: &Path| if path.is_dir() { &["--tmpfs"][..] } else { &["--ro-bind", "/dev/null"] };
        let hidden = view.hidden.iter().map(|path| (path, mount(empty(path), &[path])));
        let readable = view.readable.iter().map(|path| (path, mount(&["--ro-bind-try"], &[path, path])));
        let writable = view.writable.iter().map(|path| (path, mount(&["--bind-try"], &[path, path])));
        // A later mount covers an earlier one.
        let mut mounts: Vec<_> = hidden.chain(readable).chain(writable).collect();
        mounts.sort_by_key(|(path, _)| path.components().count());
        let words = start.split(' ').map(Into::into).chain(mounts.into_iter().flat_map(|(_, words)| words));
        CAN_FENCE.then(|| words.chain(["--".into()]).collect())
    }
}
