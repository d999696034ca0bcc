//! Text to read on top of the panes: an answer, a run's summary, a long error.

use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};

use super::{Flow, Screen};
use crate::analysis::likeness::{self, Side};
use crate::analysis::{self, Policy};
use crate::engine::{Changeset, Intent, RowId};
use crate::model::{Failure, Group, GroupId, Problem, Rule, Snapshot, Traffic};
use crate::present::{self, Line, Tone, answers, as_text, line};
use crate::tui::canvas::Canvas;
use crate::tui::desk::{Desk, Place, Request};
use crate::tui::document::Document;
use crate::tui::footer::Footer;
use crate::tui::keymap::{Action, Context, Motion};
use crate::tui::layout::inside;
use crate::tui::world::World;
use crate::workflow::Located;

/// What the page lets one act on.
pub enum Subject {
    Nothing,
    Run(String),
    /// What would make two groups alike.
    Likeness(Box<Intent>),
    Missing(Vec<(GroupId, Rule)>),
}

pub struct Page {
    title: String,
    document: Document,
    subject: Subject,
}

impl Page {
    pub fn new(title: impl Into<String>, lines: Vec<Line>) -> Self {
        Self { title: title.into(), document: Document::new(lines), subject: Subject::Nothing }
    }

    pub fn about(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    pub fn comparison(model: &Located, group: &Group, snapshot: &Snapshot) -> Result<Self, Failure> {
        let sides = [model.side()?, Side { group, snapshot }];
        let differences = likeness::differences(sides)?;
        let headings = [present::likeness::heading("A", sides[0]), present::likeness::heading("B", sides[1])];
        let rows = differences
            .iter()
            .map(|unlike| present::likeness::cells(unlike, sides))
            .map(|[place, rule]| place.clone().then(rule.indented(8 - place.width())));
        let remarks =
            differences.is_empty().then(|| "No differences.".to_owned()).into_iter().chain(likeness::remarks(sides));
        let page = Self::new(
            "Compare",
            headings
                .into_iter()
                .chain([Line::default()])
                .chain(rows)
                .chain(remarks.map(|remark| line(Tone::Dim, remark)))
                .collect(),
        );
        Ok(if differences.is_empty() {
            page
        } else {
            page.about(Subject::Likeness(Box::new(model.as_model_for(&group.id)?)))
        })
    }

    /// The live answer, and the one after the staged edits where that differs.
    pub fn reach(
        ends: [&str; 2],
        traffic: Traffic,
        live: &Snapshot,
        staged: &Changeset,
        policy: &Policy,
    ) -> Result<Self, Problem> {
        let projected = staged.projected(live);
        let reach = |snapshot| analysis::reach::reach(ends[0], ends[1], traffic, snapshot, policy);
        let now = reach(live)?;
        let then = reach(&projected)?;
        let mut lines = answers::reach(&now, live);
        if then.steps != now.steps {
            lines.extend([Line::default(), line(Tone::Strong, "With the staged edits:")]);
            lines.extend(answers::reach(&then, &projected));
        }
        let subject = if then.missing.is_empty() { Subject::Nothing } else { Subject::Missing(then.missing) };
        Ok(Self::new("Reach", lines).about(subject))
    }
}

impl Screen for Page {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        desk.world.keymap.action(Context::List, key).map_or(Flow::Stay, |action| self.act(action, desk))
    }

    fn act(&mut self, action: Action, desk: &mut Desk) -> Flow {
        match (action, &self.subject) {
            (Action::Back | Action::Quit, _) | (Action::Open, Subject::Nothing) => return Flow::Close,
            (Action::Move(motion), _) => self.document.travel(motion),
            (Action::Copy, _) => desk.ask(Request::Copy("the text".to_owned(), as_text(&self.document.lines))),
            (Action::UndoRun, Subject::Run(id)) => {
                desk.requests.extend([Request::CloseAll, Request::Command(format!("undo {id}"))])
            }
            (Action::Fix, Subject::Missing(missing)) => {
                if let Some((_, (group, rule))) = desk.stage(&Intent::Admit(missing.clone())).zip(missing.last()) {
                    let place = Place::Group(group.clone(), Some(RowId::Added(rule.key.clone())));
                    desk.requests.extend([Request::CloseAll, Request::Show(place)]);
                }
            }
            (Action::Fix, Subject::Likeness(intent)) => return Flow::close_if(desk.stage(intent).is_some()),
            _ => desk.act_anywhere(action, Context::List),
        }
        Flow::Stay
    }

    fn point(&mut self, _: Position, motion: Option<Motion>, _: &World) {
        if let Some(motion) = motion {
            self.document.travel(motion);
        }
    }

    fn fit(&mut self, world: &World) {
        self.document.fit(inside(world.body()));
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let inner = canvas.panel(body, line(Tone::Strong, &self.title), true);
        canvas.document(&self.document, inner);
    }

    fn footer<'a>(&'a self, world: &'a World) -> Footer<'a> {
        Footer::of(
            &world.keymap,
            &[
                (matches!(self.subject, Subject::Missing(_)), Action::Fix, "stage the missing rule"),
                (matches!(self.subject, Subject::Likeness(_)), Action::Fix, "stage making B like A"),
                (matches!(self.subject, Subject::Run(_)), Action::UndoRun, "take it back"),
                (true, Action::Copy, "copy"),
                (true, Action::Back, "back"),
            ],
        )
    }
}
