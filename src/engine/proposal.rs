//! A change that was written down, for someone else to read and apply.

use super::Changeset;
use crate::model::text::some_of;
use crate::model::{Problem, Site, refuse};

/// The contents of a change file.
#[derive(Clone, Debug)]
pub struct ChangeFile {
    pub digest: String,
    pub parts: Vec<ChangeFilePart>,
    /// The file also says things that its digest does not cover.
    pub has_unchecked_text: bool,
}

/// What a change file has for one site.
#[derive(Clone, Debug)]
pub struct ChangeFilePart {
    pub site: Site,
    pub edits: Changeset,
    /// What its author reviewed.
    pub bodies: Vec<String>,
}

impl ChangeFile {
    pub fn sites(&self) -> Vec<&Site> {
        self.parts.iter().map(|part| &part.site).collect()
    }

    /// The same change, narrowed to one site.
    pub fn at(&self, site: &Site) -> Self {
        Self {
            digest: self.digest.clone(),
            has_unchecked_text: self.has_unchecked_text,
            parts: self.parts.iter().filter(|part| part.site == *site).cloned().collect(),
        }
    }

    pub fn check_site(&self, site: &Site) -> Result<(), Problem> {
        match &self.sites()[..] {
            [only] if *only == site => Ok(()),
            [other] => refuse!(
                "the change file is for {other}, but this command is for {site}. Choose the right one with \
                 --profile and --region"
            ),
            several => refuse!(
                "the change file is for {}. Choose them with --profiles or --org, and --regions: {}",
                Site::count(several.iter().copied()),
                some_of(several.iter().map(|site| format!("{} {}", site.account, site.region)), 20)
            ),
        }
    }

    /// Refuses unless `bodies_at` gives the very bodies that the file has, at each of its sites.
    pub fn check_bodies<'a>(&self, bodies_at: impl Fn(&Site) -> Vec<&'a str>) -> Result<(), Problem> {
        for part in &self.parts {
            let site = &part.site;
            let bodies = bodies_at(site);
            if bodies == part.bodies {
                continue;
            }
            if bodies.is_empty() {
                refuse!(
                    "the change file has nothing to send in {site}. It was applied already, or its rules have \
                     changed since. To see what is left, run import with the file"
                );
            }
            refuse!(
                "things have changed in {site} since the change file was written, so the requests would differ \
                 from those in the file. Ask for a new change file, or run import with this one to merge it"
            );
        }
        Ok(())
    }
}
