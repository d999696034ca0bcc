//! Something is being fetched. Closing this drops the answer.

use std::sync::Arc;

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use super::{Flow, Screen};
use crate::present::{flows, plain};
use crate::store::flows::Progress;
use crate::tui::canvas::Canvas;
use crate::tui::desk::Desk;
use crate::tui::footer::Footer;
use crate::tui::keymap::{Action, Context};
use crate::tui::layout::centered;
use crate::tui::world::World;

/// With how far a load of flow logs has come.
pub struct Waiting(pub &'static str, pub Option<Arc<Progress>>);

impl Screen for Waiting {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        Flow::close_if(matches!(desk.world.keymap.action(Context::List, key), Some(Action::Back | Action::Quit)))
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let progress =
            self.1.as_deref().map(flows::progress).map(|(done, all, what)| plain(format!("{done}/{all} {what}")));
        let (width, height) = if progress.is_some() { (48, 4) } else { (36, 3) };
        let lines: Vec<_> = [plain(format!("{}…", self.0))].into_iter().chain(progress).collect();
        canvas.dialog(centered(body, width, height), "", &lines, 0);
    }

    fn footer<'a>(&'a self, world: &'a World) -> Footer<'a> {
        Footer::of(
            &world.keymap,
            &[(true, Action::Back, if self.1.is_some() { "let it go on unseen" } else { "cancel" })],
        )
    }
}
