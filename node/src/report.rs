//! What a command prints when it succeeds.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use firn_loadgen::Table;

use crate::failure::Failure;

pub fn print(text: &impl Display, json: Option<serde_json::Value>) -> Result<(), Failure> {
    let text = json.map_or_else(|| text.to_string(), |json| format!("{json:#}\n"));
    printed(io::stdout().write_all(text.as_bytes()))
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn printed(outcome: io::Result<()>) -> Result<(), Failure> {
    match outcome {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::cannot_run(format!("cannot print the report: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn table<const N: usize>(
    headings: [&str; N],
    word_columns: usize,
    rows: impl Iterator<Item = [String; N]>,
) -> Table {
    let mut table = Table::new(&headings, word_columns);
    table.rows.extend(rows.map(Vec::from));
    table
}

pub fn size(size_bytes: u64) -> String {
    indicatif::BinaryBytes(size_bytes).to_string()
}

/// `noun` is one whose plural takes an s.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// As one line that cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut line = String::new();
    for letter in text.chars() {
        if letter.is_control() { line.extend(letter.escape_default()) } else { line.push(letter) }
    }
    line
}
