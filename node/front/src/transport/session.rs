//! TLS records, to and from a socket that never blocks.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, IoSlice, Write};

use bytes::{Buf, BytesMut};
use firn_io::Stream;
use rustls::ServerConnection;

/// The largest record. A shorter read might bring nothing that can be decrypted.
const MIN_READ_BYTES: usize = (16 << 10) + 256;
const MAX_READ_BYTES: usize = 128 << 10;
/// Encrypted at once, and so the most that is held a second time for a client that does not read.
const WRITE_BYTES: usize = 128 << 10;

thread_local! {
    /// rustls would read a socket 4 KiB at a time.
    static CIPHERTEXT: RefCell<BytesMut> = RefCell::default();
}

pub(super) struct Session {
    pub connection: RefCell<ServerConnection>,
    /// Decrypted, and more than the reader asked for. It is less than two records.
    surplus: RefCell<BytesMut>,
    has_ended: Cell<bool>,
}

impl Session {
    /// `ciphertext` came behind the handshake.
    pub fn new(mut connection: ServerConnection, ciphertext: &[u8]) -> io::Result<Self> {
        connection.set_buffer_limit(Some(WRITE_BYTES));
        let this = Self { connection: connection.into(), surplus: RefCell::default(), has_ended: false.into() };
        this.decrypt(ciphertext, &mut BytesMut::new(), 0)?;
        Ok(this)
    }

    pub fn has_input(&self) -> bool {
        self.has_ended.get() || !self.surplus.borrow().is_empty()
    }

    pub fn try_read(&self, socket: &Stream, buffer: &mut BytesMut, limit: usize) -> io::Result<Option<usize>> {
        let start = buffer.len();
        if self.has_input() {
            let mut surplus = self.surplus.take();
            buffer.extend_from_slice(&surplus[..limit.min(surplus.len())]);
            surplus.advance(buffer.len() - start);
            if !surplus.is_empty() {
                self.surplus.replace(surplus);
            }
        } else {
            CIPHERTEXT.with_borrow_mut(|ciphertext| {
                ciphertext.clear();
                let read_bytes = socket.try_read(ciphertext, limit.clamp(MIN_READ_BYTES, MAX_READ_BYTES))?;
                self.has_ended.set(read_bytes == Some(0));
                self.decrypt(ciphertext, buffer, start + limit)
            })?;
        }
        Ok(Some(buffer.len() - start).filter(|count| *count > 0 || self.has_ended.get()))
    }

    /// Fills `buffer` up to `end`, and keeps the rest.
    fn decrypt(&self, ciphertext: &[u8], buffer: &mut BytesMut, end: usize) -> io::Result<()> {
        let (mut connection, mut surplus) = (self.connection.borrow_mut(), self.surplus.borrow_mut());
        let has_ended = firn_tls::decrypt(&mut connection, ciphertext, |plain| {
            let (wanted, more) = plain.split_at(plain.len().min(end - buffer.len()));
            buffer.extend_from_slice(wanted);
            surplus.extend_from_slice(more);
        })?;
        self.has_ended.update(|had_ended| had_ended || has_ended);
        Ok(())
    }

    pub fn encrypt(&self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.connection.borrow_mut().writer().write_vectored(pieces)
    }

    pub fn try_flush(&self, socket: &Stream) -> io::Result<bool> {
        try_flush(&mut self.connection.borrow_mut(), socket)
    }
}

/// False if the socket has no room for all.
pub(super) fn try_flush(connection: &mut ServerConnection, socket: &Stream) -> io::Result<bool> {
    while connection.wants_write() {
        match connection.write_tls(&mut Output(socket)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            outcome => outcome?,
        };
    }
    Ok(true)
}

struct Output<'a>(&'a Stream);

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_write(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.try_write(pieces)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
