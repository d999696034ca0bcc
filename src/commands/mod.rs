//! Every command, defined once. A shell and the console's `:` line parse the same [`Command`], and each command works
//! on one site or on a fleet.
//!
//! A command in [`ask`] fills in a [`Reply`]. One in [`edit`] parses into an intent. Those in [`run`] are about staged
//! edits and past runs. `docs/commands.md` and the man page are generated from the comments on the arguments.

pub mod ask;
pub mod edit;
mod record;
mod reply;
pub mod run;
pub mod setup;
pub mod table;
#[cfg(test)]
mod tests;
mod words;

use clap::Subcommand;

use self::ask::AnyQuestion;
use self::edit::{EditRequest, PeerFiles, WithApply};
use crate::model::Failure;
pub use reply::{FollowUp, Format, Offer, Reply, ReplyPart, caveat};
pub use words::query_text;

/// The exit codes, which scripts depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Refused = 3,
    Incomplete = 4,
    Differences = 5,
}

pub type CommandResult = Result<Exit, Failure>;

/// Where a command was typed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrontEnd {
    Shell,
    Console,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List groups
    Groups(ask::groups::GroupsArgs),
    /// List rules, one row for each peer
    List(ask::list::ListArgs),
    /// Stage new rules
    Add(WithApply<edit::add::AddArgs>),
    /// Stage a change to a rule
    Edit(WithApply<edit::rule::EditArgs>),
    /// Stage the removal of rules
    Remove(WithApply<edit::remove::RemoveArgs>),
    /// Stage replacing one source or destination with another, in every group
    Replace(WithApply<edit::replace::ReplaceArgs>),
    /// Stage a change to a whole group
    #[command(subcommand)]
    Group(edit::group::GroupCommand),
    /// Show prefix lists, or stage a change to one
    #[command(subcommand)]
    PrefixList(PrefixListCommand),
    /// Stage attaching groups to a network interface
    Attach(WithApply<edit::attach::AttachArgs>),
    /// Stage detaching groups from a network interface
    Detach(WithApply<edit::attach::DetachArgs>),
    /// Stage cutting off an instance, by replacing its groups with one that allows nothing
    Isolate(WithApply<edit::isolate::IsolateArgs>),
    /// Stage ending an isolation, which gives the instance its groups back
    Release(WithApply<edit::isolate::ReleaseArgs>),
    /// Stage blocking an address or range in the network ACLs. This cuts open connections too
    Block(WithApply<edit::block::BlockArgs>),
    /// Stage lifting a block
    Unblock(WithApply<edit::block::UnblockArgs>),
    /// Stage merging a group's rules into fewer that allow the same traffic
    Compact(WithApply<edit::compact::CompactArgs>),
    /// Stage removing a group's idle rules, and narrowing the others to the traffic in the flow logs
    Tighten(WithApply<edit::tighten::TightenArgs>),
    /// Stage updating rules or a prefix list from a list of addresses, such as a URL
    #[command(override_usage = edit::follow::USAGE)]
    Follow(WithApply<edit::follow::FollowArgs>),
    /// Stage a tag that accepts one finding of the audit
    Waive(WithApply<edit::waive::WaiveArgs>),
    /// Stage the rules in a rules file, or the edits in a change file
    Import(edit::import::ImportArgs),
    /// Stage the reverse of a run
    Undo(run::undo::UndoArgs),
    /// Show what is temporary, isolated, blocked, waived or waiting to be kept, with who and why
    Status(ask::status::StatusArgs),
    /// Stage the removal of overdue temporary rules and blocks. With --apply, send it too
    Expire(edit::expire::ExpireArgs),
    /// Stage clearing the tags that an abandoned --confirm timer left behind
    Dismiss(WithApply<edit::dismiss::DismissArgs>),
    /// Review the staged edits, without sending them
    Plan(run::plan::PlanArgs),
    /// Review the staged edits, and send them if you agree
    Apply(run::apply::ApplyArgs),
    /// Drop staged edits
    Discard(run::discard::DiscardArgs),
    /// Choose what to keep where someone else has changed the same rule
    Resolve(run::resolve::ResolveArgs),
    /// List past runs, or summarise one for a ticket
    History(run::history::HistoryArgs),
    /// Keep a run that was sent with a --confirm timer, or revert it now
    Confirm(run::confirm::ConfirmArgs),
    /// Check the live rules for risks and clutter
    Audit(ask::audit::AuditArgs),
    /// Say what a finding means, why it matters and what to do
    Explain(ask::explain::ExplainArgs),
    /// Say whether one thing can reach another, and show each hop of the path
    Reach(ask::reach::ReachArgs),
    /// List what the internet can really reach, directly or through a load balancer
    Exposed(ask::exposed::ExposedArgs),
    /// Load flow logs, and see which rules are used and what is rejected
    #[command(subcommand)]
    Flows(FlowsCommand),
    /// Show what uses a group
    Usage(ask::usage::UsageArgs),
    /// Say who last changed each rule of a group, or with --since what changed lately
    Blame(ask::blame::BlameArgs),
    /// Show how two groups differ, in any accounts and regions, or make them alike
    Compare(ask::compare::CompareArgs),
    /// Draw which groups can reach which
    Graph(ask::graph::GraphArgs),
    /// Print the patch that makes Terraform's code agree with AWS, so that a fix lasts
    Backport(run::backport::BackportArgs),
    /// Say what a Terraform plan does to access, and which hand-made changes it undoes
    Review(ask::review::ReviewArgs),
    /// Print rules as a rules file, CSV or Terraform
    Export(ask::export::ExportArgs),
    /// Save everything for offline use
    Snapshot(ask::snapshot::SnapshotArgs),
    /// Show what changed between a snapshot and now, or another snapshot
    Diff(ask::diff::DiffArgs),
    /// Check your sign-in, clock and permissions; with --write, also how EC2 behaves
    Doctor(ask::doctor::DoctorArgs),
    #[command(flatten)]
    Setup(setup::SetupCommand),
}

#[derive(Debug, Subcommand)]
pub enum PrefixListCommand {
    /// Show the lists, or one with its entries and what uses it
    Show(ask::prefix_lists::ShowListArgs),
    #[command(flatten)]
    Edit(edit::prefix_list::EditListCommand),
}

#[derive(Debug, Subcommand)]
pub enum FlowsCommand {
    /// Read flow logs, and keep what they show
    Load(setup::LoadFlowsArgs),
    /// List rules as used, idle or unknown
    Rules(ask::flow_rules::FlowRulesArgs),
    /// List what was rejected, the most frequent first
    Denied(ask::flow_denials::DeniedArgs),
    /// Print a query for Athena whose result, as CSV, loads like the logs themselves
    Sql(ask::flow_sql::SqlArgs),
    /// Forget the evidence for this account and region
    Clear(ask::flow_clear::ClearFlowsArgs),
}

/// What a front end has to do for a command. All questions are alike to it, and so are all edits.
pub enum Task {
    Ask(Box<dyn AnyQuestion>),
    Edit(Box<EditRequest>),
    /// An edit whose files are yet to be read.
    Import(edit::import::ImportArgs),
    Undo(run::undo::UndoArgs),
    Plan(run::plan::PlanArgs),
    Apply(run::apply::ApplyArgs),
    Discard(run::discard::DiscardArgs),
    Resolve(run::resolve::ResolveArgs),
    Confirm(run::confirm::ConfirmArgs),
    LoadFlows(Box<setup::LoadFlowsArgs>),
    /// `doctor --write`.
    TryWrites(ask::doctor::TrialRequest),
    Setup(setup::SetupCommand),
}

impl Command {
    /// `files` reads the peers that an argument such as `@offices.txt` stands for.
    pub fn into_task(self, files: PeerFiles) -> Result<Task, Failure> {
        Ok(match self {
            Self::Groups(args) => Task::Ask(Box::new(args)),
            Self::List(args) => Task::Ask(Box::new(args)),
            Self::History(args) => Task::Ask(Box::new(args)),
            Self::Status(args) => Task::Ask(Box::new(args)),
            Self::Audit(args) => Task::Ask(Box::new(args)),
            Self::Explain(args) => Task::Ask(Box::new(args)),
            Self::Reach(args) => Task::Ask(Box::new(args)),
            Self::Exposed(args) => Task::Ask(Box::new(args)),
            Self::Usage(args) => Task::Ask(Box::new(args)),
            Self::Blame(args) => Task::Ask(Box::new(args)),
            Self::Compare(args) => Task::Ask(Box::new(args)),
            Self::Graph(args) => Task::Ask(Box::new(args)),
            Self::Backport(args) => Task::Ask(Box::new(args)),
            Self::Review(args) => Task::Ask(Box::new(args)),
            Self::Export(args) => Task::Ask(Box::new(args)),
            Self::Snapshot(args) => Task::Ask(Box::new(args)),
            Self::Diff(args) => Task::Ask(Box::new(args)),
            Self::PrefixList(PrefixListCommand::Show(args)) => Task::Ask(Box::new(args)),
            Self::Flows(FlowsCommand::Rules(args)) => Task::Ask(Box::new(args)),
            Self::Flows(FlowsCommand::Denied(args)) => Task::Ask(Box::new(args)),
            Self::Flows(FlowsCommand::Sql(args)) => Task::Ask(Box::new(args)),
            Self::Flows(FlowsCommand::Clear(args)) => Task::Ask(Box::new(args)),
            Self::Doctor(args) => match args.write_trial() {
                Some(trial) => Task::TryWrites(trial),
                None => Task::Ask(Box::new(args)),
            },

            Self::Add(args) => args.into_task(files)?,
            Self::Edit(args) => args.into_task(files)?,
            Self::Remove(args) => args.into_task(files)?,
            Self::Replace(args) => args.into_task(files)?,
            Self::Group(command) => command.into_task(files)?,
            Self::PrefixList(PrefixListCommand::Edit(command)) => command.into_task(files)?,
            Self::Attach(args) => args.into_task(files)?,
            Self::Detach(args) => args.into_task(files)?,
            Self::Isolate(args) => args.into_task(files)?,
            Self::Release(args) => args.into_task(files)?,
            Self::Dismiss(args) => args.into_task(files)?,
            Self::Block(args) => args.into_task(files)?,
            Self::Unblock(args) => args.into_task(files)?,
            Self::Compact(args) => args.into_task(files)?,
            Self::Tighten(args) => args.into_task(files)?,
            Self::Follow(args) => args.into_task(files)?,
            Self::Waive(args) => args.into_task(files)?,
            Self::Expire(args) => args.into_task(),
            Self::Import(args) => Task::Import(args),

            Self::Undo(args) => Task::Undo(args),
            Self::Plan(args) => Task::Plan(args),
            Self::Apply(args) => Task::Apply(args),
            Self::Discard(args) => Task::Discard(args),
            Self::Resolve(args) => Task::Resolve(args),
            Self::Confirm(args) => Task::Confirm(args),
            Self::Flows(FlowsCommand::Load(args)) => Task::LoadFlows(Box::new(args)),
            Self::Setup(command) => Task::Setup(command),
        })
    }
}
