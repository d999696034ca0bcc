//! Evidence from flow logs, as people read it.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use ipnet::IpNet;
use jiff::Timestamp;

use super::payload::{CliTarget, command_line};
use super::{Line, Tone, line, plain};
use crate::analysis::ReviewContext;
use crate::analysis::flows::denied::RejectedFlow;
use crate::analysis::flows::{Evidence, RuleUsage, RuleVerdict, Window};
use crate::engine::FlowCheck;
use crate::model::text::{count, grouped, printable, some_of};
use crate::model::{GroupId, Snapshot, VpcId, time};
use crate::store::flows::{LoadProgress, LoadReport};
use crate::workflow::flows::DownloadEstimate;

/// The default's fields, and those that tell a request from its reply and a pod from its node.
const BEST_FORMAT: &str = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end \
                           action log-status tcp-flags pkt-srcaddr pkt-dstaddr flow-direction";

pub fn ago(then: Timestamp, now: Timestamp) -> String {
    format!("{} ago", time::between(then.min(now), now))
}

/// The period that the logs cover, and the age of their last record.
pub fn window(window: Window, now: Timestamp) -> String {
    format!("{window} (last record {})", ago(window.to, now))
}

/// Which flow logs a plan was checked against, and what they do not show.
pub fn basis(replayed: &FlowCheck, now: Timestamp) -> Option<String> {
    let mut parts = Vec::new();
    if let Some(cause) = &replayed.failure {
        parts.push(format!("This was not fully checked against the flow logs, because {cause}."));
    } else if let Some(observed) = replayed.window {
        let length = observed.length_text();
        let end = ago(observed.to, now);
        if replayed.is_inconclusive {
            parts.push(format!("The flow logs cover {length}, and end {end}."));
        } else {
            parts.push(format!("Checked against {length} of flow logs, which end {end}."));
        }
    }
    if !replayed.unobserved.is_empty() {
        parts.push(format!("The flow logs have no records for {}.", some_of(&replayed.unobserved, 3)));
    }
    (!parts.is_empty()).then(|| parts.join(" "))
}

fn tone(verdict: RuleVerdict) -> Tone {
    match verdict {
        RuleVerdict::Used => Tone::Plain,
        RuleVerdict::Idle => Tone::Warning,
        RuleVerdict::Unknown => Tone::Dim,
    }
}

fn verdict(usage: &RuleUsage) -> Line {
    line(tone(usage.verdict), usage.verdict.word())
}

/// The verdict, the records, the records that only this rule admits, the peers, the last time and the window.
pub fn use_cells(usage: &RuleUsage, now: Timestamp) -> [Line; 6] {
    let number =
        |number: u64| if usage.verdict == RuleVerdict::Used { plain(grouped(number)) } else { Line::default() };
    let period = |window: Window| format!("{} up to {}", window.length_text(), window.to.strftime("%F %R"));
    [
        verdict(usage),
        number(usage.records),
        number(usage.sole_records),
        number(usage.peers as u64),
        plain(usage.last_seen.map(|last| ago(last, now)).unwrap_or_default()),
        plain(usage.window.map(period).unwrap_or_default()),
    ]
}

pub const CLEARED: &str = "The loaded flow logs of this account and region were deleted from this machine.";
pub const NOTHING_TO_CLEAR: &str = "No flow logs were loaded.";

/// When the rule was last used, short enough for a narrow column.
pub fn seen(usage: &RuleUsage, now: Timestamp) -> Line {
    match (usage.verdict, usage.last_seen) {
        (RuleVerdict::Used, Some(last)) => plain(time::between(last.min(now), now)),
        (RuleVerdict::Idle, _) => verdict(usage),
        _ => line(Tone::Dim, "?"),
    }
}

/// The verdict on a rule's use, with the period that it rests on.
pub fn use_sentence(usage: &RuleUsage, now: Timestamp) -> Line {
    let more = match (usage.last_seen, usage.reason()) {
        (Some(last), _) => format!(
            " {}: {} from {}, of which {} need this rule",
            ago(last, now),
            records(usage.records),
            count(usage.peers, "peer"),
            grouped(usage.sole_records)
        ),
        (None, Some(doubt)) => format!(": {doubt}"),
        (None, None) => ": it allowed no traffic".to_owned(),
    };
    let basis = usage.window.map(|observed| format!("  in {} up to {}", observed.length_text(), ago(observed.to, now)));
    verdict(usage).and(Tone::Plain, more).and(Tone::Dim, basis.unwrap_or_default())
}

/// Each peer's label and its number of records.
pub fn top_peers(peers: impl Iterator<Item = (IpNet, u64)>, snapshot: &Snapshot) -> Vec<(String, String)> {
    let peers: Vec<_> = peers.collect();
    let holders = AddressLabels::new(snapshot, |net| peers.iter().any(|(peer, _)| peer == net));
    peers.iter().map(|(peer, records)| (holders.label(peer), grouped(*records))).collect()
}

/// A single address is written without its prefix length.
pub fn address(peer: &IpNet) -> String {
    if peer.prefix_len() == peer.max_prefix_len() { peer.addr().to_string() } else { peer.to_string() }
}

/// Names the addresses of interfaces by a group that each is in.
pub struct AddressLabels<'a> {
    /// An address that several interfaces have is named by no group.
    groups: HashMap<IpNet, Option<&'a GroupId>>,
    snapshot: &'a Snapshot,
}

impl<'a> AddressLabels<'a> {
    pub fn new(snapshot: &'a Snapshot, is_wanted: impl Fn(&IpNet) -> bool) -> Self {
        let mut groups = HashMap::new();
        for interface in snapshot.all_interfaces() {
            for net in interface.private_nets().into_iter().filter(&is_wanted) {
                // Two VPCs may have the same addresses.
                groups.entry(net).and_modify(|group| *group = None).or_insert(interface.groups.first());
            }
        }
        Self { groups, snapshot }
    }

    pub fn label(&self, peer: &IpNet) -> String {
        match self.groups.get(peer) {
            Some(Some(group)) => format!("{} ({})", address(peer), self.snapshot.group_label(group)),
            _ => address(peer),
        }
    }
}

fn records(number: u64) -> String {
    format!("{} record{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn denials_basis(
    denials: &[RejectedFlow],
    only: Option<&GroupId>,
    snapshot: &Snapshot,
    evidence: &Evidence,
    now: Timestamp,
) -> String {
    let logs = match evidence.window() {
        Some(observed) => format!("flow logs of {}", window(observed, now)),
        None => "the flow logs".to_owned(),
    };
    let concerned =
        snapshot.all_interfaces().iter().filter(|interface| only.is_none_or(|group| interface.groups.contains(group)));
    let unobserved: Vec<_> =
        concerned.map(|interface| &interface.id).filter(|id| !evidence.interfaces.contains_key(*id)).collect();
    let basis =
        if denials.is_empty() { format!("There is no rejected attempt in {logs}.") } else { format!("From {logs}.") };
    if unobserved.is_empty() {
        return basis;
    }
    format!("No flow logs are loaded for {}, so their rejected traffic is not shown. {basis}", some_of(unobserved, 3))
}

/// What `is:idle` rests on.
pub fn search_basis(review_context: &ReviewContext, now: Timestamp) -> String {
    match review_context.evidence_or_why().map(Evidence::window) {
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

/// How much a load will fetch, to say before it begins.
pub fn download(download: &DownloadEstimate) -> Vec<String> {
    let mut lines = Vec::new();
    if download.objects > 0 {
        lines.push(format!(
            "{} to read from S3: {}.",
            count(download.objects, "new file"),
            size(download.object_bytes)
        ));
    }
    for (group, bytes) in &download.log_groups {
        let amount = match bytes {
            Some(bytes) => format!("about {} as it is stored", size(*bytes)),
            None => "an unknown amount".to_owned(),
        };
        lines.push(format!("To read from logs:{group}: {amount}."));
    }
    lines
}

/// How many are done, of how many, and of what.
pub fn progress(progress: &LoadProgress) -> (u64, u64, String) {
    let done = progress.logs.load(Relaxed) as u64;
    let all = progress.expected_logs.load(Relaxed) as u64;
    (done, all, format!("files, {}", records(progress.records.load(Relaxed))))
}

/// The report of a load.
pub fn loaded(loaded: &LoadReport, now: Timestamp) -> Vec<String> {
    let mut lines = vec![what_was_read(loaded), what_is_covered(loaded, now)];
    if loaded.passed_over > 0 {
        lines.push(format!(
"Skipped {} from an earlier flow log, because AWS no longer has its format. To load those too, give the format \
 with --format.",
records(loaded.passed_over)
));
    }
    if loaded.is_foreign && loaded.interfaces > 0 {
        let warning = "None of those interfaces is in this account and region. If you loaded the wrong logs, run sgtui flows clear.";
        lines.push(warning.to_owned());
    }
    if !loaded.unfinished.is_empty() {
        lines.push(format!(
            "sgtui reports no rule as idle until {} has loaded completely. To start over, run sgtui flows clear.",
            some_of(&loaded.unfinished, 3)
        ));
    }
    lines
}

fn what_was_read(loaded: &LoadReport) -> String {
    let mut text = match loaded.logs {
        0 => "Nothing new was read".to_owned(),
        logs => format!("Read {} with {}", count(logs, "file"), records(loaded.records)),
    };
    if loaded.logs > 0 && loaded.repeated > 0 {
        text += &format!(", and skipped {} loaded before", records(loaded.repeated));
    }
    if loaded.known_logs > 0 {
        text += &format!("; {} had been read before", count(loaded.known_logs, "file"));
    }
    text + "."
}

fn what_is_covered(loaded: &LoadReport, now: Timestamp) -> String {
    let interfaces = count(loaded.interfaces, "interface");
    match loaded.window {
        Some(observed) => format!("The flow logs cover {interfaces}, for {}.", window(observed, now)),
        None if loaded.interfaces > 0 => format!("The flow logs cover {interfaces}, but show no accepted traffic."),
        None => "No flow logs are loaded.".to_owned(),
    }
}

pub fn left_out(loaded: &LoadReport) -> impl Iterator<Item = String> {
    loaded.refused.iter().map(|(name, cause)| format!("{} was left out: {cause}", printable(name)))
}

/// The command that would turn flow logs on.
fn create_flow_logs_command(vpcs: &[VpcId], destination: &CliTarget) -> String {
    let format = BEST_FORMAT.split_whitespace().map(|field| format!("${{{field}}}")).collect::<Vec<_>>().join(" ");
    let ids = if vpcs.is_empty() { vec!["VPC-ID"] } else { vpcs.iter().map(VpcId::as_str).collect() };
    let mut words = vec!["ec2", "create-flow-logs", "--resource-type", "VPC", "--resource-ids"];
    words.extend(ids);
    words.extend(["--traffic-type", "ALL"]);
    words.extend(["--log-destination-type", "s3"]);
    words.extend(["--log-destination", "arn:aws:s3:::YOUR-BUCKET"]);
    words.extend(["--log-format", &format]);
    command_line("aws", words.into_iter().map(str::to_owned).collect(), destination)
}

pub fn unlogged(vpcs: &[VpcId], destination: &CliTarget) -> String {
    format!(
        "there are no flow logs in this account and region. To turn them on, name a bucket of yours in:\n{}",
        create_flow_logs_command(vpcs, destination)
    )
}
