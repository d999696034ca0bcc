//! Keys and the mouse on the main screen.

use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};

use super::details::DetailScope;
use super::{Browse, BrowseAreas, BrowsePane, GroupsPaneRow, attention, details, groups, locate, map, rules};
use crate::commands::ask::audit::AuditArgs;
use crate::commands::ask::blame::BlameArgs;
use crate::commands::ask::flow_denials::DeniedArgs;
use crate::commands::ask::status::StatusArgs;
use crate::commands::ask::usage::UsageArgs;
use crate::commands::edit::tighten::DEFAULT_MIN_DAYS;
use crate::commands::run::history::HistoryArgs;
use crate::commands::{Command, FlowsCommand};
use crate::engine::{Edit, Intent, RowStatus, RuleRef};
use crate::model::Peer;
use crate::model::line::NameResolver;
use crate::model::text::count;
use crate::present::{Line, Tone, line, plain};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::command_line::{self, ConsoleCommand};
use crate::tui::context::{PaneTarget, Request, ScreenContext};
use crate::tui::footer::Footer;
use crate::tui::keymap::{Action, KeyContext, Motion};
use crate::tui::layout::inside;
use crate::tui::screens::editor::Editor;
use crate::tui::screens::form::{FormPurpose, RuleForm};
use crate::tui::screens::list::prefix_lists;
use crate::tui::screens::prompt::{FooterPrompt, PromptKind};
use crate::tui::screens::{Screen, ScreenFlow};
use crate::tui::state::{AppState, Freshness};
use crate::tui::{fit, input, surroundings};

/// The peer as it would be typed: by name if that means this peer in every VPC, and otherwise by ID.
fn spelling(peer: &Peer, app: &AppState) -> String {
    let snapshot = &app.snapshot;
    let name = match peer {
        Peer::Group(id) => Some(snapshot.group_label(id)),
        Peer::PrefixList(id) => snapshot.prefix_list(id).map(|list| list.name.as_str().into()),
        Peer::Net(_) | Peer::Unreadable(_) => None,
    };
    let meanings = |name: &str| {
        snapshot.groups_called(name).len()
            + snapshot.lists().filter(|list| list.name.eq_ignore_ascii_case(name)).count()
    };
    match name {
        Some(name) if NameResolver::can_be_written(&name) && meanings(&name) == 1 => name.into(),
        _ => peer.to_string(),
    }
}

impl Browse {
    fn perform(&mut self, action: Action, ctx: &mut ScreenContext) {
        let app = ctx.app;
        let has_marks = !self.rules.marks.is_empty();
        match action {
            Action::Move(motion) => self.travel(motion, app),
            Action::Left => self.pane = BrowsePane::Groups,
            Action::Right => self.pane = BrowsePane::Rules,
            Action::SwitchPane => {
                self.pane = if self.pane == BrowsePane::Groups { BrowsePane::Rules } else { BrowsePane::Groups }
            }
            Action::Open if self.pane == BrowsePane::Groups => self.pane = BrowsePane::Rules,
            Action::Open => self.follow(ctx),
            Action::Back => self.back(ctx),
            Action::Search => FooterPrompt::open(PromptKind::Search(self.query_text.clone()), &self.query_text, ctx),
            Action::Command => self.prompt("", ctx),
            Action::Sort | Action::Reverse => self.sort(action, ctx),
            Action::Zoom => self.is_zoomed = !self.is_zoomed,
            Action::Exposed => self.show(PaneTarget::Matches("is:risky".to_owned()), ctx),
            Action::Overdue => {
                self.show(PaneTarget::Matches("is:expired".to_owned()), ctx);
                ctx.say("Type :expire to stage the removal of everything that is overdue.");
            }
            Action::Waiting if app.memory.own.waiting.is_empty() => ctx.say("No run waits to be kept."),
            Action::Waiting => ctx.ask(Request::Recover),
            Action::Delete if self.pane == BrowsePane::Groups && !has_marks && !self.shows_matches() => {
                self.delete_group(ctx)
            }
            Action::Mark | Action::Edit | Action::Delete | Action::Duplicate | Action::Replace
                if self.pane == BrowsePane::Groups && !has_marks =>
            {
                self.pane = BrowsePane::Rules;
                ctx.say("Pick a rule first.");
            }
            Action::Mark => self.rules.toggle_mark(),
            Action::MarkAll => self.rules.toggle_all_marks(),
            Action::Edit if has_marks => self.prompt("describe ", ctx),
            Action::Duplicate if has_marks => self.prompt("copy ", ctx),
            Action::Add => self.open_form(FormPurpose::Add, ctx),
            Action::Edit => self.open_form(FormPurpose::Edit, ctx),
            Action::Duplicate => self.open_form(FormPurpose::Duplicate, ctx),
            Action::EditText => Editor::open(self.group_in(app), ctx),
            Action::Delete => self.delete(ctx),
            Action::Replace => self.replace_peer(ctx),
            Action::Reach => self.prompt("reach ", ctx),
            Action::Copy => self.copy(ctx),
            Action::Undo => ctx.ask(Request::Undo),
            Action::Redo => ctx.ask(Request::Redo),
            Action::Refresh => ctx.ask(Request::Refresh),
            Action::Review => ctx.review(),
            Action::Usage | Action::Blame | Action::Tighten => self.run_on_group(action, ctx),
            Action::Audit => ctx.run(Command::Audit(AuditArgs::default())),
            Action::Status => ctx.run(Command::Status(StatusArgs::default())),
            Action::History => ctx.run(Command::History(HistoryArgs { run: None })),
            Action::Denied => {
                let group = self.group().map(ToString::to_string);
                ctx.run(Command::Flows(FlowsCommand::Denied(DeniedArgs { group })));
            }
            Action::Explain => ctx.explain(details::finding_codes(self, app)),
            Action::OpenCode => match details::line_in_code(self, app) {
                Ok(line) => ctx.ask(Request::OpenEditor(line)),
                Err(problem) => ctx.complain(problem),
            },
            Action::Backport => ctx.run(Command::Backport(Default::default())),
            Action::Fleet => ctx.ask(Request::Fleet),
            Action::Conflicts => ctx.run(ConsoleCommand::Conflicts),
            Action::Instances => ctx.run(ConsoleCommand::Instance { name: None }),
            Action::Lists => ctx.open(prefix_lists::all(app)),
            Action::Quit => ctx.ask(Request::Quit),
            _ => ctx.act_anywhere(action, KeyContext::Browse),
        }
    }

    /// Opens the command line with this text already typed.
    fn prompt(&self, text: &str, ctx: &mut ScreenContext) {
        FooterPrompt::open(PromptKind::Command(self.focus()), text, ctx);
    }

    fn replace_peer(&self, ctx: &mut ScreenContext) {
        let app = ctx.app;
        let text = match self.row().and_then(|row| app.find(row)) {
            Some((_, row)) => format!("replace {} ", spelling(&row.rule.key.peer, app)),
            None => "replace ".to_owned(),
        };
        self.prompt(&text, ctx);
    }

    fn run_on_group(&self, action: Action, ctx: &mut ScreenContext) {
        let Some(group) = self.group().map(ToString::to_string) else { return ctx.say("Pick a group first.") };
        match action {
            Action::Usage => ctx.run(Command::Usage(UsageArgs { group })),
            Action::Blame => ctx.run(Command::Blame(BlameArgs { target: Some(group), since: None, removed: true })),
            _ => {
                let intent = Intent::Tighten { group, least_days: DEFAULT_MIN_DAYS };
                if let Err(failure) = command_line::stage(intent, None, ctx) {
                    ctx.complain(failure);
                }
            }
        }
    }

    fn travel(&mut self, motion: Motion, app: &AppState) {
        if self.pane == BrowsePane::Rules {
            return self.rules.move_cursor(motion);
        }
        self.groups.move_cursor(motion);
        self.follow_groups(app);
    }

    fn follow_groups(&mut self, app: &AppState) {
        if let Some(entry) = self.groups.current().filter(|entry| **entry != self.entry) {
            self.select(entry.clone(), None, app);
        }
    }

    fn sort(&mut self, action: Action, ctx: &mut ScreenContext) {
        match self.pane {
            BrowsePane::Groups => self.groups.order = self.groups.order.after(action, &groups::SORTED_BY),
            BrowsePane::Rules => self.rules.order = self.rules.order.after(action, rules::sorted_by(self)),
        }
        ctx.ask(Request::Search);
    }

    fn open_form(&self, purpose: FormPurpose, ctx: &mut ScreenContext) {
        match self.group_in(ctx.app) {
            Some(group) => RuleForm::open(purpose, group, self.row().map(|(_, row)| row), ctx),
            None => ctx.say("Pick a group first."),
        }
    }

    /// From a match to its group; from a rule to the group or list that it names; otherwise into the form.
    fn follow(&mut self, ctx: &mut ScreenContext) {
        let app = ctx.app;
        let Some(here) = self.row().cloned() else { return };
        let Some((group, row)) = app.find(&here) else { return };
        let peer = &row.rule.key.peer;
        let other_group = peer.group().filter(|id| **id != group.id && app.snapshot.group(id).is_some());
        let list = peer.prefix_list().and_then(|id| app.snapshot.prefix_list(id));

        if self.shows_matches() {
            let (group_id, row_id) = here;
            self.select(GroupsPaneRow::Group(group_id), Some(row_id), app);
        } else if let Some(other_group) = other_group {
            self.trail.push(here);
            self.show(PaneTarget::Group(other_group.clone(), None), ctx);
        } else if let Some(list) = list {
            ctx.open(prefix_lists::one(&list.id, app));
        } else {
            self.open_form(FormPurpose::Edit, ctx);
        }
    }

    fn back(&mut self, ctx: &mut ScreenContext) {
        if !self.rules.marks.is_empty() {
            self.unmark();
        } else if self.is_zoomed {
            self.is_zoomed = false;
        } else if let Some((group, row)) = self.trail.pop() {
            self.show(PaneTarget::Group(group, Some(row)), ctx);
        } else if self.query.is_some() {
            self.show(PaneTarget::Matches(String::new()), ctx);
        } else {
            self.pane = BrowsePane::Groups;
        }
    }

    fn delete(&mut self, ctx: &mut ScreenContext) {
        let targets = self.focus().targets;
        let restores = targets
            .iter()
            .all(|target| ctx.app.find(target).is_some_and(|(_, row)| row.status() == RowStatus::Removed));
        let intent = if restores {
            Intent::Unstage(targets)
        } else {
            Intent::Remove(targets.into_iter().map(RuleRef::Row).collect())
        };
        if ctx.stage(&intent).is_some() {
            self.unmark();
        }
    }

    fn delete_group(&self, ctx: &mut ScreenContext) {
        let Some(group) = self.group() else { return ctx.say("Pick a group first.") };
        let staged = ctx.app.changeset.of(group);
        if group.is_staged() || ctx.app.changeset.deletes(group) {
            ctx.stage(&Intent::Discard(staged.iter().map(Edit::id).collect()));
        } else {
            ctx.run(ConsoleCommand::DeleteGroup { group: Some(group.to_string()) });
        }
    }

    fn copy(&self, ctx: &mut ScreenContext) {
        let targets = self.focus().targets;
        let rules: Vec<_> = targets
            .iter()
            .filter_map(|row| ctx.app.find(row))
            .map(|(_, row)| plain(row.rule.to_string()).text())
            .collect();
        match self.group_in(ctx.app) {
            _ if !rules.is_empty() => ctx.ask(Request::Copy(count(rules.len(), "rule"), rules.join("\n"))),
            Some(group) => ctx.ask(Request::Copy("the group's ID".to_owned(), group.id.to_string())),
            None => {}
        }
    }
}

impl Screen for Browse {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        let Some(action) = ctx.app.keymap.action(KeyContext::Browse, key) else { return ScreenFlow::Stay };
        self.act(action, ctx)
    }

    fn act(&mut self, action: Action, ctx: &mut ScreenContext) -> ScreenFlow {
        self.perform(action, ctx);
        ScreenFlow::Stay
    }

    /// An ID goes straight to its group or rule. Anything else is a search.
    fn paste(&mut self, text: &str, ctx: &mut ScreenContext) {
        let text = input::clean(text, " ");
        if text.len() > 200 {
            return ctx.say("That is too long for a search. To paste rules, open the form or the text editor first.");
        }
        self.show(locate(&text, ctx.app).unwrap_or(PaneTarget::Matches(text)), ctx);
    }

    /// Gives the pane under the pointer the focus, and on a click selects the line there.
    fn point(&mut self, at: Position, motion: Option<Motion>, app: &AppState) {
        let areas = self.areas(app.body());
        if areas.groups.contains(at) {
            self.pane = BrowsePane::Groups;
            self.groups.handle_mouse(at, motion);
            self.follow_groups(app);
        } else if areas.rules.contains(at) {
            self.pane = BrowsePane::Rules;
            self.rules.handle_mouse(at, motion);
        }
    }

    fn fit(&mut self, app: &AppState) {
        let areas = self.areas(app.body());
        self.groups.go_to(&self.entry);
        self.groups.fit(inside(areas.groups));
        self.rules.fit(rules::areas(self, areas.rules).1);
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let app = canvas.app;
        if let Freshness::Failed(cause) = &app.freshness
            && app.snapshot.groups.is_empty()
        {
            let advice =
                format!("Press {} to try again. To switch, type :profile or :region.", app.keymap.key(Action::Refresh));
            canvas.dialog(body, "Cannot read the groups", &[plain(cause), Line::default(), line(Tone::Dim, advice)], 0);
            return;
        }
        let BrowseAreas { attention, groups, rules, details, map, surroundings } = self.areas(body);
        let summary = attention::summary(&self.results.stats, body.width.into(), app);
        canvas.row(attention, 0, &fit::fit_line(&summary, body.width.into(), app));
        groups::draw(self, canvas, groups);
        rules::draw(self, canvas, rules);
        let scope = if surroundings.is_empty() { DetailScope::RuleAndGroup } else { DetailScope::RuleOnly };
        details::draw(self, canvas, details, scope);
        canvas.panel(surroundings, Line::default(), FocusState::Unfocused);

        let shows_neighbours = !map.is_empty() || !surroundings.is_empty();
        if shows_neighbours && let Some(group) = self.group_in(app) {
            let neighbourhood = map::neighbours_of(self, group, app);
            map::draw(canvas, map, group, &neighbourhood);
            surroundings::draw(canvas, surroundings, group, map.is_empty().then_some(neighbourhood.sides));
        }
    }

    fn footer<'a>(&'a self, app: &'a AppState) -> Footer<'a> {
        let has_marks = !self.rules.marks.is_empty();
        let has_group = self.group_in(app).is_some();
        let on_rule = self.pane == BrowsePane::Rules && self.row().is_some() && !has_marks;
        let is_removed = self.row().and_then(|row| app.find(row)).is_some_and(|(_, row)| row.result().is_none());
        Footer::of(
            &app.keymap,
            &[
                (!app.conflicts.is_empty(), Action::Conflicts, "conflicts"),
                (!app.changeset.is_empty(), Action::Review, "review"),
                (self.pane == BrowsePane::Groups && has_group, Action::Open, "rules"),
                (has_group && !has_marks, Action::Add, "add"),
                (on_rule, Action::Edit, "edit"),
                (on_rule, Action::Delete, if is_removed { "restore" } else { "delete" }),
                (has_marks, Action::Delete, "delete marked"),
                (has_marks, Action::Edit, "describe"),
                (has_marks, Action::Duplicate, "copy to"),
                (has_marks, Action::Back, "unmark"),
                (!app.undo.is_empty(), Action::Undo, "unstage"),
                (self.shows_matches(), Action::Sort, "sort"),
                (self.query.is_some() && !has_marks, Action::Back, "clear"),
                (true, Action::Search, "search"),
                (true, Action::Command, "command"),
                (has_group, Action::Instances, "instances"),
                (has_group, Action::Audit, "audit"),
                (has_group, Action::Usage, "usage"),
                (has_group && !app.verdicts.0.is_empty(), Action::Denied, "rejected"),
                (has_group && !app.verdicts.0.is_empty(), Action::Tighten, "tighten"),
                (on_rule, Action::Replace, "replace peer"),
                (has_group, Action::EditText, "as text"),
                (has_group, Action::Reach, "reach"),
                (has_group, Action::Lists, "prefix lists"),
                (true, Action::History, "history"),
                (has_group, Action::Blame, "blame"),
                (true, Action::Fleet, "fleet"),
                (true, Action::Zoom, "zoom"),
                (true, Action::Refresh, "refresh"),
                (true, Action::Quit, "quit"),
                (true, Action::Help, "help"),
            ],
        )
    }
}
