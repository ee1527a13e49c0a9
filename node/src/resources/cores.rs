//! A list of cores, as `taskset -c` writes it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

/// In rising order, without repeats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cores(pub Vec<usize>);

impl FromStr for Cores {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse::<u16>().ok().map(usize::from);
        let mut cores = BTreeSet::new();
        for item in list.split(',') {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let ends = number(first).zip(number(last)).filter(|(first, last)| first <= last);
            let (first, last) = ends.ok_or_else(|| format!("cannot be {list:?}: expected a list such as 0,2-5"))?;
            if let Some(repeated) = (first..=last).find(|&core| !cores.insert(core)) {
                return Err(format!("names core {repeated} twice: name each core once"));
            }
        }
        Ok(Self(cores.into_iter().collect()))
    }
}

impl fmt::Display for Cores {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |run: &[usize]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        let runs: Vec<String> = self.0.chunk_by(|core, next| core + 1 == *next).map(show).collect();
        formatter.write_str(&runs.join(","))
    }
}
