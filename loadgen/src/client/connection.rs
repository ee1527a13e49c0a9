//! One pipelined connection to one broker.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, IoSlice, Write};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use firn_kafka_wire::api_versions::{ApiVersionsRequest, ApiVersionsResponse};
use firn_kafka_wire::{ApiKey, Request, Response, ResponseHeader, encode_request};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::{Access, Fault, Socket, sasl};
use crate::Error;

const CLIENT_ID: &str = "firn-loadgen";
const SIZE_BYTES: usize = 4;
/// Above any reply that is asked for, and below what the first bytes of HTTP or TLS read as.
const REPLY_BYTES_MAX: usize = 256 << 20;
/// Small replies are read several at a time into a buffer of this size. A larger one gets an allocation of its own.
const INBOX_BYTES: usize = 8 << 10;
const WRITE_PIECES_MAX: usize = 16;

struct Asked {
    correlation_id: i32,
    key: ApiKey,
    version: i16,
    at: Instant,
}

pub struct Connection {
    address: String,
    socket: Socket,
    timeout: Duration,
    versions: ApiVersionsResponse,
    next_correlation_id: i32,
    outbox: VecDeque<Bytes>,
    /// When the outbox was last given something while empty.
    outbox_since: Instant,
    /// Begins with the size of a reply, and has room for all of it once that size is known.
    inbox: Vec<u8>,
    /// Requests whose replies have not been taken, oldest first.
    asked: VecDeque<Asked>,
    /// The replies to the first of those, each with when its last byte was read.
    replies: VecDeque<(Bytes, Instant)>,
}

impl Connection {
    /// Connects, learns which versions the broker speaks, and signs in.
    pub fn open(address: &str, access: &Access, timeout: Duration) -> Result<Self, Fault> {
        let mut connection = Self {
            address: address.to_owned(),
            socket: Socket::open(address, access.tls.as_ref(), timeout)?,
            timeout,
            versions: ApiVersionsResponse::default(),
            next_correlation_id: 0,
            outbox: VecDeque::new(),
            outbox_since: Instant::now(),
            inbox: Vec::with_capacity(INBOX_BYTES),
            asked: VecDeque::new(),
            replies: VecDeque::new(),
        };
        // Every broker speaks version 0, and it says all that is needed.
        connection.send_version(&ApiVersionsRequest::default(), 0, true)?;
        let versions: ApiVersionsResponse = connection.wait_for_reply()?;
        Fault::check(versions.error_code, None, format_args!("learn the versions of {address}"))?;
        connection.versions = versions;
        if let Some(login) = &access.credentials.login {
            sasl::sign_in(&mut connection, address, access.sasl_mechanism, login)?;
        }
        Ok(connection)
    }

    /// The highest version of `R` that both ends speak.
    pub fn version<R: Request>(&self) -> Option<i16> {
        self.versions.highest_shared::<R>()
    }

    pub fn is_idle(&self) -> bool {
        self.asked.is_empty() && self.is_flushed()
    }

    /// Whether the socket has taken all that was sent.
    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty() && self.socket.is_flushed()
    }

    /// Sends a request on an idle connection, and waits for the reply.
    pub fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, Fault> {
        self.send(request)?;
        self.wait_for_reply()
    }

    /// Writes as much of a request as the socket takes. [`wait`] writes the rest.
    pub fn send<R: Request>(&mut self, request: &R) -> Result<(), Fault> {
        self.send_version(request, self.shared_version::<R>()?, true)
    }

    /// Sends a request that the broker does not answer.
    pub fn send_one_way<R: Request>(&mut self, request: &R) -> Result<(), Fault> {
        self.send_version(request, self.shared_version::<R>()?, false)
    }

    fn shared_version<R: Request>(&self) -> Result<i16, Error> {
        self.version::<R>().ok_or_else(|| {
            Error::CannotRun(format!("{} speaks none of versions {:?} of {}", self.address, R::VERSIONS, R::KEY))
        })
    }

    /// The reply to the oldest request, and when it arrived, if it has.
    pub fn take_reply<R: Response>(&mut self) -> Result<Option<(R, Instant)>, Fault> {
        let Some((mut frame, at)) = self.replies.pop_front() else { return Ok(None) };
        let asked = self.asked.pop_front().expect("a reply is kept only if it has a request");
        let header = ResponseHeader::decode(&mut frame).map_err(|error| self.garbled(error))?;
        if header.correlation_id != asked.correlation_id {
            return Err(self.garbled("a reply is out of order"));
        }
        let reply = header.decode_body(&frame, asked.version, REPLY_BYTES_MAX);
        Ok(Some((reply.map_err(|error| self.garbled(format_args!("its reply to {}: {error}", asked.key)))?, at)))
    }

    fn send_version<R: Request>(&mut self, request: &R, version: i16, is_answered: bool) -> Result<(), Fault> {
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id = correlation_id.wrapping_add(1);
        let frame = encode_request(correlation_id, version, CLIENT_ID, request)
            .map_err(|error| Error::CannotRun(format!("cannot encode {}: {error}", R::KEY)))?;
        let was_blocked = !self.is_flushed();
        self.outbox.extend(frame);
        let at = Instant::now();
        if is_answered {
            self.asked.push_back(Asked { correlation_id, key: R::KEY, version, at });
        }
        if was_blocked {
            return Ok(());
        }
        self.outbox_since = at;
        self.write()
    }

    fn wait_for_reply<R: Response>(&mut self) -> Result<R, Fault> {
        loop {
            if let Some((reply, _)) = self.take_reply()? {
                return Ok(reply);
            }
            wait(std::slice::from_mut(self), None)?;
        }
    }

    fn write(&mut self) -> Result<(), Fault> {
        while !self.outbox.is_empty() {
            let pieces: [_; WRITE_PIECES_MAX] =
                std::array::from_fn(|index| IoSlice::new(self.outbox.get(index).map_or(&[], |piece| piece)));
            let mut written_bytes = match self.socket.write_vectored(&pieces) {
                Ok(written_bytes) => written_bytes,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(self.lost(error)),
            };
            while let Some(piece) = self.outbox.pop_front_if(|piece| piece.len() <= written_bytes) {
                written_bytes -= piece.len();
            }
            if let Some(piece) = self.outbox.front_mut() {
                piece.advance(written_bytes);
            }
        }
        match self.socket.flush() {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(self.lost(error)),
            _ => Ok(()),
        }
    }

    fn read(&mut self) -> Result<(), Fault> {
        loop {
            let room_bytes = self.inbox.capacity() - self.inbox.len();
            let read_bytes = match self.socket.read_into(&mut self.inbox) {
                // At ApiVersions or at the request after it, which is how a broker turns a stranger away.
                Ok(0) if matches!(self.next_correlation_id, 1 | 2) => {
                    return Err(self.lost("the broker closed it at once (does it need --tls or --user?)"));
                }
                Ok(0) => return Err(self.lost("the broker closed it")),
                Ok(read_bytes) => read_bytes,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(self.lost(error)),
            };
            self.cut_replies(Instant::now())?;
            // Asking again only to be told "nothing" would add a system call to every request.
            if read_bytes < room_bytes || self.replies.len() == self.asked.len() {
                return Ok(());
            }
        }
    }

    fn cut_replies(&mut self, now: Instant) -> Result<(), Fault> {
        while let Some(size) = self.inbox.first_chunk() {
            let end = SIZE_BYTES + u32::from_be_bytes(*size) as usize;
            if end > REPLY_BYTES_MAX || self.replies.len() == self.asked.len() {
                return Err(self.garbled("what it sent is no reply to a request"));
            }
            if self.inbox.len() < end {
                self.inbox.reserve_exact(end - self.inbox.len());
                break;
            }
            let mut frame = if end > INBOX_BYTES && self.inbox.len() == end {
                Bytes::from(std::mem::replace(&mut self.inbox, Vec::with_capacity(INBOX_BYTES)))
            } else {
                self.inbox.drain(..end).as_slice().to_vec().into()
            };
            frame.advance(SIZE_BYTES);
            self.replies.push_back((frame, now));
        }
        Ok(())
    }

    fn oldest_unanswered(&self) -> Option<&Asked> {
        self.asked.get(self.replies.len())
    }

    /// When the oldest request that is unanswered or unwritten times out.
    fn deadline(&self) -> Option<Instant> {
        let unwritten = (!self.is_flushed()).then_some(self.outbox_since);
        Some(self.oldest_unanswered().map(|asked| asked.at).or(unwritten)? + self.timeout)
    }

    fn lost(&self, why: impl Display) -> Fault {
        Fault::Transient(format!("lost the connection to {}: {why}", self.address))
    }

    fn garbled(&self, why: impl Display) -> Fault {
        Error::Failed(format!("{} does not speak Kafka's protocol {}: {why}", self.address, self.socket.manner()))
            .into()
    }
}

/// Sleeps until a socket is ready or `until` has come, then reads and writes what it can.
///
/// Does not sleep while a reply waits to be taken. Fails if a request has gone unanswered for its time-out.
pub fn wait(connections: &mut [Connection], until: Option<Instant>) -> Result<(), Fault> {
    let now = Instant::now();
    let deadlines = connections.iter().filter_map(|connection| match connection.replies.is_empty() {
        true => connection.deadline(),
        false => Some(now),
    });
    let sleep = deadlines.chain(until).min().map(|deadline| deadline.saturating_duration_since(now));
    let sleep = sleep.and_then(|sleep| Timespec::try_from(sleep).ok());

    let interest = |connection: &Connection| match connection.is_flushed() {
        true => PollFlags::IN,
        false => PollFlags::IN | PollFlags::OUT,
    };
    // The kernel's work grows with the sockets that it watches, and an idle one has nothing to say.
    let busy = connections.iter().filter(|each| !each.is_idle());
    let mut polled: Vec<_> = busy.map(|each| PollFd::new(&each.socket, interest(each))).collect();
    match poll(&mut polled, sleep.as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(Error::Failed(format!("cannot wait for the sockets: {error}")).into()),
    }
    let events: Vec<_> = polled.iter().map(PollFd::revents).collect();

    let now = Instant::now();
    for (connection, events) in connections.iter_mut().filter(|each| !each.is_idle()).zip(events) {
        if !events.difference(PollFlags::OUT).is_empty() {
            connection.read()?;
        }
        if events.contains(PollFlags::OUT) {
            connection.write()?;
        }
        let Connection { address, timeout, .. } = &*connection;
        if connection.deadline().is_some_and(|deadline| now >= deadline) {
            let what =
                connection.oldest_unanswered().map_or("take a request".into(), |asked| format!("answer {}", asked.key));
            return Err(Fault::Transient(format!("{address} did not {what} within {timeout:?}")));
        }
    }
    Ok(())
}
