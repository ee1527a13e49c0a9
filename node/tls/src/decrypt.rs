//! From TLS records to their plain text, at either end of a connection.

use std::io::{self, BufRead};

use rustls::ConnectionCommon;

/// Shows `take` all that can be decrypted, where rustls holds it. Returns whether the peer has ended the session.
pub fn decrypt<Side>(
    connection: &mut ConnectionCommon<Side>,
    mut ciphertext: &[u8],
    mut take: impl FnMut(&[u8]),
) -> io::Result<bool> {
    loop {
        let has_ended = connection.process_new_packets().map_err(io::Error::other)?.peer_has_closed();
        let mut reader = connection.reader();
        while let Ok(plain @ [_, ..]) = reader.fill_buf() {
            let size_bytes = plain.len();
            take(plain);
            reader.consume(size_bytes);
        }
        if ciphertext.is_empty() || has_ended {
            return Ok(has_ended);
        }
        connection.read_tls(&mut ciphertext)?;
    }
}
