//! Judges every write by asking which packets each interface admits. It sees the stand-in's own state and the JSON
//! of each review, and uses none of the product's code.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::packets::{PacketSet, admitted, admitted_by, names_a_group, parse, passed, rules, withdrawn};
use super::wiring::{self, Wiring};
use crate::demo::{FakeRegion, FakeRule};

fn is_permanent(rule: &FakeRule) -> bool {
    !rule.tags.contains_key("sgtui:expires")
}

/// The product does not claim to know who is in a peer group, so it is held only to the other rules.
fn is_permanent_and_for_addresses(rule: &FakeRule) -> bool {
    is_permanent(rule) && !names_a_group(rule)
}

/// Everything by name, so that it compares across changes of ID.
pub fn state(region: &FakeRegion) -> BTreeSet<String> {
    let mut state: BTreeSet<String> = wiring::state(region).collect();
    for (group, rule) in rules(region) {
        let by_name = FakeRule { id: String::new(), peer: wiring::name(&rule.peer, region), ..rule.clone() };
        state.insert(format!("{} {by_name:?}", wiring::name(group, region)));
    }
    for group in region.groups.values() {
        // A machine that dies can leave the mark of its timer behind.
        let tags: Vec<_> = group.tags.iter().filter(|(key, _)| !key.starts_with("sgtui:waiting:")).collect();
        state.insert(format!("{} {tags:?}", group.name));
    }
    state
}

/// The packets that one of a review's effects speaks of.
fn named_by(effect: &Value, region: &FakeRegion) -> PacketSet {
    let field = |name: &str| effect[name].as_str().unwrap();
    let rule = parse(field("rule"));
    let from = |peer: &str| passed(&FakeRule { peer: peer.to_owned(), ..rule.clone() }, field("group_id"), region);
    let interface = || region.interfaces.iter().position(|eni| eni.id == field("cause_id")).unwrap();
    match field("through") {
        "entries" => items(effect, "entries").iter().map(|range| from(range.as_str().unwrap())).collect(),
        "membership" => from(&format!("{}/32", region.interfaces[interface()].address)),
        "attachment" => from(&rule.peer).at(interface()),
        _ => from(&rule.peer),
    }
}

pub fn items<'a>(review: &'a Value, field: &str) -> &'a [Value] {
    review[field].as_array().unwrap()
}

fn warns(review: &Value, code: &str) -> bool {
    items(review, "findings").iter().any(|finding| finding["code"] == code)
}

/// Whether a call only sets or removes the tags that are meant for colleagues.
pub fn is_mark(body: &str) -> bool {
    let kinds = ["waiting", "block", "isolated", "note"];
    let mut keys = body.split('&').filter_map(|field| field.split_once(".Key=")).map(|(_, key)| key);
    let is_about_tags = body.starts_with("Action=CreateTags") || body.starts_with("Action=DeleteTags");
    is_about_tags && keys.all(|key| kinds.iter().any(|kind| key.starts_with(&format!("sgtui%3A{kind}"))))
}

/// The value of a mark may have a blank for the end of the timer.
fn without_values(body: &str) -> String {
    body.split('&').filter(|field| !field.contains(".Value=")).collect::<Vec<_>>().join("&")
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
pub enum WriteAuthor {
    Sender,
    Watchdog,
    Colleague,
}

/// How a run is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStyle {
    Plain,
    /// Nobody reads the review of `expire --yes`, so it excuses nothing.
    Unread,
    RevertedUnlessKept,
}

/// How a command would exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandExit {
    Success,
    Failure,
}

/// What the success of a command says: that a group has a rule, or that it does not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleClaim {
    pub group: String,
    pub line: String,
    pub is_there: bool,
}

/// The run that is being sent.
struct RunInFlight {
    review: Value,
    style: RunStyle,
    before: FakeRegion,
    /// What the review says is lost.
    announced: PacketSet,
    /// What was missing at any moment.
    dropped: PacketSet,
    /// The first call that may still come.
    next_call: usize,
    /// No revert has written meanwhile.
    is_undisturbed: bool,
}

/// The state to come back to, for as long as every run is to be reverted.
struct WayBack {
    state: BTreeSet<String>,
    runs_since: usize,
}

pub struct Oracle {
    region: FakeRegion,
    /// What had lasting cover, and neither a review nor a colleague has given up. No write may cut it.
    owed: PacketSet,
    sending: Option<RunInFlight>,
    /// Whether a review has said that the revert of its run has a gap.
    revert_may_gap: bool,
    /// The descriptions that colleagues gave, by rule ID.
    theirs: BTreeMap<String, String>,
    way_back: Option<WayBack>,
    /// Whether any run was sent under confirm-or-revert.
    has_had_a_countdown: bool,
    /// What was admitted before the first such run, while that is the last run and colleagues have only removed things.
    /// If a colleague's removal leaves some of it to the run's additions, it is still owed.
    before_the_countdown: PacketSet,
    /// What commands that had nothing to send have claimed, since anyone but a watchdog last wrote. No revert may undo it.
    standing_claims: Vec<RuleClaim>,
    reviewed_marks: Vec<String>,
    wiring: Wiring,
    /// The hard cases that came up.
    pub cases: BTreeSet<String>,
}

impl Oracle {
    pub fn new(region: FakeRegion) -> Self {
        Self {
            owed: admitted_by(&region, is_permanent),
            sending: None,
            revert_may_gap: false,
            theirs: BTreeMap::new(),
            way_back: Some(WayBack { state: state(&region), runs_since: 0 }),
            has_had_a_countdown: false,
            before_the_countdown: PacketSet::NONE,
            standing_claims: Vec::new(),
            reviewed_marks: Vec::new(),
            wiring: Wiring::default(),
            cases: BTreeSet::new(),
            region,
        }
    }

    /// The schedule is over and nothing waits, so whatever is there now is there to stay.
    pub fn check_at_rest(&mut self) {
        for claim in self.standing_claims.iter().filter(|claim| self.region.groups.contains_key(&claim.group)) {
            self.check_claim(claim);
        }
        let Some(way_back) = self.way_back.take() else { return };
        let found = state(&self.region);
        let differences: Vec<_> = found.symmetric_difference(&way_back.state).collect();
        assert!(differences.is_empty(), "the way back was lost: {differences:#?}");
        for case in ["restored", "restored several"].into_iter().take(way_back.runs_since) {
            self.cases.insert(case.to_owned());
        }
    }

    pub fn gives_up_the_way_back(&mut self) {
        self.way_back = None;
    }

    /// The review of the run that has begun may not have seen all that was there.
    pub fn excuses_a_lagging_review(&mut self) {
        self.before_the_countdown = PacketSet::NONE;
    }

    pub fn begins(&mut self, review: Value, style: RunStyle) {
        let lost = items(&review, "effects").iter().filter(|effect| effect["access"] == "lost");
        let announced: PacketSet = lost.map(|effect| named_by(effect, &self.region)).collect();
        if style != RunStyle::Unread {
            self.owed = self.owed - announced;
        }
        self.wiring.begins(&review, style);
        let marks = items(&review, "marks").iter().map(|mark| without_values(mark["body"].as_str().unwrap()));
        self.reviewed_marks.extend(marks);
        self.revert_may_gap |= warns(&review, "revert-gap");
        for finding in items(&review, "findings") {
            self.cases.insert(finding["code"].as_str().unwrap().to_owned());
        }
        // No group here is ever over its quota, and every rule can be made again.
        assert!(!warns(&review, "revert-incomplete"), "a false alarm: {}", review["findings"]);

        self.before_the_countdown = PacketSet::NONE;
        if style == RunStyle::RevertedUnlessKept {
            if !self.has_had_a_countdown {
                self.before_the_countdown = admitted_by(&self.region, is_permanent_and_for_addresses);
            }
            self.has_had_a_countdown = true;
            if let Some(way_back) = &mut self.way_back {
                way_back.runs_since += 1;
            }
        } else {
            self.way_back = None;
        }

        self.sending = Some(RunInFlight {
            review,
            style,
            before: self.region.clone(),
            announced,
            dropped: PacketSet::NONE,
            next_call: 0,
            is_undisturbed: true,
        });
    }

    /// Judges one write. In `meanwhile` a list may not have its change yet.
    pub fn sees(&mut self, writer: WriteAuthor, body: &str, meanwhile: &FakeRegion) {
        let region = meanwhile.settled();
        if is_mark(body) {
            return self.sees_mark(writer, body, region);
        }
        let review = self.sending.as_ref().map(|sending| &sending.review);
        self.wiring.sees(writer, body, &self.region, &region, review);

        // What this write may cut, because a review has said that there is a gap.
        let excused = match writer {
            WriteAuthor::Colleague => self.colleague_writes(body, &region),
            WriteAuthor::Watchdog => self.watchdog_writes(),
            WriteAuthor::Sender => self.sender_writes(body, &region),
        };
        let is = admitted(&region);
        self.owed = self.owed - (excused - is);
        assert_eq!(self.owed - is, PacketSet::NONE, "{body}, by the {writer:?}, cuts traffic that nobody gave up");
        let until_then = admitted(meanwhile) | excused;
        assert_eq!(self.owed - until_then, PacketSet::NONE, "{body}, by the {writer:?}, does not wait for a list");

        self.check_descriptions(writer, body, &region);
        if writer != WriteAuthor::Watchdog {
            self.standing_claims.clear();
        }
        self.region = region;
    }

    /// A mark changes no access. Its removal may come long after its run, and a dry run asks for the right to tag.
    fn sees_mark(&mut self, writer: WriteAuthor, body: &str, region: FakeRegion) {
        assert_eq!(admitted(&region), admitted(&self.region), "{body} changes access");
        if writer == WriteAuthor::Sender && !body.contains("DryRun=true") {
            let keys = without_values(body);
            assert!(self.reviewed_marks.iter().any(|seen| fills(&keys, seen)), "{body} was not reviewed");
            self.cases.insert("mark".to_owned());
        }
        self.region = region;
    }

    fn colleague_writes(&mut self, body: &str, region: &FakeRegion) -> PacketSet {
        if !state(region).is_subset(&state(&self.region)) {
            self.before_the_countdown = PacketSet::NONE;
        }
        let withdrawn = withdrawn(&self.region, region);
        let still_owed = self.before_the_countdown & admitted_by(region, is_permanent_and_for_addresses);
        if withdrawn & still_owed & self.owed != PacketSet::NONE {
            let is_a_detachment = body.contains("ModifyNetworkInterfaceAttribute");
            self.cases.insert(if is_a_detachment { "covered detachment" } else { "covered removal" }.to_owned());
        }
        self.owed = self.owed - (withdrawn - still_owed);
        self.way_back = None;

        for (group, rule) in rules(region) {
            // Whatever an isolation allows must not keep it from being lifted, so its group is deleted as it is.
            let isolates = region.groups[group].name.starts_with("sgtui-isolated-");
            if let Some(text) = &rule.description
                && !isolates
                && text.starts_with("theirs")
                && body.ends_with(text.as_str())
            {
                self.theirs.insert(rule.id.clone(), text.clone());
            }
        }
        PacketSet::NONE
    }

    fn watchdog_writes(&mut self) -> PacketSet {
        if let Some(sending) = &mut self.sending {
            sending.is_undisturbed = false;
        }
        if self.revert_may_gap { admitted(&self.region) } else { PacketSet::NONE }
    }

    fn sender_writes(&mut self, body: &str, region: &FakeRegion) -> PacketSet {
        let Some(sending) = &mut self.sending else { panic!("{body} was sent without a review") };
        let real_body = body.replace("&DryRun=true", "");
        let is_dry_run = real_body != body;
        let first = if is_dry_run { 0 } else { sending.next_call };
        let calls = &items(&sending.review, "calls")[first..];
        let Some(offset) = calls.iter().position(|call| fills(&real_body, call["body"].as_str().unwrap())) else {
            panic!("{body} was not reviewed, or is out of order")
        };
        if !is_dry_run {
            sending.next_call = first + offset;
        }
        let action = real_body.split(['=', '&']).nth(1).unwrap();
        self.cases.insert(action.to_owned());
        for (mark, case) in [("CidrIpv6", "IPv6"), ("IpProtocol=icmp", "ICMP")] {
            if body.contains(mark) {
                self.cases.insert(case.to_owned());
            }
        }

        let was = admitted(&self.region);
        if warns(&sending.review, "access-gap") {
            // The run may stop in the gap, and what admits the traffic meanwhile may not last.
            self.owed = self.owed - withdrawn(&self.region, region);
            return was;
        }
        if sending.is_undisturbed {
            // Between calls more may be open than before or after, so only what was open before counts.
            let cut = (was - admitted(region)) & admitted(&sending.before);
            assert_eq!(cut - sending.announced, PacketSet::NONE, "{body} cuts what its review did not name");
            sending.dropped = sending.dropped | cut;
        }
        PacketSet::NONE
    }

    /// A description that a colleague gave may go only if a review showed it.
    fn check_descriptions(&mut self, writer: WriteAuthor, body: &str, region: &FakeRegion) {
        let reviewed_changes = match (&self.sending, writer) {
            (Some(sending), WriteAuthor::Sender) => items(&sending.review, "changes"),
            _ => &[],
        };
        self.theirs.retain(|id, text| {
            let described_so = || rules(region).filter(|(_, rule)| rule.description.as_ref() == Some(&*text));
            if described_so().any(|(_, rule)| rule.id == *id) {
                return true;
            }
            let has_moved = described_so().next().is_some();
            let shows_it =
                |change: &Value| change.to_string().contains(text.as_str()) || change["kind"] == "delete_group";
            assert!(
                writer == WriteAuthor::Colleague || has_moved || reviewed_changes.iter().any(shows_it),
                "{body}, by the {writer:?}, overwrites a colleague's change unseen"
            );
            false
        });
    }

    pub fn ends(&mut self, exit: CommandExit) {
        let Some(sending) = self.sending.take() else { return };
        if exit == CommandExit::Failure || !sending.is_undisturbed {
            return;
        }
        let back_again = sending.dropped & admitted(&self.region);
        assert_eq!(back_again, PacketSet::NONE, "traffic that is allowed before and after was cut");
        if sending.style == RunStyle::Plain && !warns(&sending.review, "waiting-run") && !self.wiring.may_be_reverted {
            let is_new =
                |new: &FakeRule| is_permanent(new) && rules(&sending.before).all(|(_, rule)| rule.id != new.id);
            self.owed = self.owed | admitted_by(&self.region, is_new);
        }
    }

    pub fn check_claim(&self, claim: &RuleClaim) {
        let claimed = parse(&claim.line);
        let found = rules(&self.region).any(|(id, rule)| id == claim.group && rule.identity() == claimed.identity());
        assert_eq!(found, claim.is_there, "a success was reported for {claim:?}");
    }

    /// A command has found nothing to do. What it asked for must still hold once every revert is over.
    pub fn holds_to(&mut self, claim: RuleClaim) {
        self.standing_claims.push(claim);
    }
}
