//! `backup` and `restore`: the home as one gzipped tar file.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use shared::base::durable;
use shared::base::handle::{FolderHandle, Metadata, MetadataExt};
use shared::base::paths::resolve;
use shared::config::home::Home;
use shared::config::{channels, settings};
use shared::service::disk;
use shared::store::history;
use shared::store::queue::Folder;

use crate::services;
use crate::terminal::say;

/// Its name holds the version of the format.
const MARK: &str = "tinyclaw-backup-1";

/// What belongs to the running processes, is only a copy, or is added in another way.
const LEFT_OUT: [&str; 9] = [
    shared::store::snapshots::FOLDER,
    "config.toml",
    "queue",
    "history.db",
    "history.db-wal",
    "history.db-shm",
    "state/upgrade",
    "state/last-good-programs",
    "state/previous-programs",
];

pub fn backup(home: &Home, file: &Path) -> Result<()> {
    let (file, root) = (resolve(&std::path::absolute(file)?), home.root());
    ensure!(
        home.state("").is_dir(),
        "there is nothing to back up, as {} is not a TinyClaw home folder",
        root.display()
    );
    ensure!(!file.starts_with(root), "the backup cannot go inside TinyClaw's home folder; choose a place outside it");
    ensure!(!file.exists(), "{} exists; choose another name", file.display());
    let draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(root));
    let draft = draft.with_context(|| format!("cannot write {}", file.display()))?;
    let snapshot = tempfile::tempdir_in(home.queue().folder(Folder::Tmp))?;
    File::create(snapshot.path().join(MARK))?;

    let mut archive = tar::Builder::new(GzEncoder::new(&draft, Compression::fast()));
    // The channels' own state comes first. It may then be older than the queue, which at worst repeats a message.
    let is_kept = |name: &Path| {
        !LEFT_OUT.into_iter().chain(channels::private_folders()).any(|out| name == Path::new(out))
            && name != Path::new("state").join(disk::RESERVE)
    };
    append_all(&mut archive, &FolderHandle::open(root)?, Path::new(""), &is_kept)?;
    // The settings may be a link to somewhere else.
    if home.config().exists() {
        archive.append_path_with_name(home.config(), "config.toml")?;
    }
    take_snapshot(home, snapshot.path())?;
    append_all(&mut archive, &FolderHandle::open(snapshot.path())?, Path::new(""), &|_| true)?;
    archive.into_inner()?.finish()?.as_file().sync_all()?;
    draft.persist_noclobber(&file)?;
    durable::sync_folder_of(&file)?;

    say!("Wrote {}. It holds your tokens and linked accounts, so keep it private.", file.display());
    let workspace = settings::load(home).map(|loaded| home.workspace(&loaded.settings));
    if let Some(outside) = workspace.ok().filter(|workspace| !workspace.starts_with(root)) {
        say!("The workspace {} is outside TinyClaw's home folder, so it is not in the backup.", outside.display());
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
    link(&[Processing, Incoming, Outgoing, Failed, Files, Deliveries])?;
    channels::private_folders().try_for_each(|folder| mirror(&home.root().join(folder), &into.join(folder)))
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

/// Adds what `folder` holds, under `prefix`.
fn append_all(
    archive: &mut tar::Builder<impl Write>,
    folder: &FolderHandle,
    prefix: &Path,
    is_kept: &dyn Fn(&Path) -> bool,
) -> Result<()> {
    for (name, about) in folder.entries()? {
        let (path, place) = (folder.path().join(&name), prefix.join(&name));
        if !is_kept(&place) {
            continue;
        }
        let content = match durable::if_present(open(folder, name.as_ref(), &about)) {
            Ok(Some(content)) => content,
            // It has gone since it was listed.
            Ok(None) => continue,
            Err(cause) if ["workspace", "guests"].iter().any(|agents| place.starts_with(agents)) => {
                eprintln!("Left out {}: {cause}.", path.display());
                continue;
            }
            Err(cause) => return Err(cause).with_context(|| format!("cannot back up {}", path.display())),
        };
        let mut header = tar::Header::new_gnu();
        header.set_mode(about.mode());
        header.set_mtime(about.mtime().try_into().unwrap_or(0));
        header.set_uid(about.uid().into());
        header.set_gid(about.gid().into());
        header.set_size(0);
        match content {
            Content::Folder(inner) => {
                header.set_entry_type(tar::EntryType::Directory);
                archive.append_data(&mut header, &place, io::empty())?;
                append_all(archive, &inner, &place, is_kept)?;
            }
            Content::Link(target) => {
                header.set_entry_type(tar::EntryType::Symlink);
                archive.append_link(&mut header, &place, target)?;
            }
            Content::File(file) => {
                // It must have exactly the size in its header, even if it changes meanwhile.
                let size = file.metadata()?.len();
                header.set_size(size);
                let appended = archive.append_data(&mut header, &place, file.chain(io::repeat(0)).take(size));
                appended.with_context(|| format!("cannot back up {}", path.display()))?;
            }
            Content::Special => {}
        }
    }
    Ok(())
}

enum Content {
    Folder(FolderHandle),
    Link(PathBuf),
    File(File),
    /// A socket or a pipe.
    Special,
}

fn open(folder: &FolderHandle, name: &Path, about: &Metadata) -> io::Result<Content> {
    Ok(if about.is_dir() {
        let inner = folder.folder(name)?;
        inner.entries().map(|_| Content::Folder(inner))?
    } else if about.is_symlink() {
        Content::Link(folder.read_link(name)?)
    } else if about.is_file() {
        Content::File(folder.file(name)?)
    } else {
        Content::Special
    })
}

#[derive(clap::Args)]
pub struct Restore {
    /// A file that `tinyclaw backup` wrote
    file: PathBuf,
    /// If TinyClaw's home folder exists already, rename it first. It is never deleted
    #[arg(long)]
    replace: bool,
}

pub fn restore(home: &Home, Restore { file, replace }: Restore) -> Result<()> {
    let (root, parent) =
        (home.root(), home.root().parent().context("TinyClaw's home folder cannot be the root folder")?);
    ensure!(!services::anything_runs(home), "TinyClaw is running; run `tinyclaw stop` first");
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
        format!(
            "{} is not a complete backup that this version of TinyClaw can read; nothing was changed",
            file.display()
        )
    })?;
    rustix::fs::sync();
    if is_there {
        let aside = root.with_added_extension(jiff::Timestamp::now().strftime("before-%Y%m%d-%H%M%S").to_string());
        durable::rename(root, &aside)?;
        say!("The earlier home folder was moved to {}.", aside.display());
    }
    durable::rename(unpacked.path(), root)?;
    home.create()?;
    say!(
        "Restored {}. Start it with `tinyclaw start`. If the original is still running elsewhere, stop that first.",
        root.display()
    );
    Ok(())
}
