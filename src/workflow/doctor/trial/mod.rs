//! Tries the probes in a scratch group. Each body is shown first, and passes the guard like any other write.

mod list;

use std::cell::RefCell;
use std::time::Duration;

use super::{Check, Health, send};
use crate::aws::{GroupFilter, preview};
use crate::engine::probes::{Expect, Probe, Script, list_probes};
use crate::engine::{Binding, Call, Change, Receipt, Wants, find_vpc};
use crate::model::{AwsError, Dataset, Failure, Group, GroupId, Patience, PrefixListId, Rule};
use crate::rollout::Payload;
use crate::workflow::{Session, load};

/// How long reads get to show one probe.
const LONGEST_LAG: Duration = Duration::from_secs(8);

pub struct Trial<'a> {
    session: &'a Session,
    script: Script,
    list_probes: Vec<Probe>,
    /// The creation, each probe, and the deletion.
    pub payloads: Vec<Payload>,
    /// From the blanks to the IDs that have shown so far.
    binding: Binding,
    /// As it was last read.
    group: Group,
    may_have_list: bool,
    list: Option<PrefixListId>,
    pub checks: Vec<Check>,
}

fn judged(name: &str, claim: &str, fault: Option<String>) -> Check {
    fault.map_or_else(
        || Check::new(name, Health::Well, claim),
        |fault| Check::new(name, Health::Broken, format!("{claim}. But {fault}")),
    )
}

impl<'a> Trial<'a> {
    /// Sends no write.
    pub async fn prepare(session: &'a Session, vpc: &str) -> Result<Self, Failure> {
        session.workspace().await?.write_access()?;
        let snapshot = load::read(session, &Wants::default().with([Dataset::Vpcs])).await?.snapshot;
        let seed = fastrand::u32(..);
        let script = Script::new(find_vpc(&snapshot, Some(vpc))?, seed, &snapshot, session.now().wall)?;
        let list_probes = list_probes(&script.group.name, seed);
        let mut payloads = Vec::new();
        for call in [&script.create]
            .into_iter()
            .chain(script.probes.iter().chain(&list_probes).map(|probe| &probe.call))
            .chain([&script.delete])
        {
            payloads.push(Payload { call: call.clone(), body: preview(&session.aws, call).await? });
        }
        let binding = Binding::new(&script.group.id, &script.group.id);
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

    /// The reviewed body, with its blanks filled.
    async fn send(
        &self,
        index: usize,
        binding: &Binding,
        is_dry_run: bool,
    ) -> Result<(Call, Result<Receipt, AwsError>), Failure> {
        let Payload { call, body } = &self.payloads[index];
        let workspace = self.session.workspace().await?;
        let permit = workspace.write_access()?.permit(
            workspace.site().clone(),
            &binding.body(&call.resource(), body),
            is_dry_run,
        );
        let call = call.with_effects(call.effects.iter().map(|effect| effect.bound(binding)).collect());
        let answer = send(self.session, &call, permit).await;
        Ok((call, answer))
    }

    /// Asks until there is no fault, or the time is up.
    async fn patiently(
        &self,
        fault: impl AsyncFn() -> Result<Option<String>, Failure>,
    ) -> Result<Option<String>, Failure> {
        let session = self.session;
        let pacing = self.session.aws.pacing;
        let mut patience = Patience::new(session.now(), pacing.read_back.min(LONGEST_LAG));
        loop {
            let found = fault().await?;
            match patience.wait(session.now(), &pacing).filter(|_| found.is_some()) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Ok(found),
            }
        }
    }

    /// Reads the group until `fault` finds none, and learns the IDs of its rules.
    async fn read_back(&mut self, fault: impl Fn(&Group) -> Option<String>) -> Result<Option<String>, Failure> {
        let last = RefCell::new(None);
        let look = async || match load::load(self.session, &Wants::groups([&self.binding.new])).await {
            Err(failure) if failure.kind.may_be_lag() => {
                Ok(Some("the listing has more rules than are returned".to_owned()))
            }
            read => Ok(read?.group(&self.binding.group(&self.script.group.id)).map_or(
                Some("reads do not show the group".to_owned()),
                |group| {
                    last.replace(Some(group.clone()));
                    fault(group)
                },
            )),
        };
        let found = self.patiently(look).await?;
        self.group = last.into_inner().unwrap_or_else(|| self.group.clone());
        for blank in &self.script.rules {
            let is_known = self.binding.rules.iter().any(|(known, _)| *known == blank.id);
            let live = self.group.rule_with_key(&self.binding.rule(&blank.rule).key).filter(|_| !is_known);
            self.binding.rules.extend(live.map(|live| (blank.id.clone(), live.id.clone())));
        }
        Ok(found)
    }

    pub async fn create(&mut self) -> Result<(), Failure> {
        let id = self.send(0, &self.binding, false).await?.1?.made;
        self.binding.new = id.ok_or_else(|| Failure::failed("AWS did not name the new group"))?;
        Ok(())
    }

    pub async fn try_each(&mut self) -> Result<(), Failure> {
        let keys = |group: &Group| Vec::from_iter(group.plain_rules().map(|rule| rule.key.clone()));
        let defaults = keys(&self.script.group);
        let fault = self.read_back(|group| (keys(group) != defaults).then(|| "it has other rules".to_owned())).await?;
        self.checks.push(judged("new-group", "A new group lets everything out and nothing in", fault));
        for (index, Probe { name, claim, call, expect }) in (1..).zip(self.script.probes.clone()) {
            let mut named = call.effects.iter().filter_map(Change::before);
            if named.any(|live| self.binding.rules.iter().all(|(blank, _)| *blank != live.id)) {
                self.checks.push(judged(
                    name,
                    claim,
                    Some("its rule could not be added, so it was not tried".to_owned()),
                ));
                continue;
            }
            let (call, answer) = self.send(index, &self.binding, expect == Expect::Rehearsed).await?;
            let before = self.group.clone();
            let in_answer = expect.fault_in_answer(&answer);
            let in_group = self
                .read_back(|after| expect.fault_in_group(&call, &before, after).filter(|_| in_answer.is_none()))
                .await?;
            self.checks.push(judged(name, claim, in_answer.or(in_group)));
        }
        let untagged = |group: &Group| {
            group.plain_rules().map(|rule| Rule { tags: Default::default(), ..rule.clone() }).collect::<Vec<_>>()
        };
        let listing = async || {
            let listed = self.session.aws.groups_as_listed(self.scratch_name()).await?;
            let agrees = listed.iter().any(|listed| untagged(listed) == untagged(&self.group));
            Ok((!agrees).then(|| "the two differ".to_owned()))
        };
        let fault = self.patiently(listing).await?;
        self.checks.push(judged("listing", "A group's listing shows the same rules", fault));
        self.try_list().await
    }

    /// Goes by name too: a reply may have been lost, and a probe may have made a second group.
    async fn scratch_groups(&self) -> Result<Vec<GroupId>, Failure> {
        let names = [self.scratch_name().to_owned(), self.scratch_name().to_uppercase()];
        let mut found = Vec::new();
        self.session
            .aws
            .groups(GroupFilter::Names(&names), |page| found.extend(page.into_iter().map(|header| header.group.id)))
            .await?;
        Ok(found)
    }

    /// Fails, naming what is left, unless all is known to be gone.
    pub async fn clean_up(&mut self) -> Result<(), Failure> {
        let list = self.clean_up_list().await;
        self.clean_up_group().await.and(list)
    }

    async fn clean_up_group(&mut self) -> Result<(), Failure> {
        let own = self.binding.new.group().cloned().filter(|id| !id.is_staged());
        let delete = async || {
            let mut ids =
                self.scratch_groups().await.or_else(|failure| own.as_ref().map(|_| Vec::new()).ok_or(failure))?;
            ids.extend(own.clone().filter(|own| !ids.contains(own)));
            // With no group to be seen, it looks again in case reads lag, and in the end has nothing to report.
            let mut fault = ids.is_empty().then(String::new);
            for id in ids {
                let (_, answer) =
                    self.send(self.payloads.len() - 1, &Binding::new(&self.script.group.id, &id), false).await?;
                fault = fault.or(answer
                    .err()
                    .filter(|error| !error.has_code("InvalidGroup.NotFound"))
                    .map(|error| error.message));
            }
            Ok(fault)
        };
        let cause = self.patiently(delete).await.unwrap_or_else(|failure| Some(failure.message));
        let mut cause = cause.filter(|cause| !cause.is_empty());
        if let Some(id) = own.filter(|_| cause.is_none()) {
            let is_gone = async || {
                let read = load::load(self.session, &Wants::groups([&id])).await;
                Ok(read
                    .map_or(Some("the read failed"), |read| (!read.lacks(&id)).then_some("reads still show it"))
                    .map(str::to_owned))
            };
            cause = self.patiently(is_gone).await?;
            self.checks.push(judged("delete", "A deleted group is simply absent from a filtered read", cause.clone()));
        }
        let name = self.scratch_name();
        cause.map_or(Ok(()), |cause| {
            Err(Failure::failed(format!(
                "the scratch group {name} may be left ({cause}); use sgtui group delete {name}"
            )))
        })
    }
}
