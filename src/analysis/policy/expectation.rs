//! An `[[expect]]` of the policy: a question for `reach`, with the answer that it must have.

use crate::analysis::ranges::{self, IntervalSet};
use crate::analysis::reach::exposed::Opening;
use crate::analysis::reach::{CaseResult, EndWord, Network, ReachQuestion, ReachReport, Reachability, reach};
use crate::model::text::some_of;
use crate::model::{Family, Interface, Problem, Snapshot, Traffic};

const ADDRESSES_IN_AN_IPV4_8: u128 = 1 << 24;
const ADDRESSES_IN_AN_IPV6_16: u128 = 1 << 112;

#[derive(Debug)]
pub struct Expectation {
    pub from: String,
    pub to: String,
    pub traffic: Traffic,
    /// Yes or no.
    pub answer: Reachability,
}

/// How an expectation fares. The texts say why.
#[derive(Debug, PartialEq, Eq)]
pub enum ExpectationOutcome {
    /// Also if it was broken already, and is no worse.
    Holds,
    Broken(String),
    Unchecked(String),
}

impl Expectation {
    /// Fails if an end matches nothing, or more than one thing.
    pub fn ask(&self, network: &Network) -> Result<ReachReport, Problem> {
        let question = ReachQuestion { source: &self.from, target: &self.to, traffic: self.traffic, family: None };
        reach(question, network)?.pop().ok_or_else(|| Problem::new("its ends have no addresses in common"))
    }

    /// With `before`, only the packets that it let fare as expected count as a breach.
    pub fn judge(&self, network: &Network, before: Option<&Network>) -> ExpectationOutcome {
        let report = match self.ask(network) {
            Ok(report) => report,
            Err(problem) => return ExpectationOutcome::Unchecked(problem.message),
        };
        if report.cases.iter().any(|case| self.is_broken_by(case)) {
            let earlier = before.and_then(|before| self.ask(before).ok());
            if earlier.is_none_or(|earlier| self.is_worse(&report.cases, &earlier.cases)) {
                return ExpectationOutcome::Broken(self.describe_breach(&report));
            }
        }
        let is_in_doubt = report.cases.iter().any(|case| case.answer == Reachability::Unknown);
        if is_in_doubt || report.answer == Reachability::Unknown {
            let cause = first_step(&report, Reachability::Unknown).or_else(|| report.notes.last().cloned());
            return ExpectationOutcome::Unchecked(cause.unwrap_or_default());
        }
        ExpectationOutcome::Holds
    }

    /// `reach` follows only a direct connection from the internet, so these also need a look at the load balancers.
    pub fn keeps_the_internet_out(&self) -> bool {
        self.answer == Reachability::No && is_the_internet(&self.from)
    }

    /// How one of these ways in from the internet breaks the expectation through a load balancer.
    pub fn breach_among(&self, openings: &[Opening], snapshot: &Snapshot) -> Option<String> {
        let groups = snapshot.groups_called(&self.to);
        let named =
            [snapshot.interfaces_with_own_name(&self.to), snapshot.interfaces_of_workloads_called(&self.to)].concat();
        let is_the_end = |interface: &Interface| {
            let is_named = named.iter().any(|own| own.id == interface.id);
            is_named || groups.iter().any(|group| interface.groups.contains(&group.id))
        };
        let reaches_the_end = |opening: &&Opening| {
            opening.traffic.intersection(self.traffic).is_some()
                && snapshot.interface(&opening.interface).is_some_and(is_the_end)
        };
        let balancer = openings.iter().filter(reaches_the_end).find_map(|opening| opening.via.as_ref())?;
        Some(format!(
            "The result is that the internet can reach {} on {}, through the load balancer {balancer}.",
            self.to, self.traffic
        ))
    }

    fn is_broken_by(&self, case: &CaseResult) -> bool {
        case.answer != self.answer && case.answer != Reachability::Unknown && !self.tolerates(case)
    }

    /// The internet is still within reach, and still reaches a site, when a few of its addresses are blocked.
    fn tolerates(&self, case: &CaseResult) -> bool {
        let [sources, destinations, _] = &case.packets;
        let has_few = |end: &str, addresses| is_the_internet(end) && are_few(addresses, case.family);
        self.answer == Reachability::Yes && (has_few(&self.from, sources) || has_few(&self.to, destinations))
    }

    fn is_worse(&self, now: &[CaseResult], before: &[CaseResult]) -> bool {
        if now == before {
            return false;
        }
        let is_new_breach = |case: &CaseResult| self.is_broken_by(case) && !is_among(case, before, |_| false);
        // A client that could not reach one target of a load balancer may now lose another too.
        let has_lost_its_target = |case: &CaseResult| {
            let is_kept = is_among(case, now, |other| other.answer == Reachability::No && self.tolerates(other));
            self.answer == Reachability::Yes && case.onward.is_some() && !is_kept && is_failing(case, now)
        };
        now.iter().any(is_new_breach) || before.iter().any(has_lost_its_target)
    }

    fn describe_breach(&self, report: &ReachReport) -> String {
        let Self { from, to, traffic, .. } = self;
        let (verb, examples) = match self.answer {
            Reachability::Yes => ("cannot", &report.failing),
            _ => ("can", &report.passing),
        };
        let mut text = format!("The result is that {from} {verb} reach {to} on {traffic}");
        if !examples.is_empty() {
            text += &format!(" in some cases, such as {}", some_of(examples.iter().take(1), 1));
        }
        match first_step(report, Reachability::No) {
            Some(obstacle) if self.answer == Reachability::Yes => format!("{text}. It is stopped at {obstacle}."),
            _ => format!("{text}."),
        }
    }
}

fn is_the_internet(end: &str) -> bool {
    matches!(EndWord::parse(end), Ok(EndWord::Internet(_)))
}

fn are_few(addresses: &IntervalSet, family: Family) -> bool {
    let sizes = addresses.intervals().iter().map(|interval| (interval.high - interval.low).saturating_add(1));
    let fewest_that_count = match family {
        Family::V4 => ADDRESSES_IN_AN_IPV4_8,
        Family::V6 => ADDRESSES_IN_AN_IPV6_16,
    };
    sizes.fold(0, u128::saturating_add) < fewest_that_count
}

/// Whether the same packets fare the same way in `others`, apart from those of the excused cases.
fn is_among(case: &CaseResult, others: &[CaseResult], is_excused: impl Fn(&CaseResult) -> bool) -> bool {
    let is_alike = |other: &&CaseResult| {
        let fares_the_same = other.answer == case.answer && other.onward == case.onward;
        other.family == case.family && (fares_the_same || is_excused(other))
    };
    let covers: Vec<_> = others.iter().filter(is_alike).map(|other| other.packets.clone()).collect();
    ranges::is_covered(case.packets.clone(), &covers)
}

fn is_failing(case: &CaseResult, others: &[CaseResult]) -> bool {
    let shares_packets =
        |other: &CaseResult| case.packets.iter().zip(&other.packets).all(|(own, theirs)| own.intersects(theirs));
    others.iter().any(|other| other.answer == Reachability::No && other.family == case.family && shares_packets(other))
}

fn first_step(report: &ReachReport, answer: Reachability) -> Option<String> {
    let step = report.steps.iter().chain(&report.other_obstacles).find(|step| step.answer == answer)?;
    Some(format!("{}: {}", step.checkpoint, step.reason))
}
