//! Checks that the consumers of a subscription together get each record once, in the order that its type promises.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::Finding;
use crate::record::{Identity, WriterId};
use crate::workload::Sharing;

/// What a subscription has delivered.
pub struct Deliveries {
    sharing: Sharing,
    /// Whether the subscription is older than every writer, so that each must begin at its first record.
    from_zero: bool,
    streams: FxHashMap<(WriterId, i32), Stream>,
    /// The latest sequence of each writer and key, for a subscription that shares by key.
    latest_of_keys: FxHashMap<(WriterId, String), u64>,
    pub records: u64,
}

/// One writer's records in one partition.
#[derive(Default)]
struct Stream {
    /// All before it have come.
    next: u64,
    early: BTreeSet<u64>,
}

impl Deliveries {
    pub fn new(sharing: Sharing, from_zero: bool) -> Self {
        Self { sharing, from_zero, streams: FxHashMap::default(), latest_of_keys: FxHashMap::default(), records: 0 }
    }

    pub fn note(&mut self, identity: &Identity, key: Option<&str>) -> Result<(), Finding> {
        let found = identity.sequence;
        let first = || Stream { next: if self.from_zero { 0 } else { found }, ..Stream::default() };
        let stream = self.streams.entry((identity.writer, identity.partition)).or_insert_with(first);
        let expected = stream.next;
        if found == expected {
            stream.next += 1;
            while stream.early.remove(&stream.next) {
                stream.next += 1;
            }
        } else if found < expected || !stream.early.insert(found) {
            return Err(Finding::Duplicate { expected, found });
        } else if matches!(self.sharing, Sharing::Exclusive | Sharing::Failover) {
            return Err(Finding::Gap { expected, found });
        }
        if let Some(key) = key.filter(|_| self.sharing == Sharing::KeyShared)
            && let Some(later) = self.latest_of_keys.insert((identity.writer, key.to_owned()), found)
            && later > found
        {
            return Err(Finding::KeyOrder { later, found });
        }
        self.records += 1;
        Ok(())
    }

    /// The partition and sequence of a record that has not come though a later one of its writer has.
    pub fn hole(&self) -> Option<(i32, u64)> {
        let (&(_, partition), stream) = self.streams.iter().find(|(_, stream)| !stream.early.is_empty())?;
        Some((partition, stream.next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Odd and even sequences have a key each.
    fn hole_after(sharing: Sharing, sequences: &[u64]) -> Result<Option<u64>, Finding> {
        let mut deliveries = Deliveries::new(sharing, true);
        for &sequence in sequences {
            let identity = Identity { writer: WriterId(1), partition: 0, sequence, due_unix_ns: 0 };
            deliveries.note(&identity, Some(["even", "odd"][sequence as usize % 2]))?;
        }
        Ok(deliveries.hole().map(|(_, sequence)| sequence))
    }

    #[test]
    fn shared_records_come_in_any_order_but_only_once() {
        assert_eq!(hole_after(Sharing::Shared, &[2, 0, 3, 1]), Ok(None));
        assert_eq!(hole_after(Sharing::Shared, &[2, 0]), Ok(Some(1)));
        assert_eq!(hole_after(Sharing::Shared, &[2, 2]), Err(Finding::Duplicate { expected: 0, found: 2 }));
        assert_eq!(hole_after(Sharing::Shared, &[1, 0, 1]), Err(Finding::Duplicate { expected: 2, found: 1 }));
    }

    #[test]
    fn the_other_types_keep_their_order() {
        assert_eq!(hole_after(Sharing::Failover, &[0, 2]), Err(Finding::Gap { expected: 1, found: 2 }));
        assert_eq!(hole_after(Sharing::KeyShared, &[1, 3, 0, 2]), Ok(None));
        assert_eq!(hole_after(Sharing::KeyShared, &[2, 0]), Err(Finding::KeyOrder { later: 2, found: 0 }));
    }
}
