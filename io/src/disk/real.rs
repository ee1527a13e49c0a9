//! Names and directories on the real disk. What io_uring does not do for us runs on a helper thread.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use glommio::GlommioError;
use glommio::io::{DmaFile, OpenOptions};

use super::turns::Turn;
use super::{Entry, Mode, Space};
use crate::helper_threads::blocking_call;

/// The error of the system call, without the executor's wrapping.
pub(super) fn plain(error: GlommioError<()>) -> io::Error {
    match error {
        GlommioError::EnhancedIoError { source, .. } => source,
        other => other.into(),
    }
}

#[derive(Clone, Copy)]
pub(super) struct RealDisk;

impl RealDisk {
    pub async fn open(&self, path: &Path, mode: Mode) -> io::Result<DmaFile> {
        let _turn = Turn::take(path).await;
        let writes = mode != Mode::Read;
        let flags = if mode == Mode::Durable { libc::O_DSYNC } else { 0 };
        let mut options = OpenOptions::new();
        options.read(true).write(writes).create(writes).mode(0o640).custom_flags(flags);
        options.dma_open(path).await.map_err(plain)
    }

    pub async fn create_directory(&self, path: &Path) -> io::Result<()> {
        on_helper(path, |path| {
            fs::create_dir_all(path)?;
            // Whoever made a parent may not have synced it: another shard, or a process that was killed.
            for parent in path.ancestors().skip(1).take(super::SYNCED_PARENTS) {
                match fs::File::open(parent) {
                    Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => break,
                    parent => parent?.sync_all()?,
                }
            }
            Ok(())
        })
        .await
    }

    pub async fn sync_directory(&self, path: &Path) -> io::Result<()> {
        on_helper(path, |path| fs::File::open(path)?.sync_all()).await
    }

    pub async fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        on_helper(path, |path| {
            let describe = |entry: fs::DirEntry| {
                let name = entry.file_name().to_string_lossy().into_owned();
                Ok(Entry { name, is_directory: entry.file_type()?.is_dir() })
            };
            fs::read_dir(path)?.map(|entry| describe(entry?)).collect()
        })
        .await
    }

    pub async fn modified_ms(&self, path: &Path) -> io::Result<i64> {
        let found = on_helper(path, |path| fs::symlink_metadata(path)).await?;
        Ok(found.mtime().saturating_mul(1000).saturating_add(found.mtime_nsec() / 1_000_000))
    }

    pub async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let _turn = Turn::take(from).await;
        let to = to.to_owned();
        on_helper(from, move |from| fs::rename(from, to)).await
    }

    pub async fn remove(&self, path: &Path) -> io::Result<()> {
        let _turn = Turn::take(path).await;
        on_helper(path, |path| fs::remove_file(path)).await
    }

    pub async fn remove_tree(&self, path: &Path) -> io::Result<()> {
        let _turn = Turn::take(path).await;
        on_helper(path, |path| fs::remove_dir_all(path)).await
    }

    pub async fn space(&self, path: &Path) -> io::Result<Space> {
        on_helper(path, |path| {
            let found = rustix::fs::statvfs(path)?;
            let blocks = [found.f_bavail, found.f_blocks.saturating_sub(found.f_bfree), found.f_blocks];
            let [free_bytes, used_bytes, total_bytes] = blocks.map(|count| count * found.f_frsize);
            Ok(Space { free_bytes, used_bytes, total_bytes })
        })
        .await
    }
}

async fn on_helper<R: Send + 'static>(path: &Path, call: impl FnOnce(&Path) -> R + Send + 'static) -> R {
    let path = path.to_owned();
    blocking_call(move || call(&path)).await
}
