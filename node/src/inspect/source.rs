//! The file or object that is inspected.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use firn_io::{Class, Disk, File, Mode};
use firn_store::{ErrorKind, Location, Store};
use firn_tier::{SegmentObjects, TierError};

use crate::failure::Failure;
use crate::wiring::offline::Offline;

/// Nothing that is read whole is nearly as large.
const MAX_WHOLE_BYTES: u64 = 1 << 30;

pub enum Place {
    File(PathBuf),
    Object(Arc<dyn Store>, String),
}

impl Place {
    pub fn parse(text: &str, offline: &Offline) -> Result<Self, Failure> {
        if !text.contains("://") {
            return Ok(Self::File(text.into()));
        }
        // A prefix may be shorter than a key is, so the store is opened at the top of the bucket.
        let end = text.match_indices('/').nth(2).map(|(place, _)| place);
        let is_file = text.to_ascii_lowercase().starts_with("file:");
        let (url, key) = text.split_at(end.filter(|_| !is_file).unwrap_or(text.len()));
        match (url.parse().map_err(Failure::cannot_run)?, key.trim_start_matches('/')) {
            (Location::Directory(path), _) => Ok(Self::File(path)),
            (_, "") => Err(Failure::cannot_run("the URL names a bucket: add the key of an object")),
            (bucket, key) => Ok(Self::Object(offline.open_store(&bucket)?, key.to_owned())),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::File(path) => path,
            Self::Object(_, key) => key.as_ref(),
        }
    }
}

pub struct Source {
    pub disk: Disk,
    pub place: Place,
    file: Option<File>,
    size_bytes: u64,
}

impl Source {
    pub async fn open(disk: Disk, place: Place) -> Result<Self, TierError> {
        let (size_bytes, file) = match &place {
            Place::File(path) if !path.is_file() => return Err(TierError::Local("there is no such file".into())),
            Place::File(path) => {
                let file = disk.open(path, Mode::Read).await?;
                (file.size().await?, Some(file))
            }
            Place::Object(store, key) => (store.size(key).await?, None),
        };
        Ok(Self { disk, place, file, size_bytes })
    }

    pub async fn whole(&self) -> Result<Bytes, TierError> {
        self.read(0..self.size_bytes.min(MAX_WHOLE_BYTES)).await
    }
}

impl SegmentObjects for Source {
    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes, TierError> {
        match (&self.file, &self.place) {
            (Some(file), _) => Ok(file.read(range, Class::CatchUp).await?),
            (None, Place::Object(store, key)) if !range.is_empty() => Ok(store.get_range(key, range).await?),
            (None, _) => Ok(Bytes::new()),
        }
    }

    async fn beside(&self, ending: &str) -> Result<Option<Bytes>, TierError> {
        let path = self.place.path().with_extension(ending);
        let Place::Object(store, _) = &self.place else { return Ok(self.disk.read_whole(&path).await?) };
        match store.get(&path.to_string_lossy()).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            found => Ok(Some(found?.body)),
        }
    }
}
