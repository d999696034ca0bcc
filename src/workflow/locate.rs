//! Finds a group that is written `[PROFILE:][REGION:]GROUP`.

use super::site_data::SiteData;
use super::{SessionOptions, Sites, StagedEdits};
use crate::analysis::likeness::ComparedGroup;
use crate::analysis::renaming::Renaming;
use crate::engine::{Intent, MatchGroup, ReadSet};
use crate::model::{Dataset, Failure, GroupId, regions};
use crate::store::config::TargetSelector;

/// A group, and the site that it was found at.
pub struct Located {
    pub sites: Sites,
    pub site: SiteData,
    pub group: GroupId,
    /// Whether it took more than the command's own site to find it.
    pub is_elsewhere: bool,
    /// How the names of its peers turn into those of the group that it is compared with.
    pub renamings: Vec<Renaming>,
}

/// The parts of `[PROFILE:][REGION:]GROUP`.
#[derive(Debug, PartialEq, Eq)]
struct GroupAddress<'a> {
    account: Option<&'a str>,
    region: Option<&'a str>,
    group: &'a str,
}

impl<'a> GroupAddress<'a> {
    /// A group's name may have colons too, so a start that is no profile or region is part of it.
    fn parse(word: &'a str, is_account: impl Fn(&str) -> bool) -> Self {
        let Some((first, rest)) = word.split_once(':') else {
            return Self { account: None, region: None, group: word };
        };
        match rest.split_once(':') {
            Some((region, group)) if is_region(region) => Self { account: Some(first), region: Some(region), group },
            _ if is_region(first) => Self { account: None, region: Some(first), group: rest },
            _ if is_account(first) => Self { account: Some(first), region: None, group: rest },
            _ => Self { account: None, region: None, group: word },
        }
    }
}

fn is_region(word: &str) -> bool {
    let parts: Vec<&str> = word.split('-').collect();
    let looks_like_one = matches!(parts[..], [area, _, .., number] if area.len() == 2 && number.parse::<u8>().is_ok());
    looks_like_one || regions().any(|(name, _)| name == word)
}

/// If the flags name many accounts, the first part is one of those. Otherwise it is a profile.
pub async fn locate(sites: &Sites, word: &str) -> Result<Located, Failure> {
    let profiles = sites.options.profile_names();
    let accounts = sites.flags.as_ref().filter(|(_, span)| span.has_many_accounts());
    let address = GroupAddress::parse(word, |first| accounts.is_some() || profiles.iter().any(|name| name == first));
    let names_a_site = address.account.is_some() || address.region.is_some();
    if names_a_site && sites.options.source.is_snapshot() {
        return Err(Failure::usage("a snapshot holds one account and region"));
    }

    let is_elsewhere = names_a_site || sites.spread().is_fleet();
    let there = if is_elsewhere { site_of(&address, sites).await? } else { sites.clone() };

    let read_set = ReadSet::rules().with([Dataset::Vpcs, Dataset::PrefixLists]);
    let site = there.read(&read_set, StagedEdits::LeftOut).await?.into_only()?;
    let group = match (site.snapshot.find_group(address.group), address.group.split_once(':')) {
        (Ok(group), _) => group.id.clone(),
        (Err(problem), Some((first, _))) => {
            return Err(Failure::refused(format!("{problem} (and there is no profile or region called {first})")));
        }
        (Err(problem), None) => return Err(problem.into()),
    };
    Ok(Located { sites: there, site, group, is_elsewhere, renamings: Vec::new() })
}

/// The one site that the address names, or of those that it allows, the one that has the group.
async fn site_of(address: &GroupAddress<'_>, sites: &Sites) -> Result<Sites, Failure> {
    let is_fleet = sites.spread().is_fleet();
    let candidates = match &sites.flags {
        Some((options, span)) if span.has_many_accounts() && (is_fleet || address.account.is_some()) => {
            sites.elsewhere(options.clone(), Some(span_of(address, span)))
        }
        Some((options, span)) if is_fleet => {
            let regions = span_of(&GroupAddress { account: None, ..*address }, span);
            sites.elsewhere(with_profile_of(address, options), Some(regions))
        }
        _ => {
            let mut options = with_profile_of(address, &sites.options);
            if let Some(region) = address.region {
                options = options.in_region(region);
            }
            sites.elsewhere(options, None)
        }
    };
    candidates.only_one(Some(address.group)).await
}

fn with_profile_of(address: &GroupAddress, options: &SessionOptions) -> SessionOptions {
    address.account.map_or(options.clone(), |profile| options.with_profile(profile))
}

/// The part of the flags' fleet that the address names.
fn span_of(address: &GroupAddress, flags: &TargetSelector) -> TargetSelector {
    let named = TargetSelector {
        accounts: Vec::from_iter(address.account.map(str::to_owned)),
        regions: Vec::from_iter(address.region.map(str::to_owned)),
        ..TargetSelector::default()
    };
    named.over(flags.clone())
}

impl Located {
    pub fn side(&self) -> Result<ComparedGroup<'_>, Failure> {
        let snapshot = &self.site.snapshot;
        Ok(ComparedGroup { group: snapshot.find_group(self.group.as_str())?, snapshot, renamings: &self.renamings })
    }

    /// What makes `group` like this one.
    pub fn as_model_for(&self, group: &GroupId) -> Result<Intent, Failure> {
        let model = self.side()?.group.clone().into();
        let surroundings = self.site.snapshot.clone().into();
        Ok(Intent::Resemble(MatchGroup {
            group: group.clone(),
            model,
            surroundings,
            renamings: self.renamings.clone(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::GroupAddress;

    #[test]
    fn a_colon_in_a_name_is_not_taken_for_a_profile() {
        let split = |word| {
            let address = GroupAddress::parse(word, |first| first == "prod");
            (address.account, address.region, address.group)
        };
        assert_eq!(split("prod:us-east-1:team:db"), (Some("prod"), Some("us-east-1"), "team:db"));
        assert_eq!(split("us-gov-west-1:team:db"), (None, Some("us-gov-west-1"), "team:db"));
        assert_eq!(split("prod:team:db"), (Some("prod"), None, "team:db"));
        assert_eq!(split("team:db"), (None, None, "team:db"));
    }
}
