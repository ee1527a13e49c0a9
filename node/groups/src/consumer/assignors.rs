//! The two ways to share partitions out. Members are known by their place in a list.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use firn_records::{PartitionId, TopicId};

use super::{ConsumerMember, Partitions};

/// Members with unlike subscriptions are levelled in passes. Like ones need a single pass.
const MAX_PASSES: usize = 16;

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) enum Assignor {
    /// Even counts over all topics, with as few moves as it can.
    #[default]
    Uniform,
    /// A run of each topic, so that topics with as many partitions are split alike.
    Range,
}

/// One topic, and who wants it.
pub(super) struct Demand {
    pub partitions: u32,
    /// The same for topics that have the same subscribers.
    pub audience: usize,
    /// Rising.
    pub subscribers: Rc<[usize]>,
}

impl Assignor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|assignor| assignor.name() == name)
    }

    pub(super) fn assign(self, members: &[&ConsumerMember], demands: &BTreeMap<TopicId, Demand>) -> Vec<Partitions> {
        match self {
            Self::Uniform => uniform(members, demands),
            Self::Range => range(members, demands),
        }
    }
}

fn range(members: &[&ConsumerMember], demands: &BTreeMap<TopicId, Demand>) -> Vec<Partitions> {
    let mut targets = vec![Partitions::new(); members.len()];
    let mut orders = BTreeMap::new();
    for (&topic, demand) in demands {
        // By instance id, so that a static member keeps its run under a new member id.
        let order = orders.entry(demand.audience).or_insert_with(|| {
            let mut order = demand.subscribers.to_vec();
            order.sort_by_key(|place| &members[*place].profile.instance_id);
            order
        });
        let (share, extra) = (demand.partitions as usize / order.len(), demand.partitions as usize % order.len());
        let mut partitions = (0..demand.partitions).map(|index| PartitionId { topic, index });
        for (rank, &place) in order.iter().enumerate().take(demand.partitions as usize) {
            targets[place].extend(partitions.by_ref().take(share + usize::from(rank < extra)));
        }
    }
    targets
}

/// The partitions of all topics that have the same subscribers.
#[derive(Default)]
struct Pool {
    subscribers: Rc<[usize]>,
    free: Vec<PartitionId>,
    held: BTreeMap<usize, Vec<PartitionId>>,
}

fn uniform(members: &[&ConsumerMember], demands: &BTreeMap<TopicId, Demand>) -> Vec<Partitions> {
    let places = members.iter().enumerate();
    let owners: BTreeMap<_, _> =
        places.flat_map(|(place, member)| member.target.iter().map(move |id| (*id, place))).collect();
    // Those with the fewest subscribers first, as they leave the least choice.
    let (mut pools, mut loads) = (BTreeMap::<(usize, usize), Pool>::new(), vec![0; members.len()]);
    for (&topic, Demand { partitions, audience, subscribers }) in demands {
        let pool = pools.entry((subscribers.len(), *audience)).or_default();
        pool.subscribers = subscribers.clone();
        for partition in (0..*partitions).map(|index| PartitionId { topic, index }) {
            match owners.get(&partition).filter(|owner| subscribers.binary_search(owner).is_ok()) {
                Some(&owner) => {
                    pool.held.entry(owner).or_default().push(partition);
                    loads[owner] += 1;
                }
                None => pool.free.push(partition),
            }
        }
    }
    for _ in 0..MAX_PASSES {
        if pools.values_mut().map(|pool| pool.level(&mut loads)).sum::<usize>() == 0 {
            break;
        }
    }
    let mut targets = vec![Partitions::new(); members.len()];
    pools.into_values().flat_map(|pool| pool.held).for_each(|(place, held)| targets[place].extend(held));
    targets
}

impl Pool {
    /// Gives the least loaded subscriber what is free, and then what the most loaded can spare. Counts the moves.
    fn level(&mut self, loads: &mut [usize]) -> usize {
        // Taking from the end then takes from every topic in turn.
        self.held.values_mut().for_each(|held| held.sort_unstable_by_key(|id| (id.index, id.topic)));
        let mut by_load: BTreeSet<_> = self.subscribers.iter().map(|place| (loads[*place], *place)).collect();
        let mut moves = 0;
        while let Some(&(least, taker)) = by_load.first() {
            let mut shift = |by_load: &mut BTreeSet<_>, place: usize, load: usize| {
                by_load.remove(&(std::mem::replace(&mut loads[place], load), place));
                by_load.insert((load, place));
            };
            let spare = self.free.pop().or_else(|| {
                let mut givers = by_load.iter().rev().take_while(|(load, _)| *load > least + 1);
                let (load, giver, spare) =
                    givers.find_map(|&(load, place)| Some((load, place, self.held.get_mut(&place)?.pop()?)))?;
                shift(&mut by_load, giver, load - 1);
                Some(spare)
            });
            let Some(partition) = spare else { break };
            self.held.entry(taker).or_default().push(partition);
            shift(&mut by_load, taker, least + 1);
            moves += 1;
        }
        moves
    }
}
