//! Evidence from flow logs, as people read it.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use ipnet::IpNet;
use jiff::Timestamp;

use super::payload::{Destination, aimed};
use super::{Line, Tone, line, plain};
use crate::analysis::Policy;
use crate::analysis::flows::denied::Denial;
use crate::analysis::flows::{Evidence, Usage, Verdict, Window};
use crate::engine::Replayed;
use crate::model::text::{count, grouped, printable, some_of};
use crate::model::{GroupId, Snapshot, VpcId, time};
use crate::store::flows::{Loaded, Progress};
use crate::workflow::flows::Download;

/// The default's fields, and those that tell a request from its reply and a pod from its node.
const BEST_FORMAT: &str = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end \
                           action log-status tcp-flags pkt-srcaddr pkt-dstaddr flow-direction";

pub fn ago(then: Timestamp, now: Timestamp) -> String {
    format!("{} ago", time::between(then.min(now), now))
}

/// With its age.
pub fn window(window: Window, now: Timestamp) -> String {
    format!("{window} (last record {})", ago(window.to, now))
}

/// What a review's silence on traffic is worth.
pub fn basis(replayed: &Replayed, now: Timestamp) -> Option<String> {
    let mut parts = Vec::new();
    if let Some(cause) = &replayed.failure {
        parts.push(format!("not checked in full against flow logs: {cause}"));
    } else if let Some(observed) = replayed.window {
        let start = if replayed.is_inconclusive { "the flow logs cover" } else { "checked against flow logs of" };
        parts.push(format!("{start} {}", window(observed, now)));
    }
    if !replayed.unobserved.is_empty() {
        parts.push(format!("the flow logs show nothing of {}", some_of(&replayed.unobserved, 3)));
    }
    (!parts.is_empty()).then(|| parts.join("; "))
}

fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Used => Tone::Plain,
        Verdict::Idle => Tone::Warning,
        Verdict::Unknown => Tone::Dim,
    }
}

fn verdict(usage: &Usage) -> Line {
    line(tone(usage.verdict), usage.verdict.word())
}

/// The verdict, the records, the sole ones, the peers, the last time and the window.
pub fn use_cells(usage: &Usage, now: Timestamp) -> [Line; 6] {
    let number = |number: u64| if usage.verdict == Verdict::Used { plain(grouped(number)) } else { Line::default() };
    [
        verdict(usage),
        number(usage.records),
        number(usage.sole_records),
        number(usage.peers as u64),
        plain(usage.last_seen.map(|last| ago(last, now)).unwrap_or_default()),
        plain(
            usage
                .window
                .map(|window| format!("{} up to {}", window.length_text(), window.to.strftime("%F %R")))
                .unwrap_or_default(),
        ),
    ]
}

pub fn cleared(had_any: bool) -> &'static str {
    if had_any {
        "The loaded flow logs of this account and region were deleted from this machine."
    } else {
        "No flow logs were loaded."
    }
}

/// For a narrow column.
pub fn seen(usage: &Usage, now: Timestamp) -> Line {
    match (usage.verdict, usage.last_seen) {
        (Verdict::Used, Some(last)) => plain(time::between(last.min(now), now)),
        (Verdict::Idle, _) => verdict(usage),
        _ => line(Tone::Dim, "?"),
    }
}

/// With the window that it rests on.
pub fn use_sentence(usage: &Usage, now: Timestamp) -> Line {
    let more = match (usage.last_seen, usage.reason()) {
        (Some(last), _) => format!(
            " {}: {} of {}, {} by this rule alone",
            ago(last, now),
            records(usage.records),
            count(usage.peers, "peer"),
            grouped(usage.sole_records)
        ),
        (None, Some(doubt)) => format!(": {doubt}"),
        (None, None) => ": it admitted nothing".to_owned(),
    };
    let basis = usage.window.map(|observed| format!("  in {} up to {}", observed.length_text(), ago(observed.to, now)));
    verdict(usage).and(Tone::Plain, more).and(Tone::Dim, basis.unwrap_or_default())
}

/// Each with its records.
pub fn top_peers(peers: impl Iterator<Item = (IpNet, u64)>, snapshot: &Snapshot) -> Vec<(String, String)> {
    let peers = Vec::from_iter(peers);
    let holders = Holders::new(snapshot, |net| peers.iter().any(|(peer, _)| peer == net));
    peers.iter().map(|(peer, records)| (holders.label(peer), grouped(*records))).collect()
}

/// One address stands bare.
pub fn address(peer: &IpNet) -> String {
    if peer.prefix_len() == peer.max_prefix_len() { peer.addr().to_string() } else { peer.to_string() }
}

/// Names the addresses of interfaces by a group that each is in.
pub struct Holders<'a>(HashMap<IpNet, Option<&'a GroupId>>, &'a Snapshot);

impl<'a> Holders<'a> {
    pub fn new(snapshot: &'a Snapshot, is_wanted: impl Fn(&IpNet) -> bool) -> Self {
        let mut holders = HashMap::new();
        for interface in snapshot.all_interfaces() {
            for net in interface.private_nets().into_iter().filter(&is_wanted) {
                // Two VPCs may have the same addresses.
                holders.entry(net).and_modify(|group| *group = None).or_insert(interface.groups.first());
            }
        }
        Self(holders, snapshot)
    }

    pub fn label(&self, peer: &IpNet) -> String {
        let group = self.0.get(peer).copied().flatten();
        group.map_or_else(|| address(peer), |group| format!("{} ({})", address(peer), self.1.group_label(group)))
    }
}

fn records(number: u64) -> String {
    format!("{} record{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn denials_basis(
    denials: &[Denial],
    only: Option<&GroupId>,
    snapshot: &Snapshot,
    evidence: &Evidence,
    now: Timestamp,
) -> String {
    let logs = evidence
        .window()
        .map_or("the flow logs".to_owned(), |observed| format!("flow logs of {}", window(observed, now)));
    let concerned =
        snapshot.all_interfaces().iter().filter(|interface| only.is_none_or(|group| interface.groups.contains(group)));
    let unobserved =
        Vec::from_iter(concerned.map(|interface| &interface.id).filter(|id| !evidence.interfaces.contains_key(*id)));
    let basis =
        if denials.is_empty() { format!("There is no rejected attempt in {logs}.") } else { format!("From {logs}.") };
    if unobserved.is_empty() {
        return basis;
    }
    format!("No flow logs are loaded for {}, so their rejected traffic is not shown. {basis}", some_of(unobserved, 3))
}

/// What `is:idle` rests on.
pub fn search_basis(policy: &Policy, now: Timestamp) -> String {
    match policy.evidence_or_why().map(Evidence::window) {
        Ok(Some(observed)) => {
            format!(
                "is:idle is based on flow logs of up to {}. sgtui flows rules shows the period for each rule",
                window(observed, now)
            )
        }
        Ok(None) => "the flow logs show no accepted traffic, so no rule is idle".to_owned(),
        Err(problem) => problem.message,
    }
}

fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// Before anything is fetched.
pub fn download(Download { objects, object_bytes, log_groups, .. }: &Download) -> Vec<String> {
    let from_s3 =
        (*objects > 0).then(|| format!("{} to read from S3: {}.", count(*objects, "new file"), size(*object_bytes)));
    let from_groups = log_groups.iter().map(|(group, bytes)| match bytes {
        Some(bytes) => format!("To read from logs:{group}: about {} as it is stored.", size(*bytes)),
        None => format!("To read from logs:{group}: an unknown amount."),
    });
    from_s3.into_iter().chain(from_groups).collect()
}

/// How many are done, of how many, and of what.
pub fn progress(progress: &Progress) -> (u64, u64, String) {
    let [done, all] = [&progress.logs, &progress.expected_logs].map(|count| count.load(Relaxed) as u64);
    (done, all, format!("files, {}", records(progress.records.load(Relaxed))))
}

pub fn loaded(loaded: &Loaded, now: Timestamp) -> Vec<String> {
    let known = (loaded.known_logs > 0).then(|| format!("; {} had been read before", count(loaded.known_logs, "file")));
    let repeated = (loaded.repeated > 0).then(|| format!(", and skipped {} loaded before", records(loaded.repeated)));
    let read = match loaded.logs {
        0 => "Nothing new was read".to_owned(),
        logs => {
            format!("Read {} with {}{}", count(logs, "file"), records(loaded.records), repeated.unwrap_or_default())
        }
    };
    let evidence = match loaded.window {
        Some(observed) => {
            format!("The flow logs cover {}, for {}.", count(loaded.interfaces, "interface"), window(observed, now))
        }
        None if loaded.interfaces > 0 => {
            format!("The flow logs cover {}, but show no accepted traffic.", count(loaded.interfaces, "interface"))
        }
        None => "There is no evidence.".to_owned(),
    };
    let hole = (!loaded.unfinished.is_empty()).then(|| {
        format!(
            "sgtui reports no rule as idle until {} has loaded completely. To start over, run sgtui flows clear.",
            some_of(&loaded.unfinished, 3)
        )
    });
    let foreign = (loaded.is_foreign && loaded.interfaces > 0)
        .then(|| {"None of those interfaces is in this account and region. If you loaded the wrong logs, run sgtui flows clear.".to_owned()});
    let forgotten = (loaded.passed_over > 0).then(|| {
        format!(
            "Passed over {} from an earlier flow log, whose format AWS no longer tells. To load those too, give it with --format.",
            records(loaded.passed_over)
        )
    });
    [format!("{read}{}.", known.unwrap_or_default()), evidence]
        .into_iter()
        .chain(forgotten)
        .chain(foreign)
        .chain(hole)
        .collect()
}

pub fn left_out(loaded: &Loaded) -> impl Iterator<Item = String> {
    loaded.refused.iter().map(|(name, cause)| format!("{} was left out: {cause}", printable(name)))
}

/// The command that would turn flow logs on.
fn switch_on(vpcs: &[VpcId], destination: &Destination) -> String {
    let format = BEST_FORMAT.split_whitespace().map(|field| format!("${{{field}}}")).collect::<Vec<_>>().join(" ");
    let ids = if vpcs.is_empty() { vec!["VPC-ID"] } else { vpcs.iter().map(VpcId::as_str).collect() };
    let words = [
        &["ec2", "create-flow-logs", "--resource-type", "VPC", "--resource-ids"][..],
        &ids,
        &[
            "--traffic-type",
            "ALL",
            "--log-destination-type",
            "s3",
            "--log-destination",
            "arn:aws:s3:::YOUR-BUCKET",
            "--log-format",
            &format,
        ],
    ];
    aimed("aws", words.concat().into_iter().map(str::to_owned).collect(), destination)
}

pub fn unlogged(vpcs: &[VpcId], destination: &Destination) -> String {
    format!(
        "there are no flow logs in this account and region. To turn them on, name a bucket of yours in:\n{}",
        switch_on(vpcs, destination)
    )
}
