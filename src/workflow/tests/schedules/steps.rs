//! What a schedule is made of. A pick chooses among whatever exists when its turn comes.

use std::fmt;

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::BoxedStrategy;

use crate::demo::FaultKind;
use crate::engine::ConflictSide;

pub type Pick = usize;

pub fn chosen<T>(items: impl IntoIterator<Item = T>, pick: Pick) -> Option<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    let index = pick.checked_rem(items.len())?;
    Some(items.swap_remove(index))
}

/// So few ports and addresses that rules often overlap. A peer is a CIDR, a group or a prefix list.
#[derive(Clone, Debug)]
pub struct ScheduledRule {
    pub is_out: bool,
    pub traffic: &'static str,
    pub peer: String,
}

impl fmt::Display for ScheduledRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let direction = if self.is_out { "out" } else { "in" };
        let traffic =
            if self.peer.contains(':') { self.traffic.replace("icmp", "icmpv6") } else { self.traffic.to_owned() };
        write!(f, "{direction} {traffic} {}", self.peer)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Compacting {
    WithoutLoss,
    ToOneRuleFewer,
}

/// What the user asks for, in one command or a few.
#[derive(Clone, Debug)]
pub enum ScheduledEdit {
    Add {
        group: Pick,
        line: ScheduledRule,
        seconds: Option<i64>,
    },
    /// Adds a rule that covers this one.
    Cover {
        rule: Pick,
        seconds: Option<i64>,
    },
    Change(Pick, ScheduledRule),
    ChangePeer(Pick, String),
    /// Edits a rule to its lower half, and adds the upper.
    Split(Pick),
    Remove(Pick),
    Describe(Pick),
    Tag(Pick),
    Replace(String, String),
    Create,
    Clone(Pick),
    /// With the rules that name it.
    Delete(Pick),
    Undo(Pick),
    /// A command, in which `ENI`, `ENTRY` and `DENIED` stand for an interface, an entry of `offices` and a blocked range.
    Say(String, Pick),
    /// A new list, and a rule that uses it.
    NewList(Pick, String),
    /// With the rules that use it.
    DeleteList(Pick),
    /// Adds a rule like this one, and compacts its group.
    Compact(Pick, String, Compacting),
}

/// What goes wrong while a run is sent.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    /// Strikes this many writes, after letting some pass.
    Fault { kind: FaultKind, skip: usize, times: usize },
    /// The process dies after this many polls.
    Crash(usize),
    /// Or is stopped then, for longer than any countdown.
    Stop(usize),
}

#[derive(Clone, Debug)]
pub enum Colleague {
    Add(Pick, ScheduledRule),
    Move(Pick, u8),
    Describe(Pick),
    Remove(Pick),
    AddEntry(String),
    RemoveEntry(Pick),
    /// Attaches a group to an interface, or detaches it if it is there.
    Toggle(Pick, Pick),
    /// Takes a group off an interface that has several.
    Detach(Pick, Pick),
    Block(Pick, String),
}

#[derive(Clone, Debug)]
pub enum ScheduleStep {
    /// Several edits are staged and applied with whatever else is staged. One may be applied alone.
    Apply {
        edits: Vec<ScheduledEdit>,
        is_alone: bool,
        window: Option<i64>,
        mishap: Option<Mishap>,
    },
    /// Gives the commands of the last `Apply` again, word for word.
    Repeat {
        window: Option<i64>,
    },
    /// `undo --apply`, without a run's number.
    UndoLast {
        window: Option<i64>,
    },
    Stage(ScheduledEdit),
    Expire,
    Resolve(ConflictSide),
    Keep(Pick),
    Revert(Pick),
    Wait(u64),
    Colleague(Colleague),
    /// For some seconds, reads do not show the last few writes nor any new one.
    Lag {
        writes: usize,
        seconds: u64,
    },
    /// For whoever writes next, which may be a watchdog.
    Fault(FaultKind, usize),
    /// The watchdogs die after this many seconds and steps, as when the machine goes off.
    PowerCut(u64, usize),
}

#[derive(Clone, Debug)]
pub struct Schedule {
    /// Or more, if the rules need that.
    pub quota: u32,
    /// Of the groups a, b and c. Only c is on no interface.
    pub rules: [Vec<ScheduledRule>; 3],
    pub steps: Vec<ScheduleStep>,
}

/// What a schedule changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduleScope {
    Groups,
    Everything,
}

pub fn cidr() -> impl Strategy<Value = String> {
    (0..8_u8, 0..=3_u8).prop_map(|(last, bits)| format!("10.0.0.{}/{}", last >> bits << bits, 32 - bits))
}

pub fn peer() -> impl Strategy<Value = String> {
    prop_oneof![
        13 => cidr(),
        2 => select(&["fd00::/127", "fd00::/127", "fd00::/128", "fd00::1/128"][..]).prop_map(str::to_owned),
        6 => select(&["a", "b", "c", "offices", "offices"][..]).prop_map(str::to_owned),
    ]
}

fn line() -> impl Strategy<Value = ScheduledRule> {
    let traffic = prop_oneof![
        6 => select(&["tcp 1", "tcp 1", "tcp 1", "tcp 2", "tcp 1-2", "tcp 1-3", "udp 1", "all"][..]),
        1 => select(&["icmp all", "icmp 8", "icmp 3", "icmp 3/4"][..]),
    ];
    (proptest::bool::weighted(0.15), traffic, peer()).prop_map(|(is_out, traffic, peer)| ScheduledRule {
        is_out,
        traffic,
        peer,
    })
}

fn pick() -> impl Strategy<Value = Pick> {
    0..12_usize
}

fn command() -> impl Strategy<Value = String> {
    let group = || select(&["a", "b", "c"][..]);
    prop_oneof![
        4 => cidr().prop_map(|cidr| format!("prefix-list add offices {cidr}")),
        4 => Just("prefix-list remove offices ENTRY".to_owned()),
        1 => (1..4).prop_map(|size| format!("prefix-list resize offices {size}")),
        3 => group().prop_map(|group| format!("attach ENI {group}")),
        2 => group().prop_map(|group| format!("detach ENI {group}")),
        3 => (group(), group()).prop_map(|(new, old)| format!("attach ENI {new} --instead-of {old}")),
        1 => Just("isolate ENI --allow 'in tcp 1 10.0.0.0/30'".to_owned()),
        2 => cidr().prop_map(|cidr| format!("block {cidr}")),
        2 => Just("unblock DENIED".to_owned()),
    ]
}

fn edit(reach: ScheduleScope) -> BoxedStrategy<ScheduledEdit> {
    let compacting = select(vec![Compacting::WithoutLoss, Compacting::ToOneRuleFewer]);
    match reach {
        ScheduleScope::Groups => group_edit().boxed(),
        ScheduleScope::Everything => prop_oneof![
            8 => group_edit(),
            12 => (command(), pick()).prop_map(|(command, pick)| ScheduledEdit::Say(command, pick)),
            1 => (pick(), cidr()).prop_map(|(group, cidr)| ScheduledEdit::NewList(group, cidr)),
            1 => pick().prop_map(ScheduledEdit::DeleteList),
            2 => (pick(), cidr(), compacting).prop_map(|(rule, cidr, how)| ScheduledEdit::Compact(rule, cidr, how)),
            1 => pick().prop_map(ScheduledEdit::Undo),
        ]
        .boxed(),
    }
}

fn group_edit() -> impl Strategy<Value = ScheduledEdit> {
    let seconds = || weighted(0.3, 5..40_i64);
    prop_oneof![
        4 => (pick(), line(), seconds()).prop_map(|(group, line, seconds)| ScheduledEdit::Add { group, line, seconds }),
        3 => (pick(), seconds()).prop_map(|(rule, seconds)| ScheduledEdit::Cover { rule, seconds }),
        2 => (pick(), line()).prop_map(|(rule, line)| ScheduledEdit::Change(rule, line)),
        3 => (pick(), peer()).prop_map(|(rule, peer)| ScheduledEdit::ChangePeer(rule, peer)),
        2 => pick().prop_map(ScheduledEdit::Split),
        5 => pick().prop_map(ScheduledEdit::Remove),
        1 => pick().prop_map(ScheduledEdit::Describe),
        1 => pick().prop_map(ScheduledEdit::Tag),
        1 => (peer(), peer()).prop_map(|(old, new)| ScheduledEdit::Replace(old, new)),
        1 => prop_oneof![Just(ScheduledEdit::Create), pick().prop_map(ScheduledEdit::Clone)],
        1 => pick().prop_map(ScheduledEdit::Delete),
        2 => pick().prop_map(ScheduledEdit::Undo),
    ]
}

pub fn fault() -> impl Strategy<Value = FaultKind> {
    use FaultKind::*;
    select(vec![Throttle, Deny, ExpireCredentials, FailBefore, FailAfter, LoseRequest, LoseReply, HangAfter])
}

fn step(reach: ScheduleScope) -> impl Strategy<Value = ScheduleStep> {
    let mishap = prop_oneof![
        3 => (fault(), 0..3_usize, 1..3_usize).prop_map(|(kind, skip, times)| Mishap::Fault { kind, skip, times }),
        2 => (1..70_usize).prop_map(Mishap::Crash),
        1 => (1..70_usize).prop_map(Mishap::Stop),
    ];
    let apply = (vec(edit(reach), 0..4), any::<bool>(), weighted(0.6, 3..30_i64), weighted(0.3, mishap));
    let colleague = prop_oneof![
        (pick(), line()).prop_map(|(group, line)| Colleague::Add(group, line)),
        (pick(), 1..4_u8).prop_map(|(rule, port)| Colleague::Move(rule, port)),
        pick().prop_map(Colleague::Describe),
        pick().prop_map(Colleague::Remove),
    ];
    let elsewhere = prop_oneof![
        cidr().prop_map(Colleague::AddEntry),
        pick().prop_map(Colleague::RemoveEntry),
        (pick(), pick()).prop_map(|(interface, group)| Colleague::Toggle(interface, group)),
        (pick(), pick()).prop_map(|(interface, group)| Colleague::Detach(interface, group)),
        (pick(), cidr()).prop_map(|(number, cidr)| Colleague::Block(number, cidr)),
    ];
    let colleague = if reach == ScheduleScope::Groups {
        colleague.boxed()
    } else {
        prop_oneof![1 => colleague, 2 => elsewhere].boxed()
    };
    prop_oneof![
        14 => apply.prop_map(|(edits, is_alone, window, mishap)| ScheduleStep::Apply { edits, is_alone, window, mishap }),
        2 => edit(reach).prop_map(ScheduleStep::Stage),
        1 => Just(ScheduleStep::Expire),
        1 => select(vec![ConflictSide::Mine, ConflictSide::Theirs]).prop_map(ScheduleStep::Resolve),
        2 => weighted(0.3, 3..30_i64).prop_map(|window| ScheduleStep::Repeat { window }),
        2 => weighted(0.3, 3..30_i64).prop_map(|window| ScheduleStep::UndoLast { window }),
        1 => pick().prop_map(ScheduleStep::Keep),
        1 => pick().prop_map(ScheduleStep::Revert),
        3 => (1..40_u64).prop_map(ScheduleStep::Wait),
        3 => colleague.prop_map(ScheduleStep::Colleague),
        2 => (0..3_usize, prop_oneof![1..4_u64, 4..60_u64]).prop_map(|(writes, seconds)| ScheduleStep::Lag { writes, seconds }),
        1 => (fault(), 1..4_usize).prop_map(|(kind, times)| ScheduleStep::Fault(kind, times)),
        1 => (0..30_u64, 0..60_usize).prop_map(|(seconds, polls)| ScheduleStep::PowerCut(seconds, polls)),
    ]
}

/// A run that waits adds access, and a colleague then takes some away. Chance alone seldom puts these two in a row.
fn addition_and_removal(reach: ScheduleScope) -> impl Strategy<Value = Vec<ScheduleStep>> {
    let cover = pick().prop_map(|rule| ScheduledEdit::Cover { rule, seconds: None });
    let remove = pick().prop_map(Colleague::Remove);
    let pair = match reach {
        ScheduleScope::Groups => (cover, remove).boxed(),
        ScheduleScope::Everything => {
            let attach = (select(&["a", "b", "c"][..]), pick())
                .prop_map(|(group, interface)| ScheduledEdit::Say(format!("attach ENI {group}"), interface));
            let add_entry = cidr().prop_map(|cidr| ScheduledEdit::Say(format!("prefix-list add offices {cidr}"), 0));
            let detach = (pick(), pick()).prop_map(|(interface, group)| Colleague::Detach(interface, group));
            let addition = prop_oneof![2 => cover, 3 => attach, 1 => add_entry];
            let removal = prop_oneof![1 => remove, 4 => detach, 1 => pick().prop_map(Colleague::RemoveEntry)];
            (addition, removal).boxed()
        }
    };
    pair.prop_map(|(edit, removal)| {
        vec![
            ScheduleStep::Apply { edits: vec![edit], is_alone: true, window: Some(20), mishap: None },
            ScheduleStep::Colleague(removal),
        ]
    })
}

pub fn rules() -> impl Strategy<Value = [Vec<ScheduledRule>; 3]> {
    [vec(line(), 1..4), vec(line(), 0..3), vec(line(), 0..2)]
}

pub fn schedule(reach: ScheduleScope) -> impl Strategy<Value = Schedule> {
    let opening = prop_oneof![5 => Just(Vec::new()), 1 => addition_and_removal(reach)];
    let steps = (opening, vec(step(reach), 1..8)).prop_map(|(opening, rest)| [opening, rest].concat());
    (select(vec![3, 3, 4, 60]), rules(), steps).prop_map(|(quota, rules, steps)| Schedule { quota, rules, steps })
}
