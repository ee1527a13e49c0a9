//! Declares a setting once, with its default, range and help text.
//!
//! Parsing, validation and the reference page all come from that one declaration. This crate knows nothing of files,
//! flags or protocols: it is handed a key and a text.

mod declaration;
mod group;
mod quantity;
mod value;

pub use declaration::{Declaration, SettingError, nearest};
pub use group::{Settings, Shown};
pub use quantity::{Millis, Size};
pub use value::{Fraction, Kind, Value};
