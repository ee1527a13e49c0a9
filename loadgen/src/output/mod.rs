//! The forms that a report takes: a table, an interval log and an HTML page.

pub mod hlog;
mod html;
mod page;
mod plot;
pub mod table;
