//! The records `user/<name>`. The catalog keeps and publishes them, and does not look inside.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use crate::catalog::Catalog;

pub(crate) const USER_PREFIX: &[u8] = b"user/";

/// By name. A change makes a new one, so a reader can tell by the pointer that there was none.
pub type UserRecords = Arc<BTreeMap<String, Bytes>>;

impl Catalog {
    pub fn users(&self) -> &UserRecords {
        &self.users
    }

    /// `None` removes the user.
    pub fn set_user(&mut self, name: &str, record: Option<Bytes>) {
        let mut users = BTreeMap::clone(&self.users);
        match &record {
            Some(record) => users.insert(name.to_owned(), record.clone()),
            None => users.remove(name),
        };
        self.users = Arc::new(users);
        self.write([USER_PREFIX, name.as_bytes()].concat().into(), record);
    }
}
