//! What a command prints when it succeeds.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use crate::failure::Failure;

/// A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: &impl Display, json: Option<serde_json::Value>) -> Result<(), Failure> {
    let text = json.map_or_else(|| text.to_string(), |json| format!("{json:#}\n"));
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::cannot_run(format!("cannot print the report: {error}")))
        }
        _ => Ok(()),
    }
}
