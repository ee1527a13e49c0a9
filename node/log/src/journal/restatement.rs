//! Writes a whole journal at once, as one file of just the size that it takes.

use std::path::Path;

use firn_io::{Class, Disk, DiskError, File, Mode};

use super::staging::Staging;
use super::{Entry, JournalId};

/// Returns its line for the roster. `entries` must say all that a checkpoint would.
pub(crate) async fn write_restatement(
    disk: &Disk,
    directory: &Path,
    entries: impl Iterator<Item = Entry>,
) -> Result<(JournalId, u64), DiskError> {
    let id = JournalId::random();
    let draft = directory.join(format!("{id}.draft"));
    let file = disk.open(&draft, Mode::Write).await?;
    let mut staging = Staging::new(disk.clone(), id, 1 << 62);
    for entry in entries.chain([Entry::Checkpoint { generation: 0, position: Some(0) }]) {
        staging.begin_entry();
        entry.write(|piece| staging.put(piece));
        write_commits(&mut staging, &file, 1).await?;
    }
    write_commits(&mut staging, &file, 0).await?;
    staging.stage_empty();
    write_commits(&mut staging, &file, 0).await?;
    file.sync().await?;
    disk.rename(&draft, &id.path(directory, 0)).await?;
    disk.sync_directory(directory).await?;
    Ok((id, staging.position()))
}

async fn write_commits(staging: &mut Staging, file: &File, kept: usize) -> Result<(), DiskError> {
    while staging.count() > kept {
        let commit = staging.take();
        file.write_at(commit.buffer, commit.position, Class::Foreground).await?;
    }
    Ok(())
}
