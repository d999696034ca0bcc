//! The review of a Terraform plan, for a terminal or for a pull request.

use super::verdict::{self, SitePlan, Topic};
use super::{Line, Tone, as_text, line, plain, review};
use crate::analysis::Severity;
use crate::model::Failure;
use crate::model::text::count;
use crate::terraform::plan::is_doubt;
use crate::workflow::PlanReview;

const WIDTH_IN_MARKDOWN: usize = 100;

fn headline(review: &PlanReview) -> String {
    let findings = &review.prepared.assessment.findings;
    let plans = [SitePlan { site: None, prepared: &review.prepared }];
    let points = [Severity::Error, Severity::Danger].map(|severity| verdict::findings(&plans, severity).points.len());
    let changes = review.prepared.merged.changeset.len();
    let to_access = format!("{} to access", count(changes, "change"));
    match points.iter().sum() {
        0 if findings.iter().any(is_doubt) => format!("{to_access}, and some that sgtui cannot judge"),
        0 => format!("{to_access}, and no danger"),
        dangers if changes == 0 => count(dangers, "danger"),
        dangers => format!("{to_access}, with {}", count(dangers, "danger")),
    }
}

pub fn lines(review: &PlanReview, width: Option<usize>) -> Vec<Line> {
    let prepared = &review.prepared;
    let redacted = |text: &Line| text.with_text(|piece| review.secrets.redact(piece));
    let mut sections = verdict::sections(&[SitePlan { site: None, prepared }]);
    // With a doubt, "nobody gains or loses access" would be a guess.
    if prepared.assessment.findings.iter().any(is_doubt) {
        sections.retain(|section| section.topic != Topic::Access);
    }
    // This comes before wrapping, which could split a secret.
    for point in sections.iter_mut().flat_map(|section| &mut section.points) {
        point.line = redacted(&point.line);
        point.more = point.more.iter().map(redacted).collect();
    }

    let mut lines = vec![line(Tone::Strong, "If Terraform applies this:")];
    lines.extend(sections.iter().flat_map(|section| section.lines(width)));
    lines.push(Line::default());
    lines.extend(review::changes(prepared, prepared.read_at.wall).iter().map(redacted));
    if let Some(why) = &review.why_offline {
        lines.push(plain(
            "This is from the plan alone. With credentials, sgtui also checks for temporary rules, and says which hosts are affected.",
        ));
        lines.push(line(Tone::Dim, format!("AWS was not used: {}", why.lines().next().unwrap_or_default())));
    }
    lines.push(line(Tone::Strong, format!("The plan has {}.", headline(review))));
    lines
}

pub fn markdown(review: &PlanReview) -> String {
    comment(&headline(review), &as_text(&lines(review, Some(WIDTH_IN_MARKDOWN))))
}

pub fn failure_as_markdown(failure: &Failure) -> String {
    comment("the plan could not be reviewed", &as_text(&[plain(&failure.message)]))
}

/// The text is in a code block, so that no name or description can become a link, a mention or HTML.
fn comment(headline: &str, text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("### sgtui: {headline}\n\n{fence}text\n{text}{fence}\n")
}
