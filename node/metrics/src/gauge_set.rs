//! Gauges whose labels come and go.

use std::sync::{Arc, Mutex, PoisonError};

/// Label names with their values, which may be any text, and the gauge's value.
pub type Series = (Vec<(&'static str, String)>, i64);

/// Its owner bounds the number of series, and keeps them apart from those of the other sets of its name.
#[derive(Clone, Debug, Default)]
pub struct GaugeSet(Arc<Mutex<Arc<Vec<Series>>>>);

impl GaugeSet {
    /// Series that are not among these are no longer exported.
    pub fn replace(&self, series: Vec<Series>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(series);
    }

    pub(crate) fn get(&self) -> Arc<Vec<Series>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
