//! TCP on a shard. Calls go straight to the socket, and io_uring is asked only when one would block.

use std::cell::Cell;
use std::io::{self, ErrorKind, IoSlice};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use bytes::{BufMut, BytesMut};
use glommio::io::PollableFd;
use rustix::net::{RecvFlags, SendFlags, send, sendmsg};

use crate::doorbell::Doorbell;

/// A bound port. It can move to the shard that will accept from it.
#[derive(Debug)]
pub struct Listener(TcpListener);

impl Listener {
    /// Binds without SO_REUSEPORT, so that a second node gets an error instead of half the connections. Blocks.
    pub fn bind(address: &str) -> io::Result<Self> {
        // The kernel tears down a killed process's rings in the background, and they hold its port until then.
        let patience = Instant::now() + Duration::from_secs(1);
        let listener = loop {
            match TcpListener::bind(address) {
                Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < patience => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                outcome => break outcome?,
            }
        };
        rustix::net::listen(&listener, 4096)?;
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// For a server that does not run on the shards. The socket is non-blocking.
    pub fn into_std(self) -> TcpListener {
        self.0
    }

    /// An error concerns one connection or a passing shortage of files: the listener stays usable.
    pub async fn accept(&self) -> io::Result<Accepted> {
        loop {
            match self.0.accept() {
                Ok((socket, peer)) => return Ok(Accepted { socket, peer }),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    PollableFd::new(std::os::fd::AsRawFd::as_raw_fd(&self.0))?.readable().await?;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// A connection that belongs to no shard yet.
#[derive(Debug)]
pub struct Accepted {
    socket: TcpStream,
    peer: SocketAddr,
}

impl Accepted {
    /// Binds it to the calling shard.
    pub fn attach(self) -> io::Result<Stream> {
        self.socket.set_nonblocking(true)?;
        self.socket.set_nodelay(true)?;
        rustix::net::sockopt::set_socket_keepalive(&self.socket, true)?;
        let (socket, reading, writing) = (PollableFd::new(self.socket)?, Doorbell::new(), Doorbell::new());
        Ok(Stream { socket, peer: self.peer, drained: Cell::new(false), reading, writing })
    }
}

/// A connection. One task may read while another writes, and dropping a read or write loses no byte.
#[derive(Debug)]
pub struct Stream {
    socket: PollableFd<TcpStream>,
    peer: SocketAddr,
    /// The last read emptied the socket, so trying another before it is readable would waste a system call.
    drained: Cell<bool>,
    reading: Doorbell,
    writing: Doorbell,
}

impl Stream {
    pub fn peer_address(&self) -> SocketAddr {
        self.peer
    }

    pub fn local_address(&self) -> io::Result<SocketAddr> {
        self.socket.get_ref().local_addr()
    }

    /// Waits until [`Self::try_read`] is worth calling. An idle connection thus needs no buffer.
    pub async fn readable(&self) -> io::Result<()> {
        if self.drained.get() {
            self.reading.wait(self.socket.readable()).await?;
            self.drained.set(false);
        }
        Ok(())
    }

    /// Appends at most `limit` bytes to `buffer`. `None` if there are none now, `Some(0)` at the end of the stream.
    pub fn try_read(&self, buffer: &mut BytesMut, limit: usize) -> io::Result<Option<usize>> {
        buffer.reserve(limit);
        let spare = &mut buffer.spare_capacity_mut()[..limit];
        let count = match rustix::net::recv(self.socket.get_ref(), spare, RecvFlags::empty()) {
            Ok(((filled, _), _)) => filled.len(),
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {
                self.drained.set(true);
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        };
        // SAFETY: `recv` has initialised the first `count` spare bytes.
        unsafe { buffer.advance_mut(count) };
        self.drained.set(count < limit);
        Ok(Some(count))
    }

    /// Sends the start of `pieces`, and returns how many bytes that was.
    pub async fn write(&self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        loop {
            match self.try_write(pieces) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.writable().await?,
                outcome => return outcome,
            }
        }
    }

    /// Fails with [`ErrorKind::WouldBlock`] if the socket has no room.
    pub fn try_write(&self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        // These two skip the file layer that `writev` goes through.
        let attempt = || match pieces {
            [only] => send(self.socket.get_ref(), only, SendFlags::NOSIGNAL),
            _ => sendmsg(self.socket.get_ref(), pieces, &mut Default::default(), SendFlags::NOSIGNAL),
        };
        Ok(rustix::io::retry_on_intr(attempt)?)
    }

    /// Waits until [`Self::try_write`] is worth calling again.
    pub async fn writable(&self) -> io::Result<()> {
        Ok(self.writing.wait(self.socket.writable()).await?)
    }

    /// Ends both directions, and with them any read or write that is waiting.
    pub fn shut_down(&self) {
        // It fails only if the peer has gone already.
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }
}
