//! A listing of any length, with one page of it in memory.

use firn_io::yield_if_needed;
use firn_store::Entry;

use crate::{CheckError, Checker};

pub(crate) struct Listing<'a, S> {
    checker: &'a Checker<S>,
    prefix: String,
    entries: std::vec::IntoIter<Entry>,
    from: Option<String>,
    has_more: bool,
}

impl<'a, S> Listing<'a, S> {
    pub fn new(checker: &'a Checker<S>, prefix: String) -> Self {
        Self { checker, prefix, entries: Vec::new().into_iter(), from: None, has_more: true }
    }

    pub async fn next(&mut self) -> Result<Option<Entry>, CheckError> {
        yield_if_needed().await;
        while self.entries.len() == 0 && self.has_more {
            self.checker.pace.admit(0).await;
            let page = self.checker.store.list(&self.prefix, self.from.as_deref()).await?;
            (self.entries, self.has_more, self.from) = (page.entries.into_iter(), page.next.is_some(), page.next);
        }
        Ok(self.entries.next())
    }
}
