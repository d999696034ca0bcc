//! The `:` commands. Those that stage something only parse into an intent.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::SignedDuration;

use super::verbs;
use crate::analysis::query::Query;
use crate::engine::{Edit, Feed, Intent, RuleEdit, RuleRef, Stager, merge, rows_with_peer};
use crate::model::line::RuleLine;
use crate::model::text::suggestion;
use crate::model::{Failure, Group, Interface, PeerSpec, Problem, Snapshot, Traffic, refuse, time, traffic_syntax};
use crate::store::{peer_file, snapshot_file};
use crate::tui::desk::{Desk, Place, Request};
use crate::tui::lookups::Lookup;
use crate::tui::message::Job;
use crate::tui::screens::browse::Focus;
use crate::tui::screens::list::{answers, pickers, prefix_lists};
use crate::tui::screens::page::Page;
use crate::tui::world::World;
use crate::workflow::fleet::Reading;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Add,
    Region,
    Profile,
    Audit,
    History,
    Reach,
    Usage,
    Instance,
    Rules,
    AllRegions,
    Fleet,
    Blame,
    Compare,
    Graph,
    Flows,
    Replace,
    Describe,
    Copy,
    Tag,
    Create,
    Clone,
    DeleteGroup,
    Remove,
    PrefixList,
    /// One of those that are written as in a shell.
    Verb,
    Import,
    Diff,
    Undo,
    Expire,
    Discard,
    Conflicts,
    Doctor,
    Log,
    Quit,
}

/// A command with its name, its arguments (optional ones in brackets) and what it does.
type Entry = (Command, &'static str, &'static str, &'static str);

#[rustfmt::skip]
pub const COMMANDS: [Entry; 42] = [
    (Command::Add, "add", "RULE [--for TIME]", "Stage a rule line in this group, for good or for a time"),
    (Command::Region, "region", "[NAME]", "Switch region"),
    (Command::Profile, "profile", "[NAME]", "Switch AWS profile"),
    (Command::Audit, "audit", "[QUERY]", "Audit the live rules"),
    (Command::History, "history", "", "Past runs"),
    (Command::Reach, "reach", "SOURCE [TARGET] TRAFFIC", "Can it reach this group, or TARGET?"),
    (Command::Usage, "usage", "[GROUP]", "What uses a group"),
    (Command::Instance, "instance", "[NAME]", "What guards an instance, interface or address"),
    (Command::Rules, "rules", "", "Every rule of every group"),
    (Command::AllRegions, "all-regions", "[QUERY]", "Search every enabled region"),
    (Command::Fleet, "fleet", "[QUERY]", "Show or search the accounts and regions that sgtui was started with"),
    (Command::Blame, "blame", "[GROUP]", "Who last changed each rule, and the rules that are gone"),
    (Command::Compare, "compare", "OTHER", "Compare this group with [PROFILE:][REGION:]GROUP, to make it like that"),
    (Command::Graph, "graph", "[GROUP]", "Draw a group among its neighbours"),
    (Command::Flows, "flows", "[rules [QUERY] | denied [GROUP] | load [SOURCE...] [--since TIME] [--format FIELDS] | clear | sql TABLE]", "Flow logs: which rules are used, what was rejected, and loading them"),
    (Command::Replace, "replace", "OLD NEW [keep-old] [lists]", "Swap a peer everywhere, with a tick list"),
    (Command::Describe, "describe", "[TEXT]", "Describe the rule or the marked ones"),
    (Command::Copy, "copy", "GROUP...", "Copy the rule or the marked ones"),
    (Command::Tag, "tag", "KEY=VALUE|KEY-", "Tag the group, or in the right pane the rules"),
    (Command::Create, "create", "NAME [DESCRIPTION]", "Stage a new group in this group's VPC"),
    (Command::Clone, "clone", "NAME [DESCRIPTION]", "Stage a copy of this group"),
    (Command::DeleteGroup, "delete-group", "", "Stage deleting this group"),
    (Command::Remove, "remove", "[QUERY]", "Stage removing every rule that matches the search, or QUERY"),
    (Command::PrefixList, "prefix-list", "[LIST | add LIST CIDR... [--description TEXT] | remove LIST CIDR... | create NAME CIDR... | resize LIST N | delete LIST]", "Show prefix lists, or stage a change to one"),
    (Command::Verb, "attach", "INSTANCE GROUP... [--instead-of GROUP]", "Stage putting groups on an interface"),
    (Command::Verb, "detach", "INSTANCE GROUP...", "Stage taking groups off an interface"),
    (Command::Verb, "isolate", "INSTANCE [--allow 'RULE']", "Stage cutting off a compromised instance"),
    (Command::Verb, "block", "CIDR [--vpc VPC]", "Stage denying an address in the network ACLs"),
    (Command::Verb, "unblock", "CIDR [--vpc VPC]", "Stage removing such a deny"),
    (Command::Verb, "compact", "[GROUP] [--fit N] [--merge-descriptions]", "Stage merging this group's rules into fewer"),
    (Command::Verb, "tighten", "[GROUP] [--min-days N]", "Stage cutting this group down to the traffic in the flow logs"),
    (Command::Verb, "follow", "DIRECTION TRAFFIC SOURCE | LIST SOURCE [--select PATH] [--name LABEL] [--fit N]", "Stage rules for the addresses in a file, a URL, dns:NAME or myip"),
    (Command::Verb, "waive", "RULE_ID|GROUP CODE [--for TIME] --why TEXT", "Stage accepting a finding"),
    (Command::Import, "import", "FILE", "Stage a rules file or CSV"),
    (Command::Diff, "diff", "FILE", "What changed since a snapshot"),
    (Command::Undo, "undo", "[RUN]", "Take back the last run, or another: stage its reverse"),
    (Command::Expire, "expire", "", "Stage removing the overdue rules"),
    (Command::Discard, "discard", "", "Drop everything staged"),
    (Command::Conflicts, "conflicts", "", "Settle conflicts"),
    (Command::Doctor, "doctor", "[GROUP]", "Check the sign-in and the rights"),
    (Command::Log, "log", "", "Every request made"),
    (Command::Quit, "quit", "", "Quit"),
];

/// What these stand for, though other commands start with them too.
const SHORT_FORMS: [(&str, &str); 12] = [
    ("b", "block"),
    ("bl", "block"),
    ("com", "compact"),
    ("comp", "compact"),
    ("compa", "compact"),
    ("f", "follow"),
    ("fl", "fleet"),
    ("i", "import"),
    ("p", "profile"),
    ("pr", "profile"),
    ("t", "tag"),
    ("un", "undo"),
];

fn path(text: &str) -> Result<PathBuf, Problem> {
    if text == "-" {
        refuse!("the console cannot read from stdin; name a file");
    }
    Ok(peer_file::with_home(text))
}

/// Takes `--for TIME` or `for TIME` out of a rule line, from before or after its description.
fn split_lifetime(text: &str) -> Result<(String, Option<SignedDuration>), Problem> {
    let quoted = text.find('"').zip(text.rfind('"')).map_or(0..0, |(open, close)| open..close);
    let flags = [" --for=", " --for ", " for "].into_iter().flat_map(|flag| text.rmatch_indices(flag));
    let Some((at, flag)) = flags.into_iter().find(|(at, _)| !quoted.contains(at)) else {
        return Ok((text.to_owned(), None));
    };
    let rest = text[at + flag.len()..].trim_start();
    let (time, tail) = rest.split_once(' ').unwrap_or((rest, ""));
    Ok((format!("{} {tail}", &text[..at]), Some(time::parse_duration(time)?)))
}

/// The old and the new peer, whether to keep the old, and whether lists are meant too.
pub fn replacement(text: &str) -> Result<([PeerSpec; 2], bool, bool), Problem> {
    let words: Vec<_> = text.split_whitespace().collect();
    let flags: Vec<_> = words.iter().skip(2).map(|word| word.trim_start_matches("--")).collect();
    let ([old, new, ..], true) = (&words[..], flags.iter().all(|flag| ["keep-old", "lists"].contains(flag))) else {
        refuse!("write :replace OLD NEW, with keep-old to keep the old peer too, and lists for prefix lists too")
    };
    Ok(([PeerSpec::parse(old)?, PeerSpec::parse(new)?], flags.contains(&"keep-old"), flags.contains(&"lists")))
}

/// By its name, or a start of it that no other has.
pub fn find(word: &str) -> Result<Entry, Problem> {
    let word = SHORT_FORMS.iter().find(|(short, _)| *short == word).map_or(word, |(_, name)| name);
    match COMMANDS.iter().filter(|(_, name, ..)| name.starts_with(word)).collect::<Vec<_>>()[..] {
        [only] => Ok(*only),
        _ => refuse!("{word} is no command{}", suggestion(word, COMMANDS.map(|(_, name, ..)| name))),
    }
}

pub fn run(text: &str, focus: &Focus, desk: &mut Desk) -> Result<(), Failure> {
    let (word, rest) = text.trim().split_once(' ').map_or((text.trim(), ""), |(word, rest)| (word, rest.trim()));
    if word.is_empty() {
        return Ok(());
    }
    let (command, name, arguments, _) = find(word)?;
    if rest.is_empty() && arguments.starts_with(char::is_alphabetic) {
        refuse!("write :{name} {arguments}");
    }
    let line = Line { whole: text, name, rest, focus, world: desk.world };
    if desk.world.estate.is_shown
        && !matches!(command, Command::Fleet | Command::Rules | Command::Profile | Command::Quit)
    {
        return super::across::run(command, name, rest, focus, desk);
    }
    let outcome = match line.intent(command, desk) {
        Ok(Some(intent)) => line.stage(&intent, desk),
        Ok(None) => line.perform(command, desk),
        Err(problem) => Err(problem.into()),
    };
    // The command is run again once the answer is known.
    if let Some(Request::LookUp(lookup, _)) = desk.requests.last() {
        if *lookup == Lookup::MyIp {
            desk.say("Looking up myip…");
        }
        return Ok(());
    }
    outcome
}

struct Line<'a> {
    whole: &'a str,
    name: &'a str,
    /// What follows the command's name.
    rest: &'a str,
    focus: &'a Focus,
    world: &'a World,
}

impl Line<'_> {
    fn group(&self) -> Result<&Group, Problem> {
        self.focus
            .group
            .as_ref()
            .and_then(|id| self.world.snapshot.group(id))
            .ok_or_else(|| Problem::new("pick a group first"))
    }

    /// The one that follows the command, or else the selected one.
    fn named_group(&self) -> Result<&Group, Problem> {
        if self.rest.is_empty() { self.group() } else { self.world.snapshot.find_group(self.rest) }
    }

    /// `None` for a command that stages nothing, or not without I/O.
    fn intent(&self, command: Command, desk: &mut Desk) -> Result<Option<Intent>, Problem> {
        let rest = self.rest;
        let targets = &self.focus.targets;
        let group = || self.group().map(|group| group.id.to_string());
        let edit = |edit| Intent::Edit(targets.iter().cloned().map(RuleRef::Row).collect(), edit);
        let (name, description) =
            rest.split_once(' ').map_or((rest, None), |(name, text)| (name, Some(text.trim().trim_matches('"'))));
        let name = name.to_owned();
        let description = description.map(str::to_owned);
        Ok(Some(match command {
            Command::Add => {
                let (text, lifetime) = split_lifetime(rest)?;
                let lines = vec![desk.await_files(RuleLine::parse(&text)?, Some(self.whole))?];
                Intent::Add { lines, group: group()?, lifetime }
            }
            Command::Describe | Command::Copy if targets.is_empty() => refuse!("pick or mark some rules first"),
            Command::Describe => {
                edit(RuleEdit { description: Some(rest.trim_matches('"').to_owned()), ..RuleEdit::default() })
            }
            Command::Copy => {
                let to = rest.split([' ', ',']).filter(|word| !word.is_empty()).map(str::to_owned);
                Intent::Copy { rows: targets.clone(), to: to.collect() }
            }
            Command::Tag if targets.is_empty() => Intent::TagGroup { group: group()?, tags: vec![rest.to_owned()] },
            Command::Tag => edit(RuleEdit { tags: vec![rest.to_owned()], ..RuleEdit::default() }),
            Command::Create => {
                let vpc = self.group().ok().and_then(|group| group.vpc.as_ref()).map(ToString::to_string);
                Intent::CreateGroup { name, description, vpc, tags: Vec::new() }
            }
            Command::Clone => Intent::CloneGroup { source: group()?, name, description, vpc: None },
            Command::DeleteGroup => Intent::DeleteGroup(self.world.whole_snapshot().and(group())?),
            Command::Remove => {
                let query = self.world.whole_snapshot().and(Query::parse(if rest.is_empty() {
                    &self.focus.query
                } else {
                    rest
                }))?;
                Intent::RemoveMatching(query)
            }
            Command::PrefixList if verbs::shown_list(rest).is_some() => return Ok(None),
            Command::PrefixList | Command::Verb => verbs::intent(self.name, rest, group, self.whole, desk)?,
            Command::Expire => Intent::Expire,
            Command::Discard => Intent::Discard(self.world.changeset.edits().map(Edit::id).collect()),
            _ => return Ok(None),
        }))
    }

    fn stage(&self, intent: &Intent, desk: &mut Desk) -> Result<(), Failure> {
        if let Intent::Follow(follow) = intent {
            if follow.feed == Feed::Stdin {
                refuse!("the console cannot read from stdin; name a file");
            }
            desk.ask(Request::WaitFor("Reading the source", Job::Stage(Box::new(intent.clone()))));
            return Ok(());
        }
        desk.await_my_ip(&intent.peers(), Some(self.whole))?;
        let staging = desk.trial(intent)?;
        let created = staging
            .changeset
            .new_groups()
            .find(|new| self.world.snapshot.group(&new.id).is_none())
            .map(|new| new.id.clone());
        desk.commit(staging)?;
        desk.ask(Request::Unmark);
        desk.requests.extend(created.map(|id| Request::Show(Place::Group(id, None))));
        Ok(())
    }

    fn perform(&self, command: Command, desk: &mut Desk) -> Result<(), Failure> {
        let rest = self.rest;
        let world = self.world;
        let words: Vec<_> = self.rest.split_whitespace().collect();
        let source = &world.options.source;
        let open = |listing| Request::Open(Box::new(listing));
        let request = match command {
            Command::Region | Command::Profile if source.is_snapshot() => {
                refuse!("a snapshot holds one account and region")
            }

            Command::Region if rest.is_empty() => open(pickers::region(world)),
            Command::Profile if rest.is_empty() => open(pickers::profile(world)),
            Command::Profile if !world.profiles.is_empty() && !world.profiles.iter().any(|name| name == rest) => {
                refuse!("there is no AWS profile {rest}{}", suggestion(rest, world.profiles.iter().map(String::as_str)))
            }
            Command::Doctor if rest.starts_with('-') => refuse!("that is for a shell: sgtui doctor {rest}"),
            Command::Region => Request::Switch(world.options.in_region(rest)),
            Command::Profile => Request::Switch(world.options.with_profile(rest)),
            Command::History => Request::WaitFor("Reading the journals", Job::History(Arc::clone(&world.snapshot))),
            Command::Doctor => Request::WaitFor("Examining", Job::Doctor((!rest.is_empty()).then(|| rest.to_owned()))),
            Command::Log => Request::WaitFor("Reading the log", Job::Log),
            Command::AllRegions | Command::Fleet => {
                let query = if rest.is_empty() && command == Command::AllRegions { &self.focus.query } else { rest };
                Query::parse(query)?;
                desk.ask(if command == Command::Fleet { Request::Fleet } else { Request::AllRegions });
                Request::Show(if query.is_empty() && command == Command::AllRegions {
                    Place::EveryRule
                } else {
                    Place::Matches(query.to_owned())
                })
            }
            Command::Blame => Request::WaitFor(
                "Asking CloudTrail",
                Job::Blame(Arc::clone(&world.snapshot), self.named_group()?.id.clone()),
            ),
            Command::Compare => Request::WaitFor(
                "Comparing",
                Job::Compare(world.whole_snapshot()?, self.group()?.id.clone(), rest.to_owned()),
            ),
            Command::Rules => Request::Show(Place::EveryRule),
            Command::Replace => {
                let (peers, keep_old, in_lists) = replacement(rest)?;
                let title = format!("Replace {} with {}", words[0], words[1]);
                world.whole_snapshot().and_then(|_| desk.await_my_ip(&peers.each_ref(), Some(self.whole)))?;
                let rows = rows_with_peer(&Stager::new(world.basis()), &peers[0])?;
                open(answers::replacement(&title, rows, peers, keep_old, in_lists, world))
            }
            Command::PrefixList => match verbs::shown_list(rest).filter(|word| !word.is_empty()) {
                Some(word) => open(prefix_lists::one(&world.whole_snapshot()?.find_list(word)?.id, world)),
                None => open(prefix_lists::all(world)),
            },
            Command::Import => Request::WaitFor("Importing", Job::Import(path(rest)?)),
            Command::Undo => {
                Request::WaitFor("Reading the run's groups", Job::Undo(words.first().map(|id| (*id).to_owned())))
            }
            Command::Conflicts => {
                open(answers::conflicts(&merge(&world.changeset, &world.snapshot).conflicts, &world.snapshot))
            }
            Command::Flows => return Ok(super::flows::run(rest, desk)?),
            Command::Quit => Request::Quit,
            _ => return Ok(self.answer(command, desk)?),
        };
        desk.ask(request);
        Ok(())
    }

    /// The questions that take a pass over the account.
    fn answer(&self, command: Command, desk: &mut Desk) -> Result<(), Problem> {
        let world = self.world;
        let rest = self.rest;
        let snapshot = if command == Command::Usage { Arc::clone(&world.snapshot) } else { world.whole_snapshot()? };
        let policy = world.policy.clone();
        let now = world.now;
        match command {
            Command::Audit => {
                let query = Query::parse(rest)?;
                let read = Reading {
                    snapshot: Snapshot::clone(&snapshot),
                    policy,
                    name: Default::default(),
                    staged: Default::default(),
                };
                desk.work_out("Auditing", move || Ok(answers::audit(&read, &query, now)));
            }
            Command::Graph => {
                let group = self.named_group()?.clone();
                desk.work_out("Drawing", move || {
                    Ok(Page::new("Who may talk to whom", crate::present::neighbours::around(&group, &snapshot)))
                });
            }
            Command::Diff => {
                let path = path(rest)?;
                desk.work_out("Comparing", move || answers::diff(&path, &snapshot_file::load(&path)?, &snapshot));
            }
            Command::Usage => {
                let group = self.named_group()?.clone();
                let policy = desk.world.policy.clone();
                desk.work_out("Looking", move || Ok(answers::usage(&group, &snapshot, &policy)));
            }
            Command::Reach => {
                let (source, target, traffic) = self.reach()?;
                let staged = world.changeset.clone();
                desk.work_out("Checking", move || {
                    Page::reach([&source, &target], traffic, &snapshot, &staged, &policy)
                });
            }
            Command::Instance => match &interfaces(rest, &snapshot)?[..] {
                [only] if !rest.is_empty() => desk.ask(Request::Show(Place::Matches(only.id.to_string()))),
                _ => {
                    let word = rest.to_owned();
                    desk.work_out("Looking", move || Ok(pickers::instances(interfaces(&word, &snapshot)?, &snapshot)));
                }
            },
            _ => {}
        }
        Ok(())
    }

    fn reach(&self) -> Result<(String, String, Traffic), Problem> {
        let traffic = |words: &[&str]| traffic_syntax::parse(&words.join(" "));
        match self.rest.split_whitespace().collect::<Vec<_>>()[..] {
            [source, ref rest @ ..] if traffic(rest).is_ok() || rest.len() < 2 => {
                Ok((source.to_owned(), self.group()?.id.to_string(), traffic(rest)?))
            }
            [source, target, ref rest @ ..] => Ok((source.to_owned(), target.to_owned(), traffic(rest)?)),
            _ => refuse!("write :reach SOURCE [TARGET] TRAFFIC"),
        }
    }
}

/// No word names them all.
fn interfaces<'a>(word: &str, snapshot: &'a Snapshot) -> Result<Vec<&'a Interface>, Problem> {
    let all = snapshot.all_interfaces().iter();
    let found = match word.parse() {
        _ if word.is_empty() => return Ok(all.collect()),
        Ok(address) => all.clone().filter(|eni| eni.has_address(address)).collect(),
        Err(_) => snapshot.interfaces_called(word),
    };
    if found.is_empty() {
        let doubt =
            if snapshot.interfaces.is_read() && snapshot.instance_names.is_read() { "" } else { " that is known" };
        refuse!(
            "{word} is no instance or interface{doubt}{}",
            suggestion(word, all.filter_map(|eni| snapshot.instance_name(eni)))
        );
    }
    Ok(found)
}
