//! Bodies on their way to and from the server.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use aws_sdk_s3::primitives::ByteStream;
use aws_smithy_types::base64;
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use md5::{Digest, Md5};

use super::failure::causes;
use crate::error::{Failure, Outcome};
use crate::store::{allocate, body_bytes};
use crate::watchdog::Watchdog;

/// The connection takes a frame when it has room, so small frames show its progress.
const FRAME_BYTES: usize = 256 << 10;

struct Outgoing {
    pieces: VecDeque<Bytes>,
    left_bytes: u64,
    watchdog: Watchdog,
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Some(mut frame) = self.pieces.pop_front() else { return Poll::Ready(None) };
        if frame.len() > FRAME_BYTES {
            self.pieces.push_front(frame.split_off(FRAME_BYTES));
        }
        self.left_bytes -= frame.len() as u64;
        self.watchdog.advance(frame.len());
        Poll::Ready(Some(Ok(Frame::data(frame))))
    }

    fn is_end_stream(&self) -> bool {
        self.left_bytes == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left_bytes)
    }
}

/// Sends the pieces as they are, with no copy.
pub(super) fn send(body: Vec<Bytes>, watchdog: Watchdog) -> ByteStream {
    ByteStream::from_body_1_x(Outgoing { left_bytes: body_bytes(&body), pieces: body.into(), watchdog })
}

pub(super) async fn receive(mut body: ByteStream, size_bytes: u64, watchdog: &Watchdog) -> Outcome<Bytes> {
    let mut buffer = allocate(size_bytes)?;
    while let Some(piece) = body.try_next().await.map_err(|error| Failure::unavailable(causes(&error)))? {
        if (buffer.len() + piece.len()) as u64 > size_bytes {
            return Err(Failure::unavailable(format!("the server sent more than {size_bytes} bytes")));
        }
        buffer.extend_from_slice(&piece);
        watchdog.advance(piece.len());
    }
    if (buffer.len() as u64) < size_bytes {
        return Err(Failure::unavailable(format!("the server sent {} of {size_bytes} bytes", buffer.len())));
    }
    Ok(buffer.into())
}

pub(super) fn crc32c_header(crc32c: u32) -> String {
    base64::encode(crc32c.to_be_bytes())
}

pub(super) fn md5_header(body: &[impl AsRef<[u8]>]) -> String {
    base64::encode(body.iter().fold(Md5::new(), Md5::chain_update).finalize())
}
