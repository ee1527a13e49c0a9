//! How a command ends badly: one sentence, and an exit status.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::report::printable;

#[derive(Debug)]
pub struct Failure {
    pub status: u8,
    pub sentence: String,
}

impl Failure {
    /// Wrong usage, or something else that keeps the command from running.
    pub fn cannot_run(sentence: impl Display) -> Self {
        Self { status: 2, sentence: sentence.to_string() }
    }

    /// A finding, or a run that began and failed.
    pub fn failed(sentence: impl Display) -> Self {
        Self { status: 1, sentence: sentence.to_string() }
    }

    pub fn report(self) -> ExitCode {
        // It may quote a path or a server.
        let _ = writeln!(io::stderr(), "firn: {}", printable(&self.sentence));
        ExitCode::from(self.status)
    }
}
