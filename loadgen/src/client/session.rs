//! A fetch session, in which a request names only the partitions whose offsets have moved.

use rustc_hash::FxHashMap;

const NO_SESSION_EPOCH: i32 = -1;

/// The client's half of the session of one connection. A broker may decline, and every fetch is then a full one.
#[derive(Clone, Default)]
pub struct Session {
    id: i32,
    epoch: i32,
    named_offsets: FxHashMap<usize, u64>,
}

impl Session {
    pub fn is_open(&self) -> bool {
        self.id != 0
    }

    /// Whether the next request has to name `partition`, to read it from `offset`.
    pub fn must_name(&mut self, partition: usize, offset: u64) -> bool {
        !self.is_open() || self.named_offsets.insert(partition, offset) != Some(offset)
    }

    /// The id and epoch of the next request.
    pub fn next_request(&mut self, wants_session: bool) -> (i32, i32) {
        if self.is_open() {
            self.epoch = self.epoch.checked_add(1).unwrap_or(1);
        }
        if wants_session { (self.id, self.epoch) } else { (0, NO_SESSION_EPOCH) }
    }

    pub fn note_reply(&mut self, id: i32) {
        if id != self.id {
            *self = Self { id, ..Self::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_open_session_leaves_out_partitions_that_stood_still() {
        let mut session = Session::default();
        assert_eq!((session.next_request(false), session.next_request(true)), ((0, -1), (0, 0)));
        session.note_reply(0);
        assert_eq!([5, 5].map(|offset| session.must_name(0, offset)), [true, true]);
        session.note_reply(7);
        assert_eq!(session.next_request(true), (7, 1));
        assert_eq!([5, 5, 6].map(|offset| session.must_name(0, offset)), [true, false, true]);
    }
}
