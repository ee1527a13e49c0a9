//! One declared setting, and the checks that follow from it.

use crate::{Kind, Value};

/// How much of a refused value an error repeats: it may come from a client.
const QUOTED_CHARS_MAX: usize = 100;

/// A setting as it was declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declaration {
    pub key: &'static str,
    /// A second accepted key, usually Kafka's broker name for the setting.
    pub alias: Option<&'static str>,
    pub kind: Kind,
    pub default: &'static str,
    /// `low..=high`, `low..` or `..=high`, in the setting's own notation.
    pub range: Option<&'static str>,
    /// The doc comment, line breaks included.
    pub help: &'static str,
}

/// A value that a setting does not take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key} cannot be {value:?}: expected {expected}")]
pub struct SettingError {
    pub key: String,
    pub value: String,
    pub expected: String,
}

impl Declaration {
    /// The help text as one line.
    pub fn help_line(&self) -> String {
        self.help.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Whether `key` is this setting's key or alias.
    pub fn matches(&self, key: &str) -> bool {
        self.key == key || self.alias == Some(key)
    }

    /// Reads `text` and checks it against the range. An error names `key`, the spelling that the user chose.
    ///
    /// # Panics
    /// If the declared range is malformed, which [`Declaration::default_value`] finds before any user can.
    pub fn parse<T: Value>(&self, key: &str, text: &str) -> Result<T, SettingError> {
        let refuse = |expected| SettingError {
            key: key.to_owned(),
            value: text.chars().take(QUOTED_CHARS_MAX).collect(),
            expected,
        };
        let value = T::parse(text).map_err(|expected| match self.range {
            Some(range) => refuse(format!("{expected}, {}", self.describe(range))),
            None => refuse(expected),
        })?;
        match self.range.or(T::DEFAULT_RANGE) {
            Some(range) if !self.contains(range, &value) => Err(refuse(format!("a value {}", self.describe(range)))),
            _ => Ok(value),
        }
    }

    /// # Panics
    /// If the declared default is not a value that the setting takes.
    pub fn default_value<T: Value>(&self) -> T {
        self.parse(self.key, self.default).unwrap_or_else(|error| panic!("bad declared default: {error}"))
    }

    fn ends<'a>(&self, range: &'a str) -> (Option<&'a str>, Option<&'a str>) {
        match (range.split_once("..="), range.strip_suffix("..")) {
            (Some((low, high)), _) => ((!low.is_empty()).then_some(low), Some(high)),
            (None, Some(low)) => (Some(low), None),
            (None, None) => panic!("the range of {} must be `low..=high`, `low..` or `..=high`", self.key),
        }
    }

    fn contains<T: Value>(&self, range: &str, value: &T) -> bool {
        let place = |end: &str| {
            let numeric = T::parse(end).ok().and_then(|end| end.numeric());
            Some(numeric.unwrap_or_else(|| panic!("{end:?} cannot bound the range of {}", self.key)))
        };
        let (low, high) = self.ends(range);
        low.is_none_or(|low| place(low) <= value.numeric()) && high.is_none_or(|high| value.numeric() <= place(high))
    }

    fn describe(&self, range: &str) -> String {
        match self.ends(range) {
            (Some(low), Some(high)) => format!("from {low} to {high}"),
            (Some(low), None) => format!("of at least {low}"),
            (None, high) => format!("of at most {}", high.unwrap_or_default()),
        }
    }
}

/// The candidate that `key` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(key: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let edits_max = |candidate: &str| candidate.len().div_ceil(3);
    candidates
        .into_iter()
        // Comparing lengths first keeps a huge key from costing more than a short one.
        .filter(|candidate| candidate.len().abs_diff(key.len()) <= edits_max(candidate))
        .map(|candidate| (strsim::osa_distance(&key.to_ascii_lowercase(), candidate), candidate))
        .filter(|(edits, candidate)| *edits <= edits_max(candidate))
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_key_is_suggested() {
        let keys = ["retention.ms", "retention.bytes", "segment.ms"];
        assert_eq!(nearest("retension.ms", keys), Some("retention.ms"));
        assert_eq!(nearest("RETENTION_BYTES", keys), Some("retention.bytes"));
        assert_eq!(nearest("compression.type", keys), None);
    }
}
