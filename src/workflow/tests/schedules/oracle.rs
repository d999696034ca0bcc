//! Judges every write by asking which packets each interface admits. It sees the stand-in's own state and the JSON
//! of each review, and uses none of the product's code.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::Value;

use super::wiring::{self, Wiring};
use crate::demo::{Region, Rule};

/// A bit for each direction, service and address, at each of the three interfaces.
type Packets = [u64; 3];

const SERVICES: [(&str, i32); 4] = [("tcp", 1), ("tcp", 2), ("tcp", 3), ("udp", 1)];

fn join(one: Packets, other: Packets) -> Packets {
    [0, 1, 2].map(|at| one[at] | other[at])
}

fn minus(one: Packets, other: Packets) -> Packets {
    [0, 1, 2].map(|at| one[at] & !other[at])
}

/// What one rule of a group lets through.
fn passed(rule: &Rule, group: &str, region: &Region) -> Packets {
    let holds = |cidr: &str, address: Ipv4Addr| cidr.parse::<Ipv4Net>().is_ok_and(|net| net.contains(&address));
    let mut bits = 0;
    for last in 0..8 {
        let address = Ipv4Addr::new(10, 0, 0, last);
        let is_peer = holds(&rule.peer, address)
            || region
                .prefix_lists
                .iter()
                .any(|list| list.id == rule.peer && list.entries.iter().any(|cidr| holds(cidr, address)))
            || region
                .interfaces
                .iter()
                .any(|eni| eni.groups.contains(&rule.peer) && eni.address == address.to_string());
        for (service, (protocol, port)) in SERVICES.into_iter().enumerate() {
            let carries = rule.protocol == "-1" || (rule.protocol == protocol && (rule.from..=rule.to).contains(&port));
            bits |= u64::from(is_peer && carries) << (usize::from(rule.egress) * 32 + service * 8 + usize::from(last));
        }
    }
    // No packet passes between an interface and itself.
    let own =
        |at: usize| 0x0101_0101_0101_0101_u64 << region.interfaces[at].address.parse::<Ipv4Addr>().unwrap().octets()[3];
    let is_of_group = rule.peer.starts_with("sg-");
    let at_interface = |at: usize| if is_of_group { bits & !own(at) } else { bits };
    [0, 1, 2].map(|at| if region.interfaces[at].groups.iter().any(|id| id == group) { at_interface(at) } else { 0 })
}

pub fn rules(region: &Region) -> impl Iterator<Item = (&str, &Rule)> {
    region.groups.values().flat_map(|group| group.rules.iter().map(|rule| (group.id.as_str(), rule)))
}

fn admitted(region: &Region, counts: impl Fn(&Rule) -> bool) -> Packets {
    rules(region).filter(|(_, rule)| counts(rule)).map(|(group, rule)| passed(rule, group, region)).fold([0; 3], join)
}

fn is_permanent(rule: &Rule) -> bool {
    !rule.tags.contains_key("sgtui:expires")
}

/// A rule line as a review spells it.
pub fn parse(line: &str) -> Rule {
    let words: Vec<&str> = line.split(' ').collect();
    let rule = Rule {
        egress: words[0] == "out",
        protocol: "-1".into(),
        from: -1,
        to: -1,
        peer: words[2].into(),
        ..Rule::default()
    };
    if words[1] == "all" {
        return rule;
    }
    let (from, to) = words[2].split_once('-').unwrap_or((words[2], words[2]));
    Rule {
        protocol: words[1].into(),
        from: from.parse().unwrap(),
        to: to.parse().unwrap(),
        peer: words[3].into(),
        ..rule
    }
}

/// Everything by name, so that it compares across changes of ID.
pub fn state(region: &Region) -> BTreeSet<String> {
    let name = |id: &str| wiring::name(id, region);
    let rule = |(group, rule): (&str, &Rule)| {
        format!("{} {:?}", name(group), Rule { id: String::new(), peer: name(&rule.peer), ..rule.clone() })
    };
    rules(region)
        .map(rule)
        .chain(region.groups.values().map(|group| format!("{} {:?}", group.name, group.tags)))
        .chain(wiring::state(region))
        .collect()
}

/// The packets that one of a review's effects speaks of.
fn named_by(effect: &Value, region: &Region) -> Packets {
    let [rule, group, cause, through] =
        ["rule", "group_id", "cause_id", "through"].map(|field| effect[field].as_str().unwrap());
    let from = |peer: &str| passed(&Rule { peer: peer.to_owned(), ..parse(rule) }, group, region);
    let whole = passed(&parse(rule), group, region);
    let at = region.interfaces.iter().position(|eni| eni.id == cause);
    match through {
        "entries" => items(effect, "entries").iter().map(|cidr| from(cidr.as_str().unwrap())).fold([0; 3], join),
        "membership" => from(&format!("{}/32", region.interfaces[at.unwrap()].address)),
        "attachment" => [0, 1, 2].map(|index| if at == Some(index) { whole[index] } else { 0 }),
        _ => whole,
    }
}

/// What some rule let through in `before`, and that rule no longer does.
fn withdrawn(before: &Region, after: &Region) -> Packets {
    let lost = |(group, old): (&str, &Rule)| {
        let stays = rules(after).any(|(_, rule)| rule.id == old.id && rule.identity() == old.identity());
        minus(passed(old, group, before), if stays { passed(old, group, after) } else { [0; 3] })
    };
    rules(before).map(lost).fold([0; 3], join)
}

pub fn items<'a>(review: &'a Value, field: &str) -> &'a [Value] {
    review[field].as_array().unwrap()
}

fn warns(review: &Value, code: &str) -> bool {
    items(review, "findings").iter().any(|finding| finding["code"] == code)
}

/// Whether a body is the reviewed one, with IDs in its blanks.
fn fills(body: &str, reviewed: &str) -> bool {
    let matches = |(sent, seen): (&str, &str)| {
        let is_filled = |blank: &str, id: &str| {
            seen.split_once(blank).is_some_and(|(name, _)| sent.starts_with(&format!("{name}={id}")))
        };
        sent == seen || is_filled("=new-", "sg") || is_filled("=newlist-", "pl-")
    };
    body.split('&').count() == reviewed.split('&').count() && body.split('&').zip(reviewed.split('&')).all(matches)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    Sender,
    Keeper,
    Colleague,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terms {
    Plain,
    /// Nobody reads the review of `expire --yes`, so it excuses nothing.
    Unread,
    RevertedUnlessKept,
}

struct Sending {
    review: Value,
    terms: Terms,
    before: Region,
    /// What the review says is lost.
    announced: Packets,
    /// What was missing at any moment.
    dropped: Packets,
    /// The first call that may still come.
    next: usize,
    is_undisturbed: bool,
}

pub struct Oracle {
    region: Region,
    /// What had lasting cover, and neither a review nor a colleague has given up. No write may cut it.
    owed: Packets,
    sending: Option<Sending>,
    /// Whether a review has said that its run, or the revert of that, has a gap.
    revert_may_gap: bool,
    /// The descriptions that colleagues gave, by rule ID.
    theirs: BTreeMap<String, String>,
    /// The state to come back to, and how many runs there have been since, while all of them are to be reverted.
    way_back: Option<(BTreeSet<String>, usize)>,
    wiring: Wiring,
    pub cases: BTreeSet<String>,
}

impl Oracle {
    pub fn new(region: Region) -> Self {
        let owed = admitted(&region, is_permanent);
        let way_back = Some((state(&region), 0));
        Self {
            region,
            owed,
            sending: None,
            revert_may_gap: false,
            theirs: BTreeMap::new(),
            way_back,
            wiring: Wiring::default(),
            cases: BTreeSet::new(),
        }
    }

    /// Nothing waits, so whatever is there now is there to stay.
    pub fn is_at_rest(&mut self) {
        if let Some((expected, runs)) = self.way_back.take() {
            let found = state(&self.region);
            assert!(
                found == expected,
                "the way back was lost: {:#?}",
                Vec::from_iter(found.symmetric_difference(&expected))
            );
            self.cases.extend(["restored", "restored several"].into_iter().take(runs).map(str::to_owned));
        }
        *self = Self {
            cases: std::mem::take(&mut self.cases),
            theirs: std::mem::take(&mut self.theirs),
            ..Self::new(self.region.clone())
        };
    }

    pub fn gives_up_the_way_back(&mut self) {
        self.way_back = None;
    }

    pub fn begins(&mut self, review: Value, terms: Terms) {
        let lost = items(&review, "effects").iter().filter(|effect| effect["access"] == "lost");
        let packets = |effect| named_by(effect, &self.region);
        let announced = lost.map(packets).fold([0; 3], join);
        if terms != Terms::Unread {
            self.owed = minus(self.owed, announced);
        }
        self.wiring.begins(&review, terms);
        self.revert_may_gap |= warns(&review, "revert-gap");
        self.cases
            .extend(items(&review, "findings").iter().map(|finding| finding["code"].as_str().unwrap().to_owned()));
        self.way_back =
            self.way_back.take().filter(|_| terms == Terms::RevertedUnlessKept).map(|(state, runs)| (state, runs + 1));
        let before = self.region.clone();
        self.sending =
            Some(Sending { review, terms, before, announced, dropped: [0; 3], next: 0, is_undisturbed: true });
    }

    /// In `meanwhile` a list may not have its change yet.
    pub fn sees(&mut self, writer: Writer, body: &str, meanwhile: &Region) {
        let region = &meanwhile.settled();
        self.wiring.sees(writer, body, &self.region, region, self.sending.as_ref().map(|sending| &sending.review));
        let was = admitted(&self.region, |_| true);
        let is = admitted(region, |_| true);
        let mut excused = [0; 3];
        let withdrawn = withdrawn(&self.region, region);
        match (writer, &mut self.sending) {
            (Writer::Colleague, _) => {
                self.owed = minus(self.owed, withdrawn);
                self.way_back = None;
                let marked = rules(region).filter_map(|(_, rule)| Some((rule.id.clone(), rule.description.clone()?)));
                self.theirs
                    .extend(marked.filter(|(_, text)| text.starts_with("theirs") && body.ends_with(text.as_str())));
            }
            (Writer::Keeper, sending) => {
                for sending in sending.iter_mut() {
                    sending.is_undisturbed = false;
                }
                excused = if self.revert_may_gap { was } else { excused };
            }
            (Writer::Sender, None) => panic!("{body} was sent without a review"),
            (Writer::Sender, Some(sending)) => {
                let calls = items(&sending.review, "calls");
                let real = body.replace("&DryRun=true", "");
                let from = if real == body { sending.next } else { 0 };
                let place = calls[from..].iter().position(|call| fills(&real, call["body"].as_str().unwrap()));
                let place = from + place.unwrap_or_else(|| panic!("{body} was not reviewed, or is out of order"));
                sending.next = if real == body { place } else { sending.next };
                if warns(&sending.review, "access-gap") {
                    // The run may stop in the gap, and what admits the traffic meanwhile may not last.
                    excused = was;
                    self.owed = minus(self.owed, withdrawn);
                } else if sending.is_undisturbed {
                    // Between calls more may be open than before or after.
                    let cut = minus(minus(was, is), minus(was, admitted(&sending.before, |_| true)));
                    assert_eq!(minus(cut, sending.announced), [0; 3], "{body} cuts what its review did not name");
                    sending.dropped = join(sending.dropped, cut);
                }
                self.cases.extend(real.split(['=', '&']).nth(1).map(str::to_owned));
            }
        }
        self.owed = minus(self.owed, minus(excused, is));
        assert_eq!(minus(self.owed, is), [0; 3], "{body}, by the {writer:?}, cuts traffic that nobody gave up");
        let until_then = join(admitted(meanwhile, |_| true), excused);
        assert_eq!(minus(self.owed, until_then), [0; 3], "{body}, by the {writer:?}, does not wait for a list");

        let is_intact = |(id, text): &(&String, &String)| {
            rules(region).any(|(_, rule)| rule.id == **id && rule.description.as_ref() == Some(text))
        };
        let (intact, lost): (Vec<_>, Vec<_>) = self.theirs.iter().partition(is_intact);
        for (_, text) in lost.into_iter().filter(|_| writer != Writer::Colleague) {
            let changes = self
                .sending
                .as_ref()
                .filter(|_| writer == Writer::Sender)
                .map(|sending| sending.review["changes"].to_string());
            let has_moved = rules(region).any(|(_, rule)| rule.description.as_ref() == Some(text));
            let was_seen =
                changes.is_some_and(|changes| changes.contains(text.as_str()) || changes.contains("delete_group"));
            assert!(was_seen || has_moved, "{body}, by the {writer:?}, overwrites a colleague's change unseen");
        }
        self.theirs = intact.into_iter().map(|(id, text)| (id.clone(), text.clone())).collect();
        self.region = region.clone();
    }

    pub fn ends(&mut self, reports_success: bool) {
        let Some(sending) = self.sending.take().filter(|sending| reports_success && sending.is_undisturbed) else {
            return;
        };
        let is = admitted(&self.region, |_| true);
        assert_eq!(
            minus(sending.dropped, minus([u64::MAX; 3], is)),
            [0; 3],
            "traffic that is allowed before and after was cut"
        );
        if sending.terms == Terms::Plain && !warns(&sending.review, "waiting-run") && !self.wiring.may_be_reverted {
            let is_new = |new: &Rule| is_permanent(new) && rules(&sending.before).all(|(_, rule)| rule.id != new.id);
            self.owed = join(self.owed, admitted(&self.region, is_new));
        }
    }

    /// The product has said that a rule is there, or that it is gone.
    pub fn check_claim(&self, group: &str, line: &str, is_there: bool) {
        let found = rules(&self.region).any(|(id, rule)| id == group && rule.identity() == parse(line).identity());
        assert_eq!(found, is_there, "a success was reported for {line} in {group}");
    }
}
