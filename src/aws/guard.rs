//! The one guard behind exact payloads and read-only mode.
//!
//! Every client carries [`Guard`], which sees each request just before it leaves. It passes the reads listed
//! here, and anything else only with a [`Permit`] for those very bytes at that very site.

use std::sync::{Arc, OnceLock};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeTransmitInterceptorContextRef as Outgoing;
use aws_smithy_runtime_api::client::orchestrator::Metadata;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::{ConfigBag, Storable, StoreReplace};

use crate::model::Site;

pub(super) const READS: &[&str] = &[
    "DescribeSecurityGroups",
    "DescribeSecurityGroupRules",
    "DescribeSecurityGroupReferences",
    "DescribeSecurityGroupVpcAssociations",
    "DescribeVpcs",
    "DescribeNetworkInterfaces",
    "DescribeTags",
    "DescribeNetworkAcls",
    "DescribeManagedPrefixLists",
    "GetManagedPrefixListEntries",
    "GetManagedPrefixListAssociations",
    "DescribeLaunchTemplateVersions",
    "DescribeRegions",
    "GetCallerIdentity",
    "GetServiceQuota",
    "ListAccounts",
    "LookupEvents",
    "DescribeFlowLogs",
    "HeadBucket",
    "ListObjectsV2",
    "GetObject",
    "DescribeLogGroups",
    "FilterLogEvents",
    "GetQueryExecution",
    "GetQueryResults",
    "GetTableMetadata",
    "ListFunctions",
    "GetFunctionConfiguration",
    "DescribeServices",
    "ListClusters",
    "ListServices",
    "DescribeComputeEnvironments",
    "BatchGetProjects",
    "ListProjects",
    "DescribeAutoScalingGroups",
    "DescribeLaunchConfigurations",
    "DescribeInternetGateways",
    "DescribeNatGateways",
    "DescribeRouteTables",
    "DescribeSubnets",
    "DescribeTransitGatewayAttachments",
    "DescribeTransitGatewayVpcAttachments",
    "DescribeTransitGateways",
    "DescribeVpcBlockPublicAccessExclusions",
    "DescribeVpcBlockPublicAccessOptions",
    "DescribeVpcEndpoints",
    "DescribeVpcPeeringConnections",
    "SearchTransitGatewayRoutes",
    "DescribeListeners",
    "DescribeLoadBalancers",
    "DescribeRules",
    "DescribeTargetGroupAttributes",
    "DescribeLoadBalancerAttributes",
    "DescribeTargetGroups",
    "DescribeTargetHealth",
    "DescribeDBInstances",
];

const DRY_RUN: &str = "DryRun=true";

/// Whether a session may change anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionMode {
    ReadOnly,
    ReadWrite,
}

/// Proof that the session is not read-only.
pub struct WriteAccess(());

impl WriteAccess {
    pub fn of(mode: SessionMode) -> Option<Self> {
        match mode {
            SessionMode::ReadOnly => None,
            SessionMode::ReadWrite => Some(Self(())),
        }
    }

    /// Lets out exactly this body.
    pub fn permit(&self, site: Site, body: &str) -> Permit {
        Permit { site, body: body.into(), is_dry_run: false }
    }

    /// Lets out the body with `DryRun=true` added, and not the body itself.
    pub fn permit_dry_run(&self, site: Site, body: &str) -> Permit {
        Permit { site, body: body.into(), is_dry_run: true }
    }
}

/// Permission to send one exact request body to one site.
#[derive(Clone, Debug)]
pub struct Permit {
    site: Site,
    pub(super) body: Arc<str>,
    pub(super) is_dry_run: bool,
}

impl Permit {
    fn covers(&self, body: &str) -> bool {
        let has_flag = body.split('&').any(|field| field == DRY_RUN);
        let other_fields = body.split('&').filter(|field| *field != DRY_RUN);
        has_flag == self.is_dry_run && other_fields.eq(self.body.split('&'))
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

/// The interceptor on every client. It holds the client's site, once the account is known.
#[derive(Debug)]
pub struct Guard(pub Arc<OnceLock<Site>>);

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
        let permit = bag.load::<Permit>().filter(|permit| self.0.get() == Some(&permit.site));
        let is_permitted = permit.zip(body_of(context)).is_some_and(|(permit, body)| permit.covers(body));
        if is_read || is_permitted { Ok(()) } else { Err(Blocked.into()) }
    }
}

/// Why a write is being built. It is an interceptor on that one request.
#[derive(Clone, Debug)]
pub enum RequestPurpose {
    /// Keep the serialized body and stop, before credentials are needed.
    Preview(Arc<OnceLock<String>>),
    Send(Permit),
}

impl Intercept for RequestPurpose {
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
    use crate::aws::send;
    use crate::model::AccountId;
    use crate::rollout::{Payload, Prepared};
    use crate::testing::Rig;

    async fn two_calls() -> (Rig, Prepared) {
        let rig = Rig::with_groups(&[("web", &[])]).await;
        rig.add("web", "in tcp 22 10.0.0.0/8").await.unwrap();
        rig.add("web", "out tcp 22 0.0.0.0/0").await.unwrap();
        let prepared = rig.plan().await;
        (rig, prepared)
    }

    fn write_access() -> WriteAccess {
        WriteAccess::of(SessionMode::ReadWrite).unwrap()
    }

    fn permit(site: &Site, body: &str) -> Permit {
        write_access().permit(site.clone(), body)
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_permitted_bytes_leave() {
        let (rig, Prepared { site, payloads, .. }) = two_calls().await;
        let aws = rig.session.aws();
        let [Payload { call, body, .. }, other] = &payloads[..] else { panic!() };

        let swapped = send(aws, &other.call, permit(&site, body)).await.unwrap_err();
        let bypass = aws.ec2.delete_security_group().group_id(call.resource().as_str()).send().await;
        assert_eq!(swapped.message, Blocked.to_string());
        assert!(bypass.is_err());
        assert!(rig.writes().is_empty());

        send(aws, call, permit(&site, body)).await.unwrap();
        assert_eq!(rig.writes(), [body.as_str()]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_permit_is_good_for_no_other_site() {
        let (rig, Prepared { site, payloads, .. }) = two_calls().await;
        for other in [
            Site { account: AccountId::new("999999999999"), ..site.clone() },
            Site { region: "us-east-1".to_owned(), ..site.clone() },
            Site { endpoint: Some("http://127.0.0.1:9".to_owned()), ..site.clone() },
        ] {
            let sent = send(rig.session.aws(), &payloads[0].call, permit(&other, &payloads[0].body)).await;
            assert_eq!(sent.unwrap_err().message, Blocked.to_string());
        }
        assert!(rig.writes().is_empty());
    }

    #[test]
    fn a_dry_run_permit_does_not_cover_the_real_call() {
        let permit = write_access().permit_dry_run(Site::default(), "Action=A&GroupId=g");
        assert!(permit.covers("Action=A&DryRun=true&GroupId=g"));
        assert!(!permit.covers("Action=A&GroupId=g"));
        assert!(WriteAccess::of(SessionMode::ReadOnly).is_none());
    }
}
