//! Writing all that is ready in as few system calls as the socket allows.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::{Buf, Bytes};
use firn_io::{timeout, yield_if_needed};
use smallvec::SmallVec;

use crate::peer::Peer;

const INLINE_PIECES: usize = 8;
/// Linux's `IOV_MAX`.
const MAX_PIECES: usize = 1024;
/// A piece may be a small part of a cached block, and keep all of it alive. If the client takes nothing for this long
/// the pieces are copied, so that it holds no more than it is charged for.
const SHARING_PATIENCE: Duration = Duration::from_millis(100);

impl Peer {
    /// Sends `pieces`, which hold `size_bytes`, and empties the queue unless it fails.
    pub async fn send(&self, pieces: &mut VecDeque<Bytes>, size_bytes: usize) -> io::Result<()> {
        self.sending.begin(size_bytes);
        let outcome = self.unread.during(self.write(pieces)).await;
        self.unread.reset();
        self.sending.end();
        outcome
    }

    async fn write(&self, pieces: &mut VecDeque<Bytes>) -> io::Result<()> {
        let mut is_shared = true;
        while !pieces.is_empty() {
            let written = {
                let slices: SmallVec<[IoSlice<'_>; INLINE_PIECES]> =
                    pieces.iter().take(MAX_PIECES).map(|piece| IoSlice::new(piece)).collect();
                timeout(if is_shared { SHARING_PATIENCE } else { Duration::MAX }, self.stream.write(&slices)).await
            };
            let Some(mut written_bytes) = written.transpose()? else {
                *pieces = VecDeque::from([Bytes::from(pieces.make_contiguous().concat())]);
                is_shared = false;
                continue;
            };
            self.sending.advance(written_bytes);
            self.unread.reset();
            self.note_traffic();
            while let Some(piece) = pieces.pop_front_if(|piece| piece.len() <= written_bytes) {
                written_bytes -= piece.len();
            }
            if let Some(partly_sent) = pieces.front_mut() {
                partly_sent.advance(written_bytes);
                yield_if_needed().await;
            }
        }
        self.stream.flush().await
    }
}
