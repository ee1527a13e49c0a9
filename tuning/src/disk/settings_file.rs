//! The file of settings that a measurement leaves for the node.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::GateSettings;
use crate::error::{TuneError, cannot};
use crate::system::replace;
use crate::text::size;

const HEADER: &str = "# Measured by `firn tune disk`, for `firn serve --config`: bytes in flight on each shard.";
const KEYS: [&str; 2] = ["disk.background.max.bytes", "disk.catchup.max.bytes"];

impl GateSettings {
    pub(super) fn to_toml(self) -> String {
        let [background, catch_up] = KEYS;
        format!("{background} = \"{}\"\n{catch_up} = \"{}\"\n", size(self.background_bytes), size(self.catch_up_bytes))
    }
}

/// A place that can be written, and where nothing but an earlier measurement would be lost.
pub(super) struct SettingsFile {
    directory: PathBuf,
    pub path: PathBuf,
}

impl SettingsFile {
    pub fn claim(path: &Path) -> Result<Self, TuneError> {
        Self::check(path).map_err(cannot("write the settings to", path))
    }

    fn check(path: &Path) -> io::Result<Self> {
        let path = match path.canonicalize() {
            Err(error) if error.kind() == ErrorKind::NotFound => std::path::absolute(path)?,
            Ok(path) if !holds_only_a_measurement(&path)? => {
                return Err(io::Error::other("it holds something else, which would be lost: give another --output"));
            }
            found => found?,
        };
        let directory = path.parent().ok_or(ErrorKind::IsADirectory)?.to_owned();
        tempfile::tempfile_in(&directory)?;
        Ok(Self { directory, path })
    }

    pub fn write(&self, settings: GateSettings) -> Result<(), TuneError> {
        let text = format!("{HEADER}\n{}", settings.to_toml());
        replace(&self.directory, &self.path, &text).map_err(cannot("write the settings to", &self.path))
    }
}

fn holds_only_a_measurement(path: &Path) -> io::Result<bool> {
    let found = fs::metadata(path)?;
    let is_ours = |line: &str| line.is_empty() || line == HEADER || KEYS.iter().any(|key| line.starts_with(key));
    Ok(found.is_file() && found.len() < 4096 && String::from_utf8_lossy(&fs::read(path)?).lines().all(is_ours))
}
