//! Turns an edit of a schedule into what a user would ask for, given what the stand-in holds.

use ipnet::IpNet;
use jiff::SignedDuration;

use super::oracle::RuleClaim;
use super::packets::{self, line_with_peer};
use super::steps::{Compacting, Pick, ScheduledEdit, chosen};
use crate::demo::{FakeRegion, FakeRule};
use crate::engine::{InLists, Intent, ReplaceScope, RuleEdit, RuleRef};
use crate::model::line::RuleLine;
use crate::model::{PeerSpec, RuleId};
use crate::testing::command;

/// One command of the user.
#[derive(Clone, Debug)]
pub struct UserCommand {
    pub intent: Intent,
    /// For a command that adds or removes one rule.
    pub claim: Option<RuleClaim>,
}

impl From<Intent> for UserCommand {
    fn from(intent: Intent) -> Self {
        Self { intent, claim: None }
    }
}

pub fn replace(old: &str, new: &str) -> Intent {
    Intent::Replace {
        old: PeerSpec::parse(old).unwrap(),
        new: PeerSpec::parse(new).unwrap(),
        among: ReplaceScope::Matches(Default::default()),
        keep_old: false,
        in_lists: InLists::All,
    }
}

fn add(group: &str, line: String, seconds: Option<i64>) -> UserCommand {
    let lines = vec![RuleLine::parse(&line).unwrap()];
    let intent = Intent::Add { group: group.to_owned(), lines, lifetime: seconds.map(SignedDuration::from_secs) };
    // The oracle cannot look up a peer that is given by name.
    let has_a_range = packets::parse(&line).peer.contains('/');
    let claim = has_a_range.then(|| RuleClaim { group: group.to_owned(), line, is_there: true });
    UserCommand { intent, claim }
}

fn remove(group: &str, rule: &FakeRule) -> UserCommand {
    let line = line_with_peer(rule, &rule.peer);
    let intent = Intent::RemoveLines { group: group.to_owned(), lines: vec![RuleLine::parse(&line).unwrap()] };
    UserCommand { intent, claim: Some(RuleClaim { group: group.to_owned(), line, is_there: false }) }
}

fn reference(rule: &FakeRule) -> RuleRef {
    RuleRef::Id(RuleId::new(&rule.id))
}

fn edit(rule: &FakeRule, edit: RuleEdit) -> UserCommand {
    Intent::Edit(vec![reference(rule)], edit).into()
}

fn rewrite(rule: &FakeRule, line: &str) -> UserCommand {
    edit(rule, RuleEdit { line: RuleLine::parse(line).ok(), ..RuleEdit::default() })
}

fn remove_rules_naming(peer: &str, truth: &FakeRegion) -> UserCommand {
    let naming = packets::rules(truth).filter(|(_, rule)| rule.peer == peer);
    Intent::Remove(naming.map(|(_, rule)| reference(rule)).collect()).into()
}

/// Puts an interface, an entry and a blocked range in the places of `ENI`, `ENTRY` and `DENIED`.
fn fill(text: &str, pick: Pick, truth: &FakeRegion) -> String {
    let mut text = text.replace("ENI", &truth.interfaces[pick % 3].id);
    let offices = truth.prefix_lists.iter().find(|list| list.name == "offices");
    if let Some(entry) = offices.and_then(|list| chosen(&list.entries, pick)) {
        text = text.replace("ENTRY", entry);
    }
    if let Some(deny) = chosen(truth.acls[0].entries.iter().filter(|entry| entry.action == "deny"), pick) {
        text = text.replace("DENIED", &deny.cidr);
    }
    text
}

/// `None` if there is nothing to pick from. An undo needs the journals, so it is left to the player.
pub fn for_edit(what: &ScheduledEdit, truth: &FakeRegion) -> Option<Vec<UserCommand>> {
    let group = |pick: Pick| chosen(truth.groups.keys(), pick);
    let rule = |pick: Pick| chosen(packets::rules(truth), pick);
    let commands = match what {
        ScheduledEdit::Add { group: pick, line, seconds } => vec![add(group(*pick)?, line.to_string(), *seconds)],
        ScheduledEdit::Cover { rule: pick, seconds } => {
            let (group, rule) = rule(*pick)?;
            let wider = if rule.peer.contains(':') { "fd00::/120" } else { "10.0.0.0/28" };
            vec![add(group, line_with_peer(rule, wider), *seconds)]
        }
        ScheduledEdit::Change(pick, line) => vec![rewrite(rule(*pick)?.1, &line.to_string())],
        ScheduledEdit::ChangePeer(pick, peer) => {
            let (_, rule) = rule(*pick)?;
            vec![rewrite(rule, &line_with_peer(rule, peer))]
        }
        ScheduledEdit::Split(pick) => {
            let (group, rule) = rule(*pick)?;
            let range: IpNet = rule.peer.parse().ok()?;
            let halves = range.subnets(range.prefix_len() + 1).ok()?;
            let mut lines = halves.map(|half| line_with_peer(rule, &half.to_string()));
            vec![rewrite(rule, &lines.next()?), add(group, lines.next()?, None)]
        }
        ScheduledEdit::Remove(pick) => {
            let (group, rule) = rule(*pick)?;
            vec![remove(group, rule)]
        }
        ScheduledEdit::Describe(pick) => {
            let description = Some(format!("mine {pick}"));
            vec![edit(rule(*pick)?.1, RuleEdit { description, ..RuleEdit::default() })]
        }
        ScheduledEdit::Tag(pick) => {
            let tags = vec![format!("team={pick}")];
            if pick % 2 == 0 {
                vec![Intent::TagGroup { group: group(pick / 2)?.clone(), tags }.into()]
            } else {
                vec![edit(rule(pick / 2)?.1, RuleEdit { tags, ..RuleEdit::default() })]
            }
        }
        ScheduledEdit::Replace(old, new) => vec![replace(old, new).into()],
        ScheduledEdit::Create => {
            vec![Intent::CreateGroup { name: "d".to_owned(), description: None, vpc: None, tags: Vec::new() }.into()]
        }
        ScheduledEdit::Clone(pick) => {
            let source = group(*pick)?.clone();
            vec![Intent::CloneGroup { source, name: "d".to_owned(), description: None, vpc: None }.into()]
        }
        ScheduledEdit::Delete(pick) => {
            let id = &chosen(truth.groups.values().filter(|group| group.name.as_str() >= "c"), *pick)?.id;
            vec![remove_rules_naming(id, truth), Intent::DeleteGroup(id.clone()).into()]
        }
        ScheduledEdit::Say(text, pick) => vec![command(&fill(text, *pick, truth)).ok()?.into()],
        ScheduledEdit::NewList(pick, range) => {
            let list = command(&format!("prefix-list create new {range}")).unwrap();
            vec![list.into(), add(group(*pick)?, "in tcp 1 new".to_owned(), None)]
        }
        ScheduledEdit::Compact(pick, range, how) => {
            let (group, rule) = rule(*pick)?;
            let text = match how {
                Compacting::WithoutLoss => format!("compact {group}"),
                Compacting::ToOneRuleFewer => format!("compact {group} --fit {}", truth.groups[group].rules.len()),
            };
            vec![add(group, line_with_peer(rule, range), None), command(&text).unwrap().into()]
        }
        ScheduledEdit::DeleteList(pick) => {
            let lists = truth.prefix_lists.iter().filter(|list| ["offices", "new"].contains(&list.name.as_str()));
            let id = &chosen(lists, *pick)?.id;
            vec![remove_rules_naming(id, truth), command(&format!("prefix-list delete {id}")).unwrap().into()]
        }
        ScheduledEdit::Undo(_) => return None,
    };
    Some(commands)
}
