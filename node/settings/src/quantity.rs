//! Sizes and times, written with a unit.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{Kind, Value};

/// Unit names with their scale, largest first.
type Units = [(&'static str, i64)];

const BINARY_UNITS: &Units = &[("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)];
const OTHER_SIZE_UNITS: &Units = &[
    ("T", 1 << 40),
    ("G", 1 << 30),
    ("M", 1 << 20),
    ("K", 1 << 10),
    ("TB", 1_000_000_000_000),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("kB", 1_000),
];
const TIME_UNITS: &Units = &[("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

/// A number of bytes: `1024`, `1.5MiB`, `512k`, `1 GB`. `KiB` and a bare `k` count in 1024s, `kB` in 1000s.
///
/// A negative size stands for "no limit" or the like, and is accepted only where a setting's range includes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size(pub i64);

impl Size {
    /// The size, or 0 if it is negative.
    pub fn bytes(self) -> u64 {
        self.limit().unwrap_or(0)
    }

    /// The size, or `None` if it is negative.
    pub fn limit(self) -> Option<u64> {
        u64::try_from(self.0).ok()
    }
}

/// A time span: `250` (milliseconds), `90s`, `5m`, `1h`, `7d`.
///
/// A negative span stands for "no limit" or the like, and is accepted only where a setting's range includes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Millis(pub i64);

impl Millis {
    /// The span, or zero if it is negative.
    pub fn duration(self) -> Duration {
        Duration::from_millis(u64::try_from(self.0).unwrap_or(0))
    }

    /// The milliseconds, or `None` if they are negative.
    pub fn limit(self) -> Option<i64> {
        (self.0 >= 0).then_some(self.0)
    }
}

macro_rules! quantity {
    ($name:ident, shown in $shown:expr, also read in $other:expr, $expected:literal) => {
        impl Value for $name {
            const KIND: Kind = Kind::Integer;
            const DEFAULT_RANGE: Option<&'static str> = Some("0..");

            fn parse(text: &str) -> Result<Self, String> {
                parse_scaled(text, [$shown, $other]).map(Self).ok_or_else(|| $expected.to_owned())
            }

            fn show(&self) -> String {
                self.0.to_string()
            }

            fn numeric(&self) -> Option<i128> {
                Some(self.0.into())
            }
        }

        /// For command-line flags, which have no range and so take no negative value.
        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match Self::parse(text) {
                    Ok(value) if value.0 < 0 => Err("expected 0 or more".to_owned()),
                    parsed => parsed.map_err(|expected| format!("expected {expected}")),
                }
            }
        }

        /// Uses the largest unit that loses nothing.
        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                match $shown.iter().find(|(_, scale)| self.0 > 0 && self.0 % scale == 0) {
                    Some((unit, scale)) => formatter.pad(&format!("{}{unit}", self.0 / scale)),
                    None => self.0.fmt(formatter),
                }
            }
        }
    };
}

quantity!(Size, shown in BINARY_UNITS, also read in OTHER_SIZE_UNITS,
    "a size such as 4096, 512KiB or 1.5GiB, below 2^63 bytes");
quantity!(Millis, shown in TIME_UNITS, also read in &[],
    "a time such as 250 (milliseconds), 90s, 5m, 1h or 7d, below 2^63 ms");

/// Works in integers, since a float would round the large values that stand for "for ever".
fn parse_scaled(text: &str, units: [&Units; 2]) -> Option<i64> {
    let text = text.trim();
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let scale = match unit.trim_start() {
        "" => 1,
        unit => units.into_iter().flatten().find(|(name, _)| name.eq_ignore_ascii_case(unit))?.1,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10_i128.checked_pow(fraction.len().try_into().ok()?)?;
    let scaled = digits.checked_mul(scale.into())?;
    // `0.1GiB` may round down, but `0.5` bytes or `0.0001s` is a mistake, and 0 often has a meaning of its own.
    if scaled % divisor != 0 && (scale == 1 || scaled < divisor) {
        return None;
    }
    i64::try_from(sign * (scaled / divisor)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        let cases = [("1024", 1024), ("1GiB", 1 << 30), ("1 GB", 1_000_000_000), ("512k", 512 << 10), ("-1", -1)];
        for (text, bytes) in cases.into_iter().chain([("1.5MiB", 3 << 19), ("9223372036854775807", i64::MAX)]) {
            assert_eq!(Size::parse(text), Ok(Size(bytes)), "{text}");
        }
    }

    #[test]
    fn a_bare_time_is_in_milliseconds() {
        for (text, ms) in [("250", 250), ("250ms", 250), ("1.5s", 1500), ("5m", 300_000), ("7d", 604_800_000)] {
            assert_eq!(Millis::parse(text), Ok(Millis(ms)), "{text}");
        }
    }

    #[test]
    fn malformed_and_overflowing_quantities_are_refused() {
        let long = "9".repeat(60);
        for text in ["", ".", "MiB", "--1", "1.2.3k", "0.5", "1e9", "1 é", "9223372036854775808", "8388608TiB", &long]
        {
            assert!(Size::parse(text).is_err(), "{text}");
        }
        assert!(Millis::parse("999999999999d").is_err());
        assert!(Millis::parse("0.0001s").is_err());
        assert!("-1".parse::<Size>().is_err());
    }

    #[test]
    fn display_is_short_and_reads_back() {
        for (size, text) in [(Size(16 << 20), "16MiB"), (Size(1025), "1025B"), (Size(0), "0")] {
            assert_eq!(size.to_string(), text);
            assert_eq!(text.parse(), Ok(size));
        }
        assert_eq!(Millis(90_000).to_string(), "90s");
    }

    #[test]
    fn negative_quantities_mean_no_limit() {
        assert_eq!((Size(-1).limit(), Size(-1).bytes(), Size(0).limit()), (None, 0, Some(0)));
        assert_eq!((Millis(-2).limit(), Millis(-2).duration()), (None, Duration::ZERO));
    }
}
