//! Joins the two kinds of consumer for the checker, which knows neither.

use std::ops::Range;

use firn_check::{Lookup, Reader};
use firn_records::{Offset, PartitionId};

pub fn find_readers(lookup: Lookup, partition: PartitionId, offsets: &Range<Offset>) -> Vec<Reader> {
    let groups = firn_groups::yet_to_read(lookup, partition, offsets).into_iter().map(Reader::Group);
    let subscriptions = firn_subscriptions::yet_to_read(lookup, partition, offsets);
    groups.chain(subscriptions.into_iter().map(Reader::Subscription)).collect()
}
