//! The key ring and its text. No error quotes a line, as any line may hold a key.

use std::fmt;

use super::{Material, random};

const HEADER: &str = "firn-keyring 1";
/// Less than a key's 64 digits, so that a key in the wrong column is never taken for an id and shown.
const MAX_ID_BYTES: usize = 32;

/// Named keys, one of which wraps whatever is written now.
#[derive(Clone, Eq, PartialEq)]
pub struct KeyRing {
    keys: Vec<(String, Material)>,
    current: String,
}

impl KeyRing {
    /// In the file's order.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|(id, _)| id.as_str())
    }

    pub fn current(&self) -> &str {
        &self.current
    }

    pub(super) fn material(&self, id: &str) -> Option<&Material> {
        self.keys.iter().find(|(found, _)| found == id).map(|(_, material)| material)
    }

    /// The error is for a person.
    pub fn parse(text: &str) -> Result<Self, String> {
        let lines = lines(text).map(|line| Vec::from_iter(line.split_whitespace())).zip(1..);
        let mut lines = lines.filter(|(words, _)| words.first().is_some_and(|word| !word.starts_with('#')));
        if lines.next().is_none_or(|(words, _)| words.join(" ") != HEADER) {
            return Err(format!("it does not start with the line `{HEADER}`"));
        }
        let (mut keys, mut current) = (Vec::<(String, Material)>::new(), None);
        for (words, number) in lines {
            let fault = match words[..] {
                ["key", id, _] | ["current", id] if !is_id(id) => "has an id that is not 1 to 32 of A-Z a-z 0-9 . _ -",
                ["key", id, _] if keys.iter().any(|(other, _)| other == id) => "repeats the id of another key",
                ["key", id, digits] => match from_hex(digits) {
                    Some(material) => {
                        keys.push((id.to_owned(), material));
                        continue;
                    }
                    None => "has a key that is not 64 hexadecimal digits",
                },
                ["current", _] if current.is_some() => "names a second current key",
                ["current", id] => {
                    current = Some((id.to_owned(), number));
                    continue;
                }
                _ => "is neither `key ID DIGITS` nor `current ID`",
            };
            return Err(format!("line {number} {fault}"));
        }
        match current {
            Some((current, _)) if keys.iter().any(|(id, _)| *id == current) => Ok(Self { keys, current }),
            Some((_, number)) => Err(format!("line {number} names a key that the ring lacks")),
            None => Err("it has no line `current ID`".to_owned()),
        }
    }

    /// The text of a ring with a new current key, after all the keys and comments of `old`.
    pub(crate) fn rotated(old: Option<&str>) -> String {
        let kept = lines(old.unwrap_or(HEADER)).filter(|line| line.split_whitespace().next() != Some("current"));
        let (id, material) = (to_hex(&random::<8>()), to_hex(&random::<{ size_of::<Material>() }>()));
        // With `current` last, a copy that is cut short is no ring at all.
        format!("{}\nkey {id} {material}\ncurrent {id}\n", Vec::from_iter(kept).join("\n"))
    }
}

impl fmt::Debug for KeyRing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyRing").field("ids", &Vec::from_iter(self.ids())).field("current", &self.current).finish()
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines()
}

fn is_id(word: &str) -> bool {
    word.len() <= MAX_ID_BYTES && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn from_hex(text: &str) -> Option<Material> {
    let digits: Vec<u32> = text.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    let bytes = digits.chunks(2).map(|pair| Some((pair[0] << 4 | pair.get(1)?) as u8));
    bytes.collect::<Option<Vec<u8>>>()?.try_into().ok()
}
