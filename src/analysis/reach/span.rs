//! Answers a question about ranges of addresses and ports exactly, by following one packet at a time.
//!
//! A [`Span`] stands for a range by its first value. Each test of it shortens it to the values that would get the same
//! result. So when one packet has been followed, the spans say which other packets go the same way, and [`Cases`] goes on
//! with the rest.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::rc::Rc;

use ipnet::IpNet;

use crate::analysis::ranges::{Interval, IntervalSet};
use crate::model::Family;

/// A clone shares its end with the original.
#[derive(Clone, Debug)]
pub struct Span {
    first: u128,
    last: Rc<Cell<u128>>,
}

impl Span {
    pub fn new(interval: Interval) -> Self {
        Self { first: interval.low, last: Rc::new(Cell::new(interval.high)) }
    }

    pub fn is_in(&self, range: Interval) -> bool {
        if self.first < range.low {
            self.end_by(range.low - 1);
            false
        } else if self.first <= range.high {
            self.end_by(range.high);
            true
        } else {
            false
        }
    }

    fn end_by(&self, last: u128) {
        self.last.set(self.last.get().min(last));
    }

    pub fn first(&self) -> u128 {
        self.first
    }

    /// The values that have gone the same way so far.
    pub fn interval(&self) -> Interval {
        Interval { low: self.first, high: self.last.get() }
    }
}

/// The source or the destination of a packet.
#[derive(Clone, Debug)]
pub struct Address {
    pub family: Family,
    pub span: Span,
}

impl Address {
    pub fn of(ip: IpAddr) -> Self {
        let net = IpNet::from(ip);
        Self { family: Family::of(&net), span: Span::new(Interval::of_net(&net)) }
    }

    pub fn is_in(&self, net: &IpNet) -> bool {
        Family::of(net) == self.family && self.span.is_in(Interval::of_net(net))
    }

    pub fn is_in_any(&self, nets: &[IpNet]) -> bool {
        nets.iter().any(|net| self.is_in(net))
    }

    /// For showing. A decision must go through [`Self::is_in`] or [`Self::exactly`].
    pub fn ip(&self) -> IpAddr {
        ip_of(self.span.first, self.family)
    }

    /// For showing. A wide stretch of public addresses goes by its name.
    pub fn label(&self) -> String {
        let Interval { low, high } = self.span.interval();
        let is_wide = high - low > u128::from(u16::MAX);
        if is_wide && Self::of(self.ip()).is_public() { "the internet".to_owned() } else { self.to_string() }
    }

    /// For a decision that differs from one address to the next.
    pub fn exactly(&self) -> IpAddr {
        self.span.end_by(self.span.first);
        self.ip()
    }
}

pub fn ip_of(number: u128, family: Family) -> IpAddr {
    match family {
        Family::V4 => Ipv4Addr::from_bits(number as u32).into(),
        Family::V6 => Ipv6Addr::from_bits(number).into(),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ip().fmt(f)
    }
}

/// Some packets that all go the same way, once one of them has been followed.
pub struct Case {
    pub source: Span,
    pub destination: Span,
    pub traffic: Span,
}

impl Case {
    /// Once it has been followed. A span can include addresses that no host has, so those are left out.
    pub fn packets(&self, sources: &IntervalSet, destinations: &IntervalSet) -> Option<[IntervalSet; 3]> {
        let as_set = |span: &Span| IntervalSet::One(span.interval());
        let sources = sources.intersection(&as_set(&self.source))?;
        let destinations = destinations.intersection(&as_set(&self.destination))?;
        Some([sources, destinations, as_set(&self.traffic)])
    }
}

/// Splits a question into its cases. Each case must have been followed before the next is asked for.
pub struct Cases<'a> {
    sources: &'a IntervalSet,
    destinations: &'a IntervalSet,
    /// Source, destination and traffic.
    waiting: Vec<[Interval; 3]>,
    /// The last case as it was handed out, and its spans.
    current: Option<([Interval; 3], [Span; 3])>,
}

impl<'a> Cases<'a> {
    pub fn new(sources: &'a IntervalSet, destinations: &'a IntervalSet, traffic: Interval) -> Self {
        Self { sources, destinations, waiting: vec![[sources.hull(), destinations.hull(), traffic]], current: None }
    }

    /// Queues the packets that the last case turned out not to stand for.
    fn queue_the_rest(&mut self) {
        let Some((mut whole, spans)) = self.current.take() else { return };
        for (axis, span) in spans.iter().enumerate() {
            let covered = span.interval();
            if covered.high < whole[axis].high {
                let mut rest = whole;
                rest[axis].low = covered.high + 1;
                self.waiting.push(rest);
            }
            whole[axis] = covered;
        }
    }
}

impl Iterator for Cases<'_> {
    type Item = Case;

    fn next(&mut self) -> Option<Case> {
        self.queue_the_rest();
        while let Some([source, destination, traffic]) = self.waiting.pop() {
            let Some(source) = self.sources.trim(source) else { continue };
            let Some(destination) = self.destinations.trim(destination) else { continue };
            let whole = [source, destination, traffic];
            let [source, destination, traffic] = whole.map(Span::new);
            self.current = Some((whole, [source.clone(), destination.clone(), traffic.clone()]));
            return Some(Case { source, destination, traffic });
        }
        None
    }
}

/// Where AWS picks one of several ways, a case is followed once for each combination of picks.
#[derive(Default)]
pub struct Choices {
    /// Each choice of the current round: which option is taken, and of how many.
    picks: RefCell<Vec<(usize, usize)>>,
    made: Cell<usize>,
}

impl Choices {
    pub fn pick<'a, T>(&self, options: &'a [T]) -> Option<&'a T> {
        if options.len() < 2 {
            return options.first();
        }
        let mut picks = self.picks.borrow_mut();
        let turn = self.made.replace(self.made.get() + 1);
        if turn == picks.len() {
            picks.push((0, options.len()));
        }
        options.get(picks[turn].0)
    }

    /// Moves on to the next combination, and says whether there is one.
    pub fn advance(&mut self) -> bool {
        self.made.set(0);
        let picks = self.picks.get_mut();
        while let Some((taken, count)) = picks.pop() {
            if taken + 1 < count {
                picks.push((taken + 1, count));
                return true;
            }
        }
        false
    }
}
