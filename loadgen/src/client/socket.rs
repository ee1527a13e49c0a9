//! A socket that never blocks, with or without TLS.

use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use super::Fault;
use crate::Error;

/// The most that is decrypted or encrypted at once.
const TLS_STEP_BYTES: usize = 128 << 10;

thread_local! {
    /// rustls would read a socket 4 KiB at a time.
    static CIPHERTEXT: RefCell<Vec<u8>> = RefCell::new(vec![0; TLS_STEP_BYTES]);
}

/// Opens a socket to `HOST:PORT` that blocks for up to `timeout`, and sends at once.
pub fn open_stream(address: &str, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for candidate in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, timeout));
    }
    let stream = outcome?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    Ok(stream)
}

/// Begins TLS on a stream that blocks. An error of the kind `InvalidData` would come again on another try.
pub fn shake_hands(stream: &mut TcpStream, address: &str, config: &Arc<ClientConfig>) -> io::Result<ClientConnection> {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    let name = ServerName::try_from(host.to_owned());
    let name = name.map_err(|_| io::Error::new(ErrorKind::InvalidData, "no certificate can bear that name"))?;
    let mut tls = ClientConnection::new(Arc::clone(config), name).map_err(io::Error::other)?;
    tls.set_buffer_limit(Some(TLS_STEP_BYTES));
    while tls.is_handshaking() {
        if tls.complete_io(stream).map_err(explain_handshake)? == (0, 0) {
            return Err(explain_handshake(ErrorKind::UnexpectedEof.into()));
        }
    }
    Ok(tls)
}

fn explain_handshake(error: io::Error) -> io::Error {
    let why = match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            format!("{error}; its certificate must bear that name, and come from an authority in --ca-file")
        }
        Some(rustls::Error::AlertReceived(_)) => format!("{error}; check --certificate-file"),
        _ if error.kind() == ErrorKind::WouldBlock => "no answer in time; does that port use TLS?".to_owned(),
        _ => format!("{error}; does that port use TLS?"),
    };
    io::Error::new(error.kind(), format!("the TLS handshake failed: {why}"))
}

/// With TLS, what a write takes leaves with the next write or flush.
pub struct Socket {
    stream: TcpStream,
    tls: Option<Box<ClientConnection>>,
}

impl Socket {
    pub fn open(address: &str, config: Option<&Arc<ClientConfig>>, timeout: Duration) -> Result<Self, Fault> {
        let fault = |error: io::Error| {
            let why = format!("cannot connect to {address}: {error}");
            match error.kind() {
                ErrorKind::InvalidData => Fault::Fatal(Error::CannotRun(why)),
                _ => Fault::Transient(why),
            }
        };
        let mut stream = open_stream(address, timeout).map_err(fault)?;
        let tls = config.map(|config| shake_hands(&mut stream, address, config)).transpose().map_err(fault)?;
        stream.set_nonblocking(true).map_err(fault)?;
        Ok(Self { stream, tls: tls.map(Box::new) })
    }

    /// How it speaks, for an error's sentence.
    pub fn manner(&self) -> &'static str {
        if self.tls.is_some() { "over TLS" } else { "in plain text" }
    }

    /// Whether the kernel has all that was written.
    pub fn is_flushed(&self) -> bool {
        self.tls.as_ref().is_none_or(|tls| !tls.wants_write())
    }

    /// Reads into the spare capacity of `inbox`, and returns how much; 0 is the end.
    ///
    /// With TLS, `inbox` grows to take all that can be decrypted, so that nothing waits where `poll` cannot see it.
    pub fn read_into(&mut self, inbox: &mut Vec<u8>) -> io::Result<usize> {
        let Self { stream, tls } = self;
        let Some(tls) = tls else { return rustix::io::read(&*stream, spare_capacity(inbox)).map_err(io::Error::from) };
        let before_bytes = inbox.len();
        let has_ended = CIPHERTEXT.with_borrow_mut(|ciphertext| -> io::Result<bool> {
            let read_bytes = stream.read(ciphertext)?;
            let take = |plain: &[u8]| inbox.extend_from_slice(plain);
            Ok(read_bytes == 0 || firn_tls::decrypt(tls, &ciphertext[..read_bytes], take)?)
        })?;
        match inbox.len() - before_bytes {
            0 if !has_ended => Err(ErrorKind::WouldBlock.into()),
            read_bytes => Ok(read_bytes),
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match &mut self.tls {
            Some(tls) => tls.writer().write(bytes),
            None => self.stream.write(bytes),
        }
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.flush()?;
        match &mut self.tls {
            Some(tls) => tls.writer().write_vectored(pieces),
            None => self.stream.write_vectored(pieces),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        let Some(tls) = &mut self.tls else { return Ok(()) };
        while tls.wants_write() {
            tls.write_tls(&mut self.stream)?;
        }
        Ok(())
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
