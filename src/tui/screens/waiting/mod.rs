//! A job is at work. Closing this drops its answer.

use std::sync::Arc;

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use super::{Screen, ScreenFlow};
use crate::present::{flows, plain};
use crate::store::flows::LoadProgress;
use crate::tui::canvas::Canvas;
use crate::tui::context::{ERROR, NOT_SENT, NOT_STAGED, ScreenContext};
use crate::tui::footer::Footer;
use crate::tui::jobs::Job;
use crate::tui::keymap::{Action, KeyContext};
use crate::tui::layout::centered;
use crate::tui::state::AppState;

pub struct Waiting {
    doing: &'static str,
    /// The title of its error.
    pub if_it_fails: &'static str,
    /// How far a load of flow logs has come.
    progress: Option<Arc<LoadProgress>>,
    /// The job is brief, and keys that are typed meanwhile are meant for the screen below.
    pub keeps_keys: bool,
}

impl Waiting {
    pub fn for_job(job: &Job) -> Self {
        let (doing, if_it_fails) = match job {
            Job::Screen(_) => ("Looking", ERROR),
            Job::Ask(question) => (question.doing(), ERROR),
            Job::Log => ("Reading the log", ERROR),
            Job::LoadFlows(..) => ("Loading flow logs", ERROR),
            Job::Stage(_) | Job::StageAt(_) => ("Staging", NOT_STAGED),
            Job::Import(_) => ("Importing", NOT_STAGED),
            Job::Undo(_) => ("Reading the run's groups", NOT_STAGED),
            Job::Review(..) => ("Reading the groups again", NOT_SENT),
            Job::SetTerms(..) => ("Updating the review", NOT_SENT),
            Job::Confirm(_) => ("Deciding the run", ERROR),
        };
        let progress = match job {
            Job::LoadFlows(_, progress) => Some(Arc::clone(progress)),
            _ => None,
        };
        Self { doing, if_it_fails, progress, keeps_keys: matches!(job, Job::SetTerms(..)) }
    }

    pub fn shows_progress(&self) -> bool {
        self.progress.is_some()
    }
}

impl Screen for Waiting {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        match ctx.app.keymap.action(KeyContext::List, key) {
            Some(Action::Back | Action::Quit) => ScreenFlow::Close,
            _ => ScreenFlow::Stay,
        }
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let mut lines = vec![plain(format!("{}…", self.doing))];
        let mut area = centered(body, 36, 3);
        if let Some(progress) = &self.progress {
            let (done, all, what) = flows::progress(progress);
            lines.push(plain(format!("{done}/{all} {what}")));
            area = centered(body, 48, 4);
        }
        canvas.dialog(area, "", &lines, 0);
    }

    fn footer<'a>(&'a self, app: &'a AppState) -> Footer<'a> {
        let label = if self.shows_progress() { "hide this" } else { "cancel" };
        Footer::of(&app.keymap, &[(true, Action::Back, label)])
    }
}
