//! The reads of prefix lists.

use ipnet::IpNet;

use super::whole;
use crate::aws::retry::Need;
use crate::aws::{Aws, convert};
use crate::model::{AccountId, AwsError, ListEntry, PrefixList};

const PAGE_SIZE: i32 = 100;

impl Aws {
    /// Without their entries.
    pub async fn prefix_lists(&self) -> Result<Vec<PrefixList>, AwsError> {
        let mut lists = Vec::new();
        let request = |token| {
            self.impatient_ec2.describe_managed_prefix_lists().max_results(PAGE_SIZE).set_next_token(token).send()
        };
        self.read_pages("DescribeManagedPrefixLists", Need::Optional, request, |page| {
            lists.extend(page.prefix_lists().iter().filter_map(convert::prefix_list));
            page.next_token
        })
        .await?;
        Ok(lists)
    }

    /// Those of the very version that was listed, so that a write which names it builds on what was read.
    pub async fn list_entries(&self, list: &PrefixList) -> Result<Vec<ListEntry>, AwsError> {
        let mut entries = Vec::new();
        let get = self.impatient_ec2.get_managed_prefix_list_entries().prefix_list_id(list.id.as_str());
        let request =
            |token| get.clone().set_target_version(list.version).max_results(PAGE_SIZE).set_next_token(token).send();
        self.read_pages("GetManagedPrefixListEntries", Need::Optional, request, |page| {
            entries.extend(page.entries().iter().map(|entry| {
                Some(ListEntry::new(
                    entry.cidr()?.parse::<IpNet>().ok()?.trunc(),
                    entry.description().unwrap_or_default(),
                ))
            }));
            page.next_token
        })
        .await?;
        whole(entries, &format!("an entry of {}", list.id))
    }

    /// What uses a list, apart from its owner's groups.
    pub async fn list_users(&self, list: &PrefixList) -> Result<Vec<String>, AwsError> {
        let mut users = Vec::new();
        let get = self.impatient_ec2.get_managed_prefix_list_associations().prefix_list_id(list.id.as_str());
        let request = |token| get.clone().max_results(PAGE_SIZE).set_next_token(token).send();
        self.read_pages("GetManagedPrefixListAssociations", Need::Optional, request, |page| {
            users.extend(page.prefix_list_associations().iter().filter_map(|user| {
                let id = user.resource_id()?;
                let owner = user.resource_owner().and_then(AccountId::parse);
                match owner.filter(|owner| Some(owner) != list.owner.as_ref()) {
                    Some(other) => Some(format!("{id} of account {other}")),
                    None => (!id.starts_with("sg-")).then(|| id.to_owned()),
                }
            }));
            page.next_token
        })
        .await?;
        Ok(users)
    }
}
