//! What uses a group, in a few words.

use std::collections::BTreeMap;

use crate::analysis::usage::GroupVerdict;
use crate::model::text::{count, some_of};
use crate::model::{Interface, Snapshot};

pub fn verdict(verdict: GroupVerdict) -> &'static str {
    match verdict {
        GroupVerdict::Used => "used",
        GroupVerdict::Unused => "unused",
        GroupVerdict::Unknown => "unknown",
    }
}

/// Each name once, with how often it occurs: `ledger-1`, `node ×2`.
pub fn holder_names(interfaces: &[&Interface], snapshot: &Snapshot) -> Vec<String> {
    count_holders(interfaces, snapshot).into_iter().map(with_times).collect()
}

fn count_holders(interfaces: &[&Interface], snapshot: &Snapshot) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for interface in interfaces {
        *counts.entry(snapshot.holder_of(interface)).or_default() += 1;
    }
    counts
}

fn with_times((name, times): (String, usize)) -> String {
    if times > 1 { format!("{name} ×{times}") } else { name }
}

/// `4 interfaces: ledger-1, ledger-2, node ×2`, with up to `most` names.
pub fn holders(interfaces: &[&Interface], snapshot: &Snapshot, most: usize) -> String {
    // A group can have very many interfaces, and this may be called for every frame.
    const MOST_LOOKED_AT: usize = 1000;
    let counts = count_holders(&interfaces[..interfaces.len().min(MOST_LOOKED_AT)], snapshot);
    let named: usize = counts.values().take(most).sum();
    let names = counts.into_iter().take(most).map(with_times);
    let more = if named < interfaces.len() { format!(" and {} more", interfaces.len() - named) } else { String::new() };
    format!("{}: {}{more}", count(interfaces.len(), "interface"), some_of(names, most))
}
