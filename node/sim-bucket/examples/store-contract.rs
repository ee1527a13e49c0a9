//! Runs the store contract against a real S3 server, and panics if a clause is broken.
//!
//! It takes the URL of an empty prefix, and leaves objects there. The endpoint and credentials come the SDK's usual
//! way, so this also covers the path that the node takes.

use std::error::Error;

use firn_store::{Checksum, Location, Options};

#[path = "../tests/contract/mod.rs"]
mod contract;

fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("usage: store-contract s3://BUCKET/EMPTY-PREFIX")?;
    for checksum in [Checksum::Crc32c, Checksum::Md5] {
        let location: Location = format!("{}/{checksum:?}", url.trim_end_matches('/')).parse()?;
        let mut options = Options::default();
        options.settings.s3_checksum = checksum;
        contract::check(&*firn_store::open(&location, options)?);
        println!("{location} keeps the contract");
    }
    Ok(())
}
