//! Subscriptions by regular expression. The engine never backtracks, and an expression's size is limited.

use std::collections::BTreeSet;

use regex_lite::{Regex, RegexBuilder};

use super::NAME_BYTES;
use crate::context::Context;
use crate::error::GroupError;

const MIN_COMPILED_BYTES: usize = 1 << 10;
const MAX_COMPILED_BYTES: usize = 64 << 10;
/// Of one state of a compiled expression. At worst each character of a name visits every state.
const STATE_BYTES: usize = 32;
/// A group's matching pauses after this many such visits, which take a few milliseconds at most.
pub(super) const SCAN_VISITS: usize = 1 << 20;
/// What passing over a topic, or compiling a byte of an expression, counts as.
const ITEM_VISITS: usize = 4;

/// The topics that one expression matches.
#[derive(Default)]
pub(crate) struct Matches {
    pub names: BTreeSet<String>,
    /// Topics whose first partition has a lower number have been tried.
    next_ordinal: u64,
    /// The catalog for which the latest scan began.
    catalog_number: Option<u64>,
    scan: Option<Scan>,
    /// Names have been added since the group's target was worked out.
    pub has_grown: bool,
}

/// A pass over the catalog that has not ended.
struct Scan {
    next_name: String,
    end_ordinal: u64,
}

/// As in Kafka, the expression must match a whole name. It comes with a bound on its number of states.
pub(super) fn compile(pattern: &str) -> Result<(Regex, usize), GroupError> {
    let build = |pattern: &str, limit_bytes| {
        let regex = RegexBuilder::new(pattern).size_limit(limit_bytes).build();
        regex.map_err(|error| GroupError::InvalidPattern(error.to_string()))
    };
    let pattern = unquote(pattern);
    // On its own first, or its parentheses could pair with those put around it.
    build(&pattern, MAX_COMPILED_BYTES)?;
    let (whole, mut limit_bytes) = (format!("^(?:{pattern})$"), MIN_COMPILED_BYTES);
    loop {
        match build(&whole, limit_bytes) {
            Err(_) if limit_bytes < MAX_COMPILED_BYTES => limit_bytes *= 4,
            built => return Ok((built?, limit_bytes / STATE_BYTES)),
        }
    }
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
        self.names.iter().map(|name| NAME_BYTES + name.len()).sum()
    }

    pub fn is_current(&self, context: &Context) -> bool {
        self.scan.is_none() && self.catalog_number == Some(context.catalog_number)
    }

    /// Tries topics until it has used up `visits`. The next call goes on from there.
    pub fn refresh(&mut self, pattern: &str, visits: &mut usize, context: &mut Context) -> Result<(), GroupError> {
        while *visits > 0 && !self.is_current(context) {
            match self.scan.take() {
                None => self.begin_scan(visits, context),
                Some(scan) => self.continue_scan(scan, pattern, visits, context)?,
            }
        }
        Ok(())
    }

    fn begin_scan(&mut self, visits: &mut usize, context: &Context) {
        let catalog = &context.catalog;
        self.names.retain(|name| catalog.topic(name).is_some());
        let end_ordinal = catalog.topics().map(|topic| topic.first_ordinal + 1).max().unwrap_or(0);
        self.scan = (end_ordinal > self.next_ordinal).then(|| Scan { next_name: String::new(), end_ordinal });
        self.catalog_number = Some(context.catalog_number);
        *visits = visits.saturating_sub(catalog.topics().len() * ITEM_VISITS);
    }

    fn continue_scan(
        &mut self,
        scan: Scan,
        pattern: &str,
        visits: &mut usize,
        context: &mut Context,
    ) -> Result<(), GroupError> {
        let (catalog, (regex, states)) = (context.catalog.clone(), compile(pattern)?);
        *visits = visits.saturating_sub((states * STATE_BYTES + pattern.len()) * ITEM_VISITS).max(1);
        for topic in catalog.topics_from(&scan.next_name) {
            let (name, is_untried) = (&topic.name, topic.first_ordinal >= self.next_ordinal);
            let pause = || Some(Scan { next_name: name.clone(), ..scan });
            if *visits == 0 {
                self.scan = pause();
                return Ok(());
            }
            *visits = visits.saturating_sub(if is_untried { name.len() * states } else { ITEM_VISITS });
            if is_untried && regex.is_match(name) && !self.names.contains(name) {
                context.claim_growth(0, NAME_BYTES + name.len()).inspect_err(|_| self.scan = pause())?;
                self.has_grown |= self.names.insert(name.clone());
            }
        }
        self.next_ordinal = scan.end_ordinal;
        Ok(())
    }
}
