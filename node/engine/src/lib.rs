//! Shards, placement and retention behind a protocol-neutral API.
