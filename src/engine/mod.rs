//! The diff engine behind the console and the commands: stage, merge, plan, validate, reverse. Pure.

mod binding;
mod change;
mod changeset;
mod compare;
mod fingerprint;
mod intent;
mod kinds;
mod merge;
mod own;
mod plan;
pub mod probes;
mod proposal;
mod provenance;
mod reversal;
pub mod revert;
mod rows;
mod stage;
mod validate;
mod waiting;
mod wants;

#[cfg(test)]
mod tests;

pub use binding::Binding;
pub use change::{Change, Edit, EditId, Landed, Origin, Verb};
pub use changeset::{Changeset, Delta};
pub use compare::{Difference, compare, uncompared};
pub use intent::{Among, Basis, Intent, RuleEdit, RuleRef, Staging, Undo};
pub use kinds::{AclChange, AclOp, AttachmentChange, GroupChange, GroupOp, ListChange, ListOp, RuleChange, RuleOp};
pub use merge::{Conflict, Merged, Side, merge};
pub use own::{Lag, OwnWrite, OwnWrites};
pub use plan::{Call, Fact, Plan, Receipt, Request};
pub use proposal::{Proposal, ProposedPart};
pub use provenance::{Provenance, RunCause, RunTerms, UnfinishedRun, UnsentChanges, obsolete_edits};
pub use rows::{Row, RowId, RowRef, Status, rows, search};
pub use stage::bulk::rows_with_peer;
pub use stage::compact::Compaction;
pub use stage::files::{Address, Ask, Declared, Describes, Entry, Place, RulesFiles};
pub use stage::follow::{Feed, Follow, Follower, Ranges};
pub use stage::groups::find_vpc;
pub use stage::label::FileIdentity;
pub use stage::lists::{InLists, ListEdit};
pub use stage::resemble::Resemble;
pub use stage::text::GroupText;
pub use stage::waivers::Waive;
pub use stage::{Mode, Stager};
pub use validate::{Assessment, CUTS_TRAFFIC, GroupEffect, Replayed, TRACKED, assess, news};
pub use wants::{Groups, Wants};
