//! `reach`: whether one end can reach another, and what is missing if it cannot.

use clap::Args;
use schemars::JsonSchema;
use serde::Serialize;

use super::Question;
use crate::analysis::reach::{Leg, Network, ReachQuestion, ReachReport, ReachStep, Reachability, reach};
use crate::commands::edit::ThenApply;
use crate::commands::record::record;
use crate::commands::{CommandResult, Exit, FollowUp, Format, FrontEnd, Offer, Reply, ReplyPart};
use crate::engine::{Intent, ReadSet};
use crate::model::{
    Dataset, Failure, Family, GroupId, Hint, Problem, Rule, Snapshot, is_group_or_rule_id, traffic_syntax,
};
use crate::present::{self, Line, Tone, line, plain};
use crate::workflow::{FleetData, Sites, Spread, StagedEdits};

#[derive(Debug, Args)]
pub struct ReachArgs {
    /// A group, instance, load balancer, database, Lambda function, ECS service, interface or address, or internet
    source: String,
    /// The same kinds of thing as the source
    target: String,
    /// As in a rule: tcp 5432, ssh, icmp 8
    #[arg(required = true)]
    traffic: Vec<String>,
    /// Use the IPv6 addresses of ends that are given by name
    #[arg(long)]
    ipv6: bool,
    /// Answer as if the staged edits were applied
    #[arg(long)]
    staged: bool,
    /// Exit with 5 unless the answer is yes
    #[arg(long)]
    exit_code: bool,
    /// Stage the rules that are missing
    #[arg(long, conflicts_with = "exit_code")]
    fix: bool,
}

/// The answer for one pair of ends, and its text.
struct Answer {
    report: ReachReport,
    lines: Vec<Line>,
}

impl Question for ReachArgs {
    const DOING: &'static str = "Checking";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let question = ReachQuestion {
            source: &self.source,
            target: &self.target,
            traffic: traffic_syntax::parse(&self.traffic.join(" "))?,
            family: self.ipv6.then_some(Family::V6),
        };
        // The console also shows what the staged edits would change about the answer.
        let is_console = reply.front_end == FrontEnd::Console;
        let asked = if self.staged { StagedEdits::Included } else { StagedEdits::LeftOut };
        let data = read_for(question, sites, if is_console { StagedEdits::Included } else { asked }).await?;
        reply.caveats(present::fleet::gaps(&data));
        let answers = match answers(question, &data, asked) {
            Ok(answers) => answers,
            Err(problem) => {
                reply.fail_if_missed(&data.missed, "checked");
                return Err(if data.missed.is_empty() { problem.into() } else { Failure::failed(problem.message) });
            }
        };
        reply.title = "Reach".to_owned();
        if self.fix {
            return fix(answers, &data, sites, reply).await;
        }

        // An ID is at one site only, so its answer has the shape of one site's.
        let is_by_id = is_group_or_rule_id(&self.target) && answers.len() == 1;
        if is_by_id && data.spread.is_fleet() {
            let site = present::fleet::site_in_full(&data.sites[answers[0].report.site].name);
            reply.note(plain(format!("{} is in ", self.target)).then(site));
        }
        show(&answers, &data, if is_by_id { Spread::OneSite } else { data.spread }, reply);
        if is_console && let [now] = &answers[..] {
            show_staged(question, &now.report, &data, reply)?;
        }
        let exit = reply.fail_if_missed(&data.missed, "checked");
        let is_yes = answers.iter().all(|answer| answer.report.answer == Reachability::Yes);
        Ok(if exit == Exit::Done && self.exit_code && !is_yes { Exit::Differences } else { exit })
    }
}

/// Reads only the two ends. EC2's filters mind letter case, so if an end is not found, this reads everything.
async fn read_for(question: ReachQuestion<'_>, sites: &Sites, staged: StagedEdits) -> Result<FleetData, Failure> {
    let data = sites.read(&ReadSet::to_reach([question.source, question.target]), staged).await?;
    let network = Network::new(data.sites.iter().map(|site| (site.name.clone(), &site.snapshot, &site.review_context)));
    if question.names_only_known_ends(&network) {
        return Ok(data);
    }
    sites.read(&ReadSet::to_save().without(Dataset::RemoteUses), staged).await
}

fn answers(question: ReachQuestion, data: &FleetData, staged: StagedEdits) -> Result<Vec<Answer>, Problem> {
    let mut snapshots: Vec<Snapshot> = Vec::new();
    for site in &data.sites {
        snapshots.push(match staged {
            StagedEdits::Included => site.staged.projected(&site.snapshot),
            StagedEdits::LeftOut => site.snapshot.clone(),
        });
    }
    let sites = data.sites.iter().zip(&snapshots);
    let network = Network::new(sites.map(|(site, snapshot)| (site.name.clone(), snapshot, &site.review_context)));
    let reports = reach(question, &network)?;
    Ok(reports.into_iter().map(|report| Answer { lines: present::reach::lines(&report, &network), report }).collect())
}

/// Adds the answer after the staged edits, if that differs, and offers the rules that would still be missing.
fn show_staged(question: ReachQuestion, now: &ReachReport, data: &FleetData, reply: &mut Reply) -> Result<(), Problem> {
    let Some(later) = answers(question, data, StagedEdits::Included)?.pop() else { return Ok(()) };
    if later.report.steps != now.steps {
        let heading = line(Tone::Strong, "With the staged edits:");
        reply.parts.insert(0, ReplyPart::Text([vec![heading], later.lines].concat()));
        reply.parts.insert(1, ReplyPart::Text(vec![Line::default(), line(Tone::Strong, "Without them:")]));
    }
    if !later.report.missing_rules.is_empty() && !data.spread.is_fleet() {
        reply.offer =
            Some(Offer { label: "stage the missing rule", intent: Intent::Admit(rules_at(&later.report, 0)) });
    }
    Ok(())
}

fn rules_at(report: &ReachReport, site: usize) -> Vec<(GroupId, Rule)> {
    let own = report.missing_rules.iter().filter(|missing| missing.site == site);
    own.map(|missing| (missing.group.clone(), missing.rule.clone())).collect()
}

fn show(answers: &[Answer], data: &FleetData, spread: Spread, reply: &mut Reply) {
    let site_of = |answer: &Answer| &data.sites[answer.report.site].name;
    match reply.format {
        Format::Table => {
            for answer in answers {
                if spread.is_fleet() {
                    reply.text(vec![present::fleet::site_in_full(site_of(answer))]);
                }
                reply.text(answer.lines.clone());
            }
        }
        Format::Json => {
            let documents = answers.iter().map(|answer| (site_of(answer), ReachJson::new(&answer.report)));
            reply.json_by_site(spread, documents.collect());
        }
        Format::Csv => {
            let mut rows = Vec::new();
            for answer in answers {
                rows.extend(answer.report.steps.iter().map(|step| (site_of(answer), StepRecord::new(step))));
            }
            reply.records_by_site(spread, rows);
        }
    }
}

/// Stages the missing rules of one site. Refuses if no rule would bring the answer nearer to yes.
async fn fix(mut answers: Vec<Answer>, data: &FleetData, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
    let (Some(Answer { report, lines }), true) = (answers.pop(), answers.is_empty() && data.missed.is_empty()) else {
        let message = "sgtui cannot tell which account and region you mean, so it staged nothing";
        return Err(Failure::usage(message).with_hint(Hint::ChooseOneSite));
    };
    reply.text(lines);
    if let Some(step) = report.lasting_obstacle() {
        let obstacle = format!("a security group rule alone will not help. {}: {}", step.checkpoint, step.reason);
        if report.missing_rules.is_empty() {
            return Err(Failure::refused(obstacle));
        }
        reply.caveats([obstacle]);
    } else if report.answer != Reachability::Yes && report.missing_rules.is_empty() {
        return Err(Failure::refused(
            "sgtui has no rule to suggest here. It suggests none for the whole internet, or for every group in a range. \
             To choose the rule yourself, use add",
        ));
    }

    let site = report.missing_rules.last().map_or(report.site, |missing| missing.site);
    if let Some(other) = report.missing_rules.iter().find(|missing| missing.site != site) {
        let name = &data.sites[other.site].name;
        reply.caveats([format!("a rule is missing in {name} too. To stage that one, run this again with --staged")]);
    }
    let sites = sites.at(&data.sites[site].name.site).await?;
    reply.follow_up =
        Some(FollowUp { sites, intent: Intent::Admit(rules_at(&report, site)), then: ThenApply::default() });
    Ok(Exit::Done)
}

record!(StepRecord<'a> {
    /// `yes`, `no` or `unknown`.
    answer: String,
    checkpoint: &'a str,
    reason: &'a str,
    /// `request` or `reply`.
    leg: &'a str,
    /// Who connects to whom. A load balancer opens a second connection.
    connection: &'a str,
});

impl<'a> StepRecord<'a> {
    fn new(step: &'a ReachStep) -> Self {
        Self {
            answer: step.answer.to_string(),
            checkpoint: &step.checkpoint,
            reason: &step.reason,
            leg: if step.leg == Leg::Request { "request" } else { "reply" },
            connection: &step.connection,
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct MissingRule {
    group_id: String,
    rule: String,
}

#[derive(Serialize, JsonSchema)]
pub struct ReachJson<'a> {
    /// `yes`, `no`, `partly` or `unknown`.
    answer: String,
    /// The hops of one path, there and back.
    steps: Vec<StepRecord<'a>>,
    /// What stops, or may stop, the traffic on other paths between the two ends.
    other_obstacles: Vec<StepRecord<'a>>,
    missing: Vec<MissingRule>,
    /// What is missing that sgtui does not edit, such as a route or a listener, in words.
    also_missing: &'a [String],
    notes: &'a [String],
}

impl<'a> ReachJson<'a> {
    fn new(report: &'a ReachReport) -> Self {
        let mut missing = Vec::new();
        for own in &report.missing_rules {
            missing.push(MissingRule { group_id: own.group.to_string(), rule: own.rule.to_string() });
        }
        Self {
            answer: report.answer.to_string(),
            steps: report.steps.iter().map(StepRecord::new).collect(),
            other_obstacles: report.other_obstacles.iter().map(StepRecord::new).collect(),
            missing,
            also_missing: &report.missing_parts,
            notes: &report.notes,
        }
    }
}
