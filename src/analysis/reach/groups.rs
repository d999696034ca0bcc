//! The security groups at an end of a connection. They keep state, so only the request has to pass them.

use super::node::Node;
use super::path::{MissingRule, ReachStep, Reachability, StepKind};
use super::span::Address;
use super::tracer::Tracer;
use crate::analysis::access::RuleLifetime;
use crate::model::{AccountId, Direction, Group, GroupId, LiveRule, Peer, Rule, RuleId, RuleKey};

/// The other end of a connection, as the rules at this end see it.
#[derive(Clone)]
pub struct Counterpart {
    pub address: Address,
    /// A rule that names one of these admits it.
    pub groups: Vec<GroupId>,
    pub references: References,
    /// What a missing rule would name.
    pub peer: Option<Peer>,
    /// The account that `peer` is in, if it is a group.
    pub account: Option<AccountId>,
}

/// What is known of the groups that the other end has, but that are not in [`Counterpart::groups`].
#[derive(Clone)]
pub enum References {
    /// No other rule that names a group admits it.
    Complete,
    /// It has these groups, but naming them does not work on this path, for this reason.
    Useless(Vec<GroupId>, &'static str),
    /// Naming one of these may work.
    Doubtful(Vec<GroupId>),
    /// It may have any group.
    Unknown,
}

pub struct GroupsVerdict {
    pub step: ReachStep,
    pub admitting: Vec<(GroupId, RuleId)>,
    /// No rule is for this traffic at all, so no change of address could help.
    pub is_closed: bool,
}

enum RuleFit {
    Admits(RuleLifetime),
    Refuses,
    /// It names a group of the other end, to no avail.
    NamesInVain(&'static str),
    Unknown(&'static str),
}

impl Tracer<'_> {
    pub fn groups(&mut self, own: &Node, direction: Direction, other: &Counterpart) -> GroupsVerdict {
        let snapshot = own.site.snapshot;
        if own.groups.is_empty() || (own.is_unfiltered && direction == Direction::In) {
            let reason = "it has no security groups, so nothing is filtered".to_owned();
            let step = self.step(StepKind::Groups, own.name.clone(), Reachability::Yes, reason);
            return GroupsVerdict { step, admitting: Vec::new(), is_closed: false };
        }

        let mut admitting: Vec<(RuleLifetime, &Group, &LiveRule)> = Vec::new();
        let mut doubt = None;
        let mut near_miss = None;
        let mut is_closed = true;
        for id in &own.groups {
            let Some(group) = snapshot.group(id).filter(|group| group.rules.is_read()) else {
                doubt = Some(format!("sgtui could not read the rules of {id}"));
                continue;
            };
            for live in group.live_rules() {
                let key = &live.rule.key;
                if key.direction != direction || !self.is(key.traffic) {
                    continue;
                }
                is_closed = false;
                let label = || rule_label(own, group, live);
                match fit(own, group, live, other) {
                    RuleFit::Admits(lifetime) => admitting.push((lifetime, group, live)),
                    RuleFit::Refuses => {}
                    RuleFit::NamesInVain(why) => near_miss = Some(format!("{} does not apply, because {why}", label())),
                    RuleFit::Unknown(why) => doubt = Some(format!("{} may allow it, but {why}", label())),
                }
            }
        }

        // A temporary rule is named only if the answer hangs on it.
        let longest = admitting.iter().min_by_key(|(lifetime, ..)| std::cmp::Reverse(*lifetime));
        let is_isolated = own.groups.iter().all(|id| snapshot.group(id).is_some_and(Group::isolates));
        let (answer, reason) = if let Some((lifetime, group, live)) = longest {
            let end = lifetime.describe_end().map(|end| format!(", which {end}")).unwrap_or_default();
            (Reachability::Yes, format!("{}{end}", rule_label(own, group, live)))
        } else if let Some(doubt) = doubt {
            (Reachability::Unknown, doubt)
        } else if is_isolated {
            (Reachability::No, format!("{} is isolated", own.name))
        } else {
            (Reachability::No, near_miss.unwrap_or_else(|| "no rule allows it".to_owned()))
        };
        if answer != Reachability::Yes && !is_isolated {
            self.suggest_rule(own, direction, other);
        }

        let names: Vec<_> = own.groups.iter().map(|id| snapshot.group_label(id)).collect();
        let checkpoint = format!("{} rules of {}", direction.adjective(), names.join(", "));
        GroupsVerdict {
            step: self.step(StepKind::Groups, checkpoint, answer, reason),
            admitting: admitting.iter().map(|(_, group, live)| (group.id.clone(), live.id.clone())).collect(),
            is_closed,
        }
    }

    fn suggest_rule(&mut self, own: &Node, direction: Direction, other: &Counterpart) {
        let (Some(group), Some(peer)) = (&own.main_group, &other.peer) else { return };
        let mut rule = Rule::new(RuleKey { direction, traffic: self.asked, peer: peer.clone() });
        if peer.group().is_some() && own.site.is_foreign(other.account.as_ref()) {
            rule.peer_account = other.account.clone();
        }
        self.path.missing_rules.push(MissingRule { site: own.site.index, group: group.clone(), rule });
    }
}

fn rule_label(own: &Node, group: &Group, live: &LiveRule) -> String {
    let snapshot = own.site.snapshot;
    let rule = snapshot.rule_label(&live.rule, &group.id);
    if own.groups.len() > 1 { format!("{rule} of {}", snapshot.group_label(&group.id)) } else { rule }
}

/// Whether a rule that is for the right traffic is also for the other end.
fn fit(own: &Node, group: &Group, live: &LiveRule, other: &Counterpart) -> RuleFit {
    let rule = &live.rule;
    if !rule.is_readable() {
        return RuleFit::Unknown("sgtui does not understand that rule");
    }
    let unconfirmed = &own.site.review_context.unconfirmed;
    let lifetime = unconfirmed.of_rule(&group.id, &rule.key).map_or(RuleLifetime::of(rule), RuleLifetime::Doubtful);

    if let Peer::Group(named) = &rule.key.peer {
        return match &other.references {
            _ if other.groups.contains(named) => RuleFit::Admits(lifetime),
            References::Useless(groups, why) if groups.contains(named) => RuleFit::NamesInVain(why),
            References::Doubtful(groups) if groups.contains(named) => {
                RuleFit::Unknown("AWS does not promise that a client's group counts behind a load balancer")
            }
            References::Unknown => RuleFit::Unknown("sgtui does not know which groups the other end has"),
            _ => RuleFit::Refuses,
        };
    }

    let Some(nets) = own.site.snapshot.nets_of(&rule.key.peer) else {
        return RuleFit::Unknown("sgtui could not read that prefix list");
    };
    let Some(net) = nets.iter().find(|net| other.address.is_in(net)) else { return RuleFit::Refuses };
    let entry_doubt = rule.key.peer.prefix_list().and_then(|list| unconfirmed.entries.get(list)?.get(net));
    RuleFit::Admits(entry_doubt.map_or(lifetime, |doubt| RuleLifetime::Doubtful(*doubt)))
}
