//! Sets of cores, in the kernel's list format.

use std::collections::BTreeSet;

pub type Cores = BTreeSet<usize>;

pub fn parse(list: &str) -> Option<Cores> {
    let number = |text: &str| text.trim().parse::<u16>().ok().map(usize::from);
    let mut cores = Cores::new();
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        cores.extend(number(first)?..=number(last)?);
    }
    Some(cores)
}

pub fn show(cores: &Cores) -> String {
    let cores = Vec::from_iter(cores.iter().copied());
    let runs = cores.chunk_by(|core, next| core + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
