//! The reads of prefix lists.

use aws_sdk_ec2::types as sdk;
use ipnet::IpNet;

use super::all_readable;
use crate::aws::retry::ReadImportance;
use crate::aws::{Aws, convert};
use crate::model::{AccountId, AwsError, ListEntry, PrefixList};

const PAGE_SIZE: i32 = 100;

fn list_entry(entry: &sdk::PrefixListEntry) -> Option<ListEntry> {
    let net: IpNet = entry.cidr()?.parse().ok()?;
    Some(ListEntry::new(net.trunc(), entry.description().unwrap_or_default()))
}

/// `None` for a security group of the list's own account.
fn user_name(user: &sdk::PrefixListAssociation, list: &PrefixList) -> Option<String> {
    let id = user.resource_id()?;
    match user.resource_owner().and_then(AccountId::parse) {
        Some(owner) if Some(&owner) != list.owner.as_ref() => Some(format!("{id} of account {owner}")),
        _ if id.starts_with("sg-") => None,
        _ => Some(id.to_owned()),
    }
}

impl Aws {
    /// The prefix lists, without their entries.
    pub async fn prefix_lists(&self) -> Result<Vec<PrefixList>, AwsError> {
        let mut lists = Vec::new();
        let request = |token| {
            self.impatient_ec2.describe_managed_prefix_lists().max_results(PAGE_SIZE).set_next_token(token).send()
        };
        self.read_pages("DescribeManagedPrefixLists", ReadImportance::Optional, request, |page| {
            lists.extend(page.prefix_lists().iter().filter_map(convert::prefix_list));
            page.next_token
        })
        .await?;
        Ok(lists)
    }

    /// The entries of the version that was listed, so that a write which names that version builds on what was read.
    pub async fn list_entries(&self, list: &PrefixList) -> Result<Vec<ListEntry>, AwsError> {
        let mut entries = Vec::new();
        let get = self.impatient_ec2.get_managed_prefix_list_entries().prefix_list_id(list.id.as_str());
        let request =
            |token| get.clone().set_target_version(list.version).max_results(PAGE_SIZE).set_next_token(token).send();
        self.read_pages("GetManagedPrefixListEntries", ReadImportance::Optional, request, |page| {
            entries.extend(page.entries().iter().map(list_entry));
            page.next_token
        })
        .await?;
        all_readable(entries, &format!("an entry of {}", list.id))
    }

    /// What uses a list, apart from its owner's groups.
    pub async fn list_users(&self, list: &PrefixList) -> Result<Vec<String>, AwsError> {
        let mut users = Vec::new();
        let get = self.impatient_ec2.get_managed_prefix_list_associations().prefix_list_id(list.id.as_str());
        let request = |token| get.clone().max_results(PAGE_SIZE).set_next_token(token).send();
        self.read_pages("GetManagedPrefixListAssociations", ReadImportance::Optional, request, |page| {
            users.extend(page.prefix_list_associations().iter().filter_map(|user| user_name(user, list)));
            page.next_token
        })
        .await?;
        Ok(users)
    }
}
