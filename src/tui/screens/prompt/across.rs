//! The `:` commands while the fleet is on screen.

use super::commands::{Command, replacement};
use crate::analysis::query::Query;
use crate::engine::{Among, Changeset, Delta, InLists, Intent};
use crate::model::text::count;
use crate::model::{Failure, RuleId, Snapshot, refuse};
use crate::tui::desk::{Desk, Place, Request};
use crate::tui::estate::Post;
use crate::tui::fleet_jobs::FleetJob;
use crate::tui::screens::browse::Focus;

pub fn run(command: Command, name: &str, rest: &str, focus: &Focus, desk: &mut Desk) -> Result<(), Failure> {
    let estate = &desk.world.estate;
    let query = if rest.is_empty() { &focus.query } else { rest };
    let everywhere = |intent| ("Staging", FleetJob::StageEverywhere(estate.whole(), Box::new(intent)));
    let (doing, job) = match (command, name) {
        (Command::Audit, _) => {
            desk.requests.extend([Place::Audit, Place::Matches(query.to_owned())].map(Request::Show));
            return Ok(());
        }
        (Command::Discard, _) => {
            let deltas = estate
                .posts
                .iter()
                .map(|(site, post)| (site.clone(), Delta::between(&post.staged, &Changeset::default())));
            desk.ask(Request::CommitAcross(deltas.filter(|(_, delta)| !delta.is_empty()).collect()));
            desk.say(format!("Unstaged {}.", count(estate.staged(), "edit")));
            return Ok(());
        }
        (Command::History, _) => ("Reading the journals", FleetJob::History(estate.only(|_| true))),
        (Command::Undo, _) => {
            ("Reading the run's sites", FleetJob::Undo(estate.whole(), (!rest.is_empty()).then(|| rest.to_owned())))
        }
        (Command::Expire, _) => everywhere(Intent::Expire),
        (Command::Remove, _) => everywhere(Intent::RemoveMatching(Query::parse(query)?)),

        (Command::Replace, _) => {
            let ([old, new], keep_old, in_lists) = replacement(rest)?;
            let among = Among::Matches(Query::default());
            everywhere(Intent::Replace {
                old,
                new,
                among,
                keep_old,
                in_lists: if in_lists { InLists::All } else { InLists::These(Vec::new()) },
            })
        }
        (_, "block" | "unblock" | "waive") => {
            match crate::verbs::parse([name.to_owned()].into_iter().chain(super::verbs::split(rest)?), &mut |_| {
                refuse!("that takes no file")
            })? {
                Intent::Waive(waive) => {
                    let has_it = |snapshot: &Snapshot| {
                        RuleId::parse(&waive.target).map_or_else(
                            || snapshot.find_group(&waive.target).is_ok(),
                            |id| snapshot.find_rule(&id).is_some(),
                        )
                    };
                    let sites = estate
                        .only(|post: &Post| post.survey.get().is_some_and(|survey| has_it(&survey.reading.snapshot)));
                    if sites.sites.len() != 1 {
                        refuse!(
                            "{} is at {}; name one rule or group by its ID",
                            waive.target,
                            count(sites.sites.len(), "site")
                        );
                    }
                    ("Staging", FleetJob::StageEverywhere(sites, Box::new(Intent::Waive(waive))))
                }
                intent => everywhere(intent),
            }
        }
        _ => refuse!(":{name} is for one site; open one first"),
    };
    desk.wait_for_fleet(doing, job);
    Ok(())
}
