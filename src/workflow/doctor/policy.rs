//! Checks the team's policy: that the file can be read, and that its names match something.

use super::{Check, Health};
use crate::analysis::ReviewContext;
use crate::analysis::policy::Policy;
use crate::analysis::query::{Matcher, NameMatching};
use crate::analysis::reach::Network;
use crate::engine::Changeset;
use crate::model::text::count;
use crate::model::{Failure, Known};
use crate::workflow::policy::{every_name, read_paths};
use crate::workflow::{Session, load};

const NAME: &str = "policy file";
const QUERY: &str = "policy query";

/// Needs no credentials.
pub fn check_file(session: &Session) -> Option<Check> {
    match session.options.environment.policy.read() {
        Known::Unread => None,
        Known::Failed(cause) => Some(Check::new(NAME, Health::Broken, format!("no change can be sent: {cause}"))),
        Known::Read(policy) => {
            let detail = format!("{} can be read, and has {}", policy.file, count(policy.sections.len(), "check"));
            Some(Check::new(NAME, Health::Healthy, detail))
        }
    }
}

pub async fn check_names(session: &Session) -> Result<Vec<Check>, Failure> {
    let known = session.workspace().await?.policy();
    let Some(policy) = known.get() else { return Ok(Vec::new()) };
    let mut checks = Box::pin(check_queries(session, policy)).await?;
    let Some(paths) = Box::pin(read_paths(session, &known, &Changeset::default())).await else { return Ok(checks) };
    let snapshot = paths.snapshot.map_err(Failure::failed)?;
    let context = ReviewContext::default();
    let network = Network::of_one(&snapshot, &context);
    for (section, expectation) in policy.expectations() {
        if let Err(problem) = expectation.ask(&network) {
            let detail = format!("{} cannot be checked here: {problem}", section.title());
            checks.push(Check::new("expectation", Health::Broken, detail));
        }
    }
    Ok(checks)
}

/// A query with a name that nothing has forbids nothing.
async fn check_queries(session: &Session, policy: &Policy) -> Result<Vec<Check>, Failure> {
    if policy.queries().next().is_none() {
        return Ok(Vec::new());
    }
    let snapshot = load::read(session, &every_name()).await?.snapshot;
    let context = ReviewContext::default();
    let now = session.now().wall;
    let unknown = policy.unknown_names(&snapshot, &context, now);
    let mut checks: Vec<Check> =
        unknown.iter().map(|name| Check::new(QUERY, Health::Broken, name.finding().message)).collect();

    // A name after `!`, or one that the section allows, is only worth a note.
    for (section, query) in policy.queries() {
        for cause in Matcher::new(query, &snapshot, &context, now, NameMatching::Exact).unknown_names() {
            if unknown.iter().all(|name| name.cause != cause) {
                checks.push(Check::new(QUERY, Health::Impaired, format!("in {}, {cause}", section.title())));
            }
        }
    }
    Ok(checks)
}
