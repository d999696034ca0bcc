//! Judges a Terraform plan with the engine that judges sgtui's own. AWS is read if it can be, and never written.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::code::off_thread;
use super::prepare::add_exposures;
use super::{SiteData, Sites, StagedEdits, policy};
use crate::engine::policy::check_planned;
use crate::engine::{Merged, ReadSet, RunCause, assess};
use crate::model::marks::Note;
use crate::model::{Dataset, Failure, Known, Problem, ResourceId, Site};
use crate::rollout::{EditSource, JournalVersion, Prepared, Remover};
use crate::store::terraform::read_json;
use crate::terraform::plan::{Plan, Secrets};

const WHAT_TO_GIVE: &str = "review needs the output of terraform show -json, and not the binary plan";
const TIME_FOR_AWS: Duration = Duration::from_secs(60);

/// Whether the user vouches that Terraform refreshed its state for the plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refresh {
    Vouched,
    InDoubt,
}

pub struct PlanReview {
    pub prepared: Prepared,
    /// For each finding, the address of its resource in the code.
    pub addresses: Vec<String>,
    pub secrets: Secrets,
    /// Why the verdict is from the plan alone, if it is.
    pub why_offline: Option<String>,
}

pub async fn review_plan(sites: &Sites, path: PathBuf, refresh: Refresh) -> Result<PlanReview, Failure> {
    let parse = move || {
        let with_advice = |problem: Problem| Problem::new(format!("{}. {WHAT_TO_GIVE}", problem.message));
        let text = read_json(&path).map_err(with_advice)?;
        Plan::parse(&text).map_err(|problem| problem.at(path.display()))
    };
    let mut plan = off_thread(parse).await?;
    plan.shows_a_refresh |= refresh == Refresh::Vouched;
    let now = sites.options.environment.clock.now();

    let (live, why_offline) = match read_aws(sites, &plan).await {
        Ok(site) if plan.is_for(&site.snapshot) => (Some(site), None),
        Ok(site) => (None, Some(format!("{} has none of the plan's groups", site.name))),
        Err(failure) => (None, Some(failure.message)),
    };
    let (site, snapshot, mut review_context) = match &live {
        Some(live) => (live.name.site.clone(), plan.completing(live.snapshot.clone()), live.review_context.clone()),
        None => (Site::default(), plan.before.clone(), sites.options.environment.config.review_context()),
    };
    review_context.code = Known::Unread;
    if live.is_none() {
        review_context.policy = sites.options.environment.policy.at(None, None);
    }
    let live = live.map(|site| site.snapshot);

    let (changeset, mut findings) = plan.against(&snapshot, now.wall);
    findings.extend(plan.check_is_fresh(live.as_ref()));
    let merged = Merged { changeset, ..Merged::default() };
    let mut assessment = assess(&merged, &snapshot, &review_context, now.wall);
    assessment.findings.retain(|finding| plan.can_have(finding, live.as_ref()));
    assessment.add_findings(findings);
    let mut prepared = Prepared {
        site,
        selection: EditSource::Alone { cause: RunCause::User, obsolete: Vec::new() },
        snapshot: merged.changeset.with_new_resources(&snapshot),
        merged,
        review_context,
        assessment,
        payloads: Vec::new(),
        marks: Vec::new(),
        remover: Remover::Nobody,
        signature: Note::default(),
        may_tag: BTreeMap::new(),
        confirm_window: None,
        policy_findings: Vec::new(),
        policy_override: None,
        read_at: now,
        mark: JournalVersion::Busy,
        read_was_stale: false,
    };
    if live.is_some() {
        Box::pin(add_exposures(&*sites.session().await?, &mut prepared)).await;
    }
    let why_no_paths = match &why_offline {
        _ if prepared.merged.changeset.is_empty() && !plan.changes_paths => None,
        Some(_) => Some("that takes a read of AWS, and this review is from the plan alone"),
        None if plan.changes_paths => Some("the plan changes routes, gateways, network ACLs or load balancers too"),
        None => None,
    };
    match why_no_paths {
        Some(cause) => policy::judge_without_paths(&mut prepared, cause),
        None if prepared.merged.changeset.is_empty() => {}
        None => Box::pin(policy::judge(&*sites.session().await?, &mut prepared, None)).await,
    }
    if !plan.attachments.is_empty() {
        let projected = prepared.merged.changeset.projected(&prepared.snapshot);
        let mut of_attachments = check_planned(&plan.attachments, &projected, &prepared.review_context, now.wall);
        of_attachments.retain(|finding| !prepared.assessment.findings.contains(finding));
        prepared.assessment.add_findings(of_attachments);
    }
    let addresses = prepared.assessment.findings.iter().map(|finding| plan.address_of(finding).to_owned()).collect();
    Ok(PlanReview { prepared, addresses, secrets: plan.secrets, why_offline })
}

async fn read_aws(sites: &Sites, plan: &Plan) -> Result<SiteData, Failure> {
    let (changeset, _) = plan.against(&plan.before, sites.now());
    let is_in_aws =
        |resource: ResourceId| !matches!(&resource, ResourceId::Interface(id) if !id.as_str().starts_with("eni-"));
    let mut read_set = ReadSet::to_review(&changeset.only(|edit| is_in_aws(edit.change.resource())));
    read_set.add(ReadSet::to_compare().with([Dataset::WorkloadNames]));
    read_set.only_adds = false;
    let read = tokio::time::timeout(TIME_FOR_AWS, sites.read(&read_set, StagedEdits::LeftOut)).await;
    read.map_err(|_| Failure::failed("AWS did not answer in time"))??.into_only()
}
