//! What the clouds' backends share: HTTP with progress and bounds, checksums, and tokens.

mod body;
mod client;
mod credentials;
mod failure;
mod listing;

pub(crate) use body::{
    Incoming, Outgoing, check_content_range, crc32c_header, header, md5_header, range_header, receive_at_most,
    receive_exactly, receive_range,
};
pub(crate) use client::{Http, IDLE_TIMEOUT, parse_endpoint};
pub(crate) use credentials::{Credentials, no_retries};
pub(crate) use failure::{causes, chain, refusal, required};
pub(crate) use listing::{next_page, root};
