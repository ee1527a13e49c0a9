//! Bodies in the SDK's wrapping.

use aws_sdk_s3::primitives::ByteStream;
use bytes::Bytes;

use crate::error::{Failure, Outcome};
use crate::rest::{Incoming, Outgoing, causes};
use crate::watchdog::Watchdog;

pub(super) fn send(body: Vec<Bytes>, watchdog: Watchdog) -> ByteStream {
    ByteStream::from_body_1_x(Outgoing::new(body, watchdog))
}

pub(super) async fn receive(mut body: ByteStream, size_bytes: u64, watchdog: &Watchdog) -> Outcome<Bytes> {
    let mut incoming = Incoming::new(size_bytes, watchdog)?;
    while let Some(piece) = body.try_next().await.map_err(|error| Failure::unavailable(causes(&error)))? {
        incoming.push(&piece)?;
    }
    incoming.finish()
}
