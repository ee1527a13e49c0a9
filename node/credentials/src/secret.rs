//! A password or a token, from a file, a variable or the terminal.

use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

const FILE_BYTES_MAX: u64 = 64 << 10;

/// Debug output leaves it out.
#[derive(Clone, Eq, PartialEq)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(secret)")
    }
}

impl Secret {
    /// The file's one line. `-` is the standard input.
    pub fn read(path: &Path) -> Result<Self, String> {
        let read = match path.to_str() {
            Some("-") => Self::from_reader(io::stdin()),
            _ => File::open(path).and_then(Self::from_reader),
        };
        let secret = read.map_err(|error| format!("cannot read {path:?}: {error}"))?;
        secret
            .ok_or_else(|| format!("{path:?} must hold the secret alone, on one line of up to {FILE_BYTES_MAX} bytes"))
    }

    fn from_reader(reader: impl Read) -> io::Result<Option<Self>> {
        let mut text = String::new();
        let size_bytes = reader.take(FILE_BYTES_MAX + 1).read_to_string(&mut text)? as u64;
        Ok(Self::from_line(&text).filter(|_| size_bytes <= FILE_BYTES_MAX))
    }

    fn from_line(text: &str) -> Option<Self> {
        let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        (!line.is_empty() && !line.contains('\n')).then(|| Self(line.to_owned()))
    }

    pub(crate) fn from_variable(name: &str) -> Option<Self> {
        Self::from_line(&std::env::var(name).ok()?)
    }

    /// `None` if nobody is there to ask.
    pub fn ask(prompt: &str) -> Option<Self> {
        io::stdin().is_terminal().then(|| rpassword::prompt_password(prompt).ok().map(Self))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_editor_adds_is_no_part_of_a_secret() {
        for text in [" a b ", " a b \n", "\u{feff} a b \r\n\r\n"] {
            assert_eq!(Secret::from_line(text), Some(Secret(" a b ".into())));
        }
        assert_eq!((Secret::from_line("\n"), Secret::from_line("a\nb\n")), (None, None));
    }

    #[test]
    fn a_secret_that_is_too_long_is_refused_and_not_cut() {
        let is_taken = |size_bytes: u64| Secret::from_reader(io::repeat(b'a').take(size_bytes)).unwrap().is_some();
        assert!(is_taken(FILE_BYTES_MAX) && !is_taken(FILE_BYTES_MAX + 1));
    }
}
