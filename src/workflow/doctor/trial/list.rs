//! Tries the probes on a scratch prefix list, if the caller may make one.

use std::cell::RefCell;

use super::{Trial, judged};
use crate::engine::probes::Probe;
use crate::engine::{Binding, Wants};
use crate::model::{ErrorKind, Failure, PrefixList};
use crate::workflow::doctor::{Check, Health};
use crate::workflow::load;

impl Trial<'_> {
    /// Goes by name until it has shown, since a reply may have been lost.
    async fn scratch_list(&self) -> Result<Option<PrefixList>, Failure> {
        let word = self.list.as_ref().map_or(self.scratch_name(), |id| id.as_str());
        let mut wants = Wants::default();
        wants.add_list(word);
        Ok(load::load(self.session, &wants).await?.find_list(word).ok().cloned())
    }

    fn binding_to(&self, list: Option<&PrefixList>) -> Binding {
        let blank = self.list_probes[0].call.resource();
        Binding::new(blank.clone(), list.map_or(blank, |list| (&list.id).into()))
    }

    pub(super) async fn try_list(&mut self) -> Result<(), Failure> {
        let untried =
            |cause: &dyn std::fmt::Display| Check::new("lists", Health::Impaired, format!("not tried: {cause}"));
        if self.scratch_list().await.is_err() {
            self.checks.push(untried(&"prefix lists cannot be read"));
            return Ok(());
        }
        let mut list = None;
        for (index, Probe { name, claim, expect, .. }) in (1 + self.script.probes.len()..).zip(self.list_probes.clone())
        {
            self.may_have_list = true;
            let (call, answer) = self.send(index, &self.binding_to(list.as_ref()), false).await?;
            if answer.as_ref().is_err_and(|error| error.kind == ErrorKind::Denied) {
                self.may_have_list = list.is_some();
                self.checks.push(untried(&format!("{} is denied", call.action())));
                break;
            }
            let in_answer = expect.fault_in_answer(&answer);
            let last = RefCell::new(None);
            let look = async || {
                last.replace(self.scratch_list().await?);
                Ok(expect.fault_in_list(&call, list.as_ref(), last.borrow().as_ref()).filter(|_| in_answer.is_none()))
            };
            let in_list = self.patiently(look).await?;
            self.checks.push(judged(name, claim, in_answer.or(in_list)));
            list = last.into_inner();
            self.list = list.as_ref().map(|list| list.id.clone());
            if list.is_none() {
                self.may_have_list = !call.effects[0].deletes();
                break;
            }
        }
        Ok(())
    }

    pub(super) async fn clean_up_list(&self) -> Result<(), Failure> {
        let delete = async {
            let list = if self.may_have_list { self.scratch_list().await? } else { None };
            if list.is_some() {
                self.send(self.payloads.len() - 2, &self.binding_to(list.as_ref()), false).await?.1?;
            }
            Ok(())
        };
        let name = self.scratch_name();
        delete.await.map_err(|cause: Failure| {
            Failure::failed(format!(
                "the scratch list {name} may be left ({cause}); use sgtui prefix-list delete {name}"
            ))
        })
    }
}
