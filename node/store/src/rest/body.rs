//! Bodies on their way to and from the server.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use md5::{Digest, Md5};
use reqwest::Response;

use crate::error::{Failure, Outcome};
use crate::store::{allocate, body_bytes, check_range};
use crate::watchdog::Watchdog;

/// The connection takes a frame when it has room, so small frames show its progress.
const FRAME_BYTES: usize = 256 << 10;

/// Sends its pieces as they are, with no copy.
pub(crate) struct Outgoing {
    pieces: VecDeque<Bytes>,
    left_bytes: u64,
    watchdog: Watchdog,
}

impl Outgoing {
    pub fn new(body: Vec<Bytes>, watchdog: Watchdog) -> Self {
        Self { left_bytes: body_bytes(&body), pieces: body.into(), watchdog }
    }
}

impl From<Outgoing> for reqwest::Body {
    fn from(body: Outgoing) -> Self {
        Self::wrap(body)
    }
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

/// Gathers a body of a known size in one allocation.
pub(crate) struct Incoming<'a> {
    buffer: Vec<u8>,
    size_bytes: u64,
    watchdog: &'a Watchdog,
}

impl<'a> Incoming<'a> {
    pub fn new(size_bytes: u64, watchdog: &'a Watchdog) -> Outcome<Self> {
        Ok(Self { buffer: allocate(size_bytes)?, size_bytes, watchdog })
    }

    pub fn push(&mut self, piece: &[u8]) -> Outcome<()> {
        append(&mut self.buffer, piece, self.size_bytes)?;
        self.watchdog.advance(piece.len());
        Ok(())
    }

    pub fn finish(self) -> Outcome<Bytes> {
        let Self { buffer, size_bytes, .. } = self;
        if (buffer.len() as u64) < size_bytes {
            return Err(Failure::unavailable(format!("the server sent {} of {size_bytes} bytes", buffer.len())));
        }
        Ok(buffer.into())
    }
}

fn append(buffer: &mut Vec<u8>, piece: &[u8], max_bytes: u64) -> Outcome<()> {
    if (buffer.len() + piece.len()) as u64 > max_bytes {
        return Err(Failure::unavailable(format!("the server sent more than {max_bytes} bytes")));
    }
    buffer.extend_from_slice(piece);
    Ok(())
}

pub(crate) async fn receive_exactly(mut reply: Response, size_bytes: u64, watchdog: &Watchdog) -> Outcome<Bytes> {
    let mut incoming = Incoming::new(size_bytes, watchdog)?;
    while let Some(piece) = reply.chunk().await? {
        incoming.push(&piece)?;
    }
    incoming.finish()
}

/// For a document of unknown size. One that is not worth counting, such as an error's, needs no watchdog.
pub(crate) async fn receive_at_most(
    mut reply: Response,
    max_bytes: u64,
    watchdog: Option<&Watchdog>,
) -> Outcome<Bytes> {
    let mut buffer = Vec::new();
    while let Some(piece) = reply.chunk().await? {
        append(&mut buffer, &piece, max_bytes)?;
        watchdog.inspect(|watchdog| watchdog.advance(piece.len()));
    }
    Ok(buffer.into())
}

pub(crate) fn header<'a>(reply: &'a Response, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok()
}

pub(crate) fn range_header(range: &Range<u64>) -> String {
    format!("bytes={}-{}", range.start, range.end - 1)
}

pub(crate) async fn receive_range(reply: Response, range: &Range<u64>, watchdog: &Watchdog) -> Outcome<Bytes> {
    check_content_range(header(&reply, "content-range"), range, reply.content_length())?;
    receive_exactly(reply, range.end - range.start, watchdog).await
}

/// A server answers a range that runs past the end with less, and may ignore a range altogether.
pub(crate) fn check_content_range(header: Option<&str>, range: &Range<u64>, sent_bytes: Option<u64>) -> Outcome<()> {
    let whole = |sent_bytes: u64| format!("bytes 0-{}/{sent_bytes}", sent_bytes.saturating_sub(1));
    let header = header.map(str::to_owned).or(sent_bytes.map(whole)).unwrap_or_default();
    let (span, total) = header.split_once('/').unwrap_or_default();
    check_range(range, total.parse().unwrap_or(u64::MAX))?;
    if span == format!("bytes {}-{}", range.start, range.end - 1) {
        Ok(())
    } else {
        Err(Failure::invalid(format!("the server answered the range {range:?} with {header:?}")))
    }
}

pub(crate) fn crc32c_header(crc32c: u32) -> String {
    base64_simd::STANDARD.encode_to_string(crc32c.to_be_bytes())
}

pub(crate) fn md5_header(body: &[impl AsRef<[u8]>]) -> String {
    base64_simd::STANDARD.encode_to_string(&body.iter().fold(Md5::new(), Md5::chain_update).finalize()[..])
}
