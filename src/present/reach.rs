//! The answer of `reach`, as a path there and back.

use super::{Line, Tone, edits, line, plain};
use crate::analysis::reach::{Leg, Network, ReachReport, ReachStep, Reachability};

fn tone(answer: Reachability) -> Tone {
    match answer {
        Reachability::Yes => Tone::Added,
        Reachability::No => Tone::Danger,
        Reachability::Partly | Reachability::Unknown => Tone::Warning,
    }
}

fn step_line(step: &ReachStep) -> Line {
    let reason_tone = if step.answer == Reachability::Yes { Tone::Dim } else { Tone::Plain };
    let answer = line(tone(step.answer), format!("  {:<8}", step.answer));
    answer.and(Tone::Plain, format!("{}: ", step.checkpoint)).and(reason_tone, &step.reason)
}

fn path(steps: &[ReachStep]) -> Vec<Line> {
    let mut lines = Vec::new();
    for stretch in steps.chunk_by(|one, next| one.leg == next.leg && one.connection == next.connection) {
        lines.push(match stretch[0].leg {
            Leg::Request => line(Tone::Strong, format!("From {}:", stretch[0].connection)),
            Leg::Reply => line(Tone::Strong, "The way back:"),
        });
        lines.extend(stretch.iter().map(step_line));
    }
    lines
}

fn list(heading: &str, items: impl IntoIterator<Item = Line>) -> Vec<Line> {
    let items: Vec<Line> = items.into_iter().collect();
    if items.is_empty() { items } else { [vec![line(Tone::Strong, heading)], items].concat() }
}

/// What is missing comes right after the answer, so that it shows on a small screen.
pub fn lines(report: &ReachReport, network: &Network) -> Vec<Line> {
    let answer = line(tone(report.answer), report.answer.to_string());
    let mut lines = vec![answer.and(Tone::Strong, format!(": {}", report.question))];
    for missing in &report.missing_rules {
        let site = &network.sites[missing.site];
        let elsewhere = if missing.site == report.site { String::new() } else { format!(" of {}", site.name) };
        let place = plain(format!("Missing in {}{elsewhere}: ", site.snapshot.group_label(&missing.group)));
        lines.push(place.and(Tone::Added, edits::rule_text(&missing.rule, &missing.group, site.snapshot)));
    }
    lines.extend(report.missing_parts.iter().map(plain));
    lines.extend(report.notes.iter().map(|note| line(Tone::Dim, note)));

    let example = |text: &String| plain(format!("  {text}"));
    lines.extend(list("Gets through:", report.passing.iter().map(example)));
    lines.extend(list("Does not get through:", report.failing.iter().map(example)));
    lines.push(Line::default());
    lines.extend(path(&report.steps));
    lines.extend(list("On other paths between these ends:", report.other_obstacles.iter().map(step_line)));
    lines
}
