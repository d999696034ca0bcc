//! Evidence from flow logs, from the load to the review.

mod demo;
mod denying;
mod judging;
mod loading;
mod observing;
mod reviewing;
mod simulated;
mod simulator;
mod tightening;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::analysis::flows::RuleUsage;
use crate::model::Failure;
use crate::store::flows::LoadReport;
use crate::testing::{Rig, lines, noon, seed};
use crate::workflow::flows::{FlowLoadOptions, FlowLoadPlan, FlowLogSource, plan};

const HEADER: &str = "interface-id srcaddr dstaddr srcport dstport protocol start end action log-status tcp-flags";
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// The keys of a seeded group that put it on an interface with this address.
fn on_address(address: &str) -> String {
    format!(r#"interfaces = [{{ subnet = "a", address = "{address}" }}]"#)
}

/// `web` on 10.0.0.10 and `app` on 10.0.0.20.
async fn hosts(web: &[&str], app: &[&str]) -> Rig {
    let groups = [("web", &*on_address("10.0.0.10"), lines(web)), ("app", &on_address("10.0.0.20"), lines(app))];
    Rig::seeded(&seed("", &groups)).await
}

/// One line of a log. `text` is as for [`Rig::log`].
fn record(interface: &str, text: &str, seconds: Range<i64>) -> String {
    let words: Vec<_> = text.split(' ').collect();
    let (source, source_port) = words[0].rsplit_once(':').unwrap();
    let (target, target_port) = words[1].rsplit_once(':').unwrap();
    let protocol = words[2];
    let flags = words.get(3).filter(|word| **word != "REJECT").unwrap_or(&"-");
    let action = if text.ends_with("REJECT") { "REJECT" } else { "ACCEPT" };
    let Range { start, end } = seconds;
    format!("{interface} {source} {target} {source_port} {target_port} {protocol} {start} {end} {action} OK {flags}\n")
}

/// A NODATA record in each hour.
fn quiet(interface: &str, seconds: Range<i64>) -> String {
    let last = seconds.end;
    let times = seconds.step_by(HOUR as usize).chain([last]);
    times.map(|time| format!("{interface} - - - - - {time} {time} - NODATA -\n")).collect()
}

/// The same record every six hours of the last week.
fn all_week(interface: &str, text: &str) -> String {
    let now = noon().as_second();
    (now - 7 * DAY..now).step_by(6 * HOUR as usize).map(|time| record(interface, text, time..time)).collect()
}

fn store(rig: &Rig) -> std::path::PathBuf {
    let mut files = walkdir::WalkDir::new(rig.home.path()).into_iter().map(|entry| entry.unwrap().into_path());
    files.find(|path| path.ends_with("flows.bin")).unwrap()
}

impl Rig {
    fn interface_at(&self, address: &str) -> String {
        self.stand_in.truth().interfaces.into_iter().find(|interface| interface.address == address).unwrap().id
    }

    /// Eight days of the interface at `address`. Each record is `SOURCE:PORT TARGET:PORT PROTOCOL [FLAGS] [REJECT]`.
    fn log(&self, address: &str, records: &[&str]) -> String {
        let id = self.interface_at(address);
        let now = noon().as_second();
        let mut log = format!("{HEADER}\n");
        for (text, second) in records.iter().zip(now - DAY..) {
            log += &record(&id, text, second..now - 180);
        }
        log + &quiet(&id, now - 8 * DAY..now - 60)
    }

    /// Adds a rule as someone else would, so that only CloudTrail knows of it.
    fn colleague_allows(&self, group: &str, port: u16, range: &str) {
        let truth = self.stand_in.truth();
        let id = &truth.groups.values().find(|own| own.name == group).unwrap().id;
        let rule = format!(
            "IpPermissions.1.IpProtocol=tcp&IpPermissions.1.FromPort={port}&IpPermissions.1.ToPort={port}\
             &IpPermissions.1.IpRanges.1.CidrIp={range}&IpPermissions.1.IpRanges.1.Description=new"
        );
        self.outside(&format!("Action=AuthorizeSecurityGroupIngress&GroupId={id}&{rule}"));
    }

    /// Why the rule with this description is unknown.
    async fn doubt(&self, description: &str) -> String {
        let usage = self.usage(description).await;
        assert_eq!(usage.verdict.word(), "unknown");
        usage.doubt.unwrap()
    }

    /// Saves each file under its name, and loads them all.
    async fn try_load(&self, files: &[(&str, &[u8])], order: FlowLoadOptions) -> Result<LoadReport, Failure> {
        let mut origins = Vec::new();
        for &(name, content) in files {
            let path = self.home.path().join(name);
            let is_unchanged = std::fs::read(&path).is_ok_and(|saved| saved == content);
            if !is_unchanged {
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(&path, content).unwrap();
            }
            origins.push(FlowLogSource::Path(path));
        }

        let order = FlowLoadOptions { origins, ..order };
        let FlowLoadPlan::Ready(load) = plan(&self.session, order, Arc::default()).await? else { panic!("no logs") };
        let (loaded, _notes) = load.run().await?;
        Ok(loaded)
    }

    async fn load(&self, name: &str, content: impl AsRef<[u8]>) -> LoadReport {
        self.try_load(&[(name, content.as_ref())], FlowLoadOptions::default()).await.unwrap()
    }

    /// Loads what `web` saw.
    async fn observe(&self, records: &[&str]) {
        assert_eq!(self.load("web.log", self.log("10.0.0.10", records)).await.refused, []);
    }

    /// The usage of every rule, by the rule's ID.
    async fn usages(&self) -> BTreeMap<String, RuleUsage> {
        let review_context = self.workspace().await.memory(noon()).review_context;
        let verdicts = review_context.verdicts(&self.snapshot().await, self.session.now().wall);
        verdicts.0.into_values().flatten().map(|(id, usage)| (id.to_string(), usage)).collect()
    }

    /// The usage of the rule with this description.
    async fn usage(&self, description: &str) -> RuleUsage {
        let truth = self.stand_in.truth();
        let mut rules = truth.groups.values().flat_map(|group| &group.rules);
        let rule = rules.find(|rule| rule.description.as_deref() == Some(description)).unwrap();
        self.usages().await.remove(&rule.id).unwrap_or_default()
    }

    async fn verdicts<const N: usize>(&self, descriptions: [&str; N]) -> Vec<&'static str> {
        let mut words = Vec::new();
        for description in descriptions {
            words.push(self.usage(description).await.verdict.word());
        }
        words
    }
}
