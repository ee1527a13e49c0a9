//! Faults are planted in a whole simulated node, found by the check, and mended.

mod care;
mod faults;
#[allow(dead_code, reason = "it is the engine tests' rig")]
#[path = "../engine/rig.rs"]
mod rig;
mod world;
