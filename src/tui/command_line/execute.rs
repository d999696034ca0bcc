//! Turns a parsed command into requests of the console.

use std::sync::Arc;

use super::ConsoleCommand;
use crate::analysis::query::Query;
use crate::commands::ask::prefix_lists::ShowListArgs;
use crate::commands::edit::EditCommand;
use crate::commands::edit::replace::ReplaceArgs;
use crate::commands::run::edits_by_site;
use crate::commands::setup::LoadFlowsArgs;
use crate::commands::{Command, PrefixListCommand, Task, query_text};
use crate::engine::{InLists, Intent, ReplaceScope, RuleEdit, RuleRef, Stager, merge, rows_with_peer};
use crate::model::text::suggestion;
use crate::model::{Failure, Group, Interface, Problem, Snapshot, refuse};
use crate::tui::context::{PaneTarget, Request, ScreenContext};
use crate::tui::jobs::Job;
use crate::tui::lookups::PeerLookup;
use crate::tui::screens::browse::BrowseSelection;
use crate::tui::screens::list::replacement::{self, Replacement};
use crate::tui::screens::list::{conflicts, pickers, prefix_lists};
use crate::tui::state::AppState;
use crate::workflow::flows::FlowLogSource;

/// `line` is the command as it was typed, to run again once `myip` or a file is known.
pub fn execute(
    command: ConsoleCommand,
    line: Option<&str>,
    focus: &BrowseSelection,
    ctx: &mut ScreenContext,
) -> Result<(), Failure> {
    let app = ctx.app;
    let intent = match command {
        ConsoleCommand::Shared(command) => return execute_shared(*command, line, focus, ctx),
        ConsoleCommand::Describe { text } => {
            edit_rows(focus, RuleEdit { description: Some(text.unwrap_or_default()), ..RuleEdit::default() })?
        }
        ConsoleCommand::Copy { .. } if focus.targets.is_empty() => refuse!("pick or mark some rules first"),
        ConsoleCommand::Copy { mut groups } => {
            groups.retain(|group| !group.is_empty());
            Intent::Copy { rows: focus.targets.clone(), to: groups }
        }
        ConsoleCommand::Tag { tag } if focus.targets.is_empty() => {
            Intent::TagGroup { group: selected(focus, app)?.id.to_string(), tags: vec![tag] }
        }
        ConsoleCommand::Tag { tag } => edit_rows(focus, RuleEdit { tags: vec![tag], ..RuleEdit::default() })?,
        ConsoleCommand::Create { name, description } => {
            let vpc = selected(focus, app).ok().and_then(|group| group.vpc.as_ref()).map(ToString::to_string);
            Intent::CreateGroup { name, description, vpc, tags: Vec::new() }
        }
        ConsoleCommand::Clone { name, description } => {
            Intent::CloneGroup { source: selected(focus, app)?.id.to_string(), name, description, vpc: None }
        }
        ConsoleCommand::DeleteGroup { group: Some(group) } => Intent::DeleteGroup(group),
        ConsoleCommand::DeleteGroup { group: None } => Intent::DeleteGroup(selected(focus, app)?.id.to_string()),

        ConsoleCommand::Region { name } => return Ok(switch_region(name, ctx)?),
        ConsoleCommand::Profile { name } => return Ok(switch_profile(name, ctx)?),
        ConsoleCommand::Instance { name } => return Ok(show_instances(name, ctx)?),
        ConsoleCommand::Conflicts => return Ok(show_conflicts(ctx)?),
        ConsoleCommand::Fleet { query } => {
            let query = query.unwrap_or_default();
            Query::parse(&query)?;
            return ask([Request::Fleet, Request::Show(PaneTarget::Matches(query))], ctx);
        }
        ConsoleCommand::AllRegions { query } => {
            let query = query.unwrap_or_else(|| focus.query.clone());
            Query::parse(&query)?;
            let place = if query.is_empty() { PaneTarget::EveryRule } else { PaneTarget::Matches(query) };
            return ask([Request::AllRegions, Request::Show(place)], ctx);
        }
        ConsoleCommand::Rules => return ask([Request::Show(PaneTarget::EveryRule)], ctx),
        ConsoleCommand::Log => return ask([Request::Start(Job::Log)], ctx),
        ConsoleCommand::Quit => return ask([Request::Quit], ctx),
    };
    stage(intent, line, ctx)
}

fn ask<const N: usize>(requests: [Request; N], ctx: &mut ScreenContext) -> Result<(), Failure> {
    ctx.requests.extend(requests);
    Ok(())
}

fn execute_shared(
    command: Command,
    line: Option<&str>,
    focus: &BrowseSelection,
    ctx: &mut ScreenContext,
) -> Result<(), Failure> {
    let shows_fleet = ctx.app.fleet_state.is_shown;
    // Three commands have a screen that does more than show their answer.
    let task = match command {
        Command::Audit(args) if shows_fleet && args.is_plain() => {
            let query = if args.query.is_empty() { focus.query.clone() } else { query_text(&args.query) };
            return ask([Request::Show(PaneTarget::Audit), Request::Show(PaneTarget::Matches(query))], ctx);
        }
        Command::PrefixList(PrefixListCommand::Show(args)) if !shows_fleet => return Ok(show_lists(&args, ctx)?),
        Command::Replace(args) if !shows_fleet => return offer_replacement(args.edit, line, ctx),
        command => command.into_task(&mut |path| ctx.look_up(PeerLookup::File(path.to_owned()), line))?,
    };
    let job = match task {
        Task::Edit(request) => return stage(request.intent, line, ctx),
        Task::Discard(args) => return ctx.stage_at(args.intents(&ctx.app.drafts())?),
        Task::Resolve(args) => return ctx.stage_at(args.intents(&ctx.app.drafts())?),
        Task::Plan(args) => return review(&args.selection.only, ctx),
        Task::Apply(args) => return review(&args.selection.only, ctx),
        Task::Ask(question) => Job::Ask(question),
        Task::Import(args) => Job::Import(args),
        Task::Undo(args) => Job::Undo(args.run),
        Task::Confirm(args) => Job::Confirm(args),
        Task::LoadFlows(args) => load_flows(*args, line)?,
        Task::TryWrites(_) | Task::Setup(_) => {
            refuse!("this command works only in a shell. There, run: sgtui {}", line.unwrap_or_default())
        }
    };
    ask([Request::Start(job)], ctx)
}

/// Stages at once from what is on screen where it can, and otherwise in the background.
pub fn stage(intent: Intent, line: Option<&str>, ctx: &mut ScreenContext) -> Result<(), Failure> {
    let app = ctx.app;
    let reads_a_source_or_journals = matches!(intent, Intent::Follow(_) | Intent::Unblock { .. } | Intent::Release(_));
    if app.fleet_state.is_shown || reads_a_source_or_journals {
        return ask([Request::Start(Job::Stage(Box::new(intent)))], ctx);
    }
    if needs_whole_account(&intent) {
        app.whole_snapshot()?;
    }
    ctx.await_my_ip(&intent.peers(), line)?;
    let staging = ctx.trial(&intent)?;
    let is_new = |group: &&Group| app.snapshot.group(&group.id).is_none();
    let created = staging.changeset.new_groups().find(is_new).map(|group| group.id.clone());
    ctx.commit(staging)?;
    ctx.ask(Request::Unmark);
    if let Some(group) = created {
        ctx.ask(Request::Show(PaneTarget::Group(group, None)));
    }
    Ok(())
}

/// The others are about one group, and an urgent one must not wait for a large account to be read.
fn needs_whole_account(intent: &Intent) -> bool {
    !matches!(
        intent,
        Intent::Add { .. }
            | Intent::Edit(..)
            | Intent::Remove(_)
            | Intent::RemoveLines { .. }
            | Intent::Copy { .. }
            | Intent::TagGroup { .. }
            | Intent::CreateGroup { .. }
            | Intent::CloneGroup { .. }
    )
}

fn selected<'a>(focus: &BrowseSelection, app: &'a AppState) -> Result<&'a Group, Problem> {
    let group = focus.group.as_ref().and_then(|id| app.snapshot.group(id));
    group.ok_or_else(|| Problem::new("pick a group first"))
}

fn edit_rows(focus: &BrowseSelection, edit: RuleEdit) -> Result<Intent, Problem> {
    if focus.targets.is_empty() {
        refuse!("pick or mark some rules first");
    }
    Ok(Intent::Edit(focus.targets.iter().cloned().map(RuleRef::Row).collect(), edit))
}

fn review(only: &[String], ctx: &mut ScreenContext) -> Result<(), Failure> {
    if only.is_empty() {
        ctx.review();
        return Ok(());
    }
    let mut edits = std::collections::BTreeSet::new();
    for (site, ids) in edits_by_site(&ctx.app.drafts(), only)? {
        edits.extend(ids.into_iter().map(|id| (site.clone(), id)));
    }
    ctx.review_only(edits);
    Ok(())
}

fn load_flows(args: LoadFlowsArgs, line: Option<&str>) -> Result<Job, Problem> {
    if args.order.origins.iter().any(|origin| matches!(origin, FlowLogSource::Athena(_))) {
        refuse!(
            "an Athena query costs money, so it works only in a shell, which asks first. There, run: sgtui {}",
            line.unwrap_or_default()
        );
    }
    Ok(Job::LoadFlows(Box::new(args.order), Arc::default()))
}

fn require_open_site(name: &str, app: &AppState) -> Result<(), Problem> {
    if app.fleet_state.is_shown {
        refuse!(":{name} works on one account and region. Pick a row and press enter to open one first");
    }
    Ok(())
}

fn require_aws(app: &AppState) -> Result<(), Problem> {
    if app.options.source.is_snapshot() {
        refuse!("a snapshot holds one account and region");
    }
    Ok(())
}

fn switch_region(name: Option<String>, ctx: &mut ScreenContext) -> Result<(), Problem> {
    let app = ctx.app;
    require_open_site("region", app)?;
    require_aws(app)?;
    match name {
        Some(region) => ctx.ask(Request::Switch(app.options.in_region(&region))),
        None => ctx.open(pickers::region(app)),
    }
    Ok(())
}

fn switch_profile(name: Option<String>, ctx: &mut ScreenContext) -> Result<(), Problem> {
    let app = ctx.app;
    require_aws(app)?;
    let Some(profile) = name else {
        ctx.open(pickers::profile(app));
        return Ok(());
    };
    if !app.profiles.is_empty() && !app.profiles.contains(&profile) {
        let advice = suggestion(&profile, app.profiles.iter().map(String::as_str));
        refuse!("there is no AWS profile {profile}{advice}");
    }
    ctx.ask(Request::Switch(app.options.with_profile(&profile)));
    Ok(())
}

fn show_conflicts(ctx: &mut ScreenContext) -> Result<(), Problem> {
    let app = ctx.app;
    require_open_site("conflicts", app)?;
    let merged = merge(&app.changeset, &app.snapshot);
    ctx.open(conflicts::listing(&merged.conflicts, &app.snapshot));
    Ok(())
}

fn show_lists(args: &ShowListArgs, ctx: &mut ScreenContext) -> Result<(), Problem> {
    let app = ctx.app;
    let listing = match &args.list {
        Some(word) => prefix_lists::one(&app.whole_snapshot()?.find_list(word)?.id, app),
        None => prefix_lists::all(app),
    };
    ctx.open(listing);
    Ok(())
}

/// Lists the rules that have the old peer, for the user to tick. With a query the user has chosen them already.
fn offer_replacement(args: ReplaceArgs, line: Option<&str>, ctx: &mut ScreenContext) -> Result<(), Failure> {
    let app = ctx.app;
    let title = format!("Replace {} with {}", args.old_peer, args.new_peer);
    let intent = args.intent(&mut |path| ctx.look_up(PeerLookup::File(path.to_owned()), line))?;
    match intent {
        Intent::Replace { old, new, among: ReplaceScope::Matches(query), keep_old, in_lists } if query.is_empty() => {
            app.whole_snapshot()?;
            ctx.await_my_ip(&[&old, &new], line)?;
            let rows = rows_with_peer(&Stager::new(app.basis()), &old)?;
            let includes_lists = matches!(in_lists, InLists::All);
            ctx.open(replacement::listing(&title, rows, Replacement { old, new, keep_old, includes_lists }, app));
            Ok(())
        }
        intent => stage(intent, line, ctx),
    }
}

fn show_instances(name: Option<String>, ctx: &mut ScreenContext) -> Result<(), Problem> {
    require_open_site("instance", ctx.app)?;
    let snapshot = ctx.app.whole_snapshot()?;
    if let Some(word) = &name
        && let [only] = interfaces_called(word, &snapshot)?[..]
    {
        ctx.ask(Request::Show(PaneTarget::Matches(only.id.to_string())));
        return Ok(());
    }
    ctx.work_out(move || {
        let interfaces = match &name {
            Some(word) => interfaces_called(word, &snapshot)?,
            None => snapshot.all_interfaces().iter().collect(),
        };
        Ok(pickers::instances(interfaces, &snapshot))
    });
    Ok(())
}

/// By an address, an interface's ID, or an instance's name or ID.
fn interfaces_called<'a>(word: &str, snapshot: &'a Snapshot) -> Result<Vec<&'a Interface>, Problem> {
    let all = snapshot.all_interfaces();
    let found = match word.parse() {
        Ok(address) => all.iter().filter(|interface| interface.has_address(address)).collect(),
        Err(_) => snapshot.interfaces_called(word),
    };
    if found.is_empty() {
        let is_certain = snapshot.interfaces.is_read() && snapshot.instance_names.is_read();
        let doubt = if is_certain { "" } else { ", as far as sgtui could read" };
        let names = all.iter().filter_map(|interface| snapshot.instance_name(interface));
        refuse!("there is no instance or interface called {word}{doubt}{}", suggestion(word, names));
    }
    Ok(found)
}
