//! A check's report, for a person.

use std::collections::BTreeMap;

use firn_admin::check::{Check, Finding};

use crate::report::{counted, size, table};

pub fn describe(check: &Check) -> String {
    let mut parts = Vec::new();
    if !check.findings.is_empty() {
        let headings = ["finding", "topic", "partition", "offsets", "yet to read it", "file or object", "detail"];
        let rows = table(headings, headings.len(), check.findings.iter().map(row));
        parts.push(format!("{rows}{}", rest(check.findings.len(), check.counts.findings)));
        let advice = BTreeMap::from_iter(check.findings.iter().map(|it| (it.runbook.clone(), it.advice.clone())));
        parts.push(table(["in docs/check.md", "what to do"], 2, advice.into_iter().map(Into::into)).to_string());
    }
    parts.push(describe_rest(check));
    parts.join("\n")
}

/// All but the findings.
pub fn describe_rest(check: &Check) -> String {
    let mut parts = Vec::new();
    if !check.unchecked.is_empty() {
        let rows = table(["not checked"], 1, check.unchecked.iter().map(|it| [it.clone()]));
        parts.push(format!("{rows}{}", rest(check.unchecked.len(), check.counts.unchecked)));
    }
    if !check.foreign.is_empty() {
        let rows = check.foreign.iter().map(|it| [it.tier.clone(), it.place.clone()]);
        let rows = table(["tier", "not firn's, and left alone"], 2, rows);
        parts.push(format!("{rows}{}", rest(check.foreign.len(), check.counts.foreign)));
    }
    parts.push(summary(check));
    parts.join("\n")
}

pub fn title(Finding { kind, part, tier, .. }: &Finding) -> String {
    format!("{tier} {part}: {}", kind.replace('_', " "))
}

pub fn offsets(finding: &Finding) -> Option<String> {
    finding.first_offset.map(|first| match finding.last_offset {
        Some(last) => format!("{first}-{last}"),
        None => first.to_string(),
    })
}

pub fn readers(finding: &Finding) -> Option<String> {
    let groups = finding.groups.iter().map(|name| format!("group {name}"));
    let readers = Vec::from_iter(groups.chain(finding.subscriptions.iter().map(|name| format!("subscription {name}"))));
    (!readers.is_empty()).then(|| readers.join(", "))
}

fn row(finding: &Finding) -> [String; 7] {
    [
        Some(title(finding)),
        finding.topic.clone(),
        finding.partition.map(|index| index.to_string()),
        offsets(finding),
        readers(finding),
        Some(finding.place.clone()),
        Some(finding.detail.clone()),
    ]
    .map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
}

fn rest(listed: usize, count: u64) -> String {
    match count.saturating_sub(listed as u64) {
        0 => String::new(),
        rest => format!("and {rest} more\n"),
    }
}

fn summary(Check { scope, seconds, tally, counts, .. }: &Check) -> String {
    let read = if scope.deep { format!(", reading {},", size(tally.read_bytes)) } else { String::new() };
    let outcome = match (counts.findings, counts.unchecked) {
        (0, 0) => "nothing is wrong".to_owned(),
        (findings, 0) => counted(findings, "finding"),
        (findings, _) => format!("{}, and the check is not complete", counted(findings, "finding")),
    };
    format!(
        "Checked {} with {} and {}{read} in {seconds:.1} s: {outcome}\n",
        counted(tally.partitions, "partition"),
        counted(tally.local_segments, "local segment"),
        counted(tally.remote_segments, "remote segment"),
    )
}
