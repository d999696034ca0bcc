//! A run in progress, its report, and the countdown of confirm-or-revert. It only shows what the rollout tells,
//! and passes on what the user wants.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Position, Rect};

use super::{Screen, ScreenFlow};
use crate::present::{self, Line, Tone, fleet_run, line, plain};
use crate::rollout::{Control, Decision, Liveness, Run, RunNotice};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::context::{Request, ScreenContext};
use crate::tui::document::{Document, wrapped};
use crate::tui::footer::Footer;
use crate::tui::input::TextField;
use crate::tui::keymap::{Action, KeyContext, Motion};
use crate::tui::layout::{inside, split_bottom, split_top};
use crate::tui::state::AppState;

/// A run that waits to be kept, and the answer that is being typed.
struct KeepPrompt {
    run: Run,
    answer: TextField,
}

enum RunScreenPhase {
    Sending,
    /// Waits for `keep` or `revert`.
    Holding(Box<KeepPrompt>),
    Deciding,
    Done,
}

impl RunScreenPhase {
    fn holding(run: Run) -> Self {
        Self::Holding(Box::new(KeepPrompt { run, answer: TextField::new("") }))
    }
}

/// The screen that follows a run from its first call to its end.
pub struct RunScreen {
    phase: RunScreenPhase,
    /// Who is at work on a run that another process made.
    visited: Option<Liveness>,
    /// How the run stands, which a long report would push off the screen.
    outcome: Line,
    log: Document,
}

impl RunScreen {
    pub fn sending() -> Self {
        Self { phase: RunScreenPhase::Sending, visited: None, outcome: Line::default(), log: Document::default() }
    }

    pub fn visiting(run: Run, presence: Liveness) -> Self {
        let log = Document::new(vec![present::run::headline(&run)]);
        Self { phase: RunScreenPhase::holding(run), visited: Some(presence), outcome: Line::default(), log }
    }

    /// Whether ending now would abandon a call, or leave the user without its outcome.
    pub fn is_busy(&self) -> bool {
        match self.phase {
            RunScreenPhase::Sending | RunScreenPhase::Deciding => true,
            RunScreenPhase::Holding(_) => self.visited.is_none(),
            RunScreenPhase::Done => false,
        }
    }

    pub fn is_holding(&self) -> bool {
        matches!(self.phase, RunScreenPhase::Holding(_))
    }

    fn append(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.log = Document::new(self.log.lines.iter().cloned().chain(lines).collect());
        // Fitting pulls this back to the last page.
        self.log.offset = if self.is_holding() { 0 } else { usize::MAX / 2 };
    }

    fn deciding(&mut self, doing: &str) {
        self.outcome = Line::default();
        self.phase = RunScreenPhase::Deciding;
        self.log = Document::new(vec![plain(format!("{doing} the run…"))]);
    }

    fn show_report(&mut self, run: &Run, app: &AppState) {
        let status = present::run::status(run);
        self.outcome = line(status.tone(), format!("  {}", status.word()));

        let mut lines = present::run::report(run);
        if run.revert_due().is_some() {
            self.phase = RunScreenPhase::holding(run.clone());
        } else if run.is_complete() {
            let key = app.keymap.key(Action::History);
            let advice = format!("To undo this run later, press {key} for the history.");
            lines.push(line(Tone::Dim, advice));
        } else {
            let key = app.keymap.key(Action::Refresh);
            lines
                .push(line(Tone::Dim, format!("If you had to log in again, close this and press {key} to reconnect.")));
        }
        self.log = Document::new(lines);
    }

    pub fn handle_notice(&mut self, notice: &RunNotice, app: &AppState) {
        match notice {
            RunNotice::Progress(progress) => self.append([line(Tone::Dim, present::run::progress(progress))]),
            RunNotice::Ran(report) => self.show_report(&report.run, app),
            RunNotice::Preview(revert) if self.is_holding() => {
                self.append([Line::default()].into_iter().chain(present::run::preview(revert)));
            }
            RunNotice::Waiting(_, presence) if self.visited.is_some() => self.visited = Some(*presence),
            RunNotice::Reverting => self.deciding("Reverting"),
            RunNotice::At(told) => self.append(fleet_run::notice_lines(&told.0, &told.1)),
            RunNotice::FleetRan(fleet_run) => {
                let status = fleet_run::status_of(fleet_run);
                self.outcome = line(status.tone(), format!("  {}", status.word()));
                self.log = Document::new(fleet_run::report(fleet_run));
                if let Some(run) = fleet_run.site_runs().find(|run| run.revert_due().is_some()) {
                    self.phase = RunScreenPhase::holding(run.clone());
                }
            }
            RunNotice::Preview(_) | RunNotice::Waiting(..) => {}
        }
    }

    /// Without lines, the report stays.
    pub fn finish(&mut self, lines: Option<Vec<Line>>) {
        self.phase = RunScreenPhase::Done;
        if let Some(lines) = lines {
            self.outcome = Line::default();
            self.log = Document::new(lines);
        }
    }

    fn answer(&mut self, word: &str, ctx: &mut ScreenContext) {
        let (decision, doing) = match word.trim().to_lowercase().as_str() {
            "keep" => (Decision::Kept, "Keeping"),
            "revert" if ctx.app.is_read_only() => {
                return ctx.say("This session is read-only, so it cannot revert.");
            }
            "revert" => (Decision::Reverted, "Reverting"),
            _ => return ctx.say("Type the word keep, or revert, and then enter."),
        };
        ctx.ask(Request::Control(Control::Decide(decision)));
        self.deciding(doing);
    }

    /// The countdown, which is empty unless there is one, and the log.
    fn areas(&self, body: Rect) -> (Rect, Rect) {
        // On a narrow screen its text wraps to one more row.
        let countdown_height = if body.width < 76 { 7 } else { 6 };
        split_top(body, if self.is_holding() { countdown_height } else { 0 })
    }
}

impl Screen for RunScreen {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        match (&mut self.phase, key.code, ctx.app.keymap.action(KeyContext::List, key)) {
            (RunScreenPhase::Holding(_) | RunScreenPhase::Deciding, KeyCode::Esc, _) if self.visited.is_some() => {
                ctx.ask(Request::Control(Control::Leave));
                return ScreenFlow::Close;
            }
            (RunScreenPhase::Holding(question), KeyCode::Enter, _) => {
                let typed = std::mem::replace(&mut question.answer, TextField::new(""));
                self.answer(typed.text(), ctx);
            }
            (RunScreenPhase::Holding(_), KeyCode::Up | KeyCode::PageUp, _) => self.log.scroll(Motion::Up),
            (RunScreenPhase::Holding(_), KeyCode::Down | KeyCode::PageDown, _) => self.log.scroll(Motion::Down),
            (RunScreenPhase::Holding(question), ..) => question.answer.handle_key(key),
            (RunScreenPhase::Sending, _, Some(Action::Back)) => {
                ctx.ask(Request::Control(Control::Halt));
                self.append([plain("Stopping before the next call.")]);
            }
            (RunScreenPhase::Done, _, Some(Action::Open | Action::Back | Action::Quit)) => return ScreenFlow::Close,
            (_, _, Some(Action::Move(motion))) => self.log.scroll(motion),
            _ => {}
        }
        ScreenFlow::Stay
    }

    fn point(&mut self, _: Position, motion: Option<Motion>, _: &AppState) {
        if let Some(motion) = motion {
            self.log.scroll(motion);
        }
    }

    fn fit(&mut self, app: &AppState) {
        let (_, log) = self.areas(app.body());
        self.log.fit(inside(log));
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let (top, log) = self.areas(body);
        if let RunScreenPhase::Holding(question) = &self.phase {
            let inner = canvas.panel(
                top,
                line(Tone::Danger, present::run::countdown(&question.run, canvas.app.now)),
                FocusState::Focused,
            );
            let how = match self.visited {
                None => {
                    "If you quit, the change is reverted now. If this terminal is lost, it is reverted when the \
                     time is up."
                }
                Some(presence) if presence.has_watchdog => {
                    "Another sgtui made this run. It is reverted when the time is up, even if you close this."
                }
                Some(_) => present::run::NO_WATCHDOG,
            };
            let (text, answer) = split_bottom(inner, 1);
            canvas.rows(text, &wrapped(&[line(Tone::Warning, present::run::TEST_AFRESH), plain(how)], text.width));
            canvas.field(answer, &line(Tone::Strong, "Type keep or revert: "), &question.answer, FocusState::Focused);
        }
        let title = match self.phase {
            RunScreenPhase::Sending => "Applying",
            RunScreenPhase::Deciding => "Working",
            RunScreenPhase::Done | RunScreenPhase::Holding(_) => "Result",
        };
        let focus = if top.height == 0 { FocusState::Focused } else { FocusState::Unfocused };
        let inner = canvas.panel(log, line(Tone::Strong, title).then(self.outcome.clone()), focus);
        canvas.document(&self.log, inner);
    }

    fn footer<'a>(&'a self, app: &'a AppState) -> Footer<'a> {
        let leave = if self.visited.is_some() { ("esc", "decide later") } else { ("ctrl-c", "revert and quit") };
        match self.phase {
            RunScreenPhase::Sending => Footer::of(&app.keymap, &[(true, Action::Back, "stop before the next call")]),
            RunScreenPhase::Holding(_) => Footer::Hints(vec![("enter", "answer"), ("↑ ↓", "scroll"), leave]),
            RunScreenPhase::Deciding => Footer::Hints(vec![("ctrl-c", "quit; a revert goes on in the background")]),
            RunScreenPhase::Done => Footer::of(&app.keymap, &[(true, Action::Open, "close")]),
        }
    }
}
