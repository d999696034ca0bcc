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

/// `4 interfaces: ledger-1, ledger-2, node ×2`, with up to `most` names.
pub fn holders(interfaces: &[&Interface], snapshot: &Snapshot, most: usize) -> String {
    // A group can have very many interfaces, and this may be called for every frame.
    const MOST_LOOKED_AT: usize = 1000;
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for eni in interfaces.iter().take(MOST_LOOKED_AT) {
        *counts.entry(snapshot.holder_of(eni)).or_default() += 1;
    }
    let named: usize = counts.values().take(most).sum();
    let names =
        counts.into_iter().take(most).map(|(name, times)| if times > 1 { format!("{name} ×{times}") } else { name });
    let more = if named < interfaces.len() { format!(" and {} more", interfaces.len() - named) } else { String::new() };
    format!("{}: {}{more}", count(interfaces.len(), "interface"), some_of(names, most))
}
