//! Finds and reads the team's policy, and reads what its expectations need.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use super::identity::last_account;
use super::{Session, load};
use crate::analysis::policy::Policy;
use crate::engine::{Change, Changeset, ReadSet, policy};
use crate::model::{AccountId, Dataset, Known, Snapshot};
use crate::rollout::Prepared;
use crate::store::config::Config;
use crate::store::{peer_file, policy_file};
use crate::threads::locked;

const VARIABLE: &str = "SGTUI_POLICY";
const TIME_FOR_PATHS: Duration = Duration::from_secs(15);

/// Tells whether a file has changed. A pipe has none, and is read only once.
type FileStamp = Option<(SystemTime, u64)>;

/// The policy file, if one is named. A console can stay open while someone pulls a new version of it.
#[derive(Debug, Default)]
pub struct PolicySource {
    path: Option<PathBuf>,
    /// Whether `--policy` named it, so that a later command needs that flag too.
    pub is_from_flag: bool,
    last_read: Mutex<Option<(FileStamp, Known<Arc<Policy>>)>>,
}

impl PolicySource {
    /// The flag goes before the environment, and that before the config.
    pub fn new(flag: Option<PathBuf>, config: &Config, config_file: &Path) -> Self {
        let is_from_flag = flag.is_some();
        let from_variable = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let config_folder = config_file.parent().unwrap_or(config_file);
        let from_config = config.policy.as_ref().map(|path| config_folder.join(peer_file::with_home(path)));
        Self { path: flag.or(from_variable).or(from_config), is_from_flag, last_read: Mutex::default() }
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The whole policy, as the file has it now.
    pub fn read(&self) -> Known<Arc<Policy>> {
        let Some(path) = &self.path else { return Known::Unread };
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file());
        let stamp = metadata.and_then(|metadata| Some((metadata.modified().ok()?, metadata.len())));
        let mut last_read = locked(&self.last_read);
        if let Some((last_stamp, policy)) = &*last_read
            && *last_stamp == stamp
        {
            return policy.clone();
        }
        let policy = match policy_file::load(path) {
            Ok(policy) => Known::Read(Arc::new(policy)),
            Err(problem) => Known::Failed(problem.message.into()),
        };
        *last_read = Some((stamp, policy.clone()));
        policy
    }

    pub fn at(&self, account: Option<&AccountId>, region: Option<&str>) -> Known<Arc<Policy>> {
        self.read().map(|policy| Arc::new(policy.at(account, region)))
    }
}

/// A read of all that lies between the ends of some expectations.
#[derive(Clone, Debug)]
pub struct PathsRead {
    ends: BTreeSet<String>,
    pub snapshot: Result<Snapshot, String>,
}

fn ends_of(policy: &Known<Arc<Policy>>) -> BTreeSet<String> {
    let expectations = policy.get().into_iter().flat_map(|policy| policy.expectations());
    expectations.flat_map(|(_, expectation)| [expectation.from.clone(), expectation.to.clone()]).collect()
}

/// `None` if the policy has no expectations.
pub(super) async fn read_paths(session: &Session, policy: &Known<Arc<Policy>>, edits: &Changeset) -> Option<PathsRead> {
    let ends = ends_of(policy);
    if ends.is_empty() {
        return None;
    }
    let read_set = ReadSet::to_reach(&ends).without(Dataset::PeerGroups).with_attachments_of(edits);
    let snapshot = match tokio::time::timeout(TIME_FOR_PATHS, load::load(session, &read_set)).await {
        Ok(answer) => answer.map_err(|failure| failure.message),
        Err(_) => Err("AWS did not answer in time".to_owned()),
    };
    Some(PathsRead { ends, snapshot })
}

/// Reads the paths beside a review's first read, before the edits or even the account are known.
pub(super) async fn read_paths_early(session: &Session) -> Option<PathsRead> {
    let source = &session.options.environment.policy;
    source.path()?;
    let policy = source.at(last_account(session).as_ref(), Some(session.region()));
    Box::pin(read_paths(session, &policy, &Changeset::default())).await
}

/// An early read lacks the groups and lists that other edits can bring onto a path.
pub(super) fn can_read_early(edits: &Changeset) -> bool {
    let names_a_list = |change: &Change| change.after().is_some_and(|rule| rule.key.peer.prefix_list().is_some());
    !edits.is_empty() && edits.changes().all(|change| matches!(change, Change::Rule(_)) && !names_a_list(change))
}

/// Adds all that the policy has against the plan's edits.
pub(super) async fn judge(session: &Session, prepared: &mut Prepared, early: Option<PathsRead>) {
    let Some(edits) = prepared.judged_edits() else { return };
    let context = &prepared.review_context;
    let mut findings = edits.check_rules(&prepared.snapshot, context, prepared.read_at.wall);

    let changeset = prepared.merged.clean();
    let paths = match early {
        Some(early) if can_read_early(&changeset) && early.ends.is_superset(&ends_of(&context.policy)) => Some(early),
        _ => Box::pin(read_paths(session, &context.policy, &changeset)).await,
    };
    if let Some(PathsRead { mut snapshot, .. }) = paths {
        if let (Ok(snapshot), Ok(workspace)) = (&mut snapshot, session.workspace().await) {
            // A read that still shows a rule which this machine has just removed would let its twin go too.
            let now = session.now().wall;
            if let Some(lag) = workspace.ledger(now).own_writes().lag(snapshot, now) {
                *snapshot = lag.expected;
            }
        }
        findings.extend(match &snapshot {
            Ok(paths) => edits.check_expectations(paths, context),
            Err(cause) => policy::unchecked_expectations(context, cause),
        });
    }
    prepared.set_policy_findings(findings);
}

/// Like [`judge`], where the paths that the edits would leave are unknown for this `cause`.
pub(super) fn judge_without_paths(prepared: &mut Prepared, cause: &str) {
    let context = &prepared.review_context;
    let mut findings =
        policy::check_rules(&prepared.merged.changeset, &prepared.snapshot, context, prepared.read_at.wall);
    findings.extend(policy::unchecked_expectations(context, cause));
    prepared.set_policy_findings(findings);
}
