//! What each accepted conversation of an interface means for its rules.

use super::Conversations;
use super::conversation::FlowAction;
use super::conversation::is_host;
use super::directory::InterfaceDirectory;
use super::filter::{InterfaceRules, PreparedRule, RuleFit, TrafficFlow};
use super::opening::{ConversationReader, ObservedFlow};
use super::replacement::AddressPool;
use crate::model::{Direction, Interface};

/// How a flow relates to one rule. It `is_alone` if no other rule admits the flow.
#[derive(Clone, Copy)]
pub enum RuleRelevance {
    Admits { is_alone: bool },
    Doubt(PossibleUse),
}

/// Why a rule may be needed for a flow that it does not certainly admit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PossibleUse {
    MayBeReply,
    MayBeItsPeer,
    /// AWS accepted it and no rule explains that, so sgtui's picture of the rules is incomplete.
    Unexplained,
    /// The peer is admitted by its address, and its replacement may get an address that only this rule admits.
    MayServeReplacement,
    /// See [`TrafficFlow::companions`].
    Companion,
    /// The interface is a client of the very service that the rule is for, as a replica is until it is promoted.
    MayBeReplica,
}

impl PossibleUse {
    pub fn explain(self, prepared: &PreparedRule, flow: &TrafficFlow) -> String {
        let address = flow.peer.addr();
        let traffic = flow.traffic();
        match self {
            Self::MayBeReply => format!("the flow logs do not show which side opened the connections with {address}"),
            Self::Unexplained => {
                format!(
                    "AWS accepted {traffic} with {address}, and sgtui found no rule that allows it. It may have \
                     been this rule"
                )
            }
            Self::MayServeReplacement if flow.has_fallback_servers() => {
                format!("the rule may be for a standby that takes over from {address} on {traffic}")
            }
            Self::MayServeReplacement => {
                format!(
                    "{address} uses {traffic}, and whatever replaces it may get an address that only this rule allows"
                )
            }
            Self::Companion if flow.port() == Some(53) => {
                format!("there is DNS traffic with {address}, and large answers need tcp 53")
            }
            Self::Companion => {
                format!("the IPsec tunnel with {address} may need this rule when it reconnects")
            }
            Self::MayBeReplica => {
                format!(
                    "the interface connects to {address} on {traffic} itself, so it may be a replica that can take over"
                )
            }
            Self::MayBeItsPeer if prepared.is_for_a_type() => {
                "the flow logs show ICMP traffic, but not its type".to_owned()
            }
            Self::MayBeItsPeer if !is_host(&flow.peer) => {
                format!("the flow logs have too many addresses in {} to tell them apart", flow.peer)
            }
            Self::MayBeItsPeer if prepared.live.rule.key.peer.group().is_some() => {
                format!(
                    "{address} used {traffic}, and sgtui cannot tell whether the rule's group reference allowed that"
                )
            }
            Self::MayBeItsPeer => format!("{address} used {traffic}, and the entries of the prefix list are unknown"),
        }
    }
}

/// The conversations of one interface, beside its rules.
pub struct InterfaceTraffic<'a> {
    interface: &'a Interface,
    pub filter: InterfaceRules<'a>,
    /// In order.
    pub conversations: Conversations,
    pub has_accepts: bool,
}

impl<'a> InterfaceTraffic<'a> {
    pub fn read(interface: &'a Interface, directory: &'a InterfaceDirectory<'a>) -> Result<Self, String> {
        let observed = directory.evidence.interfaces.get(&interface.id);
        let conversations = match observed {
            Some(observed) => (observed.conversations)()?,
            None => Conversations::new(),
        };
        let has_accepts = observed.is_some_and(|observed| observed.coverage.has_accepts);
        Ok(Self { interface, filter: InterfaceRules::new(&interface.groups, directory), conversations, has_accepts })
    }

    pub fn reader(&self) -> ConversationReader<'_> {
        ConversationReader::new(
            self.filter.directory.addresses_of(self.interface),
            Some(&self.filter),
            &self.conversations,
        )
    }

    /// A reader that is quicker to make, and tells only which end is the interface's.
    pub fn reader_of_addresses(&self) -> ConversationReader<'_> {
        ConversationReader::new(self.filter.directory.addresses_of(self.interface), None, &[])
    }

    /// Calls `found` for each way in which an accepted conversation may have been opened. Fails if the interface's end
    /// of some conversation is unknown.
    pub fn visit_openings(&self, mut found: impl FnMut(ObservedFlow)) -> Result<(), String> {
        let reader = self.reader();
        let mut foreign = None;
        for (talk, tally) in self.conversations.iter().filter(|(talk, _)| talk.outcome == FlowAction::Accepted) {
            match reader.own_end(talk) {
                Some(own) => reader.read(talk, tally, own, &mut found),
                None => foreign = Some(talk.ends),
            }
        }
        match foreign {
            Some([one, other]) => Err(format!(
                "{} has traffic between {} and {}, and sgtui does not know which of the two addresses was its own",
                self.interface.id,
                one.addr(),
                other.addr()
            )),
            None => Ok(()),
        }
    }

    /// Calls `found` for every rule that each opening bears on, with the rule's index among those of its direction.
    pub fn visit_rule_matches(&self, mut found: impl FnMut(&ObservedFlow, usize, RuleRelevance)) -> Result<(), String> {
        let mut fits = Vec::new();
        self.visit_openings(|opening| {
            let flow = &opening.flow;
            let prepared_rules = self.filter.rules(flow.direction);
            fits.clear();
            fits.extend(self.filter.admitting(flow));
            if fits.is_empty() {
                for (index, _) in prepared_rules.iter().enumerate().filter(|(_, prepared)| prepared.carries(flow)) {
                    found(&opening, index, RuleRelevance::Doubt(PossibleUse::Unexplained));
                }
                return;
            }

            // Something admitted it, so the ICMP was of this rule's type.
            if let [(only, fit)] = &mut fits[..]
                && prepared_rules[*only].is_for_a_type()
                && prepared_rules[*only].live.rule.key.peer.net().is_some()
                && is_host(&flow.peer)
            {
                *fit = RuleFit::Yes;
            }
            let admitting = fits.iter().filter(|(_, fit)| *fit == RuleFit::Yes).count();
            for &(index, fit) in &fits {
                let relevance = match fit {
                    _ if !opening.is_certain => RuleRelevance::Doubt(PossibleUse::MayBeReply),
                    RuleFit::Yes => RuleRelevance::Admits { is_alone: admitting == 1 },
                    RuleFit::Maybe | RuleFit::No => RuleRelevance::Doubt(PossibleUse::MayBeItsPeer),
                };
                found(&opening, index, relevance);
            }
            self.mark_rules_needed_later(&opening, &fits, &mut found);
        })
    }

    /// Marks the rules that the same two ends may need later. `fits` are the rules that admit the flow today.
    fn mark_rules_needed_later(
        &self,
        opening: &ObservedFlow,
        fits: &[(usize, RuleFit)],
        found: &mut impl FnMut(&ObservedFlow, usize, RuleRelevance),
    ) {
        let flow = &opening.flow;
        let directory = self.filter.directory;
        let prepared_rules = self.filter.rules(flow.direction);
        let others =
            prepared_rules.iter().enumerate().filter(|(index, _)| fits.iter().all(|(fitting, _)| fitting != index));
        if let Some(pool) = AddressPool::at_risk(flow, &self.filter) {
            for (index, _) in others.clone().filter(|(_, prepared)| pool.is_served_by(prepared, flow, directory)) {
                found(opening, index, RuleRelevance::Doubt(PossibleUse::MayServeReplacement));
            }
        }
        if opening.is_certain && flow.may_be_replication() {
            self.mark_replica_rules(opening, found);
        }
        for companion in flow.companions() {
            for (index, _) in others.clone().filter(|(_, prepared)| prepared.may_serve(&companion, directory)) {
                found(opening, index, RuleRelevance::Doubt(PossibleUse::Companion));
            }
        }
    }

    /// Marks the inbound rules for exactly the port that an outbound opening went to.
    fn mark_replica_rules(&self, outbound: &ObservedFlow, found: &mut impl FnMut(&ObservedFlow, usize, RuleRelevance)) {
        let inbound = ObservedFlow { flow: TrafficFlow { direction: Direction::In, ..outbound.flow }, ..*outbound };
        for (index, prepared) in self.filter.rules(Direction::In).iter().enumerate() {
            if prepared.live.rule.key.traffic == inbound.flow.traffic() {
                found(&inbound, index, RuleRelevance::Doubt(PossibleUse::MayBeReplica));
            }
        }
    }
}
