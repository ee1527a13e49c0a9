//! Repeated measurements of one thing.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Series {
    pub unit: &'static str,
    pub samples: Vec<f64>,
}

impl Series {
    pub fn new(unit: &'static str) -> Self {
        Self::of(unit, [])
    }

    pub fn of(unit: &'static str, samples: impl IntoIterator<Item = f64>) -> Self {
        Self { unit, samples: samples.into_iter().collect() }
    }

    pub fn push(&mut self, sample: f64) {
        self.samples.push(sample);
    }

    /// Not a number if there are no samples, as are the lowest and the highest.
    pub fn median(&self) -> f64 {
        let mut sorted = self.samples.clone();
        sorted.sort_by(f64::total_cmp);
        match sorted.len() {
            0 => f64::NAN,
            count => sorted[(count - 1) / 2].midpoint(sorted[count / 2]),
        }
    }

    pub fn lowest(&self) -> f64 {
        self.samples.iter().copied().fold(f64::NAN, f64::min)
    }

    pub fn highest(&self) -> f64 {
        self.samples.iter().copied().fold(f64::NAN, f64::max)
    }

    /// The lowest and the highest sample.
    pub fn spread(&self) -> String {
        match self.samples.len() {
            0 => String::new(),
            1 => "one sample".to_owned(),
            _ => format!("{} to {}", figure(self.lowest()), figure(self.highest())),
        }
    }
}

impl fmt::Display for Series {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&quantity(self.median(), self.unit))
    }
}

pub fn quantity(value: f64, unit: &str) -> String {
    let space = if unit.is_empty() || unit.starts_with(['/', '%']) { "" } else { " " };
    format!("{}{space}{unit}", figure(value))
}

/// Three significant digits, or the whole number with its thousands set apart.
pub fn figure(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.abs().to_string();
    }
    let mut text = format!("{value:.*}", (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize);
    if value >= 100.0 {
        (1..text.len()).rev().skip(2).step_by(3).for_each(|position| text.insert(position, ','));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_sample_or_between_the_middle_two() {
        assert_eq!(Series::of("", [9.0, 1.0, 2.0]).median(), 2.0);
        assert_eq!(Series::of("", [9.0, 1.0, 2.0, 4.0]).median(), 3.0);
        assert!(Series::new("").median().is_nan());
    }

    #[test]
    fn the_spread_runs_from_the_lowest_to_the_highest() {
        assert_eq!(Series::of("ms", [9.0, 1.0, 2.0]).spread(), "1.00 to 9.00");
        assert_eq!(Series::of("ms", [9.0]).spread(), "one sample");
    }

    #[test]
    fn figures_have_three_digits_or_thousands() {
        let figures = [0.0, 0.01234, 1.234, 12.34, 123.4, 999.9, 12_345.0, 1_234_567.0].map(figure);
        assert_eq!(figures, ["0", "0.0123", "1.23", "12.3", "123", "1,000", "12,345", "1,234,567"]);
    }
}
