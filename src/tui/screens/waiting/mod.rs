//! Something is being fetched. Closing this drops the answer.

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use super::{Flow, Screen};
use crate::present::plain;
use crate::tui::canvas::Canvas;
use crate::tui::desk::Desk;
use crate::tui::footer::Footer;
use crate::tui::keymap::{Action, Context};
use crate::tui::layout::centered;
use crate::tui::world::World;

pub struct Waiting(pub &'static str);

impl Screen for Waiting {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        Flow::close_if(matches!(desk.world.keymap.action(Context::List, key), Some(Action::Back | Action::Quit)))
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        canvas.dialog(centered(body, 36, 3), "", &[plain(format!("{}…", self.0))], 0);
    }

    fn footer<'a>(&'a self, world: &'a World) -> Footer<'a> {
        Footer::of(&world.keymap, &[(true, Action::Back, "cancel")])
    }
}
