//! Subscriptions by regular expression. The engine never backtracks, and an expression's size is limited.

use std::collections::BTreeSet;

use regex_lite::{Regex, RegexBuilder};

use super::NAME_BYTES;
use crate::context::Context;
use crate::error::GroupError;

const MAX_COMPILED_BYTES: usize = 64 << 10;

/// The topics that one expression matches.
#[derive(Default)]
pub(crate) struct Matches {
    pub names: BTreeSet<String>,
    /// Topics whose first partition has a lower number have been tried.
    next_ordinal: u64,
}

/// As in Kafka, the expression must match a whole name.
pub(super) fn compile(pattern: &str) -> Result<Regex, GroupError> {
    let build = |pattern: &str| {
        let regex = RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
        regex.map_err(|error| GroupError::InvalidPattern(error.to_string()))
    };
    let pattern = unquote(pattern);
    // On its own first, or its parentheses could pair with those put around it.
    build(&pattern)?;
    build(&format!("^(?:{pattern})$"))
}

/// RE2 has `\Q...\E`, which Java's `Pattern.quote` writes, and this engine does not.
fn unquote(mut rest: &str) -> String {
    let mut plain = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        if let Some(quoted) = after.strip_prefix('Q') {
            let (literal, after) = quoted.split_once("\\E").unwrap_or((quoted, ""));
            plain.push_str(&regex_lite::escape(literal));
            rest = after;
        } else {
            let (escaped, after) = after.split_at(after.ceil_char_boundary(1));
            plain.extend(["\\", escaped]);
            rest = after;
        }
    }
    plain + rest
}

impl Matches {
    pub fn size_bytes(&self) -> usize {
        names_bytes(&self.names)
    }

    pub fn refresh(&mut self, pattern: &str, context: &mut Context) -> Result<(), GroupError> {
        let catalog = context.catalog.clone();
        self.names.retain(|name| catalog.topic(name).is_some());
        let untried: Vec<_> = catalog.topics().filter(|topic| topic.first_ordinal >= self.next_ordinal).collect();
        let Some(last_ordinal) = untried.iter().map(|topic| topic.first_ordinal).max() else { return Ok(()) };
        let regex = compile(pattern)?;
        let found: Vec<_> = untried.iter().map(|topic| &topic.name).filter(|name| regex.is_match(name)).collect();
        context.claim_growth(0, names_bytes(found.iter().copied()))?;
        self.names.extend(found.into_iter().cloned());
        self.next_ordinal = last_ordinal + 1;
        Ok(())
    }
}

fn names_bytes<'a>(names: impl IntoIterator<Item = &'a String>) -> usize {
    names.into_iter().map(|name| NAME_BYTES + name.len()).sum()
}
