//! A password or a token, from a file, a variable or the terminal.

use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

const FILE_BYTES_MAX: u64 = 4096;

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
        let mut text = String::new();
        let read = match path.to_str() {
            Some("-") => io::stdin().take(FILE_BYTES_MAX).read_to_string(&mut text),
            _ => File::open(path).and_then(|file| file.take(FILE_BYTES_MAX).read_to_string(&mut text)),
        };
        read.map_err(|error| format!("cannot read {path:?}: {error}"))?;
        Self::from_line(&text).ok_or_else(|| format!("{path:?} must hold the secret alone, on one line"))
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
}
