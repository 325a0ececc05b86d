//! Folders that an agent can write are reached only through a `FolderHandle`.
//!
//! An agent can put a link in the place of any file or folder, at any instant, so a path that was checked may lead
//! elsewhere when it is used. A handle stays with the folder that it opened, and follows no link below it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions, Permissions};
pub use cap_std::fs::{Metadata, MetadataExt};
use cap_tempfile::TempFile;

pub struct FolderHandle {
    folder: Dir,
    path: PathBuf,
}

/// Opens a file whose path has been resolved and judged. It fails if a link has been put on the way since.
pub fn open_resolved(path: &Path) -> io::Result<File> {
    let root = Path::new("/");
    FolderHandle::open(root)?.file(path.strip_prefix(root).map_err(io::Error::other)?)
}

impl FolderHandle {
    /// No agent may be able to change where `path` itself leads.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { folder: Dir::open_ambient_dir(path, cap_std::ambient_authority())?, path: path.to_owned() })
    }

    /// As `open`, but makes the folder if it is missing.
    pub fn create(path: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(path).and_then(|()| Self::open(path))
    }

    /// For messages, and for other programs. Never open anything by it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self, relative: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(relative.as_ref(), false)
    }

    /// As `folder`, but makes what is missing.
    pub fn make_folder(&self, relative: impl AsRef<Path>) -> io::Result<Self> {
        self.descend(relative.as_ref(), true)
    }

    fn descend(&self, relative: &Path, makes: bool) -> io::Result<Self> {
        let mut here = Self { folder: self.folder.try_clone()?, path: self.path.clone() };
        for step in relative.components() {
            let Component::Normal(name) = step else { return Err(io::ErrorKind::InvalidInput.into()) };
            if makes && here.folder.create_dir(name).is_ok() {
                here.sync()?;
            }
            let folder = here.folder.open_dir_nofollow(name).map_err(|error| here.explain(name.as_ref(), error))?;
            here = Self { folder, path: here.path.join(name) };
        }
        Ok(here)
    }

    /// Opens a regular file for reading.
    pub fn file(&self, relative: impl AsRef<Path>) -> io::Result<File> {
        let (parent, name) = self.parent_of(relative.as_ref())?;
        // Opening a pipe would otherwise block.
        let options = OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true).clone();
        let file = parent.folder.open_with(name, &options).map_err(|error| parent.explain(name, error))?.into_std();
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }

    /// Puts a private file in place, whole and synced, as `durable::write` does.
    pub fn write(&self, relative: impl AsRef<Path>, mut content: impl Read) -> io::Result<()> {
        let (parent, name) = self.parent_of(relative.as_ref())?;
        let mut draft = TempFile::new(&parent.folder)?;
        draft.as_file().set_permissions(Permissions::from_std(PermissionsExt::from_mode(0o600)))?;
        io::copy(&mut content, &mut draft)?;
        draft.as_file().sync_all()?;
        draft.replace(name)?;
        parent.sync()
    }

    /// Removes a file, a link, or a folder with all that it holds. What is gone already counts as removed.
    pub fn remove(&self, relative: impl AsRef<Path>) -> io::Result<()> {
        let remove = || {
            let (parent, name) = self.parent_of(relative.as_ref())?;
            match parent.folder.symlink_metadata(name)?.is_dir() {
                true => parent.folder.remove_dir_all(name)?,
                false => parent.folder.remove_file(name)?,
            }
            parent.sync()
        };
        crate::base::durable::if_present(remove()).map(drop)
    }

    /// Of a link, this describes the link itself.
    pub fn metadata(&self, relative: impl AsRef<Path>) -> io::Result<Metadata> {
        let (parent, name) = self.parent_of(relative.as_ref())?;
        parent.folder.symlink_metadata(name)
    }

    /// What lies directly in the folder. Anything that vanishes meanwhile is left out.
    pub fn entries(&self) -> io::Result<impl Iterator<Item = (OsString, Metadata)> + use<>> {
        Ok(self.folder.entries()?.flatten().filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?))))
    }

    pub fn link(&self, name: impl AsRef<Path>, target: &Path) -> io::Result<()> {
        self.folder.symlink_contents(target, name)
    }

    pub fn read_link(&self, name: impl AsRef<Path>) -> io::Result<PathBuf> {
        self.folder.read_link_contents(name)
    }

    fn parent_of<'a>(&self, relative: &'a Path) -> io::Result<(Self, &'a Path)> {
        let (parent, name) = relative.parent().zip(relative.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        Ok((self.folder(parent)?, Path::new(name)))
    }

    fn sync(&self) -> io::Result<()> {
        self.folder.open(".")?.sync_all()
    }

    fn explain(&self, name: &Path, error: io::Error) -> io::Error {
        match self.folder.symlink_metadata(name).is_ok_and(|it| it.is_symlink()) {
            true => io::Error::other(format!("{} is a link, which I do not follow", self.path.join(name).display())),
            false => error,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_is_followed_and_a_handle_stays_with_its_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let [lane, outside] = ["lane", "outside"].map(|name| FolderHandle::create(&scratch.path().join(name)).unwrap());
        outside.write("secret", &b"hush"[..]).unwrap();
        let files = lane.make_folder("files").unwrap();
        fs::rename(files.path(), lane.path().join("moved")).unwrap();
        symlink(outside.path(), files.path()).unwrap();
        symlink("moved", lane.path().join("inner")).unwrap();
        symlink("../outside/secret", lane.path().join("note")).unwrap();

        files.write("upload", &b"x"[..]).unwrap();
        assert!(lane.file("moved/upload").is_ok());
        for path in ["files/secret", "inner/upload", "note", "../outside/secret", "/etc/hosts", "moved"] {
            assert!(lane.file(path).is_err(), "{path}");
        }
        assert!(lane.make_folder("files").is_err() && lane.write("files/planted", io::empty()).is_err());
        assert!(lane.remove("files/secret").is_err());
        lane.write("note", &b"new"[..]).unwrap();
        lane.remove("files").unwrap();
        assert_eq!(io::read_to_string(outside.file("secret").unwrap()).unwrap(), "hush");
        assert_eq!(outside.entries().unwrap().count(), 1);
    }
}
