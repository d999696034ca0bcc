//! Finds the two ends of a question among the sites of a fleet.

use ipnet::IpNet;

use super::end::{End, not_found};
use super::network::{Network, SiteNetwork};
use crate::model::text::{equals_ignoring_case, some_of};
use crate::model::{Family, PeerSpec, Problem, refuse};

const INTERNET: &str = "internet";

/// What a word says by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EndWord<'w> {
    /// Of one family, if it was written as a range.
    Internet(Option<Family>),
    Addresses(IpNet),
    Name(&'w str),
}

impl<'w> EndWord<'w> {
    pub fn parse(word: &'w str) -> Result<Self, Problem> {
        if equals_ignoring_case(word, INTERNET) {
            return Ok(Self::Internet(None));
        }
        match PeerSpec::parse_net(word) {
            Ok(net) if net.prefix_len() == 0 => Ok(Self::Internet(Some(Family::of(&net)))),
            Ok(net) => Ok(Self::Addresses(net)),
            // `ACCOUNT:NAME` can look like an IPv6 address.
            Err(problem) if PeerSpec::looks_like_address(word) && (!word.contains(':') || word.contains("::")) => {
                Err(problem)
            }
            Err(_) => Ok(Self::Name(word)),
        }
    }

    pub fn family(self) -> Option<Family> {
        match self {
            Self::Internet(family) => family,
            Self::Addresses(net) => Some(Family::of(&net)),
            Self::Name(_) => None,
        }
    }
}

/// The name within `[ACCOUNT:][REGION:]NAME`, as far as those parts are this site's.
fn name_at<'w>(mut word: &'w str, site: &SiteNetwork) -> &'w str {
    let own = &site.name;
    let spellings = [own.nickname(), own.profile.as_deref(), Some(own.site.account.as_str()), Some(&own.site.region)];
    while let Some((place, rest)) = word.split_once(':')
        && spellings.contains(&Some(place))
    {
        word = rest;
    }
    word
}

/// Every end that the word could mean: one for each site that has it, or a single one that belongs to no site.
fn candidates<'a>(word: EndWord, family: Family, network: &'a Network<'a>) -> Result<Vec<End<'a>>, Problem> {
    let mut found = Vec::new();
    match word {
        EndWord::Internet(_) => found.push(End::internet(network, family)),
        EndWord::Addresses(net) if net.prefix_len() < net.max_prefix_len() => {
            found.push(End::of_range(&net.to_string(), net, network));
        }
        EndWord::Addresses(host) => {
            for site in &network.sites {
                found.extend(End::of_address(host.addr(), site)?);
            }
            if found.is_empty() {
                found.push(End::outside(&host.addr().to_string(), host));
            }
        }
        EndWord::Name(word) => {
            for site in &network.sites {
                found.extend(End::named(name_at(word, site), family, site)?);
            }
            if found.is_empty() {
                let snapshots: Vec<_> = network.sites.iter().map(|site| site.snapshot).collect();
                return Err(not_found(word, &snapshots));
            }
        }
    }
    Ok(found)
}

/// Whether some site has something with this name. Only a name can be unknown.
pub fn is_known(word: &str, network: &Network) -> bool {
    let Ok(EndWord::Name(word)) = EndWord::parse(word) else { return true };
    network.sites.iter().any(|site| {
        let name = name_at(word, site);
        let snapshot = site.snapshot;
        !snapshot.groups_called(name).is_empty()
            || !snapshot.interfaces_with_own_name(name).is_empty()
            || !snapshot.workloads_called(name).is_empty()
    })
}

/// The ends of a question, and which of them to pair up.
pub struct Pairing<'a> {
    pub sources: Vec<End<'a>>,
    pub targets: Vec<End<'a>>,
    /// Indexes into those.
    pub pairs: Vec<(usize, usize)>,
}

impl<'a> Pairing<'a> {
    /// A question is answered at each site that has both its ends. If no site does, it is about two sites.
    pub fn find(source: EndWord, target: EndWord, family: Family, network: &'a Network<'a>) -> Result<Self, Problem> {
        let sources = candidates(source, family, network)?;
        let targets = candidates(target, family, network)?;
        let is_complete = network.sites.iter().all(|site| site.snapshot.interfaces.is_read());
        if sources[0].is_outside() && targets[0].is_outside() {
            let caveat = if is_complete { "" } else { ", but sgtui could not read the network interfaces" };
            refuse!("no interface here has an address of {} or of {}{caveat}", sources[0].label, targets[0].label);
        }

        let every_pair = (0..targets.len()).flat_map(|target| (0..sources.len()).map(move |source| (source, target)));
        let (together, apart): (Vec<_>, Vec<_>) = every_pair.partition(|(source, target)| {
            let source = sources[*source].site;
            let target = targets[*target].site;
            source.is_none() || target.is_none() || source == target
        });
        if together.is_empty() && sources.len() > 1 {
            let label = &sources[0].label;
            let sites = sources.iter().filter_map(|end| end.site).map(|index| &network.sites[index].name);
            let spellings = sites.map(|name| {
                format!("{}:{}:{label}", name.nickname().unwrap_or(name.site.account.as_str()), name.site.region)
            });
            refuse!("{label} is in several accounts or regions. Write one of {}", some_of(spellings, 6));
        }
        let pairs = if together.is_empty() { apart } else { together };
        Ok(Self { sources, targets, pairs })
    }
}
