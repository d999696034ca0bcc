//! Turns what the user asks for into edits, and refuses what AWS would refuse.
//!
//! A stager works on a copy. After any error the caller drops it, so nothing is half staged.

pub mod attachments;
pub mod blocks;
pub mod bulk;
mod claims;
pub mod compact;
mod declare;
pub mod dismiss;
pub mod expiry;
pub mod files;
pub mod follow;
pub mod groups;
pub mod label;
pub mod lines;
pub mod lists;
pub mod release;
pub mod resemble;
pub mod text;
pub mod tighten;
pub mod waivers;
mod wholesale;

use claims::Claims;
pub use declare::DeclareMode;
use jiff::Timestamp;

use super::{Change, Changeset, Delta, Edit, EditOrigin, RowId, RuleOp, RuleRow, StagingContext, StagingResult, rows};
use crate::analysis::access::Unconfirmed;
use crate::analysis::access_path::AccessPart;
use crate::analysis::{ReviewContext, colleagues};
use crate::model::line::NameResolver;
use crate::model::marks::WaitingMark;
use crate::model::text::check_aws_text;
use crate::model::{
    AccountId, EXPIRES_TAG, Group, GroupId, LiveRule, Problem, ResourceId, Rule, RuleKey, Snapshot, Tags, refuse, time,
};

/// A working copy of the changeset, to which one intent adds its edits.
pub struct Stager<'a> {
    basis: StagingContext<'a>,
    /// Includes the staged groups and lists.
    snapshot: Snapshot,
    changeset: Changeset,
    notes: Vec<String>,
    /// Messages about what needs no edit only because of a run that waits on another machine.
    done_by_colleagues: Vec<String>,
}

impl<'a> Stager<'a> {
    pub fn new(basis: StagingContext<'a>) -> Self {
        let snapshot = basis.staged.with_new_resources(basis.snapshot);
        Self { basis, snapshot, changeset: basis.staged.clone(), notes: Vec::new(), done_by_colleagues: Vec::new() }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn changeset(&self) -> &Changeset {
        &self.changeset
    }

    pub fn review_context(&self) -> &ReviewContext {
        self.basis.review_context
    }

    pub fn now(&self) -> Timestamp {
        self.basis.now
    }

    pub fn names(&self) -> NameResolver<'_> {
        NameResolver { snapshot: &self.snapshot, my_ip: self.basis.my_ip }
    }

    pub fn group_id(&self, word: &str) -> Result<GroupId, Problem> {
        Ok(self.snapshot.find_group(word)?.id.clone())
    }

    /// Says why something needed no edit.
    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// Call this when `part` needs no edit, because it is there or gone already. Returns the end of a note on that: empty,
    /// unless one of this machine's runs that are not yet kept has brought it about.
    fn unless_kept(&mut self, part: &AccessPart) -> String {
        self.note_if_done_by_a_colleague(part);
        let is_cause = |change: &Change| change.parts_added().contains(part) || change.parts_removed().contains(part);
        let run = self.basis.own.waiting.iter().rfind(|(_, change)| is_cause(change));
        match run {
            Some((run, _)) => format!(", but only if you keep run {run}"),
            None => String::new(),
        }
    }

    fn note_if_done_by_a_colleague(&mut self, part: &AccessPart) {
        let Some(mark) = self.review_context().unconfirmed.colleague_behind(part) else { return };
        self.note_colleagues_run(&part.resource(), &mark);
    }

    /// A mark has only hashes of what its run removed, so a query cannot tell whether those rules would have matched.
    fn note_if_a_colleague_removed_rules(&mut self, only_group: Option<&str>) {
        let is_asked = |id: &GroupId| {
            only_group.is_none_or(|word| self.snapshot.groups_called(word).iter().any(|group| group.id == *id))
        };
        let mut removals = self.review_context().unconfirmed.colleagues_who_removed_rules(&self.snapshot);
        removals.retain(|(group, _)| is_asked(group));
        for (group, mark) in removals {
            self.note_colleagues_run(&(&group).into(), &mark);
        }
    }

    fn note_colleagues_run(&mut self, resource: &ResourceId, mark: &WaitingMark) {
        let message = format!(
            "What you asked of {} may hold only because of a change that {} has not kept yet. {}",
            self.snapshot.label_of(resource),
            mark.note.by,
            colleagues::outlook(resource, mark, self.now())
        );
        if !self.done_by_colleagues.contains(&message) {
            self.done_by_colleagues.push(message);
        }
    }

    pub fn finish(self) -> StagingResult {
        StagingResult {
            delta: Delta::between(self.basis.staged, &self.changeset),
            changeset: self.changeset,
            notes: self.notes,
            shortfalls: self.done_by_colleagues,
        }
    }

    pub fn replace_all(&mut self, changeset: Changeset) {
        self.snapshot = changeset.with_new_resources(&self.snapshot);
        self.changeset = changeset;
    }

    /// Adds edits that cannot clash with any that are staged, such as those that create a group.
    fn append(&mut self, edits: &Changeset) {
        let both = self.changeset.edits().chain(edits.edits()).cloned().collect();
        self.replace_all(both);
    }

    /// Adds edits that were made elsewhere, such as the reverse of a run. Merging finds any that clash.
    pub fn include(&mut self, edits: &Changeset) -> Result<(), Problem> {
        // What is staged already has the same blank, and must not be created twice.
        let is_staged = |change: &&Change| change.creates() && !self.changeset.of(change.resource()).is_empty();
        if let Some(twice) = edits.changes().find(is_staged).map(Change::resource) {
            let noun = twice.noun();
            refuse!("a new {noun} {} is staged already; apply or discard that first", self.snapshot.name_of(&twice));
        }
        let both = self.changeset.edits().chain(edits.edits()).cloned().collect();
        let merged = self.basis.own.merge_as_read(&both, &self.snapshot);
        self.replace_all(merged.still_staged());
        self.notes.extend(merged.notes);
        Ok(())
    }

    /// Makes sure that the rule exists for at least as long as asked.
    /// Never overwrites a description, and never makes a permanent rule expire.
    pub fn add(&mut self, group: &GroupId, rule: Rule) -> Result<(), Problem> {
        self.check_editable(group)?;
        let rule = claims::unfollowed(rule);
        match self.find(group, &rule.key) {
            None => self.add_missing(group, rule),
            Some((row, existing)) if Claims::on(&existing).is_followed() => self.claim(group, &row, &existing, &rule),
            Some((row, existing)) => self.add_existing(group, &row, &existing, &rule),
        }
    }

    /// Adds a rule that the group would not have. If that rule is staged to go, it stays instead.
    fn add_missing(&mut self, group: &GroupId, mut rule: Rule) -> Result<(), Problem> {
        let vacated = self.vacated(group, &rule.key).map(|live| live.rule.clone());
        if let Some(old) = &vacated
            && rule.description.is_none()
        {
            rule = rule.described(old.description_text());
        }
        self.check_rule(group, &rule, vacated.as_ref())?;
        self.put(group, None, Some(rule.clone()));

        // A followed rule has stayed with its tags, so it still needs the user's claim.
        if vacated.is_some_and(|old| Claims::on(&old).is_followed()) {
            return self.add(group, rule);
        }
        Ok(())
    }

    /// Adds a rule that the group will have anyway. At most its expiry changes.
    fn add_existing(&mut self, group: &GroupId, row: &RowId, existing: &Rule, rule: &Rule) -> Result<(), Problem> {
        let name = self.snapshot.group_label(group);
        if rule.description.is_some() && rule.description != existing.description {
            self.check_rule(group, rule, None)?;
            let remedy = match row {
                RowId::Live(id) => format!("to change that, edit its description: sgtui edit {id} --description TEXT"),
                RowId::Added(_) => "edit or discard that staged rule".to_owned(),
            };
            let described = match &existing.description {
                Some(text) => format!("the description \"{text}\""),
                None => "no description".to_owned(),
            };
            refuse!("{name}: {} is already there with {described}; {remedy}", rule.key);
        }

        let lifetime = match (existing.tags.expiry(), rule.tags.expiry()) {
            (Some(old), Some(new)) if new > old => {
                return self.update(group, row, existing.tagged(existing.tags.expiring(Some(new))));
            }
            (Some(_), None) => {
                self.notes.push(format!("{name}: {} is there as a temporary rule; this makes it permanent", rule.key));
                return self.update(group, row, existing.tagged(existing.tags.expiring(None)));
            }
            (Some(expiry), Some(_)) => format!(", until {}", time::rfc3339(expiry)),
            (None, Some(_)) => ", and stays permanent".to_owned(),
            (None, None) => String::new(),
        };
        let state = if matches!(row, RowId::Added(_)) { "staged" } else { "there" };
        let caveat = match self.review_context().unconfirmed.of_rule(group, &rule.key) {
            Some(Unconfirmed::Waiting(run)) => format!(". It will be removed unless you keep run {run}"),
            _ => String::new(),
        };
        self.notes.push(format!("{name}: {} is already {state}{lifetime}{caveat}", rule.key));
        if matches!(row, RowId::Live(_)) {
            self.note_if_done_by_a_colleague(&AccessPart::Rule { group: group.clone(), rule: existing.clone() });
        }
        Ok(())
    }

    /// Makes a followed rule outlast its sources, for as long as `wanted` would last.
    fn claim(&mut self, group: &GroupId, row: &RowId, followed: &Rule, wanted: &Rule) -> Result<(), Problem> {
        let mut claims = Claims::on(followed);
        let sources = claims.sources.join(" and ");
        let mut rule = followed.clone();
        let outcome = match wanted.tags.expiry() {
            Some(expiry) => {
                claims.until = claims.until.max(Some(expiry));
                "it will stay for the time that you gave, even if the source drops it"
            }
            None => {
                claims = Claims::default();
                if rule.description_text().starts_with(claims::FOLLOWS) {
                    rule = rule.described(wanted.description_text());
                }
                "it becomes permanent, and will stay even if the source drops it"
            }
        };
        self.check_rule(group, &rule, Some(followed))?;
        let name = self.snapshot.group_label(group);
        self.notes.push(format!("{name}: {} was added by following {sources}. Now {outcome}", rule.key));
        self.restage(group, row, claims.written_on(&rule))
    }

    /// Replaces a row's rule with one of the same identity. Unlike `update`, this may give a permanent rule an expiry.
    fn restage(&mut self, group: &GroupId, row: &RowId, rule: Rule) -> Result<(), Problem> {
        let before = self.before_image(group, row)?;
        self.unstage(group, row);
        self.put(group, before, Some(rule));
        Ok(())
    }

    /// Replaces a row's rule. The rule's tags are taken as given.
    pub fn update(&mut self, group: &GroupId, row: &RowId, rule: Rule) -> Result<(), Problem> {
        self.check_editable(group)?;
        let name = self.snapshot.group_label(group).into_owned();
        let before = self.before_image(group, row)?;
        let current = self.row(group, row).and_then(|row| row.result());
        let keeps_identity = current.is_some_and(|current| current.key == rule.key);
        if !keeps_identity && self.find(group, &rule.key).is_some() {
            refuse!("{name} already has the rule {}. Remove the rule that you are editing instead", rule.key);
        }

        let rule = if keeps_identity { rule } else { claims::unfollowed(rule) };
        if let Some(before) = &before {
            if !before.rule.is_readable() {
                refuse!("{name}: sgtui does not understand the rule {}, so it can only remove it", before.id);
            }
            if before.rule.tags.get(EXPIRES_TAG).is_none() && rule.tags.get(EXPIRES_TAG).is_some() {
                refuse!(
                    "{name}: {} is already there as a permanent rule. sgtui never makes a permanent rule expire",
                    before.rule.key
                );
            }
        }
        self.check_rule(group, &rule, before.as_ref().map(|before| &before.rule))?;

        let was_staged = self.unstage(group, row).is_some();
        if !was_staged && before.as_ref().is_some_and(|before| before.rule.same_as(&rule)) {
            self.notes.push(format!("{name}: {rule} is already there"));
        }
        self.put(group, before, Some(rule));
        Ok(())
    }

    pub fn remove(&mut self, group: &GroupId, row: &RowId) -> Result<(), Problem> {
        self.check_editable(group)?;
        let before = self.before_image(group, row)?;
        if self.row(group, row).is_some_and(|row| row.result().is_some()) {
            self.unstage(group, row);
            self.put(group, before, None);
        }
        Ok(())
    }

    /// Takes back whatever is staged for a row.
    pub fn unstage(&mut self, group: &GroupId, row: &RowId) -> Option<Edit> {
        self.changeset.take(group, |edit| row.is_changed_by(edit))
    }

    pub fn row(&self, group: &GroupId, row: &RowId) -> Option<RuleRow<'_>> {
        row.find(self.snapshot.group(group)?, self.changeset.of(group))
    }

    pub fn rule_in(&self, group: &GroupId, row: &RowId) -> Result<Rule, Problem> {
        let Some(row) = self.row(group, row) else {
            refuse!("{}: that rule is no longer there", self.snapshot.group_label(group))
        };
        Ok(row.rule.clone())
    }

    pub fn rows<'s>(&'s self, group: &'s Group) -> Vec<RuleRow<'s>> {
        rows(group, self.changeset.of(&group.id))
    }

    /// The rules that the group will have.
    fn resulting_rules(&self, group: &GroupId) -> Vec<(RowId, Rule)> {
        let rows = self.snapshot.group(group).map(|live| self.rows(live)).unwrap_or_default();
        rows.iter().filter_map(|row| Some((row.id(), row.result()?.clone()))).collect()
    }

    /// The row that will have this identity, and its rule.
    pub fn find(&self, group: &GroupId, key: &RuleKey) -> Option<(RowId, Rule)> {
        let edits = self.changeset.of(group);
        for edit in edits {
            if let Some(after) = edit.change.after()
                && after.key == *key
            {
                let row = match edit.change.before() {
                    Some(before) => RowId::Live(before.id.clone()),
                    None => RowId::added(key),
                };
                return Some((row, after.clone()));
            }
        }

        let is_edited = |live: &LiveRule| {
            edits.iter().filter_map(|edit| edit.change.before()).any(|before| before.is_same_rule(live))
        };
        let unedited = self.snapshot.group(group)?.rules_with_key(key).iter().filter(|live| !is_edited(live));
        let live = unedited.min_by_key(|live| live.has_host_bits)?;
        Some((RowId::Live(live.id.clone()), live.rule.clone()))
    }

    /// The live rule with this identity, if an edit starts from it.
    fn vacated(&self, group: &GroupId, key: &RuleKey) -> Option<&LiveRule> {
        let edits = self.changeset.of(group);
        edits.iter().filter_map(|edit| edit.change.before()).find(|before| before.rule.key == *key)
    }

    /// The before-image for an edit of the row. An earlier edit's is kept, so a conflict cannot be edited away unseen.
    fn before_image(&self, group: &GroupId, row: &RowId) -> Result<Option<LiveRule>, Problem> {
        match self.row(group, row) {
            Some(row) => Ok(row.edit.and_then(|edit| edit.change.before()).or(row.live).cloned()),
            None => refuse!("{}: that rule is no longer there", self.snapshot.group_label(group)),
        }
    }

    /// Stages `before` becoming `after`. If another edit vacates the identity of `after`, the two trade results:
    /// that rule stays where it is, and swaps and remove-then-add shrink to what really changes.
    fn put(&mut self, group: &GroupId, before: Option<LiveRule>, after: Option<Rule>) {
        if let Some(wanted) = &after
            && before.as_ref().is_none_or(|before| before.rule.key != wanted.key)
            && let Some(other) = self.changeset.take(group, |edit| vacates(edit, &wanted.key))
            && let Some(staying) = other.change.before()
        {
            self.push(group, RuleOp::between(Some(staying.clone()), Some(inherit(&staying.rule, wanted))));
            let other_result = other.change.after().map(|result| match &before {
                Some(before) if before.rule.key == result.key => inherit(&before.rule, result),
                _ => result.clone(),
            });
            self.put(group, before, other_result);
        } else {
            self.push(group, RuleOp::between(before, after));
        }
    }

    fn push(&mut self, group: &GroupId, op: Option<RuleOp>) {
        if let Some(op) = op {
            self.changeset.push(Edit::new(Change::of_rule(group, op), self.now()));
        }
    }

    fn stage(&mut self, change: Change, origin: EditOrigin) {
        self.changeset.push(Edit::new(change, self.now()).with_origin(origin));
    }

    /// Sets the origin of the edit that results in this rule.
    fn set_origin(&mut self, group: &GroupId, key: &RuleKey, origin: EditOrigin) {
        let results_in_rule = |edit: &Edit| edit.change.after().is_some_and(|rule| rule.key == *key);
        if let Some(edit) = self.changeset.take(group, results_in_rule) {
            self.changeset.push(edit.with_origin(origin));
        }
    }

    /// The caller's account, as far as it is known.
    fn account(&self) -> Option<&AccountId> {
        self.review_context().settings.verified_account.as_ref().or(self.snapshot.account.as_ref())
    }

    /// The group, unless it is unread, another account's or staged to be deleted.
    pub fn check_editable(&self, id: &GroupId) -> Result<&Group, Problem> {
        let Some(group) = self.snapshot.group(id) else { refuse!("there is no group {id}") };
        if !group.rules.is_read() {
            refuse!("{}: its rules have not been read yet", self.snapshot.group_label(&group.id));
        }
        // An account that was only guessed is not enough to refuse a group as another account's.
        if let Some(caller) = &self.review_context().settings.verified_account
            && let Some(owner) = &group.owner
            && owner != caller
        {
            refuse!(
                "{} belongs to account {owner}, and only that account can change it",
                self.snapshot.group_label(&group.id)
            );
        }
        if self.changeset.deletes(id) {
            refuse!("{} is staged to be deleted; discard that first", self.snapshot.group_label(&group.id));
        }
        Ok(group)
    }

    /// Refuses a rule that AWS would refuse. A description that the `live` rule already has is accepted as it is.
    fn check_rule(&self, group: &GroupId, rule: &Rule, live: Option<&Rule>) -> Result<(), Problem> {
        let name = self.snapshot.group_label(group);
        if !rule.is_readable() {
            refuse!("{name}: sgtui does not understand the rule {}, so it cannot create it", rule.key.peer);
        }
        if live.is_some_and(|live| live.description == rule.description) {
            return Ok(());
        }
        check_aws_text("description", rule.description_text()).map_err(|problem| problem.at(name))
    }
}

/// Whether the edit removes the live rule with this identity, or gives it another.
fn vacates(edit: &Edit, key: &RuleKey) -> bool {
    match &edit.change {
        Change::Rule(change) => change.op.departure().is_some_and(|old| old.rule.key == *key),
        Change::Group(_) | Change::List(_) | Change::Attachment(_) | Change::Acl(_) | Change::Mark(_) => false,
    }
}

/// `wanted`, taking the place of the live rule with its identity: tags are kept, and so is being permanent.
fn inherit(live: &Rule, wanted: &Rule) -> Rule {
    let tags: Tags = live.tags.iter().chain(wanted.tags.iter()).collect();
    let is_temporary = live.tags.get(EXPIRES_TAG).is_some();
    let expiry = if is_temporary { wanted.tags.get(EXPIRES_TAG) } else { None };
    wanted.tagged(tags.with(EXPIRES_TAG, expiry))
}
