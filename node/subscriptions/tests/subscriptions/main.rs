mod backlogs;
mod cursors;
mod growth;
mod limits;
mod neighbours;
mod producers;
mod rig;
