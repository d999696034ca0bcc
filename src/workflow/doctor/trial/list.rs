//! Tries the probes on a scratch prefix list, if the caller may make one.

use std::cell::RefCell;

use super::{ProbeMode, SentProbe, WriteTrial, check_of};
use crate::engine::probes::Probe;
use crate::engine::{IdBinding, ReadSet};
use crate::model::{ErrorKind, Failure, PrefixList};
use crate::workflow::doctor::{Check, Health};
use crate::workflow::load;

fn untried(cause: &str) -> Check {
    Check::new("lists", Health::Impaired, format!("not tried: {cause}"))
}

impl WriteTrial<'_> {
    /// Reads the scratch list. It goes by name until a read has shown its ID, since a reply may have been lost.
    async fn scratch_list(&self) -> Result<Option<PrefixList>, Failure> {
        let word = self.list.as_ref().map_or(self.scratch_name(), |id| id.as_str());
        let mut read_set = ReadSet::default();
        read_set.add_list(word);
        let snapshot = load::load(self.session, &read_set).await?;
        Ok(snapshot.find_list(word).ok().cloned())
    }

    /// Fills the blank for the list's ID, once the list exists.
    fn binding_to(&self, list: Option<&PrefixList>) -> IdBinding {
        let blank = self.list_probes[0].call.resource();
        match list {
            Some(list) => IdBinding::new(blank, &list.id),
            None => IdBinding::new(blank.clone(), blank),
        }
    }

    pub(super) async fn try_list(&mut self) -> Result<(), Failure> {
        if self.scratch_list().await.is_err() {
            self.checks.push(untried("prefix lists cannot be read"));
            return Ok(());
        }

        let first_payload = 1 + self.script.probes.len();
        let mut list = None;
        for (index, probe) in self.list_probes.clone().into_iter().enumerate() {
            let Probe { name, claim, expect, .. } = probe;
            self.may_have_list = true;
            let binding = self.binding_to(list.as_ref());
            let SentProbe { call, answer } = self.send(first_payload + index, &binding, ProbeMode::Real).await?;
            if answer.as_ref().is_err_and(|error| error.kind == ErrorKind::Denied) {
                self.may_have_list = list.is_some();
                self.checks.push(untried(&format!("{} is denied", call.action())));
                break;
            }

            let fault_in_answer = expect.fault_in_answer(&answer);
            let last_read = RefCell::new(None);
            let find_fault = async || {
                last_read.replace(self.scratch_list().await?);
                // After a wrong answer there is no state to wait for.
                if fault_in_answer.is_some() {
                    return Ok(None);
                }
                Ok(expect.fault_in_list(&call, list.as_ref(), last_read.borrow().as_ref()))
            };
            let fault_in_list = self.retry_while_faulty(find_fault).await?;
            self.checks.push(check_of(name, claim, fault_in_answer.or(fault_in_list)));

            list = last_read.into_inner();
            self.list = list.as_ref().map(|list| list.id.clone());
            if list.is_none() {
                self.may_have_list = !call.effects[0].deletes();
                break;
            }
        }
        Ok(())
    }

    pub(super) async fn clean_up_list(&self) -> Result<(), Failure> {
        let name = self.scratch_name();
        self.delete_list().await.map_err(|cause| {
            Failure::failed(format!(
                "the scratch list {name} may be left ({cause}); use sgtui prefix-list delete {name}"
            ))
        })
    }

    async fn delete_list(&self) -> Result<(), Failure> {
        if !self.may_have_list {
            return Ok(());
        }
        let Some(list) = self.scratch_list().await? else { return Ok(()) };
        // The last of the list's probes deletes it. Only the deletion of the group comes after that.
        let deletion = self.payloads.len() - 2;
        let sent = self.send(deletion, &self.binding_to(Some(&list)), ProbeMode::Real).await?;
        sent.answer?;
        Ok(())
    }
}
