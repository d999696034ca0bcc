//! The `:` commands.

use std::path::PathBuf;

use super::Update;
use crate::analysis::query::Query;
use crate::engine::{Changeset, Stager};
use crate::model::line::RuleLine;
use crate::model::text::{count, suggestion};
use crate::model::{GroupId, PeerSpec, Problem, refuse, traffic_syntax};
use crate::present::{Tone, line, review};
use crate::tui::input::{Field, Suggestions};
use crate::tui::listings;
use crate::tui::message::{Effect, ListJob};
use crate::tui::overlay::{Item, ListKind, Listing};
use crate::tui::state::MyIp;
use crate::workflow::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Add,
    Region,
    Profile,
    Audit,
    History,
    Reach,
    Usage,
    Rules,
    AllRegions,
    Replace,
    Describe,
    Copy,
    Tag,
    Create,
    Clone,
    DeleteGroup,
    Import,
    Diff,
    Undo,
    Expire,
    Discard,
    Conflicts,
    Log,
    Quit,
}

/// Each with its name, its arguments (optional ones in brackets) and what it does.
#[rustfmt::skip]
pub const COMMANDS: [(Command, &str, &str, &str); 24] = [
    (Command::Add, "add", "RULE", "Stage a rule line in this group"),
    (Command::Region, "region", "[NAME]", "Switch region"),
    (Command::Profile, "profile", "[NAME]", "Switch AWS profile"),
    (Command::Audit, "audit", "", "Audit the live rules"),
    (Command::History, "history", "", "Past runs"),
    (Command::Reach, "reach", "SOURCE [TARGET] TRAFFIC", "Can it reach this group, or TARGET?"),
    (Command::Usage, "usage", "[GROUP]", "What uses a group"),
    (Command::Rules, "rules", "", "Every rule of every group"),
    (Command::AllRegions, "all-regions", "[QUERY]", "Search every enabled region"),
    (Command::Replace, "replace", "OLD NEW [keep-old]", "Swap a peer everywhere, with a tick list"),
    (Command::Describe, "describe", "[TEXT]", "Describe the rule or the marked ones"),
    (Command::Copy, "copy", "GROUP...", "Copy the rule or the marked ones"),
    (Command::Tag, "tag", "KEY=VALUE|KEY-", "Tag the group, or in the right pane the rules"),
    (Command::Create, "create", "NAME [DESCRIPTION]", "Stage a new group in this group's VPC"),
    (Command::Clone, "clone", "NAME [DESCRIPTION]", "Stage a copy of this group"),
    (Command::DeleteGroup, "delete-group", "", "Stage deleting this group"),
    (Command::Import, "import", "FILE", "Stage a rules file or CSV"),
    (Command::Diff, "diff", "FILE", "What changed since a snapshot"),
    (Command::Undo, "undo", "[RUN]", "Stage the reverse of a run"),
    (Command::Expire, "expire", "", "Stage removing the overdue rules"),
    (Command::Discard, "discard", "", "Drop everything staged"),
    (Command::Conflicts, "conflicts", "", "Settle conflicts"),
    (Command::Log, "log", "", "Every request made"),
    (Command::Quit, "quit", "", "Quit"),
];

fn path(text: &str) -> Result<PathBuf, Problem> {
    match (text.strip_prefix("~/"), std::env::home_dir()) {
        _ if text == "-" => refuse!("the console cannot read from stdin; name a file"),
        (Some(rest), Some(home)) => Ok(home.join(rest)),
        _ => Ok(text.into()),
    }
}

impl Update<'_> {
    pub(super) fn run_command(&mut self, text: &str) {
        self.try_command(text).unwrap_or_else(|problem| self.complain(problem));
    }

    /// On an error the command line stays open, so nothing typed is lost.
    pub(super) fn try_command(&mut self, text: &str) -> Result<(), Problem> {
        let (word, rest) = text.trim().split_once(' ').map_or((text.trim(), ""), |(word, rest)| (word, rest.trim()));
        let (command, name, arguments, _) =
            match COMMANDS.iter().filter(|(_, name, ..)| name.starts_with(word)).collect::<Vec<_>>()[..] {
                _ if word.is_empty() => return Ok(()),
                [only] => *only,
                _ => refuse!("{word} is no command{}", suggestion(word, COMMANDS.map(|(_, name, ..)| name))),
            };
        if rest.is_empty() && arguments.starts_with(char::is_alphabetic) {
            refuse!("write :{name} {arguments}");
        }
        let outcome = self.command(command, rest, text);
        if matches!(self.state.my_ip, MyIp::Asking(Some(_))) {
            self.say("Looking up myip…");
            return Ok(());
        }
        outcome
    }

    fn current_group(&self) -> Result<GroupId, Problem> {
        self.state.group().map(|group| group.id.clone()).ok_or_else(|| Problem::new("pick a group first"))
    }

    fn stage_command(&mut self, stage: impl FnOnce(&mut Stager) -> Result<(), Problem>) -> Result<(), Problem> {
        let trial = self.trial(stage)?;
        if self.commit(trial) {
            self.state.browse.marks.clear();
        }
        Ok(())
    }

    /// An answer about the whole account must not come from a part of it.
    fn whole_snapshot(&self) -> Result<std::sync::Arc<crate::model::Snapshot>, Problem> {
        if self.state.snapshot().taken_at.is_none() && !matches!(self.state.options.source, Source::Snapshot(_)) {
            refuse!("the rules are not all read yet");
        }
        Ok(self.state.account.snapshot.clone())
    }

    fn command(&mut self, command: Command, rest: &str, whole: &str) -> Result<(), Problem> {
        let (words, targets): (Vec<&str>, _) = (rest.split_whitespace().collect(), self.state.browse.targets());
        let (policy, my_ip) = (self.state.account.policy.clone(), self.state.known_ip());
        match command {
            Command::Add if rest.rsplit('"').next().is_some_and(|unquoted| unquoted.contains(" --for")) => {
                refuse!("for a rule that expires, use the form, which has a field for it")
            }
            Command::Add => {
                let (line, group) = (RuleLine::parse(rest)?, self.current_group()?);
                self.await_my_ip(line.peers.iter(), Some(whole))?;
                self.stage_command(|stager| stager.add_line(&group, &line, None, my_ip))?;
            }
            Command::Region | Command::Profile if matches!(self.state.options.source, Source::Snapshot(_)) => {
                refuse!("a snapshot holds one account and region")
            }
            Command::Profile if matches!(self.state.options.source, Source::Demo(_)) => {
                refuse!("the demo has no profiles")
            }
            Command::Region if rest.is_empty() => self.show(listings::choice("region", &self.state.regions)),
            Command::Profile if rest.is_empty() => self.show(listings::choice("profile", &self.state.profiles)),
            Command::Region => self.switch_to(self.state.options.in_region(rest)),
            Command::Profile => self.switch_to(self.state.options.with_profile(rest)),
            Command::Audit => {
                self.wait_for("Auditing", Effect::List(ListJob::Audit(self.whole_snapshot()?, policy, self.state.now)))
            }
            Command::History => self.wait_for("Reading the journals", Effect::List(ListJob::History)),
            Command::Log => self.wait_for("Reading the log", Effect::List(ListJob::Log)),
            Command::Diff => {
                self.wait_for("Comparing", Effect::List(ListJob::Diff(path(rest)?, self.whole_snapshot()?)))
            }
            Command::AllRegions => {
                let query = Query::parse(if rest.is_empty() { &self.state.browse.query_text } else { rest })?;
                self.wait_for("Searching every region", Effect::List(ListJob::AllRegions(query, policy)));
            }
            Command::Reach => self.reach(&words)?,
            Command::Usage => {
                let snapshot = self.state.snapshot();
                let group = if rest.is_empty() {
                    snapshot.find_group(self.current_group()?.as_str())
                } else {
                    snapshot.find_group(rest)
                };
                self.show(listings::usage(group?, snapshot));
            }
            Command::Rules => self.show_matches(Query::default(), ""),
            Command::Replace => self.offer_replacement(&words, whole)?,
            Command::Describe | Command::Copy if targets.is_empty() => refuse!("pick or mark some rules first"),
            Command::Describe => self.stage_command(|stager| {
                targets.iter().try_for_each(|(group, row)| stager.describe(group, row, rest.trim_matches('"')))
            })?,
            Command::Copy => self.stage_command(|stager| {
                for word in rest.split([' ', ',']).filter(|word| !word.is_empty()) {
                    let to = stager.snapshot().find_group(word)?.id.clone();
                    targets.iter().try_for_each(|(from, row)| stager.copy(from, &stager.rule_in(from, row)?, &to))?;
                }
                Ok(())
            })?,
            Command::Tag => {
                let (group, tags) = (self.current_group()?, [rest.to_owned()]);
                self.stage_command(|stager| match &targets[..] {
                    [] => stager.tag_group(&group, &tags),
                    rows => rows.iter().try_for_each(|(group, row)| stager.tag_rule(group, row, &tags)),
                })?;
            }
            Command::Create | Command::Clone => self.new_group(command, rest)?,
            Command::DeleteGroup => {
                let group = self.whole_snapshot().and(self.current_group())?;
                self.stage_command(|stager| stager.delete_group(&group))?;
            }
            Command::Import => self.wait_for("Importing", Effect::Import(vec![path(rest)?])),
            Command::Undo => {
                self.wait_for("Reading the run's groups", Effect::StageUndo(words.first().map(|id| (*id).to_owned())))
            }
            Command::Expire => self.stage_command(Stager::remove_overdue)?,
            Command::Discard => _ = self.replace_changeset(Changeset::default()),
            Command::Conflicts => self.show_conflicts(),
            Command::Quit => self.quit(),
        }
        Ok(())
    }

    fn reach(&mut self, words: &[&str]) -> Result<(), Problem> {
        let traffic = |words: &[&str]| traffic_syntax::parse(&words.join(" "));
        let (source, target, traffic) = match words {
            [source, rest @ ..] if traffic(rest).is_ok() || rest.len() < 2 => {
                (source, self.current_group()?.to_string(), traffic(rest)?)
            }
            [source, target, rest @ ..] => (source, (*target).to_owned(), traffic(rest)?),
            _ => refuse!("write :reach SOURCE [TARGET] TRAFFIC"),
        };
        let (snapshot, staged) = (self.whole_snapshot()?, self.state.account.changeset.clone());
        self.wait_for(
            "Checking",
            Effect::List(ListJob::Reach { source: (*source).to_owned(), target, traffic, snapshot, staged }),
        );
        Ok(())
    }

    fn new_group(&mut self, command: Command, rest: &str) -> Result<(), Problem> {
        let (name, description) = rest
            .split_once(' ')
            .map_or((rest, None), |(name, description)| (name, Some(description.trim().trim_matches('"'))));
        let (source, vpc) = (self.current_group(), self.state.group().and_then(|group| group.vpc.clone()));
        let mut created = GroupId::default();
        self.stage_command(|stager| {
            created = match command {
                Command::Clone => stager.clone_group(&source?, name, description, None),
                _ => stager.create_group(name, description.unwrap_or(name), vpc.as_ref().map(|vpc| vpc.as_str()), &[]),
            }?;
            Ok(())
        })?;
        self.go_to(&created, None);
        Ok(())
    }

    fn offer_replacement(&mut self, words: &[&str], whole: &str) -> Result<(), Problem> {
        let ([old, new] | [old, new, "keep-old"]) = words else {
            refuse!("write :replace OLD NEW, and keep-old to keep the old peer too")
        };
        let (peers, snapshot) = ([PeerSpec::parse(old)?, PeerSpec::parse(new)?], self.whole_snapshot()?);
        self.await_my_ip(peers.iter(), Some(whole))?;
        let [old_peer, new_peer] = peers;
        let rows = self.state.stager().rows_with_peer(&old_peer, self.state.known_ip())?;
        let title = format!("Replace {old} with {new} in {}", count(rows.len(), "rule"));
        let entries = rows.into_iter().filter_map(|row| {
            let (group, found) = self.state.find(&row)?;
            Some((
                line(Tone::Strong, format!("{}  ", group.name))
                    .and(Tone::Plain, review::rule_text(found.rule, &group.id, &snapshot)),
                Item::Row(row),
            ))
        });
        let mut listing = Listing::of(
            title,
            ListKind::Replace { new: new_peer, keep_old: words.len() == 3 },
            entries,
            "No rule has that peer.",
        );
        listing.marks = (0..listing.items.len()).collect();
        self.show(listing);
        Ok(())
    }

    pub(super) fn complete_command(&self, field: &Field) -> Suggestions {
        let (word, state) = (field.last_word(), &*self.state);
        let Some((name, _)) = field.text().trim_start().split_once(' ') else {
            let commands = COMMANDS.iter().map(|(_, name, arguments, help)| {
                (
                    (*name).to_owned(),
                    format!("{name}{}", if arguments.is_empty() { "" } else { " " }),
                    (*help).to_owned(),
                )
            });
            return Suggestions::matching(word, commands);
        };
        let plain = |names: &[String]| {
            Suggestions::matching(word, names.iter().map(|name| (name.clone(), name.clone(), String::new())))
        };
        match name {
            "region" => plain(&state.regions),
            "profile" => plain(&state.profiles),
            _ if word.is_empty() || field.text().contains('"') || traffic_syntax::parse(word).is_ok() => {
                Suggestions::default()
            }
            "add" if field.text().split_whitespace().count() > 3 => {
                state.group().map(|group| self.complete_peer(word, group)).unwrap_or_default()
            }
            "reach" | "usage" | "copy" | "replace" if !["tcp", "udp", "icmp"].contains(&word) => {
                let groups = state.snapshot().groups().map(|group| {
                    let text = if group.name.contains([' ', ',']) || group.is_default() {
                        group.id.to_string()
                    } else {
                        group.name.clone()
                    };
                    (group.name.clone(), text, format!("{}  {}", group.id, state.snapshot().vpc_label(group)))
                });
                Suggestions::matching(word, groups)
            }
            _ => Suggestions::default(),
        }
    }
}
