//! The label that marks a source's own rules. Where it is unclear whether a source is a new one, the user must say.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::follow::{Feed, Follow, SourceRanges};
use crate::model::{Problem, refuse};

const LONGEST_LABEL: usize = 200;

/// By label, the ranges that are followed in one group or list.
pub type Followed = BTreeMap<String, BTreeSet<IpNet>>;

/// The label under which a source is followed.
pub struct SourceLabel {
    pub current: String,
    /// What its rules are marked with now, if that differs: a label from before `--name`, or a version 1 label.
    pub earlier: Option<String>,
}

impl SourceLabel {
    /// The label that the source's rules have at present.
    pub fn in_use(&self) -> &str {
        self.earlier.as_ref().unwrap_or(&self.current)
    }
}

/// What tells a file from others of the same name.
#[derive(Clone, Debug)]
pub struct FileIdentity {
    /// The source's name without the folder.
    pub bare_name: String,
    /// The files of that name in neighbouring folders, which are other sources.
    pub neighbours: Vec<String>,
}

/// Replaces the characters that AWS refuses in descriptions or tags, since a label goes into both.
pub fn plain(text: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || " ._-:/=@+".contains(c) { c } else { '_' };
    text.chars().map(allowed).collect()
}

/// Checks a label that was given with `--name`.
pub fn check(label: &str) -> Result<(), Problem> {
    if label.is_empty() || label.len() > LONGEST_LABEL || plain(label) != label || label.trim() != label {
        refuse!("{label} cannot be a label: use up to {LONGEST_LABEL} letters, digits, spaces and ._-:/=@+");
    }
    Ok(())
}

/// Finds the label for a source, among those already `followed` or as a new one. In a group, `prefix` is the traffic
/// with which the label begins.
pub fn choose(
    follow: &Follow,
    ranges: &SourceRanges,
    prefix: &str,
    followed: &Followed,
) -> Result<SourceLabel, Problem> {
    let label_of = |source: &str| plain(&format!("{prefix}{source}"));
    let current = label_of(&ranges.source);
    if let Some(given) = &follow.label {
        // The rules that this source made before it had a name would otherwise stay for good.
        let was_unnamed = *given != current && followed.contains_key(&current) && !follow.feed.is_a_stream();
        return Ok(SourceLabel { current: given.clone(), earlier: was_unnamed.then_some(current) });
    }
    if current.len() > LONGEST_LABEL {
        refuse!("the traffic and the source are too long to use as a tag. Give this source a short name with --name");
    }

    let source = IpNet::aggregate(&ranges.nets);
    let overlap_count = |nets: &BTreeSet<IpNet>| nets.iter().filter(|net| overlaps(&source, net)).count();
    if let Some(own) = followed.get(&current) {
        if follow.feed.is_a_stream() && overlap_count(own) == 0 {
            return Err(ask_for_a_name(&current));
        }
        return Ok(SourceLabel { current, earlier: None });
    }
    if matches!(follow.feed, Feed::MyIp | Feed::Dns(_)) {
        return Ok(SourceLabel { current, earlier: None });
    }

    let is_mostly_in_source = |nets: &BTreeSet<IpNet>| overlap_count(nets) * 2 > nets.len();
    if let Some(file) = &ranges.file {
        let earlier = label_of(&file.bare_name);
        match followed.get(&earlier) {
            Some(nets) if is_mostly_in_source(nets) => return Ok(SourceLabel { current, earlier: Some(earlier) }),
            Some(_) => return Err(ask_for_a_name(&earlier)),
            None => {}
        }
    }

    for (label, nets) in followed {
        let may_have_moved = ranges.file.as_ref().is_some_and(|file| may_be_same_file(file, prefix, label));
        let follows_my_ip = label.contains("myip of ");
        if may_have_moved || (is_mostly_in_source(nets) && !follows_my_ip) {
            return Err(ask_for_a_name(label));
        }
    }
    Ok(SourceLabel { current, earlier: None })
}

/// Whether `label` is that of a file with the same name in another folder, which may be this file before it was moved.
fn may_be_same_file(file: &FileIdentity, prefix: &str, label: &str) -> bool {
    let without_suffix = label.rsplit_once(' ').map_or(label, |(start, _)| start);
    let has_same_name = without_suffix.ends_with(&format!("/{}", plain(&file.bare_name)));
    let is_a_neighbour = file.neighbours.iter().any(|neighbour| plain(&format!("{prefix}{neighbour}")) == label);
    has_same_name && !is_a_neighbour
}

/// `sorted` has no two ranges that overlap.
fn overlaps(sorted: &[IpNet], net: &IpNet) -> bool {
    let next = sorted.partition_point(|other| other <= net);
    let is_inside_previous = sorted[..next].last().is_some_and(|previous| previous.contains(net));
    is_inside_previous || sorted.get(next).is_some_and(|next| net.contains(next))
}

fn ask_for_a_name(other: &str) -> Problem {
    Problem::new(format!(
        "sgtui cannot tell whether this is the source that is already followed here as '{other}'. If it is, add \
         --name '{other}', and the addresses that this source lacks will be removed. If it is another source, give it \
         a name of its own with --name"
    ))
}
