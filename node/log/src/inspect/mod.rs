//! Lists what one of the log's files holds. Damage is a line among the others, and the listing goes on past it.

mod journal;
mod listing;

use std::path::Path;

use bytes::Bytes;
use firn_format::FormatError;
use firn_io::{Class, Disk, DiskError, Mode};
use firn_records::Offset;

pub use self::journal::inspect_journal;
pub use self::listing::{Line, Listing, Value};
use crate::frame::FrameError;
use crate::journal::Roster;
use crate::segment::{self, HEADER_BYTES, IndexFile, Scan};

pub fn inspect_roster(bytes: &Bytes, listing: &mut Listing<'_>) -> Result<(), FormatError> {
    let roster = Roster::decode(bytes)?;
    listing.add(Line::new("roster").number("journals", roster.journals.len()));
    for (id, file_bytes) in roster.journals {
        listing.add(Line::new("journal").text("id", id).number("file_bytes", file_bytes));
    }
    Ok(())
}

pub fn inspect_index(bytes: &Bytes, listing: &mut Listing<'_>) -> Result<(), FormatError> {
    let (partition, index) = IndexFile::decode_any(bytes)?;
    let line = Line::new("index").partition(partition).summary(&index.progress.summary);
    listing.add(line.number("file_bytes", index.progress.end_position));
    for extent in index.extents(Offset(0)) {
        let line = Line::new("extent").number("position", extent.positions.start).offsets(extent.offsets);
        listing.add(line.number("max_timestamp_ms", extent.max_timestamp_ms));
    }
    listing.producers(index.producers);
    Ok(())
}

/// The index beside it, if there is one, says where it should end.
pub async fn inspect_segment(disk: &Disk, path: &Path, listing: &mut Listing<'_>) -> Result<(), DiskError> {
    let file = disk.open(path, Mode::Read).await?;
    let header = segment::read_header(&file.read(0..HEADER_BYTES.min(file.size().await?), Class::CatchUp).await?);
    let index = disk.read_whole(&path.with_extension("index")).await?;
    let mut reached = Offset(0);
    match header {
        Ok((partition, number, base_offset)) => {
            reached = base_offset;
            let line = Line::new("segment").partition(partition).number("number", number.0);
            listing.add(line.number("base_offset", base_offset.0).flag("has_index", index.is_some()));
        }
        Err(error) => listing.add(Line::damage(error).number("position", 0)),
    }
    let (mut scan, mut is_end_damaged) = (Scan::new(file, HEADER_BYTES).await?, false);
    while let Some((positions, found)) = scan.next().await? {
        let at = |line: Line| line.number("position", positions.start);
        let sized = |line: Line| at(line).number("size_bytes", positions.end - positions.start);
        is_end_damaged = found.is_err();
        match found {
            Ok(None) => {}
            Ok(Some(frame)) => {
                if frame.batch.base_offset() < reached {
                    listing.add(at(Line::damage("a frame's offsets do not rise")));
                }
                reached = frame.batch.end_offset();
                listing.frame(at(Line::new("frame")), &frame);
            }
            // An open segment is written in whole blocks, and the journal has the rest.
            Err(FrameError::CutShort) if index.is_none() && scan.has_ended() => {
                listing.add(sized(Line::new("unfinished")))
            }
            Err(error) => listing.add(sized(Line::damage(error))),
        }
    }
    if let Some((_, index)) = index.and_then(|bytes| IndexFile::decode_any(&bytes).ok())
        && reached < index.progress.summary.end_offset
        && !is_end_damaged
    {
        listing.add(
            Line::damage("the file ends before its index does").offsets(reached..index.progress.summary.end_offset),
        );
    }
    Ok(())
}
