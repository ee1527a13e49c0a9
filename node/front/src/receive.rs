//! From the socket to whole frames, each in an allocation of its exact size.

use std::rc::Rc;

use bytes::{Bytes, BytesMut};
use firn_io::yield_if_needed;

use crate::close::Close;
use crate::memory::{Charge, Purpose, SCRATCH_BYTES};
use crate::peer::Peer;

const SIZE_BYTES: usize = 4;
/// A request gets no memory until it is whole or this much of it has come, so announcing a size costs others nothing.
const HEAD_BYTES: usize = 1 << 10;
/// A request's entry in the backlog and its reference count.
const OVERHEAD_BYTES: usize = 128;
/// What all of a client's requests may take before it has signed in.
const STRANGER_BYTES: usize = 8 << 10;

/// A request's bytes, without their size.
pub struct Received {
    pub bytes: Bytes,
    pub charge: Charge,
}

/// The sizes that a frame may give, which do not count the four bytes that give them.
#[derive(Clone, Copy)]
pub struct FrameLimits {
    pub min_bytes: usize,
    pub max_bytes: usize,
    /// What sets `max_bytes`.
    pub setting: &'static str,
}

/// Reads one connection's frames.
pub struct Receiver<'a> {
    peer: &'a Rc<Peer>,
    limits: FrameLimits,
    head: Vec<u8>,
    expects_bulk: bool,
    /// What is left of [`STRANGER_BYTES`].
    stranger_bytes: usize,
}

/// What a read through the scratch buffer left over.
enum Rest {
    /// Less than [`HEAD_BYTES`], size included.
    Head(Vec<u8>),
    /// The start of a request of `size_bytes`, already in its allocation.
    Admitted { buffer: BytesMut, size_bytes: usize, charge: Charge },
    /// The start of a request that there is no room for yet.
    Waiting { start: Vec<u8>, size_bytes: usize, charge: Charge },
}

impl<'a> Receiver<'a> {
    pub fn new(peer: &'a Rc<Peer>, limits: FrameLimits) -> Self {
        Self { peer, limits, head: Vec::new(), expects_bulk: false, stranger_bytes: STRANGER_BYTES }
    }

    /// Reads once, and on to the end of a large frame that this starts. Gives `push` each frame as it is whole, which
    /// may be none. Nothing more can be read once this has failed or was dropped half way.
    pub async fn receive_some(&mut self, mut push: impl FnMut(Received)) -> Result<(), Close> {
        let peer = self.peer;
        if self.head.is_empty() {
            peer.stream.readable().await?;
        } else {
            peer.half_sent.during(peer.stream.readable()).await?;
        }

        // Bulk data should not pass through the scratch buffer.
        let limit_bytes = if !self.expects_bulk && peer.memory.may_read_ahead() { SCRATCH_BYTES } else { HEAD_BYTES };
        let (buffer, size_bytes, charge) = match self.read_through_scratch(limit_bytes, &mut push)? {
            Rest::Head(rest) => {
                self.head = rest;
                return Ok(());
            }
            Rest::Admitted { buffer, size_bytes, charge } => (buffer, size_bytes, charge),
            Rest::Waiting { start, size_bytes, charge: _start_charge } => {
                let charge = Charge::acquire(peer, Purpose::LargeRequests, size_bytes).await;
                (allocate(&start, size_bytes), size_bytes, charge)
            }
        };
        self.expects_bulk = size_bytes >= SCRATCH_BYTES / 2;
        let bytes = peer.half_sent.during(self.read_rest(buffer, size_bytes)).await?;
        self.count_whole(size_bytes);
        push(Received { bytes, charge });
        Ok(())
    }

    /// One read, after the head that the last one left.
    fn read_through_scratch(&mut self, limit_bytes: usize, push: &mut impl FnMut(Received)) -> Result<Rest, Close> {
        let peer = self.peer;
        let mut scratch = peer.port.shard.scratch.borrow_mut();
        scratch.clear();
        scratch.extend_from_slice(&std::mem::take(&mut self.head));
        let room_bytes = limit_bytes - scratch.len();
        match peer.stream.try_read(&mut scratch, room_bytes)? {
            Some(0) => return Err(Close::Client),
            Some(_) => peer.note_input(),
            None => {}
        }

        let mut rest = &scratch[..];
        while let Some((size, start)) = rest.split_first_chunk::<SIZE_BYTES>() {
            let size_bytes = self.check_size(i32::from_be_bytes(*size))?;
            if let Some((request, after)) = start.split_at_checked(size_bytes) {
                let charge = Charge::overdraw(peer, Purpose::SmallRequests, size_bytes + OVERHEAD_BYTES);
                self.count_whole(size_bytes);
                push(Received { bytes: Bytes::copy_from_slice(request), charge });
                (rest, self.expects_bulk) = (after, size_bytes >= SCRATCH_BYTES / 2);
            } else if rest.len() < HEAD_BYTES {
                break;
            } else if let Some(charge) = Charge::try_acquire(peer, Purpose::LargeRequests, size_bytes) {
                return Ok(Rest::Admitted { buffer: allocate(start, size_bytes), size_bytes, charge });
            } else {
                let charge = Charge::overdraw(peer, Purpose::SmallRequests, rest.len() - HEAD_BYTES);
                return Ok(Rest::Waiting { start: start.to_vec(), size_bytes, charge });
            }
        }
        Ok(Rest::Head(rest.to_vec()))
    }

    fn count_whole(&mut self, size_bytes: usize) {
        self.stranger_bytes = self.stranger_bytes.saturating_sub(size_bytes + OVERHEAD_BYTES);
        self.peer.half_sent.reset();
    }

    fn check_size(&self, size: i32) -> Result<usize, Close> {
        let Some(size_bytes) = usize::try_from(size).ok().filter(|bytes| *bytes >= self.limits.min_bytes) else {
            return Err(Close::Size(size));
        };
        let limits = [
            ("the limit before sign-in", if self.peer.is_stranger() { self.stranger_bytes } else { usize::MAX }),
            (self.limits.setting, self.limits.max_bytes),
            ("--memory", self.peer.memory.pool(Purpose::LargeRequests).capacity_bytes()),
        ];
        match limits.into_iter().find(|(_, limit_bytes)| size_bytes > *limit_bytes) {
            Some((limit, limit_bytes)) => Err(Close::TooLarge { size_bytes, limit, limit_bytes }),
            None => Ok(size_bytes),
        }
    }

    async fn read_rest(&self, mut buffer: BytesMut, size_bytes: usize) -> Result<Bytes, Close> {
        let peer = self.peer;
        peer.receiving.begin(size_bytes);
        while let missing_bytes @ 1.. = size_bytes - buffer.len() {
            peer.stream.readable().await?;
            match peer.stream.try_read(&mut buffer, missing_bytes)? {
                Some(0) => return Err(Close::Client),
                read_bytes => peer.receiving.advance(read_bytes.unwrap_or(0)),
            }
            peer.note_input();
            yield_if_needed().await;
        }
        peer.receiving.end();
        Ok(buffer.freeze())
    }
}

fn allocate(start: &[u8], size_bytes: usize) -> BytesMut {
    let mut buffer = BytesMut::with_capacity(size_bytes);
    buffer.extend_from_slice(start);
    buffer
}
