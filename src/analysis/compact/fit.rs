//! The cover of some ranges by so many CIDRs that adds the fewest addresses.
//!
//! CIDRs nest, so they form a tree, and the best cover of a node is the node itself or the best covers of its halves.

use ipnet::IpNet;

use crate::analysis::coverage::Interval;

/// Covers each set on its own, with at most `most` CIDRs in all. No set is empty or mixes families. Fails with the
/// fewest that there can be.
pub fn fit(sets: &[Vec<IpNet>], most: usize) -> Result<Vec<Vec<IpNet>>, usize> {
    let sets: Vec<Vec<IpNet>> = sets.iter().map(IpNet::aggregate).collect();
    if sets.iter().map(Vec::len).sum::<usize>() <= most {
        return Ok(sets);
    }
    let spare = most.checked_sub(sets.len()).ok_or(sets.len())?;
    let mut covers = vec![Vec::new(); sets.len()];
    CoverNode::of_sets(&sets, 0, spare).choose(spare, &mut covers);
    Ok(covers)
}

/// A subtree of the ranges, with the cost of covering it by each number of CIDRs.
struct CoverNode {
    /// The set that it is in, and the least CIDR around it. `None` if it spans sets.
    whole: Option<(usize, IpNet)>,
    halves: Option<Box<[CoverNode; 2]>>,
    /// The addresses added, by how many CIDRs it may use beyond the fewest.
    costs: Vec<u128>,
}

impl CoverNode {
    fn of_sets(sets: &[Vec<IpNet>], first: usize, spare: usize) -> Self {
        if let [nets] = sets {
            return Self::of_nets(nets, first, spare);
        }
        let (low, high) = sets.split_at(sets.len() / 2);
        let halves = [Self::of_sets(low, first, spare), Self::of_sets(high, first + low.len(), spare)];
        Self { whole: None, costs: shared_costs(&halves, spare + 1), halves: Some(Box::new(halves)) }
    }

    /// `nets` are in order and apart.
    fn of_nets(nets: &[IpNet], set: usize, spare: usize) -> Self {
        let first = nets[0];
        let last = nets[nets.len() - 1];
        let mut supernets = std::iter::successors(Some(first), IpNet::supernet);
        let around = supernets.find(|net| net.contains(&last)).unwrap_or(first);
        if nets.len() == 1 {
            return Self { whole: Some((set, around)), halves: None, costs: vec![0] };
        }

        let span = Interval::of_net(&around);
        let middle = span.low + (span.high - span.low) / 2;
        let (low, high) = nets.split_at(nets.partition_point(|net| Interval::of_net(net).low <= middle));
        let halves = [low, high].map(|half| Self::of_nets(half, set, spare));
        // Each size is one short, since all of IPv6 has one address more than can be counted.
        let held: u128 = nets.iter().map(Interval::of_net).map(|net| net.high - net.low).sum();
        let added = span.high - span.low - held - (nets.len() as u128 - 1);
        let costs = [added].into_iter().chain(shared_costs(&halves, spare)).collect();
        Self { whole: Some((set, around)), halves: Some(Box::new(halves)), costs }
    }

    /// Adds this node's best cover to `covers`, using `extra` CIDRs beyond the fewest.
    fn choose(&self, mut extra: usize, covers: &mut [Vec<IpNet>]) {
        if let Some((set, net)) = self.whole {
            if extra == 0 || self.halves.is_none() {
                covers[set].push(net);
                return;
            }
            // Splitting one CIDR into its halves takes one more.
            extra -= 1;
        }
        let Some([low, high]) = self.halves.as_deref() else { return };

        let shares = (0..low.costs.len().min(extra + 1)).filter(|share| extra - share < high.costs.len());
        let cost = |share: &usize| low.costs[*share].saturating_add(high.costs[extra - share]);
        let best = shares.min_by_key(cost).unwrap_or_default();
        low.choose(best, covers);
        high.choose(extra - best, covers);
    }
}

/// The least that two nodes add together, for each number of extra CIDRs below `length`.
fn shared_costs([low, high]: &[CoverNode; 2], length: usize) -> Vec<u128> {
    let mut costs = vec![u128::MAX; length.min(low.costs.len() + high.costs.len() - 1)];
    for (share, own) in low.costs.iter().enumerate().take(length) {
        for (best, other) in costs[share..].iter_mut().zip(&high.costs) {
            *best = (*best).min(own.saturating_add(*other));
        }
    }
    costs
}
