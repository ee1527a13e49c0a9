//! The local log: journal, segments, indexes and recovery.
