//! The files around a root module, and the rules that other Terraform code among them has.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::files;
use crate::model::RuleId;
use crate::terraform::MOST_JSON_BYTES;
use crate::terraform::code::Project;

/// The folder around the code may be a home folder, which is too large to search whole.
const MOST_ENTRIES: usize = 200_000;

/// Those of the whole repository. Outside one, those of the folder that holds the code's folder.
pub(super) fn entries_around(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let walk = match folder.ancestors().find(|above| above.join(".git").exists()) {
        Some(repository) => WalkDir::new(repository),
        None => WalkDir::new(folder.parent().unwrap_or(folder)).max_depth(5),
    };
    let is_skipped = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() > 0 && (name.starts_with('.') || name.contains("example") || name == "node_modules")
    };
    walk.into_iter().filter_entry(move |entry| !is_skipped(entry)).flatten().take(MOST_ENTRIES)
}

/// Each rule whose ID is in the state or an `import` block of a root module that was not named, with that file.
pub fn rules_of_other_code(project: &Project) -> HashMap<RuleId, PathBuf> {
    let named: Vec<PathBuf> = project.roots.iter().filter_map(|root| root.folder.canonicalize().ok()).collect();
    let mut rules = HashMap::new();
    for entry in named.iter().flat_map(|folder| entries_around(folder)) {
        let path = entry.path();
        let is_named = path.parent().is_some_and(|folder| named.iter().any(|own| own == folder));
        let is_code = path.extension().is_some_and(|extension| extension == "tf" || extension == "tofu");
        let is_state = entry.file_name() == "terraform.tfstate";
        if is_named || !(is_code || is_state) {
            continue;
        }
        let text = files::read_text(path, MOST_JSON_BYTES).unwrap_or_default();
        for id in text.split('"').filter(|piece| piece.starts_with("sgr-")).filter_map(RuleId::parse) {
            rules.entry(id).or_insert_with(|| path.to_owned());
        }
    }
    rules
}
