//! The coordinator on a clock that the tests move, and then on a simulated node.

mod classic;
mod consumer;
mod crashes;
mod offsets;
mod rig;
