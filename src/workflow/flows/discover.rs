//! What DescribeFlowLogs knows: where a site's logs go, and the format of those in CloudWatch, which have no header.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::piece::{LogGroup, Piece};
use super::{Load, Origin};
use crate::aws::{Delivery, FlowLog};
use crate::model::text::some_of;
use crate::model::{Failure, VpcId};
use crate::store::flows::{Key, Layout};

const HOUR: i64 = 3600;
/// A log group is read in slices that always begin at the same hours, so that one that was read is known again.
const SLICE: i64 = 6 * HOUR;
/// CloudWatch takes events that are up to two weeks older than their group.
const BACKDATED: i64 = 14 * 24 * HOUR;

impl Load<'_> {
    /// Adds the site's own logs. If it has none, this gives its VPCs.
    pub(super) async fn discover(&mut self) -> Result<Option<Vec<VpcId>>, Failure> {
        let (logs, vpcs) = tokio::join!(self.session.aws.flow_logs(), self.session.aws.vpcs());
        // A transit gateway's are of another kind.
        let logs = Vec::from_iter(logs?.into_iter().filter(|log| !log.resource.starts_with("tgw-")));
        let mut unlogged = Vec::from_iter(vpcs.into_iter().flatten().map(|vpc| vpc.id));
        unlogged.retain(|vpc| logs.iter().all(|log| log.resource != vpc.as_str()));
        if logs.is_empty() {
            return Ok(Some(unlogged));
        }
        if !unlogged.is_empty() {
            self.notes.push(format!("no flow log covers the whole of {}", some_of(&unlogged, 5)));
        }
        for (place, log @ FlowLog { id, resource, .. }) in logs.iter().enumerate() {
            let failure = log.failure.as_ref().map(|cause| format!("AWS cannot deliver {id} of {resource}: {cause}"));
            let blindness = log
                .is_of_rejects_only
                .then(|| format!("{id} of {resource} logs only rejects, so it cannot show that a rule is idle"));
            self.notes.extend(failure.into_iter().chain(blindness));
            match &log.delivery {
                delivery if logs[..place].iter().any(|earlier| earlier.delivery == *delivery) => {}
                Delivery::Bucket(place) => {
                    let root = format!("{}/AWSLogs/", place.trim_end_matches('/'));
                    self.add(Origin::in_bucket(&root)).await?;
                }
                Delivery::LogGroup(name) => self.add_log_group(name, Some(&logs)).await?,
                Delivery::Elsewhere(arn) => {
                    self.loader.leave_out(id.clone(), format!("it goes to {arn}; name the place where that stores it"))
                }
            }
        }
        Ok(None)
    }

    /// The inner error says why none will do.
    async fn format_of(
        &self,
        group: &str,
        known: Option<&[FlowLog]>,
    ) -> Result<Result<Option<Layout>, String>, Failure> {
        if self.order.format.is_some() {
            return Ok(Ok(self.order.format.clone()));
        }
        // Fields in another order could pass for the default's, so a guess will not do.
        let unknown =
            |error| Failure::failed(format!("the format of logs:{group} is unknown; give it with --format. {error}"));
        let logs = match known {
            Some(logs) => logs.to_vec(),
            None => self.session.aws.flow_logs().await.map_err(unknown)?,
        };
        let own = logs.into_iter().filter(|log| matches!(&log.delivery, Delivery::LogGroup(name) if name == group));
        Ok(match &Vec::from_iter(BTreeSet::from_iter(own.map(|log| log.format)))[..] {
            [] | [None] => Ok(None),
            [Some(format)] => Layout::parse(format).map(Some).map_err(|problem| problem.message),
            _ => Err("flow logs of different formats write to it, and its lines do not say whose they are".to_owned()),
        })
    }

    pub(super) async fn add_log_group(&mut self, name: &str, known: Option<&[FlowLog]>) -> Result<(), Failure> {
        let group = match self.format_of(name, known).await? {
            Ok(format) => Arc::new(LogGroup { name: name.to_owned(), format }),
            Err(cause) => {
                self.loader.leave_out(format!("logs:{name}"), cause);
                return Ok(());
            }
        };
        // It only saves requests, so it may be denied.
        let about = self.session.aws.log_group(name).await.ok().flatten();
        let now = self.session.now().wall.as_second();
        let retained = about.and_then(|about| about.retention_days).map(|days| now - i64::from(days) * 24 * HOUR);
        let first = self.earliest.max(about.map_or(0, |about| about.created - BACKDATED)).max(retained.unwrap_or(0));
        let before = self.pieces.len();
        for seconds in (first - first % SLICE..=now).step_by(SLICE as usize).map(|start| start..start + SLICE) {
            let place = group.name_of(&seconds);
            // Records come late, so a recent slice is read again.
            let key = (seconds.end + HOUR < now).then(|| Key::of(&place, group.format.as_ref()));
            if self.loader.wants(&place, key) {
                self.pieces.push(Piece::Events { group: Arc::clone(&group), seconds, key });
            }
        }
        let wanted = (self.pieces.len() - before) as u64 * SLICE.unsigned_abs();
        let share = |about: crate::aws::LogGroup| {
            let kept = (now - retained.unwrap_or(0).max(about.created)).max(1).unsigned_abs();
            (about.stored_bytes as f64 * (wanted as f64 / kept as f64).min(1.0)) as u64
        };
        self.download.log_groups.push((name.to_owned(), about.map(share)));
        Ok(())
    }
}
