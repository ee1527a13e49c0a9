//! Inspecting, applying and reverting, on made-up system roots.

mod changes;
mod report;
mod tree;
