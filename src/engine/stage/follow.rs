//! Keeping some rules, or some entries of a list, equal to the ranges that a source names.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use ipnet::IpNet;

use super::Stager;
use super::files::MOST_RULES_IN_A_GROUP;
use super::lists;
use super::wholesale::Successor;
use crate::analysis::coverage::Zone;
use crate::analysis::{compact, quota};
use crate::engine::{ListOp, Origin, Wants};
use crate::model::line::RuleLine;
use crate::model::text::{check_aws_text, count, some_of};
use crate::model::{
    FOLLOWS_TAG, Family, GroupId, ListEntry, Peer, PeerSpec, Problem, Rule, RuleKey, Tags, Traffic, refuse,
};

#[derive(Clone, Debug)]
pub struct Follow {
    pub follower: Follower,
    pub feed: Feed,
    /// A JSONPath into what the feed gives.
    pub select: Option<String>,
    pub label: Option<String>,
    /// The most ranges to make of it.
    pub fit: Option<usize>,
    /// Once the feed has been read.
    pub ranges: Option<Ranges>,
}

#[derive(Clone, Debug)]
pub enum Follower {
    /// The line has no peers.
    Group {
        group: String,
        line: RuleLine,
    },
    List(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Feed {
    File(PathBuf),
    Stdin,
    Url(String),
    Dns(String),
    MyIp,
}

#[derive(Clone, Debug)]
pub struct Ranges {
    /// Never empty.
    pub nets: Vec<IpNet>,
    /// Tells the source from others, stays the same from run to run, and holds no secret.
    pub source: String,
}

impl Ranges {
    /// Whether a source's name goes into a label whole. If not, it needs a mark that tells it from its like.
    pub fn keeps_its_name(source: &str) -> bool {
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
}

impl Follower {
    /// `traffic` is a rule line without its peer, such as `in https "GitHub"`. Without it a list is meant.
    pub fn parse(target: &str, traffic: Option<&str>) -> Result<Self, Problem> {
        let Some(traffic) = traffic else { return Ok(Self::List(target.to_owned())) };
        let (head, description) = traffic.split_at(traffic.find('"').unwrap_or(traffic.len()));
        let hint = |_| {
            Problem::new(format!(
                "{traffic} is not a direction and traffic without a peer, such as 'in https' or 'out tcp 5432'"
            ))
        };
        let line = RuleLine::parse(&format!("{head} self {description}")).map_err(hint)?;
        if line.peers != [PeerSpec::OwnGroup] {
            return Err(hint(Problem::new("")));
        }
        Ok(Self::Group { group: target.to_owned(), line: RuleLine { peers: Vec::new(), ..line } })
    }
}

/// AWS takes few characters in a description, and a label stands in those and in tags.
fn plain(text: &str) -> String {
    const LONGEST: usize = 200;
    text.chars()
        .map(|c| if c.is_ascii_alphanumeric() || " ._-:/=@+".contains(c) { c } else { '_' })
        .take(LONGEST)
        .collect()
}

/// To end a note on something that is there already, and that a source may take away.
pub(super) fn goes_with_source(label: &str) -> String {
    format!("; it follows {label}, and goes when that drops it")
}

fn aggregate<'a>(nets: impl IntoIterator<Item = &'a IpNet>) -> Vec<IpNet> {
    IpNet::aggregate(&nets.into_iter().copied().collect())
}

/// What the source asks for, and what to make of the difference from what is there.
struct Wanted {
    nets: BTreeSet<IpNet>,
    /// The source's own addresses, in order and apart.
    exact: Vec<IpNet>,
    /// How many ranges were followed so far, unless it is normal for all of them to go at once.
    so_far: Option<usize>,
    /// It has less than half the addresses that were followed so far, in some family.
    has_shrunk: bool,
}

impl Wanted {
    fn is_named(&self, net: &IpNet) -> bool {
        self.exact[..self.exact.partition_point(|own| own <= net)].last().is_some_and(|own| own.contains(net))
    }

    fn addition(&self, net: &IpNet) -> Origin {
        let inside = &self.exact[self.exact.partition_point(|own| own < net)..];
        let inside = &inside[..inside.partition_point(|own| net.contains(own))];
        if self.is_named(net) { Origin::Followed } else { Origin::Widened { by: Zone::beyond(net, inside) } }
    }

    /// `each` is how many rules a range makes.
    fn removal(&self, net: Option<IpNet>, each: usize) -> Origin {
        let is_kept = |net: IpNet| {
            self.is_named(&net) || self.nets.range(..=net).next_back().is_some_and(|own| own.contains(&net))
        };
        match self.so_far {
            _ if net.is_some_and(is_kept) => Origin::Asked,
            _ if self.has_shrunk => Origin::Shrunk,
            Some(ranges) => Origin::Dropped { of: ranges * each },
            None => Origin::Asked,
        }
    }
}

impl Follow {
    pub fn wants(&self) -> Wants {
        match &self.follower {
            Follower::Group { group, .. } => Wants::to_edit([group]),
            Follower::List(list) => lists::wants(list),
        }
    }

    pub fn stage(&self, stager: &mut Stager) -> Result<(), Problem> {
        let Some(ranges) = &self.ranges else { refuse!("the source has not been read") };
        if let Some(label) =
            self.label.as_ref().filter(|label| plain(label) != **label || label.trim() != *label || label.is_empty())
        {
            refuse!("{label} cannot be a label: use up to 200 letters, digits, spaces and ._-:/=@+");
        }
        let before = stager.changeset.clone();
        let name = match &self.follower {
            Follower::Group { group, line } => self.in_group(stager, &stager.group_id(group)?, line, ranges)?,
            Follower::List(word)
                if stager.snapshot.find_list(word).is_err() && !stager.snapshot.groups_called(word).is_empty() =>
            {
                refuse!("{word} is a group, so say which traffic follows the source: follow {word} 'in https' SOURCE")
            }
            Follower::List(list) => self.in_list(stager, list, ranges)?,
        };
        if stager.changeset == before {
            stager.note(format!("{name}: already as {} has it", ranges.source));
        }
        Ok(())
    }

    /// Ranges stay as the source writes them, unless they take more than `room` in a family.
    fn wanted(
        &self,
        nets: Vec<IpNet>,
        own: &BTreeSet<IpNet>,
        room: impl Fn(Family) -> usize,
    ) -> Result<Wanted, Problem> {
        let of = |nets: &[IpNet], family| Vec::from_iter(nets.iter().copied().filter(|net| Family::of(net) == family));
        let (exact, nets) = (aggregate(&nets), Vec::from_iter(BTreeSet::from_iter(nets)));
        let nets = match self.fit {
            Some(most) => {
                let sets: Vec<Vec<IpNet>> =
                    Family::BOTH.map(|family| of(&exact, family)).into_iter().filter(|set| !set.is_empty()).collect();
                let too_few = |fewest| Problem::new(format!("the source needs at least {}", count(fewest, "range")));
                compact::fit(&sets, most).map_err(too_few)?.concat()
            }
            None if Family::BOTH.into_iter().any(|family| of(&nets, family).len() > room(family)) => exact.clone(),
            None => nets,
        };
        // The same addresses in other ranges are no reason to write.
        let is_same = aggregate(own) == aggregate(&nets) && self.fit.is_none_or(|most| own.len() <= most);
        let is_of_hosts = matches!(self.feed, Feed::Dns(_) | Feed::MyIp);
        let only_moves = own.len() == 1 || (is_of_hosts && nets.len() * 2 >= own.len());
        let size = |nets: &[IpNet], family| {
            Zone::of_nets(Traffic::All, &of(nets, family)).iter().map(Zone::addresses).sum::<u128>()
        };
        let has_halved = |family| size(&nets, family).saturating_mul(2) < size(&aggregate(own), family);
        Ok(Wanted {
            has_shrunk: !is_of_hosts && Family::BOTH.into_iter().any(has_halved),
            nets: if is_same { own.clone() } else { nets.into_iter().collect() },
            exact,
            so_far: (!only_moves).then_some(own.len()),
        })
    }

    fn in_group(&self, stager: &mut Stager, id: &GroupId, line: &RuleLine, ranges: &Ranges) -> Result<String, Problem> {
        let (group, snapshot) = (stager.check_editable(id)?, stager.snapshot());
        let (name, direction) = (snapshot.group_label(id).into_owned(), line.direction);
        let traffic = Vec::from_iter(line.traffic.iter().map(ToString::to_string)).join(" ");
        let label = self.label.clone().unwrap_or_else(|| plain(&format!("{direction} {traffic} {}", ranges.source)));
        let description = line
            .description
            .clone()
            .unwrap_or_else(|| format!("Follows {}", plain(self.label.as_ref().unwrap_or(&ranges.source))));
        check_aws_text("description", &description)?;
        let (own, others): (Vec<_>, Vec<_>) =
            stager.results(id).into_iter().partition(|(_, rule)| rule.tags.get(FOLLOWS_TAG) == Some(&label));
        let net_of = |rule: &Rule| rule.key.peer.net();
        let limit = quota::limit(group, snapshot, stager.policy()).rules;
        let room = |family| {
            limit.saturating_sub(quota::used(others.iter().map(|(_, rule)| rule), direction, family, snapshot)) as usize
                / line.traffic.len()
        };
        let wanted =
            self.wanted(ranges.nets.clone(), &own.iter().filter_map(|(_, rule)| net_of(rule)).collect(), room)?;
        if wanted.nets.len() * line.traffic.len() > MOST_RULES_IN_A_GROUP {
            refuse!("{name}: no group can hold {} ranges; narrow the source, or use --fit {limit}", wanted.nets.len());
        }
        let foreign: HashSet<&RuleKey> = others.iter().map(|(_, rule)| &rule.key).collect();
        let there: HashSet<&RuleKey> = own.iter().map(|(_, rule)| &rule.key).collect();
        let keys = wanted.nets.iter().flat_map(|net| {
            line.traffic
                .iter()
                .map(move |traffic| (net, RuleKey { direction, traffic: *traffic, peer: Peer::Net(*net) }))
        });
        let (shared, keys): (Vec<_>, Vec<_>) = keys.partition(|(_, key)| foreign.contains(key));
        let (staying, tags): (HashSet<&RuleKey>, Tags) =
            (keys.iter().map(|(_, key)| key).collect(), [(FOLLOWS_TAG, label.as_str())].into_iter().collect());
        let old = own.iter().filter(|(_, rule)| !staying.contains(&rule.key)).map(|(row, _)| row.clone()).collect();
        let successor = |(net, key): &(&IpNet, RuleKey)| Successor {
            rule: Rule::new(key.clone()).described(&description).tagged(tags.clone()),
            of: Vec::new(),
            origin: wanted.addition(net),
        };
        let new = keys.iter().filter(|(_, key)| !there.contains(key)).map(successor).collect();
        let is_like_its_own =
            |rule: &&Rule| rule.key.direction == direction && line.traffic.contains(&rule.key.traffic);
        let rival =
            others.iter().map(|(_, rule)| rule).filter(is_like_its_own).find_map(|rule| rule.tags.get(FOLLOWS_TAG));
        if let Some(rival) = rival.filter(|_| own.is_empty() && self.feed != Feed::MyIp) {
            stager.note(format!(
                "{name}: other rules follow '{rival}', and stay; to take their place, give that as --name"
            ));
        }
        stager.succeed(id, &old, new, |rule| wanted.removal(net_of(rule), line.traffic.len()));
        if !shared.is_empty() {
            stager.note(format!(
                "{name}: left as they are, since they are not its own: {}",
                some_of(shared.iter().map(|(_, key)| key), 3)
            ));
        }
        Ok(name)
    }

    /// Entries have no tags, so its own are known by their description.
    fn in_list(&self, stager: &mut Stager, word: &str, ranges: &Ranges) -> Result<String, Problem> {
        let list = lists::as_staged(stager, word)?;
        let mark = format!("{FOLLOWS_TAG}={}", self.label.clone().unwrap_or_else(|| plain(&ranges.source)));
        let (nets, others): (Vec<IpNet>, Vec<IpNet>) =
            ranges.nets.iter().partition(|net| Family::of(net) == list.family);
        if nets.is_empty() {
            refuse!("{} holds {} ranges, and the source has none", list.name, list.family);
        }
        if !others.is_empty() {
            stager.note(format!(
                "{} holds {}: left out {}",
                list.name,
                list.family,
                count(others.len(), "other range")
            ));
        }
        let own: BTreeSet<IpNet> =
            list.all_entries().filter(|entry| entry.description_text() == mark).map(|entry| entry.net).collect();
        let wanted =
            self.wanted(nets, &own, |_| (list.size() as usize + own.len()).saturating_sub(list.nets().len()))?;
        let going = own
            .difference(&wanted.nets)
            .map(|net| (ListOp::Remove(ListEntry::new(*net, &mark)), wanted.removal(Some(*net), 1)));
        let live = stager.snapshot.prefix_list(&list.id).unwrap_or(&list);
        let is_foreign = |net: &&IpNet| {
            [&list, live].iter().any(|list| list.entry(net).is_some_and(|entry| entry.description_text() != mark))
        };
        let coming = wanted.nets.iter().filter(|net| !list.has(net) && !is_foreign(net));
        let coming = coming.map(|net| (ListOp::Add(ListEntry::new(*net, &mark)), wanted.addition(net)));
        let (ops, shared) = (going.chain(coming).collect(), some_of(wanted.nets.iter().filter(is_foreign), 3));
        lists::change_entries(stager, &list.id, ops)?;
        if !shared.is_empty() {
            stager.note(format!("{}: left as they are, since they are not its own: {shared}", list.name));
        }
        Ok(list.name)
    }
}
