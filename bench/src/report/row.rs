//! One line of a table, and whether it holds.

use serde::Serialize;

use super::Series;

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Producers,
    Subscriptions,
    Footprint,
    Reads,
    Growth,
    Checks,
    Soak,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Holds,
    Misses,
    /// It could not be measured.
    Failed,
    /// It has no target, or nothing was run to set its target by.
    NotJudged,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    AtMost(f64),
    Under(f64),
    AtLeast(f64),
}

impl Limit {
    /// A limit or a value that is not a number admits nothing.
    fn admits(self, value: f64) -> bool {
        match self {
            Self::AtMost(limit) => value <= limit,
            Self::Under(limit) => value < limit,
            Self::AtLeast(limit) => value >= limit,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub section: Section,
    pub name: String,
    pub measured: Series,
    /// The median of the samples, unless the row is about the worst of them.
    pub value: f64,
    /// What the row is compared with, by name.
    pub reference: Option<(String, Series)>,
    /// The limit, and where it comes from.
    pub target: Option<(Limit, String)>,
    pub verdict: Verdict,
    pub note: String,
}

impl Row {
    pub fn new(section: Section, name: impl Into<String>, measured: Series) -> Self {
        let (name, value, note) = (name.into(), measured.median(), String::new());
        Self { section, name, measured, value, reference: None, target: None, verdict: Verdict::NotJudged, note }
    }

    pub fn failed(section: Section, name: impl Into<String>, reason: impl ToString) -> Self {
        Self { verdict: Verdict::Failed, ..Self::new(section, name, Series::new("")).note(reason) }
    }

    /// Judges the highest sample instead of the median.
    pub fn by_highest(self) -> Self {
        Self { value: self.measured.highest(), ..self }.judge()
    }

    pub fn beside(self, name: impl Into<String>, reference: Series) -> Self {
        Self { reference: Some((name.into(), reference)), ..self }
    }

    pub fn target(self, limit: Limit, reason: impl Into<String>) -> Self {
        Self { target: Some((limit, reason.into())), ..self }.judge()
    }

    pub fn note(self, note: impl ToString) -> Self {
        Self { note: note.to_string(), ..self }
    }

    /// The value as a multiple of the reference.
    pub fn ratio(&self) -> Option<f64> {
        self.reference.as_ref().map(|(_, reference)| self.value / reference.median())
    }

    fn judge(self) -> Self {
        let verdict = match self.target {
            None => self.verdict,
            Some((limit, _)) if limit.admits(self.value) => Verdict::Holds,
            Some(_) => Verdict::Misses,
        };
        Self { verdict, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(samples: &[f64], limit: Limit) -> Row {
        Row::new(Section::Reads, "row", Series::of("", samples.iter().copied())).target(limit, "")
    }

    #[test]
    fn the_median_decides_and_not_the_best_run() {
        assert_eq!(row(&[1.0, 3.0, 4.0], Limit::AtMost(2.0)).verdict, Verdict::Misses);
        assert_eq!(row(&[1.0, 3.0, 4.0], Limit::AtLeast(3.5)).verdict, Verdict::Misses);
        assert_eq!(row(&[1.0, 3.0, 4.0], Limit::AtLeast(2.0)).verdict, Verdict::Holds);
    }

    #[test]
    fn the_limit_itself_holds_unless_the_row_must_be_under_it() {
        let verdicts =
            [Limit::AtMost(2.0), Limit::AtLeast(2.0), Limit::Under(2.0)].map(|limit| row(&[2.0], limit).verdict);
        assert_eq!(verdicts, [Verdict::Holds, Verdict::Holds, Verdict::Misses]);
    }

    #[test]
    fn a_row_about_the_worst_case_misses_by_one_sample() {
        assert_eq!(row(&[1.0, 1.0, 4.0], Limit::AtMost(2.0)).by_highest().verdict, Verdict::Misses);
    }

    #[test]
    fn nothing_measured_never_holds() {
        assert_eq!(row(&[], Limit::AtMost(2.0)).verdict, Verdict::Misses);
        assert_eq!(row(&[], Limit::AtLeast(0.0)).by_highest().verdict, Verdict::Misses);
        assert_eq!(row(&[1.0], Limit::AtMost(f64::NAN)).verdict, Verdict::Misses);
    }
}
