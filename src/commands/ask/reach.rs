//! `reach`: whether one end can reach another, and which rules are missing if it cannot.

use clap::Args;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Question, find_at_each, narrow, read};
use crate::analysis::reach::{ReachReport, ReachStep, Reachability, reach};
use crate::commands::edit::ThenApply;
use crate::commands::record::record;
use crate::commands::{CommandResult, Exit, FollowUp, Format, FrontEnd, Offer, Reply};
use crate::engine::{Intent, ReadSet};
use crate::model::{Dataset, Failure, Problem, Snapshot, Traffic, traffic_syntax};
use crate::present::{self, Line, Tone, edits, line, plain};
use crate::workflow::{SiteData, Sites, Spread, StagedEdits};

#[derive(Debug, Args)]
pub struct ReachArgs {
    /// An address, a group, an interface, or an instance by ID or name
    source: String,
    /// An address, a group, an interface, or an instance by ID or name
    target: String,
    /// As in a rule: tcp 5432, ssh, icmp 8
    #[arg(required = true)]
    traffic: Vec<String>,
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

impl Question for ReachArgs {
    const DOING: &'static str = "Checking";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let traffic = traffic_syntax::parse(&self.traffic.join(" "))?;
        let target = &self.target;
        let sites = if self.fix { sites.only_one(Some(target)).await? } else { narrow(sites, target, reply).await? };
        // The console also shows what the staged edits would change about the answer.
        let is_console = reply.front_end == FrontEnd::Console;
        let staged = if self.staged || is_console { StagedEdits::Included } else { StagedEdits::LeftOut };
        let data = read(&sites, &ReadSet::everything().without(Dataset::RemoteUses), staged, reply).await?;
        let answers = find_at_each(&data, |site| {
            if self.staged { self.after_staged_edits(site, traffic) } else { self.at(site, &site.snapshot, traffic) }
        })?;
        reply.title = "Reach".to_owned();

        if self.fix {
            for (_, found) in answers {
                reply.text(found.lines);
                let intent = missing_rules(found.reach, reply)?;
                let sites = sites.clone();
                reply.follow_up = Some(FollowUp { sites, intent, then: ThenApply::default() });
            }
            return Ok(Exit::Done);
        }
        show(&answers, data.spread, reply);
        if is_console && let [(site, now)] = &answers[..] {
            self.show_staged(site, &now.reach, traffic, data.spread, reply)?;
        }
        let exit = reply.fail_if_missed(&data.missed, "checked");
        let is_yes = answers.iter().all(|(_, found)| found.reach.answer == Reachability::Yes);
        Ok(if exit == Exit::Done && self.exit_code && !is_yes { Exit::Differences } else { exit })
    }
}

/// The answer at one site, and its text.
struct SiteAnswer {
    reach: ReachReport,
    lines: Vec<Line>,
}

impl ReachArgs {
    fn at(&self, site: &SiteData, snapshot: &Snapshot, traffic: Traffic) -> Result<SiteAnswer, Problem> {
        let reach = reach(&self.source, &self.target, traffic, snapshot, &site.review_context)?;
        Ok(SiteAnswer { lines: lines(&reach, snapshot), reach })
    }

    fn after_staged_edits(&self, site: &SiteData, traffic: Traffic) -> Result<SiteAnswer, Problem> {
        self.at(site, &site.staged.projected(&site.snapshot), traffic)
    }

    /// Adds the answer after the staged edits, if that differs, and offers the rules that would still be missing.
    fn show_staged(
        &self,
        site: &SiteData,
        now: &ReachReport,
        traffic: Traffic,
        spread: Spread,
        reply: &mut Reply,
    ) -> Result<(), Problem> {
        let later = self.after_staged_edits(site, traffic)?;
        if later.reach.steps != now.steps {
            reply.text(vec![Line::default(), line(Tone::Strong, "With the staged edits:")]);
            reply.text(later.lines);
        }
        if !later.reach.missing.is_empty() && !spread.is_fleet() {
            reply.offer = Some(Offer { label: "stage the missing rule", intent: Intent::Admit(later.reach.missing) });
        }
        Ok(())
    }
}

fn show(answers: &[(&SiteData, SiteAnswer)], spread: Spread, reply: &mut Reply) {
    match reply.format {
        Format::Table => {
            for (site, found) in answers {
                if spread.is_fleet() {
                    reply.text(vec![present::fleet::site_in_full(&site.name)]);
                }
                reply.text(found.lines.clone());
            }
        }
        Format::Json => {
            let documents = answers.iter().map(|(site, found)| (&site.name, ReachJson::new(&found.reach)));
            reply.json_by_site(spread, documents.collect());
        }
        Format::Csv => {
            let mut rows = Vec::new();
            for (site, found) in answers {
                rows.extend(found.reach.steps.iter().map(|step| (&site.name, StepRecord::new(step))));
            }
            reply.records_by_site(spread, rows);
        }
    }
}

/// Refuses if no rule would bring the answer nearer to yes.
fn missing_rules(reach: ReachReport, reply: &mut Reply) -> Result<Intent, Failure> {
    if let Some(step) = &reach.denial {
        let obstacle = format!(
            "a network ACL blocks this traffic, so a security group rule would not help. {}: {}",
            step.checkpoint, step.reason
        );
        if reach.missing.is_empty() {
            return Err(Failure::refused(obstacle));
        }
        reply.caveats([obstacle]);
    } else if reach.answer != Reachability::Yes && reach.missing.is_empty() {
        return Err(Failure::refused("sgtui found no rule that it could add to allow this"));
    }
    Ok(Intent::Admit(reach.missing))
}

fn tone(answer: Reachability) -> Tone {
    match answer {
        Reachability::Yes => Tone::Added,
        Reachability::No => Tone::Danger,
        Reachability::Unknown => Tone::Warning,
    }
}

fn lines(reach: &ReachReport, snapshot: &Snapshot) -> Vec<Line> {
    let heading = line(tone(reach.answer), reach.answer.to_string()).and(Tone::Strong, format!(": {}", reach.question));
    let mut lines = vec![heading];
    for step in &reach.steps {
        let answer = line(tone(step.answer), format!("  {:<8}", step.answer));
        lines.push(answer.and(Tone::Plain, &step.checkpoint).and(Tone::Dim, format!(": {}", step.reason)));
    }
    for (group, rule) in &reach.missing {
        let place = plain(format!("Missing in {}: ", snapshot.group_label(group)));
        lines.push(place.and(Tone::Added, edits::rule_text(rule, group, snapshot)));
    }
    lines.extend(reach.notes.iter().map(|note| line(Tone::Dim, note)));
    lines
}

record!(StepRecord<'a> {
    answer: String,
    checkpoint: &'a str,
    reason: &'a str,
});

impl<'a> StepRecord<'a> {
    fn new(step: &'a ReachStep) -> Self {
        Self { answer: step.answer.to_string(), checkpoint: &step.checkpoint, reason: &step.reason }
    }
}

#[derive(Serialize, JsonSchema)]
struct MissingRule {
    group_id: String,
    rule: String,
}

#[derive(Serialize, JsonSchema)]
pub struct ReachJson<'a> {
    /// `yes`, `no` or `unknown`.
    answer: String,
    steps: Vec<StepRecord<'a>>,
    missing: Vec<MissingRule>,
    notes: &'a [String],
}

impl<'a> ReachJson<'a> {
    fn new(reach: &'a ReachReport) -> Self {
        let mut missing = Vec::new();
        for (group, rule) in &reach.missing {
            missing.push(MissingRule { group_id: group.to_string(), rule: rule.to_string() });
        }
        Self {
            answer: reach.answer.to_string(),
            steps: reach.steps.iter().map(StepRecord::new).collect(),
            missing,
            notes: &reach.notes,
        }
    }
}
