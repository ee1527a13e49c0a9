//! The order of a check: the prefix's owner, then each partition in scope beside what belongs to none.

use firn_catalog::Topic;
use firn_io::yield_if_needed;
use firn_records::PartitionId;
use firn_tier::{PrefixError, check_prefix};
use futures_util::future::try_join;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::local::{check_local, check_local_folders, check_state, report_damage};
use crate::remote::{check_bucket, check_page_copies, check_remote};
use crate::{CheckError, Checker, Finding, Report, Subject, Tier};

/// A shallow check of a partition is a few round trips, and a deep one keeps many in flight by itself.
const SHALLOW_PARTITIONS_AT_ONCE: usize = 16;
const DEEP_PARTITIONS_AT_ONCE: usize = 4;

impl<S: Subject> Checker<S> {
    /// Checks all that is in scope, and takes the report. What fails in part is in the report, as unchecked.
    pub async fn run(&self) -> Result<Report, CheckError> {
        if let damage @ [_, ..] = self.subject.damage() {
            for each in damage {
                report_damage(self, each).await?;
            }
            self.unchecked("topics and segments", "only sound journals can say which there should be");
            return Ok(self.report.take());
        }
        let catalog = self.subject.catalog().await?;
        let topics = self.scope.topics(&catalog)?;
        self.count(|tally| tally.partitions_in_scope = topics.iter().map(|it| u64::from(it.partitions)).sum());
        let has_bucket = self.scope.has_tier(Tier::Remote) && self.reaches_bucket().await?;

        let partitions = topics.iter().flat_map(|topic| topic.partition_ids().map(move |id| (topic, id)));
        let check = async |(topic, id): (&&Topic, PartitionId)| {
            self.check_partition(&format!("partition {} of {}", id.index, topic.name), id, has_bucket).await?;
            self.count(|tally| tally.partitions += 1);
            yield_if_needed().await;
            Ok::<_, CheckError>(())
        };
        let partitions = stream::iter(partitions).map(Ok).try_for_each_concurrent(self.partitions_at_once(), check);
        // It lists the whole prefix, page by page, and so takes as long as the largest partition does.
        let rest =
            async { if has_bucket { self.go_on("the rest of the bucket", check_bucket(self).await) } else { Ok(()) } };
        try_join(partitions, rest).await?;
        if self.scope.has_tier(Tier::Local) {
            self.go_on("the rest of the data directory", check_local_folders(self).await)?;
        }

        let mut report = self.report.take();
        report.findings.sort_by(|one, other| order(one).cmp(&order(other)));
        report.foreign.sort();
        report.unchecked.sort();
        Ok(report)
    }

    pub(crate) fn partitions_at_once(&self) -> usize {
        if self.scope.is_deep { DEEP_PARTITIONS_AT_ONCE } else { SHALLOW_PARTITIONS_AT_ONCE }
    }

    async fn check_partition(&self, name: &str, id: PartitionId, has_bucket: bool) -> Result<(), CheckError> {
        let view = match self.subject.view(id).await {
            Ok(Some(view)) => view,
            outcome => return self.go_on(name, outcome.map(drop)),
        };
        if self.scope.has_tier(Tier::Local) || view.remote.is_none() {
            self.go_on(name, check_state(self, &view).await)?;
        }
        if self.scope.has_tier(Tier::Local) {
            self.go_on(name, check_local(self, &view).await)?;
            self.go_on(name, check_page_copies(self, &view).await)?;
        }
        if has_bucket {
            self.go_on(name, check_remote(self, &view).await)?;
        }
        Ok(())
    }

    /// One request, so that a bucket that is away costs one wait and one line, and not one for each partition.
    async fn reaches_bucket(&self) -> Result<bool, CheckError> {
        let Some((_, claim)) = self.data_dir else { return Ok(true) };
        match check_prefix(&*self.store, claim).await {
            Err(PrefixError::Taken { description, epoch }) => Err(CheckError::Refused(format!(
                "the bucket prefix belongs to another data directory ({description:?}, epoch {}), so nothing in it \
                 can be held against this one: name this node's own prefix, or check with --tier local",
                epoch.0
            ))),
            Err(PrefixError::Unreachable(error)) => self.go_on("the remote tier", Err(error.into())).map(|()| false),
            _ => Ok(true),
        }
    }

    /// Notes a part that could not be checked. Only the node's stop ends the rest too.
    fn go_on(&self, place: &str, outcome: Result<(), CheckError>) -> Result<(), CheckError> {
        match outcome {
            Err(error @ CheckError::Stopped(_)) => return Err(error),
            Err(error) => self.unchecked(place, error),
            Ok(()) => {}
        }
        Ok(())
    }
}

fn order(it: &Finding) -> impl Ord {
    (&it.topic, it.partition, it.offsets.as_ref().map(|offsets| offsets.start), it.tier, it.part, &it.place, it.kind)
}
