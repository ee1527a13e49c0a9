//! The forms that a report takes: a table, an interval log and an HTML page.

pub mod hlog;
pub mod table;
