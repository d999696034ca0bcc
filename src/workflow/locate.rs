//! Finds a group that is written `[PROFILE:][REGION:]GROUP`.

use super::fleet::only_site;
use super::{Options, Session, load};
use crate::engine::{Intent, Resemble, Wants};
use crate::model::{Dataset, Failure, GroupId, Snapshot, regions};
use crate::store::config::Span;

pub struct Located {
    pub session: Session,
    pub snapshot: Snapshot,
    pub group: GroupId,
}

fn is_region(word: &str) -> bool {
    let is_shaped = matches!(Vec::from_iter(word.split('-'))[..], [area, _, .., number] if area.len() == 2 && number.parse::<u8>().is_ok());
    is_shaped || regions().any(|(name, _)| name == word)
}

/// A group's name may have colons too, so a start that is no profile or region is part of it.
fn split(word: &str, is_account: impl Fn(&str) -> bool) -> (Option<&str>, Option<&str>, &str) {
    match Vec::from_iter(word.splitn(3, ':'))[..] {
        [account, region, group] if is_region(region) => (Some(account), Some(region), group),
        [region, _, ..] if is_region(region) => (None, Some(region), &word[region.len() + 1..]),
        [account, _, ..] if is_account(account) => (Some(account), None, &word[account.len() + 1..]),
        _ => (None, None, word),
    }
}

/// Within a span, the first part names one of its accounts.
pub async fn locate(options: &Options, span: Option<&Span>, word: &str) -> Result<Located, Failure> {
    let profiles = options.profile_names();
    let span = span.filter(|span| span.has_many_accounts());
    let (account, region, name) =
        split(word, |first| span.is_some() || profiles.iter().any(|profile| profile == first));
    if options.source.is_snapshot() && account.or(region).is_some() {
        return Err(Failure::usage("a snapshot holds one account and region"));
    }
    let options = match span {
        Some(span) => {
            let own = Span {
                accounts: Vec::from_iter(account.map(str::to_owned)),
                regions: Vec::from_iter(region.map(str::to_owned)),
                ..Span::default()
            };
            let regions = if span.regions.len() == 1 { span.regions.clone() } else { Vec::new() };
            only_site(options, &own.over(Span { regions, all_regions: false, ..span.clone() }), None).await?
        }
        None => account.map_or(options.clone(), |profile| options.with_profile(profile)),
    };
    let session = Session::open(region.map_or(options.clone(), |region| options.in_region(region))).await?;
    let snapshot = load::read(&session, &Wants::rules().with([Dataset::Vpcs, Dataset::PrefixLists])).await?.snapshot;
    let hint = name.split_once(':').map(|(first, _)| format!(" ({first} is no profile or region)")).unwrap_or_default();
    let group = snapshot.find_group(name).map_err(|problem| Failure::refused(format!("{problem}{hint}")))?.id.clone();
    Ok(Located { session, snapshot, group })
}

impl Located {
    pub fn side(&self) -> Result<crate::analysis::likeness::Side<'_>, Failure> {
        Ok(crate::analysis::likeness::Side {
            group: self.snapshot.find_group(self.group.as_str())?,
            snapshot: &self.snapshot,
        })
    }

    /// What makes `group` like this one.
    pub fn as_model_for(&self, group: &GroupId) -> Result<Intent, Failure> {
        let model = self.side()?.group.clone().into();
        let surroundings = self.snapshot.clone().into();
        Ok(Intent::Resemble(Resemble { group: group.clone(), model, surroundings }))
    }
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn a_colon_in_a_name_is_not_taken_for_a_profile() {
        let split = |word| split(word, |first| first == "prod");
        assert_eq!(split("prod:us-east-1:team:db"), (Some("prod"), Some("us-east-1"), "team:db"));
        assert_eq!(split("us-gov-west-1:team:db"), (None, Some("us-gov-west-1"), "team:db"));
        assert_eq!(split("prod:team:db"), (Some("prod"), None, "team:db"));
        assert_eq!(split("team:db"), (None, None, "team:db"));
    }
}
