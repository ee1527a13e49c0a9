//! The JSON of the check routes, which `firn check --json` prints too.

use std::collections::BTreeMap;
use std::time::Duration;

use firn_check::{Reader, Report, Scope, Tier};
use serde::{Deserialize, Serialize};

pub const CHECK: &str = "/api/v1/check";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct CheckRequest {
    pub tenant: Option<String>,
    pub namespace: Option<String>,
    pub topic: Option<String>,
    pub tier: Option<String>,
    pub deep: bool,
    pub grace_ms: Option<u64>,
}

impl CheckRequest {
    /// `grace` is what holds if it names none.
    pub fn scope(&self, grace: Duration) -> Result<Scope, String> {
        let names = Scope::of_names(self.tenant.as_deref(), self.namespace.as_deref(), self.topic.as_deref())?;
        let find = |name: &str| Tier::ALL.into_iter().find(|tier| tier.name() == name);
        let tier = self.tier.as_deref().map(|name| find(name).ok_or("the tier is local or remote")).transpose()?;
        Ok(Scope { tier, is_deep: self.deep, grace: self.grace_ms.map_or(grace, Duration::from_millis), ..names })
    }
}

/// A check that is under way, or its report.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Check {
    /// Only a running node numbers its checks.
    pub number: Option<u64>,
    /// Until then the lists are empty.
    pub done: bool,
    /// As it was understood.
    pub scope: CheckRequest,
    pub started_ms: i64,
    pub seconds: f64,
    pub tally: Tally,
    /// By kind. A running node cannot tell a check's from its others.
    pub requests: Option<BTreeMap<String, u64>>,
    /// Exact, even where a list is cut short.
    pub counts: Counts,
    pub findings: Vec<Finding>,
    pub unchecked: Vec<String>,
    pub foreign: Vec<Foreign>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Tally {
    pub partitions_in_scope: u64,
    pub partitions: u64,
    pub local_segments: u64,
    pub remote_segments: u64,
    pub read_bytes: u64,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Counts {
    pub findings: u64,
    pub unchecked: u64,
    pub foreign: u64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Finding {
    pub kind: String,
    pub part: String,
    pub tier: String,
    pub topic: Option<String>,
    pub partition: Option<u32>,
    pub first_offset: Option<u64>,
    pub last_offset: Option<u64>,
    pub place: String,
    pub detail: String,
    pub groups: Vec<String>,
    pub subscriptions: Vec<String>,
    pub advice: String,
    pub runbook: String,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Foreign {
    pub tier: String,
    pub place: String,
}

impl Check {
    pub fn under_way(scope: &Scope, started_ms: i64, elapsed: Duration, tally: firn_check::Tally) -> Self {
        let Scope { tenant, namespace, topic, tier, is_deep: deep, grace } = scope.clone();
        let (tier, grace_ms) = (tier.map(|tier| tier.name().to_owned()), grace.as_millis().try_into().ok());
        let scope = CheckRequest { tenant, namespace, topic, tier, deep, grace_ms };
        Self { scope, started_ms, seconds: elapsed.as_secs_f64(), tally: tally.into(), ..Self::default() }
    }

    pub fn ended(self, report: &Report) -> Self {
        let foreign = |(tier, place): &(Tier, String)| Foreign { tier: tier.name().into(), place: place.clone() };
        let (unchecked, findings) = (report.unchecked_count(), report.counts().values().sum());
        Self {
            done: true,
            tally: report.tally.into(),
            counts: Counts { findings, unchecked, foreign: report.foreign_count() },
            findings: report.findings.iter().map(Finding::from).collect(),
            unchecked: report.unchecked.clone(),
            foreign: report.foreign.iter().map(foreign).collect(),
            ..self
        }
    }
}

impl From<firn_check::Tally> for Tally {
    fn from(tally: firn_check::Tally) -> Self {
        let firn_check::Tally { partitions_in_scope, partitions, local_segments, remote_segments, read_bytes } = tally;
        Self { partitions_in_scope, partitions, local_segments, remote_segments, read_bytes }
    }
}

impl From<&firn_check::Finding> for Finding {
    fn from(finding: &firn_check::Finding) -> Self {
        let (mut groups, mut subscriptions) = (Vec::new(), Vec::new());
        for reader in finding.readers.iter().cloned() {
            match reader {
                Reader::Group(name) => groups.push(name),
                Reader::Subscription(name) => subscriptions.push(name),
            }
        }
        let offsets = finding.offsets.as_ref();
        Self {
            kind: finding.kind.name().into(),
            part: finding.part.name().into(),
            tier: finding.tier.name().into(),
            topic: finding.topic.clone(),
            partition: finding.partition.map(|id| id.index),
            first_offset: offsets.map(|it| it.start.0),
            last_offset: offsets.filter(|it| !it.is_empty()).map(|it| it.end.0 - 1),
            place: finding.place.clone(),
            detail: finding.detail.clone(),
            groups,
            subscriptions,
            advice: finding.advice().text.into(),
            runbook: finding.advice().runbook.into(),
        }
    }
}
