//! Declares a setting once, with its default, range and help.
