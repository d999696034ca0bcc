//! Sites, and what is said of many of them, for people.

use super::{Line, Tone, line, name};
use crate::model::SiteName;
use crate::model::text::some_of;
use crate::workflow::fleet::SiteError;
use crate::workflow::{FleetData, SiteData};

/// The account's label in its colour, or else its number.
pub fn account(site: &SiteName) -> Line {
    name(site.color.map_or(Tone::Strong, Tone::Label), site.nickname().unwrap_or(site.site.account.as_str()))
}

/// The account's label and its number.
pub fn account_in_full(site: &SiteName) -> Line {
    let number = if site.nickname().is_some() { format!(" {}", site.site.account) } else { String::new() };
    account(site).and(Tone::Dim, number)
}

pub fn site(site: &SiteName) -> Line {
    account(site).and(Tone::Strong, format!(" {}", site.site.region))
}

pub fn site_in_full(site: &SiteName) -> Line {
    account_in_full(site).and(Tone::Strong, format!(" {}", site.site.region))
}

/// Each text once, with up to `most` of the places of which it is said.
pub fn group_by_text(said: impl IntoIterator<Item = (String, String)>, most: usize) -> Vec<(String, String)> {
    let mut texts: Vec<(Vec<String>, String)> = Vec::new();
    for (place, text) in said {
        match texts.iter_mut().find(|(_, known)| *known == text) {
            Some((places, _)) => places.push(place),
            None => texts.push((vec![place], text)),
        }
    }
    texts.into_iter().map(|(places, text)| (some_of(places, most), text)).collect()
}

/// An error for each cause, naming every place that it kept out.
/// `undone` is what was not done there, such as `searched`.
pub fn missed(missed: &[SiteError], undone: &str) -> Vec<Line> {
    let causes = group_by_text(
        missed.iter().map(|site_error| (site_error.place.clone(), site_error.failure.message.clone())),
        usize::MAX,
    );
    let told = |(places, cause): (String, String)| {
        let was = if places.contains(", ") { "were" } else { "was" };
        line(Tone::Danger, "error: ").and(Tone::Plain, format!("{places} {was} not {undone}: {cause}"))
    };
    causes.into_iter().map(told).collect()
}

/// What `say` has to say of each site. On a fleet, each text comes once, after the sites that it is about.
pub fn of_each_site(data: &FleetData, say: impl Fn(&SiteData) -> Vec<String>) -> Vec<String> {
    if !data.spread.is_fleet() {
        return data.sites.iter().flat_map(say).collect();
    }
    let mut said = Vec::new();
    for site in &data.sites {
        said.extend(say(site).into_iter().map(|text| (site.name.to_string(), text)));
    }
    group_by_text(said, 3).into_iter().map(|(places, text)| format!("{places}: {text}")).collect()
}

/// What could not be read at sites that did answer.
pub fn gaps(data: &FleetData) -> Vec<String> {
    of_each_site(data, |site| site.snapshot.gaps())
}
