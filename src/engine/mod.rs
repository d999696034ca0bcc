//! The diff engine behind the console and the commands: stage, merge, plan, validate, reverse. Pure.

mod binding;
mod change;
mod changeset;
mod compare;
pub mod exposing;
mod fingerprint;
mod intent;
mod kinds;
pub mod marking;
mod merge;
pub mod next_apply;
mod own;
mod plan;
pub mod policy;
pub mod probes;
mod proposal;
mod provenance;
mod read_set;
mod reversal;
pub mod revert;
mod rows;
mod stage;
mod validate;
mod waiting;

#[cfg(test)]
mod tests;

pub use binding::IdBinding;
pub use change::{Change, ChangeVerb, Edit, EditId, EditOrigin, Landed};
pub use changeset::{Changeset, Delta};
pub use compare::{Difference, compare, uncompared};
pub use intent::{Intent, ReplaceScope, RuleEdit, RuleRef, StagingContext, StagingResult, Undo};
pub use kinds::{
    AclChange, AclOp, AttachmentChange, GroupChange, GroupOp, ListChange, ListOp, MarkChange, RuleChange, RuleOp,
};
pub use merge::{Conflict, ConflictSide, Merged, merge};
pub use own::{Lag, OwnWrite, OwnWrites};
pub use plan::{ApiRequest, Call, Plan, Precondition, Receipt};
pub use proposal::{ChangeFile, ChangeFilePart};
pub use provenance::{Provenance, RunCause, RunTerms, UnfinishedRun, UnsentChanges, obsolete_edits};
pub use read_set::{GroupsToRead, ReadSet};
pub use rows::{RowId, RowRef, RowStatus, RuleRow, rows, search};
pub use stage::blocks::UnblockScope;
pub use stage::bulk::rows_with_peer;
pub use stage::compact::CompactOptions;
pub use stage::expiry::Expiring;
pub use stage::files::{
    DeclaredLine, DescriptionOwner, FileLine, GroupDeclaration, GroupLocator, LineAction, RulesFiles,
};
pub use stage::follow::{Feed, Follow, FollowTarget, SourceRanges};
pub use stage::groups::find_vpc;
pub use stage::label::FileIdentity;
pub use stage::lists::{InLists, ListEdit};
pub use stage::release::Release;
pub use stage::resemble::MatchGroup;
pub use stage::text::GroupText;
pub use stage::waivers::Waive;
pub use stage::{DeclareMode, Stager};
pub use validate::{
    Assessment, CUTS_TRAFFIC, FlowCheck, GroupEffect, TRACKED, assess, findings_added, findings_while_staging,
};
