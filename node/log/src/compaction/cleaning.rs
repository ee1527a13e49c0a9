//! How far a partition has been compacted, and since when its tombstones have been kept.

use firn_records::Offset;

use crate::segment::StoredOffset;

/// Beyond this many, neighbours share the later one's time.
const MAX_MARKS: usize = 32;

/// The tombstones before `end_offset` that no earlier mark covers were first kept at `kept_ms`.
#[derive(Clone, Copy, Debug, Eq, PartialEq, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
struct Mark {
    #[rkyv(with = StoredOffset)]
    end_offset: Offset,
    kept_ms: i64,
}

#[derive(Clone, Debug, Default, Eq, PartialEq, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(crate) struct Cleaning {
    /// The records before it have removed all that they replace.
    #[rkyv(with = StoredOffset)]
    pub clean_offset: Offset,
    /// Where the last pass would have ended, had its keys fitted.
    #[rkyv(with = StoredOffset)]
    pub goal_offset: Offset,
    /// The tombstones before it have had their time.
    #[rkyv(with = StoredOffset)]
    horizon: Offset,
    marks: Vec<Mark>,
}

/// What decides whether a partition is due for a pass.
#[derive(Clone, Copy, Debug)]
pub struct Cleanliness {
    /// The records from here on are dirty.
    pub clean_offset: Offset,
    /// The last pass stopped short, as its key map was full.
    pub is_unfinished: bool,
    /// When the oldest tombstone that waits for its time was first kept.
    pub oldest_tombstone_ms: Option<i64>,
    pub sealed_bytes: u64,
}

impl Cleaning {
    pub fn cleanliness(&self, start_offset: Offset, sealed_bytes: u64) -> Cleanliness {
        let clean_offset = self.clean_offset.max(start_offset);
        let oldest_tombstone_ms = self.marks.first().map(|mark| mark.kept_ms);
        Cleanliness { clean_offset, is_unfinished: clean_offset < self.goal_offset, oldest_tombstone_ms, sealed_bytes }
    }

    /// Gives up the tombstones that were first kept by `until_ms`, and returns the offset before which all may go.
    pub fn expire(&mut self, until_ms: i64) -> Offset {
        let count = self.marks.iter().take_while(|mark| mark.kept_ms <= until_ms).count();
        self.horizon = self.marks.drain(..count).next_back().map_or(self.horizon, |mark| mark.end_offset);
        self.horizon
    }

    /// Starts the clock of the tombstones that have just become clean.
    pub fn mark(&mut self, now_ms: i64) {
        self.marks.push(Mark { end_offset: self.clean_offset, kept_ms: now_ms });
        if self.marks.len() > MAX_MARKS {
            // Never the oldest, or its time might never come.
            let gap_ms = |&place: &usize| self.marks[place + 1].kept_ms - self.marks[place - 1].kept_ms;
            let closest = (1..MAX_MARKS).min_by_key(gap_ms).expect("there are several");
            self.marks.remove(closest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_passes_delay_a_tombstone_a_little_and_never_hasten_it() {
        let mut cleaning = Cleaning::default();
        for now_ms in 1..5000_i64 {
            let (horizon, due) = (cleaning.expire(now_ms - 1000).0 as i64, (now_ms - 1000).max(0));
            assert!((due - 125..=due).contains(&horizon), "{horizon} at {now_ms}");
            cleaning.clean_offset = Offset(now_ms as u64);
            cleaning.mark(now_ms);
            assert!(cleaning.marks.len() <= MAX_MARKS);
        }
    }
}
