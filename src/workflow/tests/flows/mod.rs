//! Evidence from flow logs, from the load to the review.

mod judging;
mod loading;
mod simulated;
mod simulator;
mod using;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::analysis::flows::Usage;
use crate::model::Failure;
use crate::store::flows::Loaded;
use crate::testing::{Rig, lines, noon, seed};
use crate::workflow::flows::{Order, Origin, Planned, plan};

const HEADER: &str = "interface-id srcaddr dstaddr srcport dstport protocol start end action log-status tcp-flags";
const DAY: i64 = 86_400;

/// `web` on 10.0.0.10 and `app` on 10.0.0.20.
async fn hosts(web: &[&str], app: &[&str]) -> Rig {
    let on = |address: &str| format!(r#"interfaces = [{{ subnet = "a", address = "{address}" }}]"#);
    Rig::seeded(&seed("", &[("web", &on("10.0.0.10"), lines(web)), ("app", &on("10.0.0.20"), lines(app))])).await
}

impl Rig {
    fn interface_at(&self, address: &str) -> String {
        self.stand_in.truth().interfaces.into_iter().find(|interface| interface.address == address).unwrap().id
    }

    /// Eight days of the interface at `address`. Each record is `SOURCE:PORT TARGET:PORT PROTOCOL [FLAGS] [REJECT]`.
    fn log(&self, address: &str, records: &[&str]) -> String {
        let (id, now) = (self.interface_at(address), noon().as_second());
        let record = |(text, second): (&&str, i64)| {
            let words = Vec::from_iter(text.split(' '));
            let [(source, from), (target, to)] = [0, 1].map(|end| words[end].rsplit_once(':').unwrap());
            let flags = words.get(3).filter(|word| **word != "REJECT").unwrap_or(&"-");
            let action = if text.ends_with("REJECT") { "REJECT" } else { "ACCEPT" };
            format!("{id} {source} {target} {from} {to} {} {second} {} {action} OK {flags}\n", words[2], now - 180)
        };
        let quiet = [now - 8 * DAY, now - 60].map(|time| format!("{id} - - - - - {time} {time} - NODATA -\n"));
        format!("{HEADER}\n{}{}", quiet.concat(), String::from_iter(records.iter().zip(now - DAY..).map(record)))
    }

    async fn try_load(&self, files: &[(&str, &[u8])], order: Order) -> Result<Loaded, Failure> {
        let save = |(name, content): &(&str, &[u8])| {
            let path = self.home.path().join(name);
            if std::fs::read(&path).ok().as_deref() != Some(content) {
                std::fs::write(&path, content).unwrap();
            }
            Origin::Path(path)
        };
        let order = Order { origins: files.iter().map(save).collect(), ..order };
        let Planned::Ready(load) = plan(&self.session, order, Arc::default()).await? else { panic!("no logs") };
        Ok(load.run().await?.0)
    }

    async fn load(&self, name: &str, content: impl AsRef<[u8]>) -> Loaded {
        self.try_load(&[(name, content.as_ref())], Order::default()).await.unwrap()
    }

    /// Loads what `web` saw.
    async fn observe(&self, records: &[&str]) {
        assert_eq!(self.load("web.log", self.log("10.0.0.10", records)).await.refused, []);
    }

    /// By the rule's ID.
    async fn usages(&self) -> BTreeMap<String, Usage> {
        let verdicts =
            self.workspace().await.memory(noon()).policy.verdicts(&self.snapshot().await, self.session.now().wall);
        verdicts.0.into_values().flatten().map(|(id, usage)| (id.to_string(), usage)).collect()
    }

    /// Of the rule with this description.
    async fn usage(&self, description: &str) -> Usage {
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
