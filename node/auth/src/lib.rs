//! Who a client is, and what it may do: one set of users for every listener.
//!
//! Users are records of the catalog. Everything here is a plain function of those, and this crate knows nothing of wire
//! formats or I/O.

mod change;
mod grant;
mod metrics;
mod principal;
mod settings;
mod sign_in;
mod user;

pub use change::{Change, Changed, Edit, UserError, describe};
pub use grant::{Action, Grant, Resource};
pub use metrics::AuthMetrics;
pub use principal::{Denied, Principal};
pub use settings::AuthSettings;
pub use sign_in::{PasswordCheck, Refused, ScramCheck, by_certificate, by_token};
pub use user::{Summary, check_user_name};

#[cfg(test)]
mod tests;
