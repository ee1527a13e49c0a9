//! A connection's bytes, with or without TLS.

mod handshake;
mod session;

use std::cell::OnceCell;
use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};

use bytes::BytesMut;
use firn_io::Stream;
use firn_tls::Acceptor;

use self::session::Session;

/// As a [`Stream`]: one task may read while another writes, and dropping a read or a write loses no byte.
pub struct Transport {
    socket: Stream,
    /// Set by the handshake.
    tls: OnceCell<Box<Session>>,
}

impl Transport {
    pub(crate) fn new(socket: Stream) -> Self {
        Self { socket, tls: OnceCell::new() }
    }

    pub fn peer_address(&self) -> SocketAddr {
        self.socket.peer_address()
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.get().is_some()
    }

    /// See [`Acceptor::host_for`].
    pub(crate) fn certified_host(&self, acceptor: &Acceptor, ip: IpAddr) -> Option<String> {
        acceptor.host_for(&self.tls.get()?.connection.borrow(), ip)
    }

    /// The name in the client's certificate.
    pub(crate) fn client_name(&self) -> Option<String> {
        firn_tls::common_name(&self.tls.get()?.connection.borrow())
    }

    pub(crate) async fn readable(&self) -> io::Result<()> {
        if self.tls.get().is_some_and(|tls| tls.has_input()) { Ok(()) } else { self.socket.readable().await }
    }

    /// Appends at most `limit` bytes to `buffer`. `None` if there are none now, `Some(0)` at the end of the stream.
    pub(crate) fn try_read(&self, buffer: &mut BytesMut, limit: usize) -> io::Result<Option<usize>> {
        match self.tls.get() {
            None => self.socket.try_read(buffer, limit),
            Some(tls) => tls.try_read(&self.socket, buffer, limit),
        }
    }

    /// Takes the start of `pieces`, and returns how many bytes that was. They are sent for sure by [`Self::flush`].
    pub(crate) async fn write(&self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let Some(tls) = self.tls.get() else { return self.socket.write(pieces).await };
        self.flush().await?;
        tls.encrypt(pieces)
    }

    pub(crate) async fn flush(&self) -> io::Result<()> {
        let Some(tls) = self.tls.get() else { return Ok(()) };
        while !tls.try_flush(&self.socket)? {
            self.socket.writable().await?;
        }
        Ok(())
    }

    pub(crate) fn shut_down(&self) {
        self.socket.shut_down();
    }

    /// Says goodbye if the socket has room. Closing one with unread input resets it, which would drop replies that the
    /// kernel has yet to send, so some of that is thrown away, through `scratch`.
    pub(crate) fn prepare_to_close(&self, scratch: &mut BytesMut, scratch_bytes: usize) {
        const MAX_READS: usize = 16;
        if let Some(tls) = self.tls.get() {
            tls.connection.borrow_mut().send_close_notify();
            let _ = tls.try_flush(&self.socket);
        }
        for _ in 0..MAX_READS {
            scratch.clear();
            if self.socket.try_read(scratch, scratch_bytes).ok().flatten() != Some(scratch_bytes) {
                break;
            }
        }
    }
}
