//! Can one end reach another? Follows the packets there and back, through groups, network ACLs, routes, gateways and
//! load balancers.
//!
//! [`pairing`] and [`end`] find the hosts that a question names. [`span`] splits their addresses and the traffic into
//! cases, and a [`Tracer`] follows one packet of each: [`connection`] puts the way there and back together from the hops
//! in the other files. [`summary`] makes one answer of all the paths.

mod acl;
mod balancer;
mod connection;
mod edge;
mod end;
pub mod exposed;
mod groups;
mod host;
mod internet;
mod lookup;
mod missing_route;
mod network;
mod node;
mod pairing;
mod path;
mod peering;
mod reserved;
mod routing;
mod span;
mod summary;
mod targets;
mod tracer;
mod transit;

use std::collections::BTreeMap;
use std::net::IpAddr;

pub use edge::vpcs_with_entrance;
use end::{Certainty, End};
use host::Hosts;
pub use network::Network;
pub use pairing::EndWord;
use pairing::Pairing;
use path::Path;
pub use path::{Leg, MissingRule, ReachStep, Reachability, StepKind};
use span::{Case, Cases, Choices};
use summary::Summary;
use tracer::Tracer;

use super::ranges::{Interval, IntervalSet};
use crate::model::{Family, Problem, Traffic, refuse};

/// A question with more cases than this is left unknown, so that it never takes long.
const MOST_CASES: usize = 40_000;

#[derive(Clone, Copy, Debug)]
pub struct ReachQuestion<'q> {
    pub source: &'q str,
    pub target: &'q str,
    pub traffic: Traffic,
    /// Without one, the addresses or the traffic decide.
    pub family: Option<Family>,
}

/// Whether one end can reach another, and what decides that.
#[derive(Clone, Debug)]
pub struct ReachReport {
    pub question: String,
    /// The index of the target's site, or of the source's if the target is outside.
    pub site: usize,
    pub answer: Reachability,
    /// One path, there and back: the first that explains the answer.
    pub steps: Vec<ReachStep>,
    /// What stops, or may stop, the packets that take other paths.
    pub other_obstacles: Vec<ReachStep>,
    /// If the packets fare differently, examples of those that get through and of those that do not.
    pub passing: Vec<String>,
    pub failing: Vec<String>,
    pub missing_rules: Vec<MissingRule>,
    /// What is missing that sgtui does not edit, such as a route or a listener.
    pub missing_parts: Vec<String>,
    pub notes: Vec<String>,
    /// How every packet fares, for comparing two answers exactly.
    pub cases: Vec<CaseResult>,
}

/// Some packets that all fare alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CaseResult {
    pub answer: Reachability,
    pub family: Family,
    /// Their sources, their destinations and their traffic.
    pub packets: [IntervalSet; 3],
    /// The target that a load balancer passes them on to.
    pub onward: Option<IpAddr>,
}

impl ReachQuestion<'_> {
    pub fn names_only_known_ends(&self, network: &Network) -> bool {
        [self.source, self.target].into_iter().all(|word| pairing::is_known(word, network))
    }
}

impl ReachReport {
    /// The first obstacle that no security group rule can remove.
    pub fn lasting_obstacle(&self) -> Option<&ReachStep> {
        let mut steps = self.steps.iter().chain(&self.other_obstacles);
        steps.find(|step| step.answer == Reachability::No && step.kind != StepKind::Groups)
    }
}

/// The answer for one pair of ends, while it is being worked out.
struct Inquiry {
    question: String,
    summary: Summary,
    certainty: Certainty,
    cases: usize,
}

/// One report for each pair of ends that the words name. On one site, that is exactly one.
pub fn reach(question: ReachQuestion, network: &Network) -> Result<Vec<ReachReport>, Problem> {
    let words = [EndWord::parse(question.source)?, EndWord::parse(question.target)?];
    let [source, target] = words;
    // The internet is both families. Two named ends use IPv6 only if one of them has nothing else.
    let wants_both = words.contains(&EndWord::Internet(None));

    let mut inquiries: BTreeMap<(usize, Option<usize>), Inquiry> = BTreeMap::new();
    let mut first_problem = None;
    for family in families(question, words)? {
        if !inquiries.is_empty() && !wants_both {
            break;
        }
        let pairing = match Pairing::find(source, target, family, network) {
            Ok(pairing) => pairing,
            Err(problem) => {
                first_problem.get_or_insert(problem);
                continue;
            }
        };
        for (source, target) in pairing.pairs.iter().map(|(s, t)| (&pairing.sources[*s], &pairing.targets[*t])) {
            let site = target.site.or(source.site).unwrap_or_default();
            let inquiry =
                inquiries.entry((site, source.site)).or_insert_with(|| Inquiry::new(source, target, question));
            inquiry.follow_all(source, target, question.traffic, network);
        }
    }
    if let Some(problem) = first_problem
        && inquiries.is_empty()
    {
        return Err(problem);
    }
    let mut reports: Vec<ReachReport> =
        inquiries.into_iter().map(|((site, _), inquiry)| inquiry.into_report(site)).collect();
    for report in &mut reports {
        if let Some(internet) = words.into_iter().find(|word| matches!(word, EndWord::Internet(_))) {
            drop_rules_for_everyone(report, internet);
        }
        if matches!(source, EndWord::Internet(_)) {
            point_to_exposed(report);
        }
    }
    Ok(reports)
}

fn families(question: ReachQuestion, words: [EndWord; 2]) -> Result<Vec<Family>, Problem> {
    let of_traffic = match question.traffic {
        Traffic::IcmpV6(_) => Some(Family::V6),
        Traffic::Icmp(_) => Some(Family::V4),
        _ => None,
    };
    let mut named: Vec<Family> = words.iter().filter_map(|word| word.family()).chain(question.family).collect();
    named.dedup();
    if named.len() > 1 {
        refuse!("both ends must use the same IP version");
    }
    match (named.first(), of_traffic) {
        (Some(Family::V4), Some(Family::V6)) => refuse!("IPv4 has no ICMPv6. Write icmp, or ask about IPv6 addresses"),
        (Some(Family::V6), Some(Family::V4)) => {
            refuse!("IPv6 has no ICMP. Write icmpv6, such as icmpv6 128 for a ping")
        }
        (Some(family), _) => Ok(vec![*family]),
        (None, Some(family)) => Ok(vec![family]),
        (None, None) => Ok(Family::BOTH.to_vec()),
    }
}

/// Most people ask about the internet to see that something is closed. So opening it to everyone is suggested only to
/// someone who has written the range, and only where that rule is all that it takes.
fn drop_rules_for_everyone(report: &mut ReachReport, internet: EndWord) {
    let is_about_a_range = internet.family().is_some();
    let is_for_everyone = |missing: &MissingRule| missing.rule.key.peer.net().is_some_and(|net| net.prefix_len() == 0);
    let would_help = report.answer == Reachability::No && report.lasting_obstacle().is_none();
    if !(is_about_a_range && would_help) {
        report.missing_rules.retain(|missing| !is_for_everyone(missing));
    }
}

fn point_to_exposed(report: &mut ReachReport) {
    let first_connection = report.steps.first().map(|step| &step.connection);
    let mut direct_steps = report.steps.iter().filter(|step| Some(&step.connection) == first_connection);
    if report.answer == Reachability::No && direct_steps.any(|step| step.answer == Reachability::No) {
        let note = "This checks only a direct connection. To see what the internet reaches through load balancers or other services, run exposed.";
        report.notes.push(note.to_owned());
    }
}

impl Inquiry {
    fn new(source: &End, target: &End, question: ReachQuestion) -> Self {
        let question = format!("{} to {} on {}", source.label, target.label, question.traffic);
        Self { question, summary: Summary::default(), certainty: Certainty::All, cases: 0 }
    }

    fn follow_all(&mut self, source: &End, target: &End, traffic: Traffic, network: &Network) {
        for end in [source, target] {
            if end.certainty == Certainty::OneOf {
                self.certainty = Certainty::OneOf;
            }
            for note in &end.notes {
                self.summary.note(note);
            }
        }
        for from in &source.hosts {
            for to in target.hosts.iter().filter(|to| !(to.is_outside() && from.is_outside())) {
                for case in Cases::new(&from.addresses, &to.addresses, Interval::of_traffic(traffic)) {
                    self.cases += 1;
                    if self.cases > MOST_CASES {
                        return;
                    }
                    self.follow_case(from, to, &case, traffic, network);
                }
            }
        }
    }

    fn follow_case(&mut self, from: &Hosts, to: &Hosts, case: &Case, traffic: Traffic, network: &Network) {
        for (path, answer) in paths_of(from, to, case, traffic, network) {
            if answer != path.answer() {
                self.summary.note("AWS picks one of several ways here, and they do not all let the traffic through.");
            }
            if let Some(packets) = case.packets(&from.addresses, &to.addresses) {
                let target = path.forwarded.last().map(|last| last.address);
                let onward = if answer == Reachability::Yes { target } else { None };
                self.summary.cases.push(CaseResult { answer, family: from.family, packets, onward });
            }
            self.summary.add(path, answer, |path| {
                let traffic = case.traffic.interval().describe_traffic();
                let mut text =
                    format!("{} to {} on {traffic}", from.describe(&case.source), to.describe(&case.destination));
                if let Some(last) = path.forwarded.last() {
                    text += &format!(", then to {}", last.address);
                }
                text
            });
        }
    }

    fn into_report(mut self, site: usize) -> ReachReport {
        let mut answer = self.summary.answer();
        if answer == Reachability::Partly && self.certainty == Certainty::OneOf {
            self.summary.note("The answer depends on which subnet and address the interface gets.");
            answer = Reachability::Unknown;
        }
        if self.cases > MOST_CASES && answer != Reachability::Partly {
            self.summary.note(format!("sgtui stopped after {MOST_CASES} cases. Ask about fewer hosts or ports."));
            answer = Reachability::Unknown;
        }
        self.summary.into_report(self.question, site, answer)
    }
}

/// Each path of a case, with the answer that it counts for. If AWS picks among ways that fare differently, that is
/// unknown.
fn paths_of(from: &Hosts, to: &Hosts, case: &Case, traffic: Traffic, network: &Network) -> Vec<(Path, Reachability)> {
    let source = from.party(&case.source);
    let target = to.party(&case.destination);
    let mut choices = Choices::default();
    let mut rounds = Vec::new();
    loop {
        rounds.push(Tracer::new(network, &choices, case.traffic.clone(), traffic).follow(&source, &target));
        if !choices.advance() {
            break;
        }
    }

    let answers = |round: &Vec<Path>| round.iter().map(Path::answer).collect::<Vec<_>>();
    let is_settled = rounds.iter().all(|round| answers(round) == answers(&rounds[0]));
    let is_about_internet = source.is_the_internet() || target.is_the_internet();
    let mut paths: Vec<Path> = rounds.into_iter().flatten().collect();
    paths.retain(|path| !(is_about_internet && path.is_privately_routed));
    paths.sort_by_key(Path::answer);
    let mut counted = Vec::new();
    for path in paths {
        let answer = if is_settled { path.answer() } else { Reachability::Unknown };
        counted.push((path, answer));
    }
    counted
}
