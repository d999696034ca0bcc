//! Sets of numbers, kept as ranges. Each operation takes time in step with their count, so long prefix lists are cheap.

use std::sync::Arc;

/// An inclusive range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval {
    pub low: u128,
    pub high: u128,
}

impl Interval {
    pub fn intersection(self, other: Self) -> Option<Self> {
        let low = self.low.max(other.low);
        let high = self.high.min(other.high);
        (low <= high).then_some(Self { low, high })
    }

    pub fn contains(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// What is left either side of `inner`.
    pub fn around(self, inner: Self) -> [Option<Self>; 2] {
        let below = (self.low < inner.low).then(|| Self { low: self.low, high: inner.low - 1 });
        let above = (inner.high < self.high).then(|| Self { low: inner.high + 1, high: self.high });
        [below, above]
    }
}

/// Never empty. The ranges are in order, and none touches the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IntervalSet {
    One(Interval),
    Many(Arc<[Interval]>),
}

impl IntervalSet {
    pub fn of(intervals: impl Iterator<Item = Interval>) -> Option<Self> {
        let mut sorted: Vec<Interval> = intervals.collect();
        sorted.sort_unstable();
        sorted.dedup_by(|next, kept| {
            let touches = next.low <= kept.high.saturating_add(1);
            if touches {
                kept.high = kept.high.max(next.high);
            }
            touches
        });
        Self::from_disjoint(sorted)
    }

    fn from_disjoint(intervals: Vec<Interval>) -> Option<Self> {
        match intervals[..] {
            [] => None,
            [one] => Some(Self::One(one)),
            _ => Some(Self::Many(intervals.into())),
        }
    }

    pub fn intervals(&self) -> &[Interval] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }

    /// From the lowest number to the highest.
    pub fn hull(&self) -> Interval {
        let intervals = self.intervals();
        Interval {
            low: intervals.first().map_or(0, |first| first.low),
            high: intervals.last().map_or(0, |last| last.high),
        }
    }

    /// The interval, shortened so that it starts at one of these numbers.
    pub fn trim(&self, interval: Interval) -> Option<Interval> {
        Some(Interval { low: self.inside(interval).next()?.low, high: interval.high })
    }

    /// The parts of these that lie in `interval`.
    fn inside(&self, interval: Interval) -> impl Iterator<Item = Interval> {
        let all = self.intervals();
        let start = all.partition_point(|own| own.high < interval.low);
        all[start..].iter().map_while(move |own| own.intersection(interval))
    }

    fn overlaps<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Interval> {
        let (few, many) = if self.intervals().len() <= other.intervals().len() { (self, other) } else { (other, self) };
        few.intervals().iter().flat_map(|interval| many.inside(*interval))
    }

    pub fn intersects(&self, other: &Self) -> bool {
        self.overlaps(other).next().is_some()
    }

    pub fn intersection(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::One(own), Self::One(others)) => own.intersection(*others).map(Self::One),
            _ => Self::from_disjoint(self.overlaps(other).collect()),
        }
    }

    pub fn without(&self, other: &Self) -> Option<Self> {
        let mut left = Vec::new();
        for whole in self.intervals() {
            let mut rest = Some(*whole);
            for hole in other.inside(*whole) {
                let Some(unchecked) = rest else { break };
                let [below, above] = unchecked.around(hole);
                left.extend(below);
                rest = above;
            }
            left.extend(rest);
        }
        Self::from_disjoint(left)
    }
}

/// Whether each combination of one number from every set of `whole` is in one of `covers` too.
pub fn is_covered<const N: usize>(whole: [IntervalSet; N], covers: &[[IntervalSet; N]]) -> bool {
    let mut left = vec![whole];
    for cover in covers {
        left = left.into_iter().flat_map(|part| outside(part, cover)).collect();
    }
    left.is_empty()
}

fn outside<const N: usize>(mut part: [IntervalSet; N], cover: &[IntervalSet; N]) -> Vec<[IntervalSet; N]> {
    let shared: Option<Vec<IntervalSet>> = part.iter().zip(cover).map(|(own, other)| own.intersection(other)).collect();
    let Some(shared) = shared else { return vec![part] };
    let mut pieces = Vec::new();
    for (axis, inside) in shared.into_iter().enumerate() {
        if let Some(rest) = part[axis].without(&inside) {
            let mut piece = part.clone();
            piece[axis] = rest;
            pieces.push(piece);
        }
        part[axis] = inside;
    }
    pieces
}
