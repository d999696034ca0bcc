//! Shares a table's width among its columns, by what they hold.

use crate::commands::table::{Column, Width};
use crate::tui::fit;

/// Every column gets this much before any gets more. It is the width of an IPv4 CIDR.
const LEAST_NAME: usize = 18;
/// What the other columns get before a main column takes all that it needs.
const BESIDE_MAIN: usize = 22;
/// While a column of these kinds would be cut to less than this, gaps are narrow and spare columns are left out.
const COMFORTABLE_NAME: usize = 30;
const COMFORTABLE_TEXT: usize = 56;
const COMFORTABLE_SPARE: usize = 42;

/// A column that would be narrower than this gives way to an address.
const READABLE: usize = 6;

const WIDE_GAP: usize = 2;
const NARROW_GAP: usize = 1;

/// The room that a column gets. Both figures are zero for a column that is left out.
#[derive(Clone, Copy)]
pub struct ColumnSize {
    pub width: usize,
    /// The space after the column.
    pub gap: usize,
}

/// The room that a column's widest cell takes.
#[derive(Clone, Copy)]
pub struct ColumnNeed {
    pub uncut: usize,
    /// Up to the end of its addresses, which are never cut.
    pub addresses: usize,
}

/// Room is handed out in rounds. Each lets some columns grow up to a limit.
#[derive(Clone, Copy)]
enum Round {
    Figures,
    Essentials,
    LeastForNames,
    LeastForAll,
    BesideMain,
    Main,
    Rest,
}

impl Round {
    const WITH_MAIN: &[Self] = &[
        Self::Figures,
        Self::Essentials,
        Self::LeastForNames,
        Self::LeastForAll,
        Self::BesideMain,
        Self::Main,
        Self::Rest,
    ];
    const WITHOUT_MAIN: &[Self] =
        &[Self::Figures, Self::Essentials, Self::LeastForNames, Self::LeastForAll, Self::Rest];

    /// How wide the column may become in this round.
    fn limit(self, Column(title, kind): Column, need: ColumnNeed) -> usize {
        match (self, kind) {
            (Self::Figures, _) => never_cut(kind, need),
            (Self::Essentials, Width::Name | Width::Text | Width::Main) => title.len().min(8),
            (Self::Essentials, Width::Spare) => COMFORTABLE_SPARE,
            (Self::Essentials, Width::ShellOnly | Width::Whole | Width::Number | Width::Aside) => usize::MAX,
            (Self::LeastForNames, Width::Name) | (Self::LeastForAll, _) => LEAST_NAME,
            (Self::BesideMain, _) => BESIDE_MAIN,
            (Self::Main, Width::Main) | (Self::Rest, _) => usize::MAX,
            (Self::LeastForNames | Self::Main, _) => 0,
        }
    }
}

/// The width below which a column is left out instead of being cut. Running text shows in full in the details.
fn never_cut(kind: Width, need: ColumnNeed) -> usize {
    match kind {
        Width::ShellOnly | Width::Whole | Width::Number | Width::Aside => need.uncut,
        Width::Name | Width::Main => need.addresses,
        Width::Text | Width::Spare => 0,
    }
}

/// Shares `room` among the columns.
pub fn column_sizes(columns: &[Column], content: &[ColumnNeed], room: usize) -> Vec<ColumnSize> {
    let mut needs: Vec<usize> = content.iter().map(|need| need.uncut).collect();
    leave_out_spare_columns(columns, &mut needs, room);
    make_room_for_addresses(columns, content, &mut needs, room);
    let has_long_addresses = content.iter().any(|need| need.addresses > COMFORTABLE_NAME);
    let gap = if !has_long_addresses && fits_comfortably(columns, &needs, room) { WIDE_GAP } else { NARROW_GAP };
    let mut sizes = with_gaps(&needs, gap);

    let all_gaps: usize = sizes.iter().map(|size| size.gap).sum();
    let mut room = room.saturating_sub(all_gaps);
    let has_main = columns.iter().any(|Column(_, kind)| *kind == Width::Main);
    let rounds = if has_main { Round::WITH_MAIN } else { Round::WITHOUT_MAIN };
    for round in rounds {
        let mut lacking = Vec::with_capacity(columns.len());
        for (index, column) in columns.iter().enumerate() {
            let wanted = needs[index].min(round.limit(*column, content[index]));
            lacking.push(wanted.saturating_sub(sizes[index].width));
        }
        for (size, share) in sizes.iter_mut().zip(fit::shares(&lacking, room)) {
            size.width += share;
            room -= share;
        }
    }
    sizes
}

/// Sets the needs of spare columns to zero, from the right, until the rest fit comfortably. The aside goes last.
fn leave_out_spare_columns(columns: &[Column], needs: &mut [usize], room: usize) {
    for (index, Column(_, kind)) in columns.iter().enumerate().rev() {
        if *kind == Width::Spare && !fits_comfortably(columns, needs, room) {
            needs[index] = 0;
        }
    }
    if let Some(aside) = columns.iter().position(|Column(_, kind)| *kind == Width::Aside)
        && !fits_comfortably(columns, needs, room)
    {
        needs[aside] = 0;
    }
}

/// Leaves out columns until the addresses, and the traffic before them, fit whole. Text goes first, from the right.
fn make_room_for_addresses(columns: &[Column], content: &[ColumnNeed], needs: &mut [usize], room: usize) {
    let kind = |index: usize| columns[index].1;
    let has_addresses = |index: usize| matches!(kind(index), Width::Name | Width::Main) && content[index].addresses > 0;
    let Some(first_addresses) = (0..columns.len()).find(|index| has_addresses(*index)) else { return };

    // Without a column of its own, an aside takes the end of the last column.
    let last_shown = needs.iter().rposition(|need| *need > 0);
    if let Some(aside) = (0..columns.len()).find(|index| kind(*index) == Width::Aside)
        && last_shown.is_some_and(has_addresses)
    {
        needs[aside] = content[aside].uncut;
    }

    let least = |index: usize| never_cut(kind(index), content[index]).max(content[index].uncut.min(READABLE));
    let traffic = (0..first_addresses).rfind(|index| kind(*index) == Width::Whole);
    let can_go = |index: &usize| !has_addresses(*index) && Some(*index) != traffic && content[*index].uncut > 1;
    let mut dispensable: Vec<usize> = (0..columns.len()).rev().filter(can_go).collect();
    dispensable.sort_by_key(|index| !matches!(kind(*index), Width::Text | Width::Spare));
    for index in dispensable {
        let shown = (0..columns.len()).filter(|index| needs[*index] > 0);
        let total: usize = shown.map(|index| least(index) + NARROW_GAP).sum();
        if total <= room + NARROW_GAP {
            return;
        }
        needs[index] = 0;
    }
}

/// Whether there is room for wide gaps, with no column cut to less than is comfortable.
fn fits_comfortably(columns: &[Column], needs: &[usize], room: usize) -> bool {
    let mut total = 0;
    for (Column(_, kind), &need) in columns.iter().zip(needs) {
        let comfortable = match kind {
            Width::Name => COMFORTABLE_NAME,
            Width::Text => COMFORTABLE_TEXT,
            Width::Spare => COMFORTABLE_SPARE,
            Width::ShellOnly | Width::Whole | Width::Number | Width::Main | Width::Aside => usize::MAX,
        };
        if need > 0 {
            total += need.min(comfortable) + WIDE_GAP;
        }
    }
    // The last column has no gap after it.
    total <= room + WIDE_GAP
}

/// Sizes that have their gaps, and no width yet.
fn with_gaps(needs: &[usize], gap: usize) -> Vec<ColumnSize> {
    let gap_after = |need| match need {
        0 => 0,
        // A column of signs stays close to what it marks.
        1 => NARROW_GAP,
        _ => gap,
    };
    let mut sizes: Vec<_> = needs.iter().map(|need| ColumnSize { width: 0, gap: gap_after(*need) }).collect();
    if let Some(last_shown) = sizes.iter_mut().rfind(|size| size.gap > 0) {
        last_shown.gap = 0;
    }
    sizes
}
