//! A directory as a bucket: an object is the file at its key.
//!
//! The store's own files are in one reserved folder of the root, which listings skip:
//!
//! ```text
//! .firn-store/staging/<random>        a file being written, locked by its writer
//!            /locks/<name>            makes compare and rename one step, across processes
//!            /uploads/<id>/key        an unfinished upload
//!                         /<number>   its parts
//! ```

mod listing;
mod objects;
mod root;
mod staging;
mod uploads;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use self::root::Root;
use crate::backend::Backend;
use crate::driver::join;
use crate::error::{ErrorKind, Failure, Outcome};
use crate::watchdog::Watchdog;
use crate::{Condition, DatedUploads, Object, Page, Part, Upload, Version};

pub(crate) struct Directory(Arc<Root>);

impl Directory {
    pub fn new(root: PathBuf) -> Self {
        Self(Arc::new(Root::new(root)))
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Root) -> Outcome<T> + Send + 'static) -> Outcome<T> {
        let root = self.0.clone();
        join(tokio::task::spawn_blocking(move || {
            root.check_present()?;
            let outcome = work(&root);
            // If the root went meanwhile, what was found missing or listed as empty is not to be believed.
            root.check_present()?;
            outcome
        }))
        .await
    }
}

#[async_trait]
impl Backend for Directory {
    async fn get(&self, key: String, watchdog: Watchdog) -> Outcome<Object> {
        self.run(move |root| objects::get(root, &key, &watchdog)).await
    }

    async fn get_range(&self, key: String, range: Range<u64>, watchdog: Watchdog) -> Outcome<Bytes> {
        self.run(move |root| objects::get_range(root, &key, range, &watchdog)).await
    }

    async fn size(&self, key: String, _: Watchdog) -> Outcome<u64> {
        self.run(move |root| objects::size(root, &key)).await
    }

    async fn put(&self, key: String, body: Vec<Bytes>, condition: Condition, watchdog: Watchdog) -> Outcome<Version> {
        self.run(move |root| objects::put(root, &key, &body, &condition, &watchdog)).await
    }

    async fn begin_upload(&self, key: String, watchdog: Watchdog) -> Outcome<Upload> {
        self.run(move |root| uploads::begin(root, key, &watchdog)).await
    }

    async fn put_part(&self, upload: Upload, number: u32, body: Vec<Bytes>, watchdog: Watchdog) -> Outcome<Part> {
        self.run(move |root| uploads::put_part(root, &upload, number, &body, &watchdog)).await
    }

    async fn complete_upload(&self, upload: Upload, parts: Vec<Part>, watchdog: Watchdog) -> Outcome<()> {
        self.run(move |root| uploads::complete(root, &upload, &parts, &watchdog)).await
    }

    async fn abort_upload(&self, upload: Upload, _: Watchdog) -> Outcome<()> {
        self.run(move |root| uploads::abort(root, &upload)).await
    }

    async fn list_uploads(&self, prefix: String, _: Watchdog) -> Outcome<DatedUploads> {
        self.run(move |root| uploads::list(root, &prefix)).await
    }

    async fn delete(&self, keys: Vec<String>, watchdog: Watchdog) -> Outcome<()> {
        self.run(move |root| objects::delete(root, &keys, &watchdog)).await
    }

    async fn list(&self, prefix: String, from: Option<String>, _: Watchdog) -> Outcome<Page> {
        self.run(move |root| listing::page(root, &prefix, from.as_deref())).await
    }
}

/// Attaches the path to an I/O error. None becomes `NotFound`: only a caller knows when that is the meaning.
trait At<T> {
    fn at(self, path: &Path) -> Outcome<T>;

    /// `None` if there is nothing at the path.
    fn if_present(self, path: &Path) -> Outcome<Option<T>>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Outcome<T> {
        use io::ErrorKind::*;
        self.map_err(|error| {
            let kind = match error.kind() {
                PermissionDenied | ReadOnlyFilesystem => ErrorKind::Denied,
                NotADirectory | IsADirectory | InvalidFilename => ErrorKind::Invalid,
                _ => ErrorKind::Unavailable,
            };
            Failure::new(kind, format!("{path:?}: {error}"))
        })
    }

    fn if_present(self, path: &Path) -> Outcome<Option<T>> {
        match self {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            other => other.map(Some).at(path),
        }
    }
}
