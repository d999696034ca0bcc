//! Keeping some rules, or some entries of a list, equal to the ranges that a source names.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use ipnet::IpNet;

use super::Stager;
use super::claims::{Claims, FOLLOWS};
use super::files::MOST_RULES_IN_A_GROUP;
use super::label::{self, FileIdentity, Followed, SourceLabel, plain};
use super::lists;
use super::wholesale::ReplacementRule;
use crate::analysis::coverage::Zone;
use crate::analysis::{compact, quota};
use crate::engine::{EditOrigin, ListOp, ReadSet, RowId};
use crate::model::line::RuleLine;
use crate::model::text::{check_aws_text, count};
use crate::model::{FOLLOWS_TAG, Family, GroupId, ListEntry, Peer, PeerSpec, Problem, Rule, RuleKey, Traffic, refuse};

/// A source whose addresses multiply by more than this in one step may be broken.
const GREATEST_GROWTH: u128 = 4;

/// A request to keep rules or list entries equal to the ranges of a source.
#[derive(Clone, Debug)]
pub struct Follow {
    pub follower: FollowTarget,
    pub feed: Feed,
    /// A JSONPath into what the feed gives.
    pub select: Option<String>,
    pub label: Option<String>,
    /// The ranges are widened until there are at most this many.
    pub fit: Option<usize>,
    /// `None` until the feed has been read.
    pub ranges: Option<SourceRanges>,
}

/// What is kept equal to the source.
#[derive(Clone, Debug)]
pub enum FollowTarget {
    /// The line has no peers.
    Group {
        group: String,
        line: RuleLine,
    },
    List(String),
}

/// Where the ranges come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Feed {
    File(PathBuf),
    Stdin,
    Url(String),
    Dns(String),
    MyIp,
}

/// What was read from a feed.
#[derive(Clone, Debug)]
pub struct SourceRanges {
    /// Never empty.
    pub nets: Vec<IpNet>,
    /// Tells the source from others, stays the same from run to run, and holds no secret.
    pub source: String,
    pub file: Option<FileIdentity>,
}

impl SourceRanges {
    /// Whether a source's name fits into a label unchanged. If not, it needs a suffix that tells it from similar names.
    pub fn name_fits_label(source: &str) -> bool {
        plain(source) == source && source.len() <= 120
    }
}

impl Feed {
    pub fn parse(word: &str) -> Self {
        match word.strip_prefix("dns:") {
            Some(name) => Self::Dns(name.to_owned()),
            None if word == "-" => Self::Stdin,
            None if word.eq_ignore_ascii_case("myip") => Self::MyIp,
            None if word.contains("://") => Self::Url(word.to_owned()),
            None => Self::File(word.strip_prefix('@').unwrap_or(word).into()),
        }
    }

    /// Whether the feed is a pipe, which has no name by which a later run could recognise it.
    pub fn is_a_stream(&self) -> bool {
        match self {
            Self::Stdin => true,
            Self::File(path) => ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start)),
            Self::Url(_) | Self::Dns(_) | Self::MyIp => false,
        }
    }
}

impl FollowTarget {
    /// `traffic` is a rule line without its peer, such as `in https "GitHub"`. Without it a list is meant.
    pub fn parse(target: &str, traffic: Option<&str>) -> Result<Self, Problem> {
        let Some(traffic) = traffic else { return Ok(Self::List(target.to_owned())) };
        let (head, description) = traffic.split_at(traffic.find('"').unwrap_or(traffic.len()));
        // With a peer put in, it parses as an ordinary rule line.
        match RuleLine::parse(&format!("{head} self {description}")) {
            Ok(line) if line.peers == [PeerSpec::OwnGroup] => {
                Ok(Self::Group { group: target.to_owned(), line: RuleLine { peers: Vec::new(), ..line } })
            }
            _ => {
                refuse!(
                    "{traffic} is not valid here. Give a direction and ports without an address, such as 'in \
                     https' or 'out tcp 5432'"
                )
            }
        }
    }
}

fn aggregate<'a>(nets: impl IntoIterator<Item = &'a IpNet>) -> Vec<IpNet> {
    IpNet::aggregate(&nets.into_iter().copied().collect())
}

fn of_family(nets: &[IpNet], family: Family) -> Vec<IpNet> {
    nets.iter().copied().filter(|net| Family::of(net) == family).collect()
}

fn address_count(nets: &[IpNet], family: Family) -> u128 {
    let zones = Zone::of_nets(Traffic::All, &of_family(nets, family));
    zones.iter().map(Zone::addresses).sum()
}

/// Whether either family has lost more than half of its addresses.
fn has_halved(before: &[IpNet], after: &[IpNet]) -> bool {
    Family::BOTH
        .into_iter()
        .any(|family| address_count(after, family).saturating_mul(2) < address_count(before, family))
}

/// Whether either family has many times its addresses, and has gained more than one small network.
fn has_multiplied(before: &[IpNet], after: &[IpNet]) -> bool {
    Family::BOTH.into_iter().any(|family| {
        let before = address_count(before, family);
        let after = address_count(after, family);
        let one_small_network: u128 = if family == Family::V4 { 1 << 8 } else { 1 << 72 };
        before > 0 && after > before.saturating_mul(GREATEST_GROWTH) && after - before > one_small_network
    })
}

/// Widens the ranges until there are at most `most` of them.
fn widen_to_fit(nets: &[IpNet], most: usize) -> Result<Vec<IpNet>, Problem> {
    let mut by_family = Vec::from(Family::BOTH.map(|family| of_family(nets, family)));
    by_family.retain(|nets| !nets.is_empty());
    match compact::fit(&by_family, most) {
        Ok(fitted) => Ok(fitted.concat()),
        Err(fewest) => refuse!("the source cannot be merged into fewer than {}", count(fewest, "range")),
    }
}

/// The ranges that a source asks for, and how they compare with those followed so far.
struct WantedRanges {
    nets: BTreeSet<IpNet>,
    /// The source's addresses without any widening, sorted and not overlapping.
    exact: Vec<IpNet>,
    /// How many ranges were followed so far, unless it is normal for all of them to go at once.
    previous_count: Option<usize>,
    /// It has less than half the addresses that were followed so far, in some family.
    has_shrunk: bool,
    /// It has many times the addresses that were followed so far, in some family.
    has_grown: bool,
}

impl WantedRanges {
    /// Whether the source itself has all the addresses of `net`.
    fn is_in_source(&self, net: &IpNet) -> bool {
        let next = self.exact.partition_point(|own| own <= net);
        self.exact[..next].last().is_some_and(|own| own.contains(net))
    }

    fn origin_of_addition(&self, net: &IpNet) -> EditOrigin {
        if self.is_in_source(net) {
            return if self.has_grown { EditOrigin::Grown } else { EditOrigin::Followed };
        }
        let start = self.exact.partition_point(|own| own < net);
        let length = self.exact[start..].partition_point(|own| net.contains(own));
        EditOrigin::Widened { by: Zone::count_uncovered(net, &self.exact[start..start + length]) }
    }

    /// Whether the addresses of `net` are still wanted, perhaps as a part of a wider range.
    fn covers(&self, net: IpNet) -> bool {
        let previous = self.nets.range(..=net).next_back();
        self.is_in_source(&net) || previous.is_some_and(|wanted| wanted.contains(&net))
    }

    fn origin_of_removal(&self, net: Option<IpNet>, rules_per_range: usize) -> EditOrigin {
        if net.is_some_and(|net| self.covers(net)) {
            return EditOrigin::Asked;
        }
        if self.has_shrunk {
            return EditOrigin::Shrunk;
        }
        match self.previous_count {
            Some(ranges) => EditOrigin::Dropped { of: ranges * rules_per_range },
            None => EditOrigin::Moved,
        }
    }
}

impl Follow {
    pub fn read_set(&self) -> ReadSet {
        match &self.follower {
            FollowTarget::Group { group, .. } => ReadSet::to_edit([group]),
            FollowTarget::List(list) => lists::read_set(list),
        }
    }

    pub fn stage(&self, stager: &mut Stager) -> Result<(), Problem> {
        let Some(ranges) = &self.ranges else { refuse!("the source has not been read") };
        if let Some(label) = &self.label {
            label::check(label)?;
        }
        let before = stager.changeset.clone();
        let name = match &self.follower {
            FollowTarget::Group { group, line } => {
                self.stage_in_group(stager, &stager.group_id(group)?, line, ranges)?
            }
            FollowTarget::List(word)
                if stager.snapshot.find_list(word).is_err() && !stager.snapshot.groups_called(word).is_empty() =>
            {
                refuse!("{word} is a group, so say which traffic follows the source: follow {word} 'in https' SOURCE")
            }
            FollowTarget::List(list) => self.stage_in_list(stager, list, ranges)?,
        };
        if stager.changeset == before {
            stager.note(format!("{name} already has the addresses of the source"));
        }
        Ok(())
    }

    /// Ranges stay as the source writes them, unless they take more than `room` in a family.
    fn wanted(
        &self,
        nets: Vec<IpNet>,
        own: &BTreeSet<IpNet>,
        room: impl Fn(Family) -> usize,
    ) -> Result<WantedRanges, Problem> {
        let exact = aggregate(&nets);
        let mut as_written = nets;
        as_written.sort();
        as_written.dedup();
        let overflows = |family| of_family(&as_written, family).len() > room(family);
        let nets = match self.fit {
            Some(most) => widen_to_fit(&exact, most)?,
            None if Family::BOTH.into_iter().any(overflows) => exact.clone(),
            None => as_written,
        };

        // The same addresses in other ranges are no reason to write.
        let previous = aggregate(own);
        let is_same = previous == aggregate(&nets) && self.fit.is_none_or(|most| own.len() <= most);
        let lists_hosts = matches!(self.feed, Feed::Dns(_) | Feed::MyIp);
        let only_moves = own.len() == 1 || (lists_hosts && nets.len() * 2 >= own.len());
        Ok(WantedRanges {
            has_grown: has_multiplied(&previous, &exact),
            has_shrunk: !lists_hosts && has_halved(&previous, &nets),
            nets: if is_same { own.clone() } else { nets.into_iter().collect() },
            exact,
            previous_count: if only_moves { None } else { Some(own.len()) },
        })
    }

    /// Returns the group's name.
    fn stage_in_group(
        &self,
        stager: &mut Stager,
        id: &GroupId,
        line: &RuleLine,
        ranges: &SourceRanges,
    ) -> Result<String, Problem> {
        let group = stager.check_editable(id)?;
        let snapshot = stager.snapshot();
        let name = snapshot.group_label(id).into_owned();
        let direction = line.direction;
        let rules = stager.resulting_rules(id);
        let followed = followed_by(&rules, line);
        let traffic = line.traffic.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        let label = label::choose(self, ranges, &format!("{direction} {traffic} "), &followed)?;
        let own_label = label.in_use();
        let description = match &line.description {
            Some(given) => given.clone(),
            None => default_description(self.label.as_ref().unwrap_or(&ranges.source)),
        };
        check_aws_text("description", &description)?;

        let (own, others): (Vec<_>, Vec<_>) =
            rules.iter().partition(|(_, rule)| Claims::on(rule).has_source(own_label));
        if !followed.contains_key(own_label)
            && let Some((_, rule)) = own.first()
        {
            refuse!(
                "{name}: the name '{own_label}' already belongs to the rules for {} {}. Using it again would remove them. Choose another \
                 --name, or remove them first",
                rule.key.direction,
                rule.key.traffic
            );
        }

        let limit = quota::limit(group, snapshot, stager.review_context()).rules;
        let room = |family| {
            let used = quota::used(others.iter().map(|(_, rule)| rule), direction, family, snapshot);
            limit.saturating_sub(used) as usize / line.traffic.len()
        };
        let own_nets = own.iter().filter_map(|(_, rule)| rule.key.peer.net()).collect();
        let wanted = self.wanted(ranges.nets.clone(), &own_nets, room)?;
        if wanted.nets.len() * line.traffic.len() > MOST_RULES_IN_A_GROUP {
            refuse!(
                "{name}: no security group can hold {} ranges. Select fewer of them, or split them over several \
                 groups. --fit {limit} would fit, but lets in other addresses too",
                wanted.nets.len()
            );
        }

        let present: HashSet<&RuleKey> = rules.iter().map(|(_, rule)| &rule.key).collect();
        let claims = Claims { sources: vec![label.current.clone()], until: None };
        let mut wanted_keys = HashSet::new();
        let mut new = Vec::new();
        for net in &wanted.nets {
            for &traffic in &line.traffic {
                let key = RuleKey { direction, traffic, peer: Peer::Net(*net) };
                if !present.contains(&key) {
                    let rule = claims.written_on(&Rule::new(key.clone()).described(&description));
                    new.push(ReplacementRule { rule, replaces: Vec::new(), origin: wanted.origin_of_addition(net) });
                }
                wanted_keys.insert(key);
            }
        }
        let dropped = update_claims(stager, id, &rules, &label, &wanted_keys)?;
        stager
            .replace_rows(id, &dropped, new, |rule| wanted.origin_of_removal(rule.key.peer.net(), line.traffic.len()));

        if let Some(other) = followed.keys().next()
            && own.is_empty()
            && self.feed != Feed::MyIp
        {
            stager.note(format!(
                "{name}: the rules from '{other}' are kept. To replace them instead, add --name '{other}'"
            ));
        }
        Ok(name)
    }

    /// Returns the list's name. Entries have no tags, so the source's own are known by their description.
    fn stage_in_list(&self, stager: &mut Stager, word: &str, ranges: &SourceRanges) -> Result<String, Problem> {
        let list = lists::as_staged(stager, word)?;
        let (nets, others): (Vec<IpNet>, Vec<IpNet>) =
            ranges.nets.iter().partition(|net| Family::of(net) == list.family);
        if nets.is_empty() {
            refuse!("{} holds {} ranges, and the source has none", list.name, list.family);
        }
        if !others.is_empty() {
            let left_out = count(others.len(), "other range");
            stager.note(format!("{} holds only {} ranges, so sgtui left out {left_out}", list.name, list.family));
        }
        let mut followed = Followed::new();
        for entry in list.all_entries() {
            if let Some(label) = source_of(&entry) {
                followed.entry(label.to_owned()).or_default().insert(entry.net);
            }
        }

        // A description cannot change without a gap, so entries keep an earlier label for good.
        let SourceLabel { current, earlier } = label::choose(self, ranges, "", &followed)?;
        let label = earlier.unwrap_or(current);
        let own = followed.remove(&label).unwrap_or_default();
        let room = (list.size() as usize + own.len()).saturating_sub(list.nets().len());
        let wanted = self.wanted(nets, &own, |_| room)?;
        for (other, nets) in &followed {
            if let Some(shared) = nets.intersection(&wanted.nets).next() {
                refuse!(
                    "{} has {shared} because of {other}, and would lose it when that source drops it. An entry can \
                     belong to one source only, so follow each source into a list of its own",
                    list.name
                );
            }
        }

        let description = format!("{FOLLOWS_TAG}={label}");
        let mut ops = Vec::new();
        for net in own.difference(&wanted.nets) {
            ops.push((ListOp::Remove(ListEntry::new(*net, &description)), wanted.origin_of_removal(Some(*net), 1)));
        }
        let live = stager.snapshot.prefix_list(&list.id).unwrap_or(&list);
        for net in wanted.nets.iter().filter(|net| !list.has(net)) {
            let is_being_removed_by_hand = live.entry(net).is_some_and(|entry| entry.description_text() != description);
            if !is_being_removed_by_hand {
                ops.push((ListOp::Add(ListEntry::new(*net, &description)), wanted.origin_of_addition(net)));
            }
        }
        lists::change_entries(stager, &list.id, ops)?;
        Ok(list.name)
    }
}

/// The label of the source that an entry of a list follows.
pub(super) fn source_of(entry: &ListEntry) -> Option<&str> {
    entry.description_text().strip_prefix(FOLLOWS_TAG)?.strip_prefix('=')
}

/// What is followed already for the traffic of `line`.
fn followed_by(rules: &[(RowId, Rule)], line: &RuleLine) -> Followed {
    let mut followed = Followed::new();
    for (_, rule) in rules {
        if rule.key.direction == line.direction && line.traffic.contains(&rule.key.traffic) {
            for label in Claims::on(rule).sources {
                followed.entry(label).or_default().extend(rule.key.peer.net());
            }
        }
    }
    followed
}

/// Puts the source's claim on the rules that it wants, and takes it off the others. Returns the rows that nobody wants
/// any more.
fn update_claims(
    stager: &mut Stager,
    group: &GroupId,
    rules: &[(RowId, Rule)],
    label: &SourceLabel,
    wanted: &HashSet<RuleKey>,
) -> Result<HashSet<RowId>, Problem> {
    let own_label = label.in_use();
    let mut dropped = HashSet::new();
    for (row, rule) in rules {
        let mut claims = Claims::on(rule);
        let is_permanent = !claims.is_followed() && claims.until.is_none();
        let is_wanted = wanted.contains(&rule.key);
        let needs_relabelling = is_wanted && label.earlier.is_some();
        let is_up_to_date = claims.has_source(own_label) == is_wanted && !needs_relabelling;
        if is_permanent || is_up_to_date {
            continue;
        }

        claims.sources.retain(|source| source != own_label);
        if is_wanted && !claims.has_source(&label.current) {
            claims.sources.push(label.current.clone());
        }
        claims.until = claims.until.filter(|until| *until > stager.now());
        if claims.is_followed() || claims.until.is_some() {
            let mut claimed = claims.written_on(rule);
            let needs_a_new_description = !is_wanted && names_its_source(rule, own_label);
            if needs_a_new_description && let Some(next_source) = claims.sources.first() {
                claimed = claimed.described(&default_description(next_source));
            }
            stager.restage(group, row, claimed)?;
        } else {
            dropped.insert(row.clone());
        }
    }
    Ok(dropped)
}

fn default_description(source: &str) -> String {
    format!("{FOLLOWS}{}", plain(source))
}

/// Whether the rule has the default description for the source with this label.
fn names_its_source(rule: &Rule, label: &str) -> bool {
    let source = rule.description.as_deref().and_then(|description| description.strip_prefix(FOLLOWS));
    source.is_some_and(|source| plain(label).ends_with(source))
}
