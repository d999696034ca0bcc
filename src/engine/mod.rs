//! The diff engine behind the console and the commands: stage, merge, plan, validate. Pure.

mod change;
mod changeset;
mod compare;
mod merge;
mod plan;
mod rows;
mod stage;
mod undo;
mod validate;

#[cfg(test)]
mod tests;

pub use change::{Change, Edit, EditId, Origin};
pub use changeset::{Changeset, Delta};
pub use compare::{Difference, compare, restoration};
pub use merge::{Conflict, Merged, Side, merge};
pub use plan::{Call, Plan, Request, Rewrite};
pub use rows::{Row, RowId, Status, rows, search};
pub use stage::{Declaration, Mode, Stager};
pub use undo::reversal;
pub use validate::{Assessment, GroupEffect, assess, news};
