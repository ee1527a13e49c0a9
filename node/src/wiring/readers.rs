//! Joins the two kinds of consumer for the checker and the status page, which know neither.

use std::ops::Range;

use firn_admin::Position;
use firn_check::{Lookup, Reader};
use firn_records::{Offset, PartitionId};

pub fn find_readers(lookup: Lookup, partition: PartitionId, offsets: &Range<Offset>) -> Vec<Reader> {
    yet_to_read(lookup, partition, offsets).into_iter().map(|(reader, _)| reader).collect()
}

/// Every reader has yet to read the offsets that are still to come.
pub fn find_positions(lookup: Lookup, partition: PartitionId) -> Vec<Position> {
    yet_to_read(lookup, partition, &(Offset(0)..Offset(u64::MAX)))
}

fn yet_to_read(lookup: Lookup, partition: PartitionId, offsets: &Range<Offset>) -> Vec<Position> {
    let groups = firn_groups::yet_to_read(lookup, partition, offsets).into_iter();
    let subscriptions = firn_subscriptions::yet_to_read(lookup, partition, offsets).into_iter();
    let groups = groups.map(|(name, offset)| (Reader::Group(name), offset));
    groups.chain(subscriptions.map(|(name, offset)| (Reader::Subscription(name), offset))).collect()
}
