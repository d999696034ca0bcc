//! Tries the probes in a scratch group. Each body is shown first, and passes the guard like any other write.

mod list;

use std::cell::RefCell;
use std::time::Duration;

use super::{Check, Health, send};
use crate::aws::{GroupFilter, GroupHeader, preview};
use crate::engine::probes::{Expect, Probe, ProbeScript, list_probes};
use crate::engine::{Call, Change, IdBinding, ReadSet, Receipt, find_vpc};
use crate::model::{AwsError, Dataset, Failure, Group, GroupId, PrefixListId, ReadRetry, Rule, RuleId, RuleKey};
use crate::rollout::Payload;
use crate::workflow::{Session, load};

/// How long reads get to show one probe.
const LONGEST_LAG: Duration = Duration::from_secs(8);

/// A run of `doctor --write`, from the preview of its calls to the removal of what it made.
pub struct WriteTrial<'a> {
    session: &'a Session,
    script: ProbeScript,
    list_probes: Vec<Probe>,
    /// The creation of the group, the probes on it, the probes on the list, and the deletion of the group.
    pub payloads: Vec<Payload>,
    /// From the blanks to the IDs that have shown so far.
    binding: IdBinding,
    /// The scratch group as it was last read.
    group: Group,
    may_have_list: bool,
    list: Option<PrefixListId>,
    pub checks: Vec<Check>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ProbeMode {
    Real,
    DryRun,
}

/// A call with its blanks filled, and what AWS said to it.
struct SentProbe {
    call: Call,
    answer: Result<Receipt, AwsError>,
}

/// How an attempt to delete the scratch groups came out.
enum Deletion {
    Done,
    NoGroupSeen,
    Failed(String),
}

fn check_of(name: &str, claim: &str, fault: Option<String>) -> Check {
    match fault {
        None => Check::new(name, Health::Healthy, claim),
        Some(fault) => Check::new(name, Health::Broken, format!("{claim}. But {fault}")),
    }
}

fn rule_keys(group: &Group) -> Vec<RuleKey> {
    group.plain_rules().map(|rule| rule.key.clone()).collect()
}

fn rules_without_tags(group: &Group) -> Vec<Rule> {
    group.plain_rules().map(|rule| Rule { tags: Default::default(), ..rule.clone() }).collect()
}

impl<'a> WriteTrial<'a> {
    /// Works out the calls and their bodies. It sends no write.
    pub async fn prepare(session: &'a Session, vpc: &str) -> Result<Self, Failure> {
        session.workspace().await?.write_access()?;
        let snapshot = load::read(session, &ReadSet::default().with([Dataset::Vpcs])).await?.snapshot;
        let seed = fastrand::u32(..);
        let script = ProbeScript::new(find_vpc(&snapshot, Some(vpc))?, seed, &snapshot, session.now().wall)?;
        let list_probes = list_probes(&script.group.name, seed);

        let mut calls = vec![&script.create];
        calls.extend(script.probes.iter().map(|probe| &probe.call));
        calls.extend(list_probes.iter().map(|probe| &probe.call));
        calls.push(&script.delete);
        let mut payloads = Vec::new();
        for call in calls {
            payloads.push(Payload {
                call: call.clone(),
                body: preview(&session.aws, call).await?,
                unsigned_body: None,
            });
        }

        let binding = IdBinding::new(&script.group.id, &script.group.id);
        let group = script.group.clone();
        Ok(Self {
            session,
            script,
            list_probes,
            payloads,
            binding,
            group,
            may_have_list: false,
            list: None,
            checks: Vec::new(),
        })
    }

    pub fn scratch_name(&self) -> &str {
        &self.script.group.name
    }

    /// Sends the reviewed payload at `index`, with its blanks filled.
    async fn send(&self, index: usize, binding: &IdBinding, mode: ProbeMode) -> Result<SentProbe, Failure> {
        let Payload { call, body, .. } = &self.payloads[index];
        let workspace = self.session.workspace().await?;
        let body = binding.body(&call.resource(), body);
        let access = workspace.write_access()?;
        let site = workspace.site().clone();
        let permit = match mode {
            ProbeMode::DryRun => access.permit_dry_run(site, &body),
            ProbeMode::Real => access.permit(site, &body),
        };

        let effects = call.effects.iter().map(|effect| effect.bound(binding)).collect();
        let call = call.with_effects(effects);
        let answer = send(self.session, &call, permit).await;
        Ok(SentProbe { call, answer })
    }

    /// Repeats `attempt` until its outcome is final, or reads have had long enough to catch up.
    async fn retry_until<T>(
        &self,
        attempt: impl AsyncFn() -> Result<T, Failure>,
        is_final: fn(&T) -> bool,
    ) -> Result<T, Failure> {
        let pacing = self.session.aws.pacing;
        let mut patience = ReadRetry::new(self.session.now(), pacing.read_back.min(LONGEST_LAG));
        loop {
            let outcome = attempt().await?;
            if is_final(&outcome) {
                return Ok(outcome);
            }
            match patience.wait(self.session.now(), &pacing) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Ok(outcome),
            }
        }
    }

    /// Returns the fault that is still there when the time is up, if any.
    async fn retry_while_faulty(
        &self,
        find_fault: impl AsyncFn() -> Result<Option<String>, Failure>,
    ) -> Result<Option<String>, Failure> {
        self.retry_until(find_fault, Option::is_none).await
    }

    /// Reads the group until `fault_in` finds no fault, and learns the IDs of its rules.
    async fn read_back(&mut self, fault_in: impl Fn(&Group) -> Option<String>) -> Result<Option<String>, Failure> {
        let last_read = RefCell::new(None);
        let find_fault = async || {
            let snapshot = match load::load(self.session, &ReadSet::groups([&self.binding.new])).await {
                Ok(snapshot) => snapshot,
                Err(failure) if failure.kind.may_be_lag() => {
                    return Ok(Some("the listing has more rules than are returned".to_owned()));
                }
                Err(failure) => return Err(failure),
            };
            let Some(group) = snapshot.group(&self.binding.group(&self.script.group.id)) else {
                return Ok(Some("reads do not show the group".to_owned()));
            };
            last_read.replace(Some(group.clone()));
            Ok(fault_in(group))
        };
        let fault = self.retry_while_faulty(find_fault).await?;

        if let Some(group) = last_read.into_inner() {
            self.group = group;
        }
        self.learn_rule_ids();
        Ok(fault)
    }

    fn learn_rule_ids(&mut self) {
        for blank in &self.script.rules {
            if self.knows_id_of(&blank.id) {
                continue;
            }
            let key = self.binding.rule(&blank.rule).key;
            if let Some(live) = self.group.rule_with_key(&key) {
                self.binding.rules.push((blank.id.clone(), live.id.clone()));
            }
        }
    }

    fn knows_id_of(&self, blank: &RuleId) -> bool {
        self.binding.rules.iter().any(|(known, _)| known == blank)
    }

    /// Creates the scratch group.
    pub async fn create(&mut self) -> Result<(), Failure> {
        let sent = self.send(0, &self.binding, ProbeMode::Real).await?;
        let receipt = sent.answer?;
        self.binding.new = receipt.made.ok_or_else(|| Failure::failed("AWS did not name the new group"))?;
        Ok(())
    }

    /// Tries every probe, and adds a check for each.
    pub async fn run_probes(&mut self) -> Result<(), Failure> {
        self.check_new_group().await?;
        for (index, probe) in self.script.probes.clone().into_iter().enumerate() {
            let fault = self.try_probe(1 + index, &probe).await?;
            self.checks.push(check_of(probe.name, probe.claim, fault));
        }
        self.check_listing().await?;
        self.try_list().await
    }

    async fn check_new_group(&mut self) -> Result<(), Failure> {
        let default_keys = rule_keys(&self.script.group);
        let fault_in = |group: &Group| (rule_keys(group) != default_keys).then(|| "it has other rules".to_owned());
        let fault = self.read_back(fault_in).await?;
        self.checks.push(check_of("new-group", "A new group lets everything out and nothing in", fault));
        Ok(())
    }

    /// Returns how EC2 differs from the probe's claim, if it does.
    async fn try_probe(&mut self, payload_index: usize, probe: &Probe) -> Result<Option<String>, Failure> {
        let mut needed_rules = probe.call.effects.iter().filter_map(Change::before);
        if !needed_rules.all(|rule| self.knows_id_of(&rule.id)) {
            return Ok(Some("its rule could not be added, so it was not tried".to_owned()));
        }

        let mode = if probe.expect == Expect::Rehearsed { ProbeMode::DryRun } else { ProbeMode::Real };
        let SentProbe { call, answer } = self.send(payload_index, &self.binding, mode).await?;
        if let Some(fault) = probe.expect.fault_in_answer(&answer) {
            // There is no state to wait for, but the next probe must start from the group as it is now.
            self.read_back(|_| None).await?;
            return Ok(Some(fault));
        }

        let before = self.group.clone();
        self.read_back(|after| probe.expect.fault_in_group(&call, &before, after)).await
    }

    async fn check_listing(&mut self) -> Result<(), Failure> {
        let expected = rules_without_tags(&self.group);
        let find_fault = async || {
            let listed = self.session.aws.groups_as_listed(self.scratch_name()).await?;
            let agrees = listed.iter().any(|group| rules_without_tags(group) == expected);
            Ok(if agrees { None } else { Some("the two differ".to_owned()) })
        };
        let fault = self.retry_while_faulty(find_fault).await?;
        self.checks.push(check_of("listing", "A group's listing shows the same rules", fault));
        Ok(())
    }

    /// Looks the group up by name, because a reply may have been lost, and a probe may have made a second group.
    async fn scratch_groups(&self) -> Result<Vec<GroupId>, Failure> {
        let names = [self.scratch_name().to_owned(), self.scratch_name().to_uppercase()];
        let mut found = Vec::new();
        let collect_ids = |page: Vec<GroupHeader>| found.extend(page.into_iter().map(|header| header.group.id));
        self.session.aws.groups(GroupFilter::Names(&names), collect_ids).await?;
        Ok(found)
    }

    /// Deletes the scratch list and group. Unless both are known to be gone, it fails and names what is left.
    pub async fn clean_up(&mut self) -> Result<(), Failure> {
        let list_outcome = self.clean_up_list().await;
        self.clean_up_group().await?;
        list_outcome
    }

    async fn clean_up_group(&mut self) -> Result<(), Failure> {
        let created = self.binding.new.group().cloned().filter(|id| !id.is_staged());
        // If no group is seen, reads may lag, so that is tried again too.
        let delete = async || self.delete_groups(created.as_ref()).await;
        let mut fault = match self.retry_until(delete, |deletion| matches!(deletion, Deletion::Done)).await {
            Ok(Deletion::Done | Deletion::NoGroupSeen) => None,
            Ok(Deletion::Failed(cause)) => Some(cause),
            Err(failure) => Some(failure.message),
        };

        if fault.is_none()
            && let Some(id) = &created
        {
            fault = self.wait_until_gone(id).await?;
            self.checks.push(check_of(
                "delete",
                "A deleted group is simply absent from a filtered read",
                fault.clone(),
            ));
        }

        let Some(cause) = fault else { return Ok(()) };
        let name = self.scratch_name();
        Err(Failure::failed(format!("the scratch group {name} may be left ({cause}); use sgtui group delete {name}")))
    }

    /// Deletes the group that was created, and any other that has the scratch name.
    async fn delete_groups(&self, created: Option<&GroupId>) -> Result<Deletion, Failure> {
        let mut ids = match self.scratch_groups().await {
            Ok(ids) => ids,
            Err(_) if created.is_some() => Vec::new(),
            Err(failure) => return Err(failure),
        };
        if let Some(id) = created
            && !ids.contains(id)
        {
            ids.push(id.clone());
        }
        if ids.is_empty() {
            return Ok(Deletion::NoGroupSeen);
        }

        let mut first_error = None;
        for id in ids {
            let binding = IdBinding::new(&self.script.group.id, &id);
            let sent = self.send(self.payloads.len() - 1, &binding, ProbeMode::Real).await?;
            if let Err(error) = sent.answer
                && !error.has_code("InvalidGroup.NotFound")
            {
                first_error.get_or_insert(error.message);
            }
        }
        Ok(first_error.map_or(Deletion::Done, Deletion::Failed))
    }

    /// Returns why the group is not known to be gone, if it is not.
    async fn wait_until_gone(&self, id: &GroupId) -> Result<Option<String>, Failure> {
        let find_fault = async || match load::load(self.session, &ReadSet::groups([id])).await {
            Ok(snapshot) if snapshot.lacks(id) => Ok(None),
            Ok(_) => Ok(Some("reads still show it".to_owned())),
            Err(_) => Ok(Some("the read failed".to_owned())),
        };
        self.retry_while_faulty(find_fault).await
    }
}
