//! `usage`.

use serde_json::json;

use super::args::Format;
use super::output::text;
use super::{Context, Exit, Outcome};
use crate::analysis::usage::{NEVER_CHECKED, UsageIndex};
use crate::present::answers;
use crate::workflow::Wants;

pub async fn run(context: &Context, word: &str) -> Outcome {
    let (out, snapshot) = (&context.out, context.session.load(&Wants { acls: false, ..Wants::everything() }).await?);
    let group = snapshot.find_group(word)?;
    let usage = UsageIndex::new(&snapshot).of(&group.id);
    out.gaps(&snapshot.gaps());
    match out.format {
        Format::Table => out.lines(answers::usage(group, &snapshot).into_iter().map(|(line, _)| line)),
        Format::Csv => {
            let interfaces = usage.interfaces.iter().flatten().map(|eni| [text("interface"), text(&eni.id), text(eni.purpose())]);
            let rules = usage.referenced_by.iter().map(|(other, live)| [text("referenced_by"), text(other.id.as_str()), text(live.rule.to_string())]);
            let unknown = usage.unknown.iter().map(|what| [text("unknown"), text(""), text(*what)]);
            out.records(&["kind", "id", "detail"], interfaces.chain(rules).chain(unknown));
        }
        Format::Json => out.json(|| {
            let interface = |eni: &&crate::model::Interface| json!({"id": eni.id, "purpose": eni.purpose(), "instance_id": eni.instance, "addresses": eni.addresses});
            let referrers = usage.referenced_by.iter().map(|(other, live)| json!({"group_id": other.id.as_str(), "group_name": other.name, "rule": live.rule.to_string()}));
            let peers = group.plain_rules().filter_map(|rule| {
                let peer = rule.key.peer.group().filter(|peer| **peer != group.id)?;
                Some(json!({"group_id": peer.as_str(), "group_name": snapshot.group(peer).map(|peer| &peer.name), "rule": rule.to_string()}))
            });
            json!({
                "group_id": group.id.as_str(),
                "group_name": group.name,
                "usage": answers::verdict(usage.verdict()),
                "interfaces": usage.interfaces.as_ref().map(|found| found.iter().map(interface).collect::<Vec<_>>()),
                "referenced_by": referrers.collect::<Vec<_>>(),
                "references": peers.collect::<Vec<_>>(),
                "other_vpcs": usage.remote.iter().map(|remote| remote.vpc.as_str()).collect::<Vec<_>>(),
                "unknown": usage.unknown,
                "not_checked": NEVER_CHECKED,
            })
        }),
    }
    Ok(Exit::Done)
}
