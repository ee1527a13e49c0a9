//! Names each row by what is known about it, and no more.

use super::counters::{Counters, Source};
use crate::meter::Tally;
use crate::report::{Row, Span};

/// A row of reads that were aimed at `aim`. `counted` is how the node's counters grew meanwhile, if it has any.
pub fn read_row(aim: Source, tally: &Tally, counted: Option<Counters>) -> Row {
    let span = if aim == Source::TailCache { Span::DueToRead } else { Span::Fetch };
    // What the client knows by itself.
    let (id, known) = match aim {
        Source::TailCache => ("tail", "tail reads"),
        Source::Disk => ("local", "local reads"),
        Source::Bucket => ("remote_first", "remote reads, first"),
        Source::ChunkCache | Source::DiskCache => ("remote_repeated", "remote reads, repeated"),
    };
    let Some(counted) = counted else {
        let caveat = if aim == Source::Disk { " (cache state unknown)" } else { "" };
        return Row::new(id, format!("{known}{caveat}"), span, tally);
    };

    // Counters do not say whose reads they count, so every byte from another source is taken to be ours.
    let aimed_bytes = counted.read_bytes[aim as usize];
    let other_bytes = counted.read_bytes.iter().sum::<u64>() - aimed_bytes;
    let share = share(aimed_bytes.min(tally.bytes.saturating_sub(other_bytes)), tally.bytes);
    let (id, label) = match aim {
        _ if share < 1.0 => ("unconfirmed", format!("{known} ({})", describe_mix(&counted, tally.bytes))),
        Source::TailCache => (id, known.into()),
        Source::Disk => ("disk", "local reads from disk".into()),
        Source::Bucket => ("remote_cold", "cold remote reads".into()),
        Source::ChunkCache | Source::DiskCache => ("remote_cached", "cached remote reads".into()),
    };
    Row { verified_share: Some(share), ..Row::new(id, label, span, tally) }
}

/// A row of appends, at a set rate or as fast as the broker took them.
pub fn append_row(paced: bool, tally: &Tally, counted: Option<Counters>) -> Row {
    let mut row = Row::of_appends(paced, tally);
    row.verified_share = counted.map(|counted| share(counted.append_bytes.min(tally.bytes), tally.bytes));
    if row.verified_share.is_some_and(|share| share < 1.0) {
        row.id = "unconfirmed";
        row.label += " (not all counted)";
    }
    row
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn describe_mix(counted: &Counters, fetched_bytes: u64) -> String {
    let counted_bytes: u64 = counted.read_bytes.iter().sum();
    let whole = counted_bytes.max(fetched_bytes);
    let sources = Source::ALL.into_iter().map(Source::label).zip(counted.read_bytes);
    let parts: Vec<_> = sources
        .chain([("not counted", whole - counted_bytes)])
        .filter(|(_, bytes)| *bytes > 0)
        .map(|(name, bytes)| format!("{:.1}% {name}", 100.0 * share(bytes, whole)))
        .collect();
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thousand_bytes() -> Tally {
        Tally { bytes: 1000, ..Tally::default() }
    }

    fn row(aim: Source, read_bytes: [u64; 5]) -> (&'static str, String, f64) {
        let row = read_row(aim, &thousand_bytes(), Some(Counters { append_bytes: 0, read_bytes }));
        (row.id, row.label, row.verified_share.unwrap())
    }

    #[test]
    fn a_row_names_its_source_when_every_byte_came_from_there() {
        assert_eq!(row(Source::Disk, [0, 1000, 0, 0, 0]), ("disk", "local reads from disk".into(), 1.0));
        assert_eq!(row(Source::Bucket, [0, 0, 0, 1000, 0]), ("remote_cold", "cold remote reads".into(), 1.0));
        assert_eq!(row(Source::ChunkCache, [0, 0, 1000, 0, 0]), ("remote_cached", "cached remote reads".into(), 1.0));
    }

    #[test]
    fn one_cached_byte_takes_away_the_label_of_disk_or_cold() {
        let mix = "local reads (0.1% tail_cache, 99.9% disk)";
        assert_eq!(row(Source::Disk, [1, 999, 0, 0, 0]), ("unconfirmed", mix.into(), 0.999));
        assert_eq!(
            row(Source::Bucket, [0, 0, 1000, 0, 0]),
            ("unconfirmed", "remote reads, first (100.0% chunk_cache)".into(), 0.0)
        );
    }

    #[test]
    fn another_clients_cold_reads_do_not_vouch_for_ours() {
        assert_eq!(row(Source::Bucket, [0, 0, 1000, 5000, 0]).2, 0.0);
    }

    #[test]
    fn reads_from_the_disk_cache_are_named_and_are_not_cold() {
        let mix = "remote reads, first (75.0% bucket, 25.0% disk_cache)";
        assert_eq!(row(Source::Bucket, [0, 0, 0, 750, 250]), ("unconfirmed", mix.into(), 0.75));
        assert_eq!(row(Source::Bucket, [0, 0, 0, 5000, 1000]).2, 0.0);
    }

    #[test]
    fn the_counters_of_another_node_confirm_nothing() {
        assert_eq!(row(Source::Disk, [0; 5]), ("unconfirmed", "local reads (100.0% not counted)".into(), 0.0));
        let row = append_row(true, &thousand_bytes(), Some(Counters::default()));
        assert_eq!((row.id, row.verified_share), ("unconfirmed", Some(0.0)));
    }

    #[test]
    fn without_counters_no_row_claims_a_source() {
        for aim in Source::ALL {
            let row = read_row(aim, &thousand_bytes(), None);
            let names = format!("{} {}", row.id, row.label);
            assert!(!["disk", "cold", "cached"].iter().any(|claim| names.contains(claim)), "{names}");
            assert_eq!(row.verified_share, None);
        }
    }
}
