//! The TLS handshake. Its signatures take up to milliseconds, so they are made and checked off the shard.

use bytes::{Buf, BytesMut};
use firn_tls::Acceptor;
use futures_lite::future::or;
use rustls::ServerConnection;

use super::session::{Session, try_flush};
use crate::close::Close;
use crate::peer::Peer;

/// All that a client may send of it, with its chain of certificates.
const MAX_BYTES: usize = 16 << 10;
/// The first byte of a record of the handshake.
const HANDSHAKE: u8 = 22;

impl Peer {
    pub(crate) async fn shake_hands(&self, acceptor: &Acceptor) -> Result<(), Close> {
        let interrupted = async {
            self.until_input_is_over().await;
            Err(Close::Stopping)
        };
        // Boxed, so that a connection does not carry room for it ever after.
        let session = or(interrupted, Box::pin(self.negotiate(acceptor))).await?;
        self.stream.tls.get_or_init(|| Box::new(session));
        Ok(())
    }

    async fn negotiate(&self, acceptor: &Acceptor) -> Result<Session, Close> {
        let (socket, mut room_bytes) = (&self.stream.socket, MAX_BYTES);
        let mut connection = Box::new(ServerConnection::new(acceptor.config()).map_err(fault)?);
        loop {
            socket.readable().await?;
            let mut input = BytesMut::new();
            match socket.try_read(&mut input, room_bytes)? {
                None => continue,
                Some(0) => return Err(Close::Client),
                Some(_) if room_bytes == MAX_BYTES && input[0] != HANDSHAKE => {
                    return Err(fault("the client does not use TLS"));
                }
                Some(read_bytes) => room_bytes -= read_bytes,
            }
            let step = move || (advance(&mut connection, &mut input), connection, input);
            let (outcome, advanced, rest) = self.port.shard.compute(step).await;
            connection = advanced;
            // After a failure, this is the alert that tells the client why.
            while !try_flush(&mut connection, socket)? {
                socket.writable().await?;
            }
            outcome?;
            if !connection.is_handshaking() {
                return Ok(Session::new(*connection, &rest)?);
            }
            if room_bytes == 0 {
                return Err(fault(format!("the client has sent {MAX_BYTES} bytes of it")));
            }
        }
    }
}

/// Leaves in `input` what it did not need.
fn advance(connection: &mut ServerConnection, input: &mut BytesMut) -> Result<(), Close> {
    while connection.is_handshaking() && !input.is_empty() {
        if connection.read_tls(&mut input.reader())? == 0 {
            return Err(Close::Client);
        }
        connection.process_new_packets().map_err(fault)?;
    }
    Ok(())
}

fn fault(reason: impl ToString) -> Close {
    Close::Handshake(reason.to_string())
}
