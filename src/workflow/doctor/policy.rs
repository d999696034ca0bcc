//! Checks the team's policy: that the file can be read, and that its names match something.

use super::{Check, Health};
use crate::analysis::ReviewContext;
use crate::analysis::policy::Policy;
use crate::analysis::query::{Matcher, NameMatching};
use crate::analysis::reach::Network;
use crate::engine::{Changeset, ReadSet};
use crate::model::text::count;
use crate::model::{Failure, Known};
use crate::workflow::policy::read_paths;
use crate::workflow::{Session, load};

const NAME: &str = "policy file";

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

/// A query for a group or a VPC that does not exist forbids nothing.
async fn check_queries(session: &Session, policy: &Policy) -> Result<Vec<Check>, Failure> {
    if policy.queries().next().is_none() {
        return Ok(Vec::new());
    }
    let snapshot = load::read(session, &ReadSet::to_edit_any()).await?.snapshot;
    let context = ReviewContext::default();
    let mut checks = Vec::new();
    for (section, query) in policy.queries() {
        let matcher = Matcher::new(query, &snapshot, &context, session.now().wall, NameMatching::Exact);
        for unknown in matcher.unknown_names() {
            checks.push(Check::new(
                "forbidden query",
                Health::Impaired,
                format!("{} may match nothing here: {unknown}", section.title()),
            ));
        }
    }
    Ok(checks)
}
