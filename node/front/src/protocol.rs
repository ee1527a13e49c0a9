//! How a protocol appears in the log and the metrics.

/// Made by [`protocol!`](crate::protocol!).
pub struct Protocol {
    pub name: &'static str,
    /// Its name as the value of a label.
    pub label: &'static str,
    /// The labels of its faults, beyond those that every protocol has.
    pub faults: &'static [&'static str],
    pub connections: Metric,
    pub closes: Metric,
    pub memory_waits: Metric,
}

pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
}

/// Takes a protocol's name, the same in lower case, and the labels of its own faults.
#[macro_export]
macro_rules! protocol {
    ($name:literal, $label:literal, $faults:expr) => {
        $crate::Protocol {
            name: $name,
            label: $label,
            faults: $faults,
            connections: $crate::Metric {
                name: concat!("firn_", $label, "_connections"),
                help: concat!($name, " connections that are open."),
            },
            closes: $crate::Metric {
                name: concat!("firn_", $label, "_closes_total"),
                help: concat!($name, " connections closed."),
            },
            memory_waits: $crate::Metric {
                name: concat!("firn_", $label, "_memory_waits_total"),
                help: concat!("Times that a ", $name, " connection had to wait for memory."),
            },
        }
    };
}
