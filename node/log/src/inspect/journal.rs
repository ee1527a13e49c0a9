//! Lists the entries that begin and end in one file of a journal.

use std::path::Path;

use bytes::Bytes;
use firn_io::{Disk, DiskError};

use super::{Line, Listing};
use crate::error::RecoveryError;
use crate::journal::{Entry, Reader, Step};
use crate::partition::State;

pub async fn inspect_journal(disk: &Disk, path: &Path, listing: &mut Listing<'_>) -> Result<(), DiskError> {
    let Some(mut reader) = Reader::of_file(disk, path).await? else {
        listing.add(Line::damage("neither its name nor its first block says which journal it belongs to"));
        return Ok(());
    };
    let (origin, generation) = (reader.position, reader.generations.start);
    listing.add(Line::new("journal").text("id", reader.id).number("generation", generation));
    let mut listed = None;
    loop {
        match reader.step().await {
            Ok(Some(Step::Entry(entry))) => {
                let (position, sequence) = reader.last_commit;
                if listed.replace(sequence) != Some(sequence) {
                    listing.add(Line::new("commit").number("position", position - origin).number("sequence", sequence));
                }
                list_entry(entry, listing);
            }
            Ok(Some(Step::Lost { start, end })) => {
                let line = Line::damage("commits are damaged").number("position", start - origin);
                listing.add(end.into_iter().fold(line, |line, end| line.number("size_bytes", end - start)));
            }
            Ok(None) => break,
            Err(RecoveryError::Disk(error)) => return Err(error),
            Err(RecoveryError::Damaged(damage)) => {
                listing.add(Line::damage(damage.reason));
                break;
            }
        }
    }
    listing.add(Line::new("end").number("position", reader.position - origin).flag("is_torn", reader.is_torn));
    Ok(())
}

fn list_entry(entry: Entry, listing: &mut Listing<'_>) {
    let of = |kind, partition| Line::new(kind).partition(partition);
    let line = match entry {
        Entry::State { partition, state } => return list_state(of("state", partition), &state, listing),
        Entry::Append { partition, frame, .. } => return listing.frame(of("append", partition), &frame),
        Entry::Keyed { table, key, value } => {
            let line = Line::new(if value.is_some() { "put" } else { "delete" }).number("table", table.0);
            return listing.keyed(line, &key, value.as_ref());
        }
        Entry::Roll { partition } => of("roll", partition),
        Entry::Drop { partition } => of("drop", partition),
        Entry::Seal { partition, summary } => of("seal", partition).summary(&summary),
        Entry::Trim { partition, start, local } => {
            of("trim", partition).number("start_offset", start.0).number("local_offset", local.0)
        }
        Entry::Replace { partition, segment } => {
            of("replace", partition).summary(&segment.summary).number("rewrites", segment.rewrites)
        }
        Entry::Cleaned { partition, cleaning } => {
            of("cleaned", partition).number("clean_offset", cleaning.clean_offset.0)
        }
        Entry::Checkpoint { generation, .. } => Line::new("checkpoint").number("generation", generation),
    };
    listing.add(line);
}

fn list_state(line: Line, encoded: &Bytes, listing: &mut Listing<'_>) {
    let state = match State::decode(encoded) {
        Ok(state) => state,
        Err(error) => return listing.add(Line::damage(error)),
    };
    let line = line.text("folder", &state.folder).number("start_offset", state.start_offset.0);
    listing.add(line.number("end_offset", state.next_offset.0));
    for (place, id) in state.ids().enumerate() {
        let line = Line::new("segment").summary(&id.summary).number("rewrites", id.rewrites);
        listing.add(line.flag("is_sealed", place < state.sealed.len()));
    }
    state.producers.lines().for_each(|line| listing.add(line));
}
