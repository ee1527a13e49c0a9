mod backlogs;
mod cursors;
mod limits;
mod neighbours;
mod producers;
mod rig;
