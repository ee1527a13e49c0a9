//! A long mixed load on one small node, through restarts, bucket faults, churn and bad requests.

mod clients;
mod crew;
mod life;
mod nuisance;
mod topic;
mod verdict;

use std::time::Duration;

use firn_sim_bucket::Faults;
use rustix::process::Signal;

use self::crew::beside;
use self::life::Life;
use self::topic::Topic;
use self::verdict::Outcome;
use crate::Result;
use crate::report::{Row, Series};
use crate::rig::{Bucket, Rig, Server, wait};

const MEMORY_MIB: u32 = 256;
/// Long enough for every client to find the node gone.
const DOWNTIME: Duration = Duration::from_millis(500);

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let bucket = Bucket::start(rig)?;
    bucket.set_distance_ms(5);
    let memory_flag = format!("--memory={MEMORY_MIB}MiB");
    let flags = [memory_flag.as_str(), "--set=connections.max.half.sent.ms=2s"];
    let mut server = Server::firn(rig, &flags, Some(&bucket))?;
    let topics = Topic::create_all(&server)?;
    bucket.set_faults(Faults {
        seed: fastrand::u64(..),
        slow_down: 0.01,
        fail: 0.02,
        cut: 0.01,
        stall: 0.01,
        stall_for: Some(Duration::from_secs(2)),
        ..Faults::default()
    });

    let (mut lives, mut memory) = (Vec::new(), Series::new("MiB"));
    beside(clients::readers(&server, &topics), |readers| {
        beside(clients::producers(&server, &topics)?, |producers| {
            for number in 1..=rig.effort.soak_lives {
                if number > 1 {
                    memory.push(server.stop(if number.is_multiple_of(2) { Signal::KILL } else { Signal::TERM })?);
                    wait::pause(DOWNTIME)?;
                    server.start_again(rig, &flags)?;
                }
                let life = Life::watch(rig, &mut server, &bucket, &topics, &[readers, producers])?;
                rig.say(format_args!("soak, life {number}: {life}"));
                lives.push(life);
            }
            Ok(())
        })?;
        topics.iter().for_each(Topic::complete);
        wait::until("every reader to get all that was acknowledged", 100, || {
            readers.check()?;
            Ok(topics.iter().all(|topic| topic.unread() == 0).then_some(()))
        })
    })?;

    let mut broker = server.broker()?;
    let expired = topics.iter().map(|topic| broker.first_offset(topic.name)).collect::<Result<Vec<u64>>>()?;
    memory.push(server.stop(Signal::TERM)?);
    let acknowledged = topics.iter().map(Topic::acknowledged).collect();
    Ok(Outcome { lives, memory, acknowledged, expired, faults: bucket.faults_injected() }.rows(&rig.effort))
}
