//! The stand-in's writes to interfaces and network ACLs.

use ipnet::IpNet;

use super::account::{FakeAclEntry, FakeRegion};
use super::form::{Refusal, RequestForm};

const DONE: &str = "<return>true</return>";
pub const ACL_QUOTA: usize = 20;

/// Replaces the whole set, whatever it finds there.
pub fn set_groups(region: &mut FakeRegion, form: &RequestForm) -> Result<String, Refusal> {
    let id = form.required("NetworkInterfaceId")?;
    let groups = form.values("SecurityGroupId");
    let missing =
        || Refusal::new("InvalidNetworkInterfaceID.NotFound", format!("The networkInterface ID '{id}' does not exist"));
    let index = region.interfaces.iter().position(|eni| eni.id == id).ok_or_else(missing)?;
    let eni = &region.interfaces[index];
    if eni.description.starts_with("arn:aws:ecs:") {
        return Err(Refusal::new("AuthFailure", "You do not have permission to access the specified resource."));
    }
    if eni.instance.is_none() {
        return Err(Refusal::new("OperationNotPermitted", "The security groups of this interface cannot be modified."));
    }
    form.required("SecurityGroupId.1")?;
    if groups.len() > 5 {
        return Err(Refusal::new(
            "SecurityGroupsPerInterfaceLimitExceeded",
            "The maximum number of security groups per interface has been reached.",
        ));
    }
    let vpc = eni.groups.iter().find_map(|id| region.groups.get(id)).map(|group| &group.vpc);
    for id in groups.iter().filter(|id| !eni.groups.iter().any(|own| own == *id)) {
        if Some(&region.group(id)?.vpc) != vpc {
            return Err(Refusal::new(
                "InvalidGroup.NotFound",
                "You have specified two resources that belong to different networks.",
            ));
        }
    }
    region.interfaces[index].groups = groups.into_iter().map(str::to_owned).collect();
    Ok(DONE.to_owned())
}

pub fn write_acl_entry(region: &mut FakeRegion, form: &RequestForm) -> Result<String, Refusal> {
    let id = form.required("NetworkAclId")?;
    let egress = form.required("Egress")? == "true";
    let number = form.number("RuleNumber")?.filter(|number| (1..=32766).contains(number));
    let number = number.ok_or_else(|| Refusal::invalid("The rule number must be from 1 to 32766"))?;
    let missing = || Refusal::new("InvalidNetworkAclID.NotFound", format!("The network ACL '{id}' does not exist"));
    let acl = region.acls.iter_mut().find(|acl| acl.id == id).ok_or_else(missing)?;
    if acl.owner.is_some() {
        return Err(Refusal::unauthorized());
    }
    let existing = acl.entries.iter().position(|entry| entry.egress == egress && entry.number == number);

    if form.action() == "DeleteNetworkAclEntry" {
        let Some(index) = existing else {
            let message = format!("The network acl entry identified by {number} does not exist.");
            return Err(Refusal::new("InvalidNetworkAclEntry.NotFound", message));
        };
        acl.entries.remove(index);
        return Ok(DONE.to_owned());
    }

    if existing.is_some() {
        let message = format!("The network acl entry identified by {number} already exists.");
        return Err(Refusal::new("NetworkAclEntryAlreadyExists", message));
    }
    let new = FakeAclEntry { number, egress, ..entry(form)? };
    let shares_quota = |old: &&FakeAclEntry| {
        old.egress == egress && old.number < 32767 && old.cidr.contains(':') == new.cidr.contains(':')
    };
    if acl.entries.iter().filter(shares_quota).count() >= region.acl_quota.unwrap_or(ACL_QUOTA) {
        let message = "The maximum number of network acl entries has been reached.";
        return Err(Refusal::new("NetworkAclEntryLimitExceeded", message));
    }
    acl.entries.push(new);
    Ok(DONE.to_owned())
}

fn entry(form: &RequestForm) -> Result<FakeAclEntry, Refusal> {
    let block = |name| form.get(name).map(str::parse::<IpNet>);
    let net = match (block("CidrBlock"), block("Ipv6CidrBlock")) {
        (Some(Ok(net @ IpNet::V4(_))), None) => net,
        (None, Some(Ok(net @ IpNet::V6(_)))) => net,
        _ => return Err(Refusal::invalid("Give one of CidrBlock and Ipv6CidrBlock, with a range of that family")),
    };
    let protocol = form.required("Protocol")?;
    let action = form.required("RuleAction")?;
    let ports = form.number("PortRange.From")?.zip(form.number("PortRange.To")?);
    let has_ports = matches!(form.number("Protocol")?, Some(6 | 17));
    if (has_ports && ports.is_none()) || !["allow", "deny"].contains(&action) {
        return Err(Refusal::invalid("TCP and UDP need a port range, and the action is allow or deny"));
    }
    let action = action.to_owned();
    let protocol = protocol.to_owned();
    let cidr = net.trunc().to_string();
    let ports = if has_ports { ports } else { None };
    Ok(FakeAclEntry { action, protocol, ports, cidr, ..FakeAclEntry::default() })
}
