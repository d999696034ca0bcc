//! The bottom of the screen: the keys that work here and now, or the line being typed, and any notice above it.

use ratatui::widgets::Clear;

use super::{Canvas, suggestion_lines, wrapped};
use crate::present::{Line, Tone, line};
use crate::tui::browse::Pane;
use crate::tui::keymap::Action;
use crate::tui::layout::{Areas, split_bottom};
use crate::tui::overlay::{Item, ListKind, Listing, Overlay, Phase, Prompt, PromptKind};
use crate::tui::update::COMMANDS;

const MOST_NOTICE_ROWS: usize = 5;

impl<'a> Canvas<'a, '_> {
    pub(super) fn footer(&mut self, areas: &Areas) {
        let state = self.state;
        let width = areas.body.width.saturating_sub(4);
        let above = match state.overlays.last() {
            Some(Overlay::Prompt(prompt)) => {
                let sign = match prompt.kind {
                    PromptKind::Search(_) => " /",
                    PromptKind::Command => " :",
                    PromptKind::Reason => " Why: ",
                };
                self.field(areas.footer, &line(Tone::Strong, sign), &prompt.field, true);
                wrapped(&prompt_help(prompt), width)
            }
            _ => {
                self.row(areas.footer, 0, &fitted(self.hints(), areas.footer.width.into()));
                let mut rows = wrapped(&state.notice, width);
                if rows.len() > MOST_NOTICE_ROWS {
                    rows.splice(MOST_NOTICE_ROWS - 1.., [line(Tone::Dim, "… and more")]);
                }
                rows
            }
        };
        if !above.is_empty() {
            let area = split_bottom(areas.body, u16::try_from(above.len()).unwrap_or(u16::MAX).saturating_add(2)).1;
            self.frame.render_widget(Clear, area);
            let inner = self.panel(area, Line::default(), true);
            self.rows(inner, &above);
        }
    }

    fn hints(&self) -> Vec<(&'a str, &'static str)> {
        let (state, browse) = (self.state, &self.state.browse);
        let keys = |hints: &[(bool, Action, &'static str)]| {
            hints
                .iter()
                .filter(|(applies, ..)| *applies)
                .map(|(_, action, label)| (state.keymap.key(*action), *label))
                .collect()
        };
        match state.overlays.last() {
            None => {
                let (has_marks, has_group) = (!browse.marks.is_empty(), state.group().is_some());
                let on_rule = browse.pane == Pane::Rules && browse.row().is_some() && !has_marks;
                let is_removed =
                    browse.row().and_then(|row| state.find(row)).is_some_and(|(_, row)| row.result().is_none());
                keys(&[
                    (!browse.results.conflicts.is_empty(), Action::Conflicts, "conflicts"),
                    (!state.account.changeset.is_empty(), Action::Review, "review"),
                    (browse.pane == Pane::Groups && has_group, Action::Open, "rules"),
                    (has_group && !has_marks, Action::Add, "add"),
                    (on_rule, Action::Edit, "edit"),
                    (on_rule, Action::Delete, if is_removed { "restore" } else { "delete" }),
                    (has_marks, Action::Delete, "delete marked"),
                    (has_marks, Action::Edit, "describe"),
                    (has_marks, Action::Duplicate, "copy to"),
                    (has_marks, Action::Back, "unmark"),
                    (!state.account.undo.is_empty(), Action::Undo, "undo"),
                    (browse.shows_matches(), Action::Sort, "sort"),
                    (browse.query.is_some() && !has_marks, Action::Back, "clear"),
                    (true, Action::Search, "search"),
                    (true, Action::Command, "command"),
                    (has_group, Action::Audit, "audit"),
                    (has_group, Action::Usage, "usage"),
                    (has_group, Action::EditText, "as text"),
                    (has_group, Action::Reach, "reach"),
                    (true, Action::History, "history"),
                    (true, Action::Refresh, "refresh"),
                    (true, Action::Quit, "quit"),
                    (true, Action::Help, "help"),
                ])
            }
            Some(Overlay::Review(review)) => {
                let go_on = match (review.marks.is_empty(), review.prepared.merged.conflicts.is_empty()) {
                    (false, _) => "only marked",
                    (true, false) => "conflicts",
                    (true, true) => "apply",
                };
                keys(&[
                    (!state.is_read_only() || go_on != "apply", Action::Open, go_on),
                    (true, Action::View, "view"),
                    (true, Action::Copy, "copy"),
                    (!state.is_read_only(), Action::Timer, "auto-revert"),
                    (!state.is_read_only(), Action::Reason, "why"),
                    (true, Action::Mark, "mark"),
                    (true, Action::Discard, "drop"),
                    (true, Action::SwitchPane, "pane"),
                    (true, Action::Back, "back"),
                ])
            }
            Some(Overlay::List(listing)) => keys(&list_hints(listing)),
            Some(Overlay::Form(form)) if form.suggestions.choices.is_empty() => {
                vec![("enter", "stage"), ("tab ↑ ↓", "field"), ("ctrl-u", "clear"), ("esc", "cancel")]
            }
            Some(Overlay::Form(_)) => vec![("tab", "complete"), ("↑ ↓", "choose"), ("esc", "cancel")],
            Some(Overlay::Editor(_)) => {
                vec![("ctrl-s", "stage"), ("ctrl-k", "cut line"), ("ctrl-z", "undo"), ("esc", "cancel")]
            }
            Some(Overlay::Confirm(None)) => vec![("y", "send"), ("esc", "back")],
            Some(Overlay::Confirm(Some(_))) => vec![("enter", "send"), ("esc", "back")],
            Some(Overlay::Running(running)) => match running.phase {
                Phase::Sending { .. } => keys(&[(true, Action::Back, "stop before the next call")]),
                Phase::Holding { counts_down: true, .. } => {
                    vec![("enter", "answer"), ("↑ ↓", "scroll"), ("ctrl-c", "revert and quit")]
                }
                Phase::Holding { .. } => vec![("enter", "answer"), ("↑ ↓", "scroll"), ("esc", "decide later")],
                Phase::Deciding(_) => vec![("ctrl-c", "give up and quit if this attempt fails")],
                Phase::Done => keys(&[(
                    true,
                    Action::Open,
                    if running.follow_up.is_some() { "review the new group's rules" } else { "close" },
                )]),
            },
            Some(Overlay::Waiting(_)) => keys(&[(true, Action::Back, "cancel")]),
            Some(Overlay::Prompt(_)) => Vec::new(),
        }
    }
}

fn list_hints(listing: &Listing) -> [(bool, Action, &'static str); 9] {
    let (kind, item) = (&listing.kind, listing.item());
    let open = match (kind, item) {
        (_, Some(Item::Group(_))) => Some("follow"),
        (ListKind::Usage(_), _) | (_, Some(Item::Issue { .. } | Item::Difference(_) | Item::Elsewhere { .. })) => {
            Some("go there")
        }
        (ListKind::Replace { .. }, _) => Some("stage the ticked"),
        (_, Some(Item::Run(..))) => Some("details"),
        (_, Some(Item::Command(_))) => Some("switch"),
        _ => None,
    };
    let fix = match (kind, item) {
        (_, Some(Item::Issue { fix: Some(fix), .. })) => Some(match fix {
            crate::analysis::audit::Fix::RemoveRules(_) => "stage the removal",
            crate::analysis::audit::Fix::EditRule(_) => "edit the rule",
            crate::analysis::audit::Fix::DeleteGroup => "stage deleting the group",
        }),
        (ListKind::Reach(missing), _) if !missing.is_empty() => Some("stage the missing rule"),
        (ListKind::Diff, _) => Some("stage the earlier state"),
        _ => None,
    };
    let is_conflicts = matches!(kind, ListKind::Conflicts);
    [
        (open.is_some(), Action::Open, open.unwrap_or_default()),
        (fix.is_some(), Action::Fix, fix.unwrap_or_default()),
        (matches!(kind, ListKind::History | ListKind::Run(_)), Action::UndoRun, "stage its undo"),
        (is_conflicts, Action::Mine, "keep mine"),
        (is_conflicts, Action::Theirs, "keep theirs"),
        (listing.can_mark(), Action::Mark, "tick"),
        (listing.can_mark(), Action::MarkAll, "all"),
        (true, Action::Copy, "copy"),
        (true, Action::Back, "back"),
    ]
}

/// As many hints as fit, and always the last.
fn fitted(mut hints: Vec<(&str, &str)>, width: usize) -> Line {
    let joined = |hints: &[(&str, &str)]| {
        hints.iter().fold(Line::default(), |all, (key, label)| {
            all.and(Tone::Strong, format!(" {key}")).and(Tone::Dim, format!(" {label} "))
        })
    };
    while hints.len() > 1 && joined(&hints).width() > width + 1 {
        hints.remove(hints.len() - 2);
    }
    joined(&hints)
}

fn prompt_help(prompt: &Prompt) -> Vec<Line> {
    let text = prompt.field.text();
    let typed = COMMANDS
        .iter()
        .find(|(_, name, ..)| prompt.kind == PromptKind::Command && text.starts_with(&format!("{name} ")));
    let usage = typed
        .map(|(_, name, arguments, help)| line(Tone::Strong, format!(":{name} {arguments}  ")).and(Tone::Dim, help));
    let is_new_search = matches!(prompt.kind, PromptKind::Search(_)) && text.is_empty();
    let example = is_new_search
        .then(|| line(Tone::Dim, "A name, an address, or terms: port:22 dir:in is:world peer:app !is:stale"));
    match &prompt.error {
        Some(error) => error.lines().map(|text| line(Tone::Danger, "error: ").and(Tone::Plain, text)).collect(),
        None => suggestion_lines(&prompt.suggestions).chain(usage).chain(example).collect(),
    }
}
