//! `backup` and `restore`: the home as one gzipped tar file.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use shared::home::{Home, resolve};
use shared::queue::Folder;
use shared::{disk, durable, history, settings};

use crate::services;
use crate::terminal::say;

/// Its name holds the version of the format.
const MARK: &str = "tinyclaw-backup-1";

/// What belongs to the running processes, or is taken from the snapshot instead.
const LEFT_OUT: [&str; 8] = [
    "queue",
    "history.db",
    "history.db-wal",
    "history.db-shm",
    "whatsapp-session",
    "state/upgrade",
    "state/last-good-programs",
    "state/previous-programs",
];

pub fn backup(home: &Home, file: &Path) -> Result<()> {
    let (file, root) = (resolve(&std::path::absolute(file)?), home.root());
    ensure!(home.state("").is_dir(), "there is no home at {}", root.display());
    ensure!(!file.starts_with(root), "choose a place outside the home");
    ensure!(!file.exists(), "{} exists; choose another name", file.display());
    let draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(root));
    let draft = draft.with_context(|| format!("cannot write {}", file.display()))?;
    let snapshot = tempfile::tempdir_in(home.queue().folder(Folder::Tmp))?;
    File::create(snapshot.path().join(MARK))?;

    let mut archive = tar::Builder::new(GzEncoder::new(&draft, Compression::fast()));
    // The channels' own state comes first. It may then be older than the queue, which at worst repeats a message.
    let is_kept = |name: &Path| {
        !LEFT_OUT.iter().any(|out| name == Path::new(out)) && name != Path::new("state").join(disk::RESERVE)
    };
    append(&mut archive, root, Path::new(""), &is_kept)?;
    take_snapshot(home, snapshot.path())?;
    append(&mut archive, snapshot.path(), Path::new(""), &|_| true)?;
    archive.into_inner()?.finish()?.as_file().sync_all()?;
    draft.persist_noclobber(&file)?;
    durable::sync_folder_of(&file)?;

    say!("Wrote {}. It holds your tokens and the WhatsApp session, so keep it private.", file.display());
    let workspace = settings::load(home).map(|loaded| home.workspace(&loaded.settings));
    if let Some(outside) = workspace.ok().filter(|workspace| !workspace.starts_with(root)) {
        say!("The workspace {} lies outside the home, and is not in it.", outside.display());
    }
    Ok(())
}

/// Goes the way that messages go, so that one which moves meanwhile is met again, and never missed.
fn take_snapshot(home: &Home, into: &Path) -> Result<()> {
    use Folder::*;
    let link = |folders: &[Folder]| -> Result<()> {
        folders.iter().try_for_each(|it| mirror(&home.queue().folder(*it), &into.join("queue").join(it.name())))
    };
    link(&[Incoming, Processing, Files])?;
    if home.history().exists() {
        history::copy_database(&home.history(), &into.join("history.db"))?;
    }
    link(&[Processing, Incoming, Outgoing, Failed, Files])?;
    mirror(&home.root().join("whatsapp-session"), &into.join("whatsapp-session"))
}

/// Queue files are replaced and never changed, so a link to one is a copy.
fn mirror(from: &Path, to: &Path) -> Result<()> {
    for entry in durable::if_present(from.read_dir())?.into_iter().flatten() {
        let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
        let copy = to.join(path.file_name().unwrap_or_default());
        fs::create_dir_all(to)?;
        match path.extension().and_then(|it| it.to_str()) {
            _ if kind.is_dir() => mirror(&path, &copy)?,
            Some("db") => history::copy_database(&path, &copy)?,
            Some("db-wal" | "db-shm") => {}
            _ => {
                let draft = to.join(".draft");
                durable::if_present(fs::hard_link(&path, &draft).and_then(|()| fs::rename(&draft, copy)))?;
                durable::if_present(fs::remove_file(draft))?;
            }
        }
    }
    Ok(())
}

fn append(
    archive: &mut tar::Builder<impl Write>,
    root: &Path,
    name: &Path,
    is_kept: &dyn Fn(&Path) -> bool,
) -> Result<()> {
    let path = root.join(name);
    // The settings may be a link to somewhere else. A file may have gone since it was listed.
    let about = if name == Path::new("config.toml") { path.metadata() } else { path.symlink_metadata() };
    let Some(about) = durable::if_present(about)? else { return Ok(()) };
    let is_agents = ["workspace", "guests"].iter().any(|folder| name.starts_with(folder));
    if is_agents && !about.is_symlink() && rustix::fs::access(&path, rustix::fs::Access::READ_OK).is_err() {
        eprintln!("Left out {}, which you may not read.", path.display());
        return Ok(());
    }
    let mut header = tar::Header::new_gnu();
    header.set_metadata(&about);
    let cannot = || format!("cannot back up {}", path.display());
    if about.is_dir() {
        if name != Path::new("") {
            archive.append_data(&mut header, name, io::empty())?;
        }
        for entry in durable::if_present(path.read_dir()).with_context(cannot)?.into_iter().flatten() {
            Some(name.join(entry?.file_name()))
                .filter(|it| is_kept(it))
                .map_or(Ok(()), |it| append(archive, root, &it, is_kept))?;
        }
    } else if about.is_symlink() {
        archive.append_link(&mut header, name, path.read_link()?)?;
    } else if let Some(file) =
        about.is_file().then(|| durable::if_present(File::open(&path))).transpose().with_context(cannot)?.flatten()
    {
        // It must have exactly the size in its header, even if it changes meanwhile.
        header.set_size(file.metadata()?.len());
        let content = file.chain(io::repeat(0)).take(header.size()?);
        archive.append_data(&mut header, name, content).with_context(cannot)?;
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Restore {
    file: PathBuf,
    /// Move the present home aside. It is never deleted
    #[arg(long)]
    replace: bool,
}

pub fn restore(home: &Home, Restore { file, replace }: Restore) -> Result<()> {
    let (root, parent) = (home.root(), home.root().parent().context("the home has no parent")?);
    ensure!(!services::anything_runs(home), "TinyClaw is running; `tinyclaw stop` comes first");
    let is_there = root.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    ensure!(replace || !is_there, "{} exists. Add --replace to move it aside", root.display());
    fs::create_dir_all(parent)?;
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let unpacked = tempfile::Builder::new().prefix(".tinyclaw-restore").permissions(private).tempdir_in(parent)?;
    let unpack = || -> io::Result<()> {
        let mut archive = tar::Archive::new(GzDecoder::new(File::open(&file)?));
        archive.unpack(unpacked.path())?;
        // The checksum comes last.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        fs::remove_file(unpacked.path().join(MARK))
    };
    unpack().with_context(|| {
        format!("{} is no whole backup that this TinyClaw can read; nothing was changed", file.display())
    })?;
    rustix::fs::sync();
    if is_there {
        let aside = root.with_added_extension(jiff::Timestamp::now().strftime("before-%Y%m%d-%H%M%S").to_string());
        durable::rename(root, &aside)?;
        say!("The earlier home is now {}.", aside.display());
    }
    durable::rename(unpacked.path(), root)?;
    home.create()?;
    say!("Restored {}. `tinyclaw start` starts it; never run two copies of one home.", root.display());
    Ok(())
}
