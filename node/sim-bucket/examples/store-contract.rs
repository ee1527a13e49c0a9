//! Runs the store contract against a cloud's server or its emulator, and panics if a clause is broken.
//!
//! It takes the URL of an empty prefix, and leaves objects there. The endpoint and credentials come from the
//! environment, so this also covers the path that the node takes.

use std::error::Error;

use firn_store::{Checksum, Location, Options};

#[path = "../tests/contract/mod.rs"]
mod contract;

fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("usage: store-contract s3|gs|az://BUCKET/EMPTY-PREFIX")?;
    let md5 = url.starts_with("s3:").then_some(Checksum::Md5);
    for checksum in [Checksum::Crc32c].into_iter().chain(md5) {
        let location: Location = format!("{}/{checksum:?}", url.trim_end_matches('/')).parse()?;
        let mut options = Options::default();
        options.settings.s3_checksum = checksum;
        contract::check(&*firn_store::open(&location, options)?);
        println!("{location} keeps the contract");
    }
    Ok(())
}
