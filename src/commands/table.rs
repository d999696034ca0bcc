//! One definition of a table's columns and rows. A shell prints it as text or CSV, and the console lists it.

use ipnet::IpNet;

use super::FrontEnd;
use super::ask::status::StatusActions;
use super::record::Record;
use crate::analysis::audit::Fix;
use crate::analysis::flows::denied::RejectedFlow;
use crate::engine::{Difference, RowId, RowRef};
use crate::model::{GroupId, PrefixListId, Rule, Site, SiteName};
use crate::present::{self, Line, Tone, line, plain};
use crate::workflow::Spread;

/// How a column shares the width of the console. A shell never cuts a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// Never cut.
    Whole,
    /// Never cut, and aligned to the right.
    Number,
    /// Gets room before text does.
    Name,
    Text,
    /// Gets all that it needs before the others get more than their minimum.
    Main,
    /// Left out unless there is room for it.
    Spare,
    /// Like `Spare`, but without room its few cells stand at the end of their rows.
    Aside,
    /// Left out of the console, such as an ID that is only needed to type the next command.
    ShellOnly,
}

/// A title and a width. The console cannot sort by a column without a title.
#[derive(Clone, Copy, Debug)]
pub struct Column(pub &'static str, pub Width);

/// One row of an answer, in every form that it is shown in.
pub trait TableRow {
    const COLUMNS: &'static [Column];

    /// The columns that give way on a fleet, where the account and the region take much of the console's width.
    const NARROWER_ON_FLEET: &'static [Column] = &[];

    /// The row in CSV, and in JSON where that is flat.
    type Record: Record;

    fn site(&self) -> &SiteName;

    /// One for each column.
    fn cells(&self) -> Vec<Line>;

    fn record(&self) -> Self::Record;

    /// One character that stands before the row in the console, such as `!` for a danger.
    fn sign(&self) -> Line {
        Line::default()
    }

    /// What the console shows below the table for this row. By default it shows the cells in full.
    fn details(&self) -> Vec<Line> {
        Vec::new()
    }

    fn subject(&self) -> RowSubject {
        RowSubject::Nothing
    }
}

/// What a row is about, which decides what the console's keys do with it.
#[derive(Clone, Debug)]
pub enum RowSubject {
    Nothing,
    Group(GroupId),
    /// A group that refers to another, or is referred to.
    Reference(GroupId),
    Rule(RowRef),
    Finding {
        group: GroupId,
        row: Option<RowId>,
        code: &'static str,
        fix: Option<Fix>,
    },
    /// The code of a finding that is about no group.
    OtherFinding(&'static str),
    /// By the name that `undo` takes, with its summary.
    Run(String, Vec<Line>),
    Difference(Box<Difference>),
    Denial(Box<RejectedFlow>),
    PrefixList(PrefixListId),
    ListEntry(IpNet),
    /// An interface, by the word that a search finds it with.
    Interface(String),
    Status(Box<StatusActions>),
}

/// A row that is ready to be shown.
#[derive(Clone, Debug)]
pub struct RenderedRow {
    pub cells: Vec<Line>,
    pub details: Vec<Line>,
    pub subject: RowSubject,
    /// Set in the console when the table covers many sites.
    pub site: Option<Site>,
}

/// A table that is ready to be shown.
#[derive(Clone, Debug)]
pub struct RenderedTable {
    /// A shell prints no title.
    pub title: Line,
    pub columns: Vec<Column>,
    pub rows: Vec<RenderedRow>,
    /// What to say in place of a table without rows.
    pub if_empty: String,
}

/// What a table says besides its rows.
pub struct Caption {
    pub title: Line,
    pub if_empty: String,
}

impl Caption {
    pub fn new(title: impl AsRef<str>, if_empty: impl Into<String>) -> Self {
        Self { title: line(Tone::Strong, title), if_empty: if_empty.into() }
    }
}

const SIGN: Column = Column("", Width::Whole);
const SITE: [Column; 2] = [Column("ACCOUNT", Width::Name), Column("REGION", Width::Whole)];

impl RenderedTable {
    /// On a fleet, every row starts with its account and region.
    pub fn new<R: TableRow>(
        caption: Caption,
        rows: impl IntoIterator<Item = R>,
        spread: Spread,
        front_end: FrontEnd,
    ) -> Self {
        let mut columns = Vec::new();
        if front_end == FrontEnd::Console {
            columns.push(SIGN);
        }
        if spread.is_fleet() {
            columns.extend(SITE);
        }
        for column in R::COLUMNS {
            let narrower = R::NARROWER_ON_FLEET.iter().find(|narrower| narrower.0 == column.0 && spread.is_fleet());
            columns.push(*narrower.unwrap_or(column));
        }
        let mut rendered = Vec::new();
        for row in rows {
            rendered.push(match front_end {
                FrontEnd::Shell => for_shell(&row, spread),
                FrontEnd::Console => for_console(&row, spread),
            });
        }
        if front_end == FrontEnd::Console {
            columns.retain(|column| column.1 != Width::ShellOnly);
        }
        Self { title: caption.title, columns, rows: rendered, if_empty: caption.if_empty }
    }

    /// Aligned columns under their titles. A column without any content is left out.
    pub fn into_lines(self) -> impl Iterator<Item = Line> {
        let mut widths = Vec::new();
        for (index, Column(title, _)) in self.columns.iter().enumerate() {
            let widest = self.rows.iter().map(|row| row.cells[index].width()).max().unwrap_or_default();
            widths.push((widest > 0).then(|| widest.max(title.len())));
        }
        let titles: Vec<Line> = self.columns.iter().map(|Column(title, _)| line(Tone::Strong, title)).collect();
        let rows = self.rows.into_iter().map(|row| row.cells);
        std::iter::once(titles).chain(rows).map(move |cells| aligned(cells, &widths))
    }
}

fn for_shell<R: TableRow>(row: &R, spread: Spread) -> RenderedRow {
    let mut cells = Vec::with_capacity(R::COLUMNS.len() + SITE.len());
    let region = || plain(&row.site().site.region);
    match spread {
        Spread::OneSite => {}
        Spread::Regions => cells.extend([Line::default(), region()]),
        Spread::Accounts => cells.extend([present::fleet::account_in_full(row.site()), region()]),
    }
    cells.extend(row.cells());
    RenderedRow { cells, details: Vec::new(), subject: RowSubject::Nothing, site: None }
}

fn for_console<R: TableRow>(row: &R, spread: Spread) -> RenderedRow {
    let mut cells = vec![row.sign()];
    let mut details = row.details();
    let mut site = None;
    if spread.is_fleet() {
        let name = row.site();
        cells.push(present::fleet::account(name));
        cells.push(plain(&name.site.region));
        if !details.is_empty() {
            details.push(present::fleet::site_in_full(name));
        }
        site = Some(name.site.clone());
    }
    for (cell, column) in row.cells().into_iter().zip(R::COLUMNS) {
        if column.1 != Width::ShellOnly {
            cells.push(cell);
        }
    }
    RenderedRow { cells, details, subject: row.subject(), site }
}

/// Padding goes before a cell, so that no line ends in spaces.
fn aligned(cells: Vec<Line>, widths: &[Option<usize>]) -> Line {
    const GAP: usize = 2;
    // Each cell is usually one piece, and so is the padding before it.
    let mut row = Line::with_capacity(2 * cells.len());
    let mut padding = 0;
    for (cell, width) in cells.into_iter().zip(widths) {
        let Some(width) = width else { continue };
        let used = cell.width();
        if used > 0 {
            row = row.padded(padding).then(cell);
            padding = 0;
        }
        padding += width + GAP - used;
    }
    row
}

/// The cell for a rule's direction, protocol and ports.
pub fn traffic_cell(rule: &Rule) -> Line {
    plain(format!("{:<3} {}", rule.key.direction, rule.key.traffic))
}
