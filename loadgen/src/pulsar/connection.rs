//! One connection to one broker.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use bytes::Bytes;
use firn_pulsar_wire::{Command, Connect, FeatureFlags, Frame, Pong, SIZE_BYTES, ServerError};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::Error;
use crate::client::{Access, Backoff, Fault, Socket};

const PROTOCOL_VERSION: i32 = 21;
/// Above any batch that is sent, and below what the first bytes of HTTP or TLS read as.
const FRAME_BYTES_MAX: usize = 256 << 20;
const INBOX_BYTES: usize = 256 << 10;

pub struct Connection {
    address: String,
    socket: Socket,
    timeout: Duration,
    /// The largest message that the broker takes, if it says.
    pub max_message_bytes: Option<usize>,
    next_request_id: u64,
    /// Frames are encoded into it, and leave with the next [`flush`](Connection::flush) or [`wait`].
    pub outbox: Vec<u8>,
    written_bytes: usize,
    /// Less than one frame.
    inbox: Vec<u8>,
    /// Each with when its last byte was read.
    pub frames: VecDeque<(Frame, Instant)>,
}

impl Connection {
    /// `proxied` is the broker that a proxy at `address` is to pass the connection on to.
    pub fn open(address: &str, proxied: Option<&str>, access: &Access, timeout: Duration) -> Result<Self, Error> {
        let mut connection = Self {
            address: address.to_owned(),
            socket: Socket::open(address, access.tls.as_ref(), timeout).map_err(Fault::into_error)?,
            timeout,
            max_message_bytes: None,
            next_request_id: 0,
            outbox: Vec::new(),
            written_bytes: 0,
            inbox: Vec::with_capacity(INBOX_BYTES),
            frames: VecDeque::new(),
        };
        let (method, secret) = match (&access.credentials.token, &access.credentials.login) {
            (Some(token), _) => (Some("token"), Some(token.0.clone())),
            (None, Some(login)) => (Some("basic"), Some(format!("{}:{}", login.user, login.password.0))),
            (None, None) => (access.credentials.identity.is_some().then_some("tls"), None),
        };
        let connect = Connect {
            client_version: "firn-loadgen".into(),
            protocol_version: PROTOCOL_VERSION,
            auth_method_name: method.map(str::to_owned),
            auth_data: secret.map(String::into_bytes),
            proxy_to_broker_url: proxied.map(str::to_owned),
            feature_flags: Some(FeatureFlags::default()),
        };
        match connection.call("connect", |_| connect.clone())? {
            Command::Connected(connected) => {
                connection.max_message_bytes = connected.max_message_size.and_then(|size| size.try_into().ok());
                Ok(connection)
            }
            other => Err(connection.unexpected(&other)),
        }
    }

    pub fn send(&mut self, command: impl Into<Command>) {
        command.into().encode(&mut self.outbox);
    }

    /// Sends the request that `make` makes of an id, and returns its answer unless that is a failure. Asks again while
    /// the broker is not ready. `doing` follows "cannot".
    pub fn call<C: Into<Command>>(&mut self, doing: impl Display, make: impl Fn(u64) -> C) -> Result<Command, Error> {
        let mut backoff = Backoff::new(self.timeout);
        loop {
            self.next_request_id += 1;
            self.send(make(self.next_request_id));
            let answer = self.wait_for_answer(&doing)?;
            let (error, message) = match &answer {
                Command::Failure(failure) => (Some(failure.error), Some(&failure.message)),
                Command::LookupResponse(response) => (response.error, response.message.as_ref()),
                Command::PartitionedMetadataResponse(response) => (response.error, response.message.as_ref()),
                Command::ConsumerStatsResponse(response) => (response.error, response.message.as_ref()),
                _ => (None, None),
            };
            let Some(error) = error else { return Ok(answer) };
            let why = refusal(&doing, error, message.map_or("", String::as_str));
            backoff.after(match ServerError::try_from(error) {
                Ok(ServerError::ServiceNotReady | ServerError::TooManyRequests) => Fault::Transient(why),
                Ok(ServerError::Authentication) => {
                    Error::CannotRun(format!("{why}; check --token-file, or --user and its password")).into()
                }
                _ => Error::Failed(why).into(),
            })?;
        }
    }

    /// There is one request at a time, so the answer is whatever the broker does not send unasked.
    fn wait_for_answer(&mut self, doing: &impl Display) -> Result<Command, Error> {
        let deadline = Instant::now() + self.timeout;
        let is_answer = |(frame, _): &(Frame, _)| {
            use Command::{ActiveConsumerChange, Message, ReachedEndOfTopic};
            !matches!(frame.command, Message(_) | ActiveConsumerChange(_) | ReachedEndOfTopic(_))
        };
        loop {
            if let Some((frame, _)) = self.frames.iter().position(is_answer).and_then(|at| self.frames.remove(at)) {
                return Ok(frame.command);
            }
            if Instant::now() >= deadline {
                let Self { address, timeout, .. } = self;
                return Err(Error::Failed(format!("cannot {doing}: {address} did not answer within {timeout:?}")));
            }
            wait(std::slice::from_mut(self), deadline)?;
        }
    }

    /// Writes as much as the socket takes.
    pub fn flush(&mut self) -> Result<(), Error> {
        while self.written_bytes < self.outbox.len() {
            match self.socket.write(&self.outbox[self.written_bytes..]) {
                Ok(written_bytes) => self.written_bytes += written_bytes,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(self.lost(error)),
            }
        }
        // Moving the rest up only once it is the smaller part keeps the copying linear.
        if self.written_bytes * 2 >= self.outbox.len() {
            self.outbox.drain(..std::mem::take(&mut self.written_bytes));
        }
        if !self.outbox.is_empty() {
            return Ok(());
        }
        match self.socket.flush() {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(self.lost(error)),
            _ => Ok(()),
        }
    }

    fn read(&mut self) -> Result<(), Error> {
        match self.socket.read_into(&mut self.inbox) {
            Ok(0) => Err(self.lost("the broker closed it")),
            Ok(_) => self.cut_frames(Instant::now()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
            Err(error) => Err(self.lost(error)),
        }
    }

    fn cut_frames(&mut self, now: Instant) -> Result<(), Error> {
        let first_bytes = self.frame_bytes(&self.inbox)?;
        if self.inbox.len() < first_bytes {
            self.inbox.reserve_exact(first_bytes - self.inbox.len());
            return Ok(());
        }
        let mut rest = Bytes::from(std::mem::take(&mut self.inbox));
        loop {
            let frame_bytes = self.frame_bytes(&rest)?;
            if rest.len() < frame_bytes {
                self.inbox.reserve_exact(frame_bytes.max(INBOX_BYTES));
                self.inbox.extend_from_slice(&rest);
                return Ok(());
            }
            let frame = Frame::decode(rest.split_to(frame_bytes).slice(SIZE_BYTES..));
            match frame.map_err(|error| self.garbled(error))? {
                Frame { command: Command::Ping(_), .. } => self.send(Pong {}),
                frame => self.frames.push_back((frame, now)),
            }
        }
    }

    /// How many bytes the frame at the start of `bytes` takes, as far as they tell.
    fn frame_bytes(&self, bytes: &[u8]) -> Result<usize, Error> {
        match SIZE_BYTES + bytes.first_chunk().map_or(0, |size| u32::from_be_bytes(*size) as usize) {
            frame_bytes @ ..=FRAME_BYTES_MAX => Ok(frame_bytes),
            frame_bytes => Err(self.garbled(format_args!("it announced a frame of {frame_bytes} bytes"))),
        }
    }

    pub fn unexpected(&self, command: &Command) -> Error {
        Error::Failed(format!("{} sent an unexpected {}", self.address, command.name()))
    }

    fn lost(&self, why: impl Display) -> Error {
        Error::Failed(format!("lost the connection to {}: {why}", self.address))
    }

    fn garbled(&self, why: impl Display) -> Error {
        Error::Failed(format!("{} does not speak Pulsar's protocol {}: {why}", self.address, self.socket.manner()))
    }
}

pub fn refusal(doing: impl Display, error: i32, message: &str) -> String {
    let name = ServerError::try_from(error).map_or_else(|_| format!("error {error}"), |error| format!("{error:?}"));
    format!("cannot {doing}: the broker answered {name} ({message:?})")
}

/// Flushes, sleeps until a socket is ready or `until` has come, and reads what there is.
pub fn wait(connections: &mut [Connection], until: Instant) -> Result<(), Error> {
    connections.iter_mut().try_for_each(Connection::flush)?;
    let interest = |connection: &Connection| match connection.outbox.is_empty() && connection.socket.is_flushed() {
        true => PollFlags::IN,
        false => PollFlags::IN | PollFlags::OUT,
    };
    let mut polled: Vec<_> = connections.iter().map(|each| PollFd::new(&each.socket, interest(each))).collect();
    let sleep = Timespec::try_from(until.saturating_duration_since(Instant::now())).ok();
    match poll(&mut polled, sleep.as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(Error::Failed(format!("cannot wait for the sockets: {error}"))),
    }
    let events: Vec<_> = polled.iter().map(PollFd::revents).collect();
    let ready = connections.iter_mut().zip(events).filter(|(_, events)| !events.difference(PollFlags::OUT).is_empty());
    ready.map(|(connection, _)| connection).try_for_each(Connection::read)
}
