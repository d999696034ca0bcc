//! The one guard behind exact payloads and read-only mode.
//!
//! Every client carries [`Guard`], which sees each request just before it leaves. It passes the reads listed
//! here, and anything else only with a [`Permit`] for those very bytes.

use std::sync::{Arc, OnceLock};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeTransmitInterceptorContextRef as Outgoing;
use aws_smithy_runtime_api::client::orchestrator::Metadata;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::{ConfigBag, Storable, StoreReplace};

const READS: [&str; 12] = [
    "DescribeSecurityGroups",
    "DescribeSecurityGroupRules",
    "DescribeSecurityGroupReferences",
    "DescribeSecurityGroupVpcAssociations",
    "DescribeVpcs",
    "DescribeNetworkInterfaces",
    "DescribeNetworkAcls",
    "DescribeManagedPrefixLists",
    "GetManagedPrefixListEntries",
    "DescribeRegions",
    "GetCallerIdentity",
    "GetServiceQuota",
];

const DRY_RUN: &str = "DryRun=true";

/// Proof that the session is not read-only.
pub struct WriteAccess(());

impl WriteAccess {
    pub fn unless(read_only: bool) -> Option<Self> {
        (!read_only).then_some(Self(()))
    }

    pub fn permit(&self, body: &str) -> Permit {
        Permit { body: body.into(), is_dry_run: false }
    }

    /// Lets out the body with `DryRun=true` added, and not the body itself.
    pub fn permit_dry_run(&self, body: &str) -> Permit {
        Permit { body: body.into(), is_dry_run: true }
    }
}

#[derive(Clone, Debug)]
pub struct Permit {
    pub(super) body: Arc<str>,
    pub(super) is_dry_run: bool,
}

impl Permit {
    fn covers(&self, body: &str) -> bool {
        let has_flag = body.split('&').any(|field| field == DRY_RUN);
        has_flag == self.is_dry_run && body.split('&').filter(|field| *field != DRY_RUN).eq(self.body.split('&'))
    }
}

impl Storable for Permit {
    type Storer = StoreReplace<Self>;
}

#[derive(Debug, thiserror::Error)]
#[error("sgtui stopped a request that is not exactly what was reviewed; nothing was sent")]
pub struct Blocked;

fn body_of<'a>(context: &'a Outgoing<'_>) -> Option<&'a str> {
    std::str::from_utf8(context.request().body().bytes()?).ok()
}

#[derive(Debug)]
pub struct Guard;

impl Intercept for Guard {
    fn name(&self) -> &'static str {
        "Guard"
    }

    fn read_before_transmit(
        &self,
        context: &Outgoing<'_>,
        _: &RuntimeComponents,
        bag: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let is_read = bag.load::<Metadata>().is_some_and(|operation| READS.contains(&operation.name()));
        let is_permitted = bag.load::<Permit>().zip(body_of(context)).is_some_and(|(permit, body)| permit.covers(body));
        if is_read || is_permitted { Ok(()) } else { Err(Blocked.into()) }
    }
}

/// Why a write is being built. Rides on that one request.
#[derive(Clone, Debug)]
pub enum Purpose {
    /// Keep the serialized body and stop, before credentials are needed.
    Preview(Arc<OnceLock<String>>),
    Send(Permit),
}

impl Intercept for Purpose {
    fn name(&self) -> &'static str {
        "Purpose"
    }

    fn read_after_serialization(
        &self,
        context: &Outgoing<'_>,
        _: &RuntimeComponents,
        bag: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        match self {
            Self::Preview(slot) => {
                slot.get_or_init(|| body_of(context).unwrap_or_default().to_owned());
                Err(Blocked.into())
            }
            Self::Send(permit) => {
                bag.interceptor_state().store_put(permit.clone());
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Call, Request};
    use crate::model::{Direction, Tags};
    use crate::testing::{Rig, rule};

    #[tokio::test]
    async fn only_the_permitted_bytes_leave() {
        let rig = Rig::with_groups(&[("web", &[])]).await;
        let (aws, group) = (rig.session.aws(), rig.group_id("web").await);
        let authorize = |line| Call {
            group: group.clone(),
            request: Request::Authorize { direction: Direction::In, rules: vec![rule(line)], tags: Tags::default() },
        };
        let (reviewed, other) = (authorize("in tcp 22 10.0.0.0/8"), authorize("in tcp 22 0.0.0.0/0"));
        let body = aws.preview(&reviewed).await.unwrap();
        let access = WriteAccess::unless(false).unwrap();

        let swapped = aws.send(&other, access.permit(&body)).await.unwrap_err();
        let bypass = aws.ec2.delete_security_group().group_id(group.as_str()).send().await;
        assert_eq!(swapped.message, Blocked.to_string());
        assert!(bypass.is_err());
        assert!(rig.writes().is_empty());

        aws.send(&reviewed, access.permit(&body)).await.unwrap();
        assert_eq!(rig.writes(), [body]);
    }

    #[test]
    fn a_dry_run_permit_does_not_cover_the_real_call() {
        let permit = WriteAccess::unless(false).unwrap().permit_dry_run("Action=A&GroupId=g");
        assert!(permit.covers("Action=A&DryRun=true&GroupId=g"));
        assert!(!permit.covers("Action=A&GroupId=g"));
        assert!(WriteAccess::unless(true).is_none());
    }
}
