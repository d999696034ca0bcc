//! One folder for each screen, with its state, its keys and its view. A screen changes nothing but itself: for
//! anything else it makes a request at the [`ScreenContext`].

pub mod browse;
pub mod code;
mod confirm;
mod editor;
mod form;
pub mod list;
pub mod overview;
pub mod page;
pub mod prompt;
pub mod review;
pub mod run;
pub mod waiting;

use std::sync::Arc;

use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};

use super::canvas::Canvas;
use super::context::ScreenContext;
use super::footer::Footer;
use super::keymap::{Action, Motion};
use super::state::AppState;
use crate::workflow::fleet::FleetPlan;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScreenFlow {
    Stay,
    Close,
}

pub trait Screen: Send {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow;

    /// As if the action's key were pressed, on a screen whose keys are actions.
    fn act(&mut self, _action: Action, _ctx: &mut ScreenContext) -> ScreenFlow {
        ScreenFlow::Stay
    }

    fn paste(&mut self, _text: &str, _ctx: &mut ScreenContext) {}

    /// The wheel was turned, or without a motion the button was pressed.
    fn point(&mut self, _at: Position, _motion: Option<Motion>, _app: &AppState) {}

    /// Something that its contents were waiting for has come.
    fn review_again(&mut self, _ctx: &mut ScreenContext) {}

    /// The plan under review has another timer or reason now.
    fn take_plan(&mut self, _plan: &Arc<FleetPlan>, _app: &AppState) {}

    /// Wraps and scrolls to the space that it has. Called after every message.
    fn fit(&mut self, _app: &AppState) {}

    /// Whether nothing below it needs drawing.
    fn covers_all(&self) -> bool {
        false
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect);

    fn footer<'a>(&'a self, app: &'a AppState) -> Footer<'a>;
}
