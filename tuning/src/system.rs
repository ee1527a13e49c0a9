//! The files of a host, under a root that nothing escapes. Paths are written as the host itself sees them.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{TuneError, cannot};

/// A host's `/sys`, `/proc`, `/etc` and `/var/lib`.
#[derive(Clone, Debug)]
pub struct System {
    root: PathBuf,
}

impl System {
    /// `/` is the running host.
    pub fn at(root: &Path) -> Result<Self, TuneError> {
        Ok(Self { root: root.canonicalize().map_err(cannot("use the system root", root))? })
    }

    pub(crate) fn is_running_host(&self) -> bool {
        self.root == Path::new("/")
    }

    /// Where `path` is for this process, without resolving links.
    pub(crate) fn place(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
    }

    /// As [`Self::place`] with links resolved, for a path that exists.
    pub(crate) fn locate(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let found = self.place(path).canonicalize()?;
        if found.starts_with(&self.root) { Ok(found) } else { Err(io::Error::other("it leads out of the system root")) }
    }

    /// The host's own name for `path`, with links resolved, if it exists.
    pub(crate) fn resolve(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        Some(Path::new("/").join(self.locate(path).ok()?.strip_prefix(&self.root).ok()?))
    }

    /// `None` if it is missing.
    pub(crate) fn read(&self, path: impl AsRef<Path>) -> io::Result<Option<String>> {
        match self.locate(path).and_then(fs::read) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(String::from_utf8_lossy(&bytes?).into_owned())),
        }
    }

    /// For a file that every Linux host has.
    pub(crate) fn require(&self, path: &str) -> Result<String, TuneError> {
        let text = self.read(path).and_then(|text| text.ok_or(ErrorKind::NotFound.into()));
        text.map_err(cannot("read", &self.place(path)))
    }

    /// What a kernel file is set to, if this host has it and shows it.
    pub(crate) fn value(&self, path: impl AsRef<Path>) -> Option<String> {
        self.read(path).ok().flatten().map(|text| value_in(&text))
    }

    /// The sorted names in a directory. A missing one is empty.
    pub(crate) fn list(&self, path: impl AsRef<Path>) -> Vec<String> {
        let entries = self.locate(path).and_then(fs::read_dir).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    /// Not even root may write it.
    pub(crate) fn is_read_only(&self, path: impl AsRef<Path>) -> bool {
        self.locate(path).and_then(fs::metadata).is_ok_and(|found| found.permissions().readonly())
    }

    /// Sets a kernel file, in the single write that the kernel expects.
    pub(crate) fn set(&self, path: &Path, value: &str) -> io::Result<()> {
        File::options().write(true).truncate(true).open(self.locate(path)?)?.write_all(format!("{value}\n").as_bytes())
    }

    /// Replaces an ordinary file, or removes it if `text` is `None`: atomically and durably.
    pub(crate) fn store(&self, path: &Path, text: Option<&str>) -> io::Result<()> {
        let (directory, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        let directory = self.locate(directory)?;
        match text {
            Some(text) => replace(&directory, &directory.join(name), text),
            None => match fs::remove_file(directory.join(name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                outcome => outcome.and_then(|()| File::open(directory)?.sync_all()),
            },
        }
    }
}

/// The choice in brackets of a list such as `none [kyber]`, or else the words with one space between them.
pub(crate) fn value_in(text: &str) -> String {
    let chosen = text.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
    chosen.map_or(text, |(choice, _)| choice).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Writes `file`, which is in `directory`, atomically and durably.
pub(crate) fn replace(directory: &Path, file: &Path, text: &str) -> io::Result<()> {
    let mut draft = tempfile::Builder::new().prefix(".firn-tune-").tempfile_in(directory)?;
    draft.write_all(text.as_bytes())?;
    let permissions = fs::metadata(file).map_or(Permissions::from_mode(0o644), |found| found.permissions());
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    File::open(directory)?.sync_all()
}
