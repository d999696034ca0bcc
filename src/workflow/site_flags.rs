//! The flags to put into advice. Each site numbers its runs and keeps its draft by itself, so a suggested command
//! without them could keep, undo or send something in another account.

use super::{SessionOptions, Sites};
use crate::model::Site;
use crate::store::config::TargetSelector;

impl Sites {
    /// The flags that aim a later command at all of these sites. Each has a space before it.
    pub fn flags_for_all(&self) -> String {
        match &self.flags {
            Some((options, selector)) => flags_text(options, selector),
            None => flags_text(&self.options, &TargetSelector::default()),
        }
    }

    /// The same, for only one of these sites.
    pub fn flags_for(&self, site: &Site) -> String {
        let Some((options, selector)) = &self.flags else { return self.flags_for_all() };
        let mut narrowed = selector.clone();
        if selector.has_many_accounts() {
            narrowed.accounts = vec![site.account.to_string()];
        }
        narrowed.regions = vec![site.region.clone()];
        narrowed.all_regions = false;
        flags_text(options, &narrowed)
    }
}

fn flags_text(options: &SessionOptions, selector: &TargetSelector) -> String {
    let mut text = String::new();
    if options.source.is_demo() {
        text += " --demo";
    }
    let policy = &options.environment.policy;
    if let (Some(path), true) = (policy.path(), policy.is_from_flag) {
        text += &flag("policy", &[path.display().to_string()]);
    }
    text += &flag("profile", options.target.profile.as_slice());
    text += &flag("profiles", &selector.profiles);
    text += &flag("org", selector.org.as_slice());
    text += &flag("accounts", &selector.accounts);
    if selector.all_regions {
        text += " --all-regions";
    } else if selector.regions.is_empty() {
        text += &flag("region", options.target.region.as_slice());
    } else {
        text += &flag("regions", &selector.regions);
    }
    text
}

/// Empty if there are no values.
fn flag(name: &str, values: &[String]) -> String {
    if values.is_empty() {
        return String::new();
    }
    let joined = values.join(",");
    let quoted = shlex::try_quote(&joined).unwrap_or_default();
    format!(" --{name} {quoted}")
}
