//! The local log on the simulated disk.

mod crashes;
mod damage;
mod limits;
mod mending;
mod rig;
