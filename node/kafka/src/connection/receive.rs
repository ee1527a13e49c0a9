//! The first stage: from the socket to whole requests, each in an allocation of its exact size.

use bytes::{Bytes, BytesMut};
use firn_io::yield_if_needed;

use super::Connection;
use crate::apis::Received;
use crate::close::Close;
use crate::memory::{Charge, Purpose, SCRATCH_BYTES};

const SIZE_BYTES: usize = 4;
/// An API key, a version, a correlation id and the length of a client id.
const MIN_REQUEST_BYTES: i32 = 10;
/// A request gets no memory until it is whole or this much of it has come, so announcing a size costs others nothing.
const HEAD_BYTES: usize = 1 << 10;
/// Reading pauses while the requests that wait to start hold this much.
const MAX_BACKLOG_BYTES: usize = 64 << 10;
/// A request's entry in the backlog and its reference count.
const OVERHEAD_BYTES: usize = 128;

/// What a read through the scratch buffer left over.
enum Rest {
    /// Less than [`HEAD_BYTES`], size included.
    Head(Vec<u8>),
    /// The start of a request of `size_bytes`, already in its allocation.
    Admitted { buffer: BytesMut, size_bytes: usize, charge: Charge },
    /// The start of a request that there is no room for yet.
    Waiting { start: Vec<u8>, size_bytes: usize, charge: Charge },
}

impl Connection<'_> {
    pub(super) async fn receive(&self) -> Close {
        let (mut head, mut expects_bulk) = (Vec::new(), false);
        loop {
            if let Err(reason) = self.receive_some(&mut head, &mut expects_bulk).await {
                return reason;
            }
            yield_if_needed().await;
        }
    }

    /// A connection with no request waiting may always read a head, so that nobody can hold up a small request.
    pub(super) fn has_backlog_room(&self) -> bool {
        let backlog_bytes = self.backlog_bytes.get();
        backlog_bytes == 0 || (backlog_bytes < MAX_BACKLOG_BYTES && self.peer.front.memory.may_read_ahead())
    }

    async fn receive_some(&self, head: &mut Vec<u8>, expects_bulk: &mut bool) -> Result<(), Close> {
        let peer = self.peer;
        if !self.has_backlog_room() {
            peer.set_backlogged(true);
            self.backlog_shrank.until(|| self.has_backlog_room()).await;
            peer.set_backlogged(false);
        }
        peer.stream.readable().await?;

        // Bulk data should not pass through the scratch buffer.
        let limit_bytes = if !*expects_bulk && peer.front.memory.may_read_ahead() { SCRATCH_BYTES } else { HEAD_BYTES };
        let (buffer, size_bytes, charge) = match self.read_through_scratch(head, limit_bytes, expects_bulk)? {
            Rest::Head(rest) => {
                *head = rest;
                return Ok(());
            }
            Rest::Admitted { buffer, size_bytes, charge } => (buffer, size_bytes, charge),
            Rest::Waiting { start, size_bytes, charge: _start_charge } => {
                let charge = Charge::acquire(peer, Purpose::LargeRequests, size_bytes).await;
                (allocate(&start, size_bytes), size_bytes, charge)
            }
        };
        *expects_bulk = size_bytes >= SCRATCH_BYTES / 2;
        let bytes = self.read_rest(buffer, size_bytes).await?;
        self.push(Received { bytes, charge });
        Ok(())
    }

    /// One read, after `head`. Queues the requests that it completes.
    fn read_through_scratch(
        &self,
        head: &mut Vec<u8>,
        limit_bytes: usize,
        expects_bulk: &mut bool,
    ) -> Result<Rest, Close> {
        let peer = self.peer;
        let mut scratch = peer.front.scratch.borrow_mut();
        scratch.clear();
        scratch.extend_from_slice(&std::mem::take(head));
        let room_bytes = limit_bytes - scratch.len();
        match peer.stream.try_read(&mut scratch, room_bytes)? {
            Some(0) => return Err(Close::Client),
            Some(_) => peer.note_traffic(),
            None => {}
        }

        let mut rest = &scratch[..];
        while let Some((size, start)) = rest.split_first_chunk::<SIZE_BYTES>() {
            let size_bytes = self.check_size(i32::from_be_bytes(*size))?;
            if let Some((request, after)) = start.split_at_checked(size_bytes) {
                let charge = Charge::overdraw(peer, Purpose::SmallRequests, size_bytes + OVERHEAD_BYTES);
                self.push(Received { bytes: Bytes::copy_from_slice(request), charge });
                (rest, *expects_bulk) = (after, size_bytes >= SCRATCH_BYTES / 2);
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

    fn check_size(&self, size: i32) -> Result<usize, Close> {
        if size < MIN_REQUEST_BYTES {
            return Err(Close::Size(size));
        }
        let (front, size_bytes) = (&self.peer.front, size as usize);
        let limits = [
            ("socket.request.max.bytes", front.settings.max_request_bytes.bytes() as usize),
            ("--memory", front.memory.pool(Purpose::LargeRequests).capacity_bytes()),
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
            match peer.stream.read(&mut buffer, missing_bytes).await? {
                0 => return Err(Close::Client),
                read_bytes => peer.receiving.advance(read_bytes),
            }
            peer.note_traffic();
            yield_if_needed().await;
        }
        peer.receiving.end();
        Ok(buffer.freeze())
    }

    fn push(&self, request: Received) {
        self.backlog_bytes.update(|bytes| bytes + request.charge.size_bytes());
        self.backlog.borrow_mut().push_back(request);
    }

    /// Closing a socket with unread input resets it, which would drop replies that the kernel has yet to send.
    pub(super) fn discard_input(&self) {
        const MAX_READS: usize = 16;
        let mut scratch = self.peer.front.scratch.borrow_mut();
        for _ in 0..MAX_READS {
            scratch.clear();
            if !matches!(self.peer.stream.try_read(&mut scratch, SCRATCH_BYTES), Ok(Some(SCRATCH_BYTES))) {
                break;
            }
        }
    }
}

fn allocate(start: &[u8], size_bytes: usize) -> BytesMut {
    let mut buffer = BytesMut::with_capacity(size_bytes);
    buffer.extend_from_slice(start);
    buffer
}
