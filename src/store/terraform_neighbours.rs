//! The files around a root module, and the rules that other Terraform code among them has.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::files;
use super::terraform::read_state;
use crate::terraform::backport::OtherCode;
use crate::terraform::code::{MOST_FILE_BYTES, Project};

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

/// What the root modules around the project have, as far as their local states and their code show.
pub fn other_code(project: &Project) -> OtherCode {
    let named: Vec<PathBuf> = project.roots.iter().filter_map(|root| root.folder.canonicalize().ok()).collect();
    let mut others = OtherCode::default();
    // Root modules of one repository have the same files around them.
    let mut seen = HashSet::new();
    for entry in named.iter().flat_map(|folder| entries_around(folder)) {
        let path = entry.path();
        let is_named = path.parent().is_some_and(|folder| named.iter().any(|own| own == folder));
        if is_named || !seen.insert(path.to_owned()) {
            continue;
        }
        if entry.file_name() == "terraform.tfstate" {
            add_state(path, &mut others);
        } else if path.extension().is_some_and(|extension| extension == "tf" || extension == "tofu") {
            add_imports(path, &mut others);
        }
    }
    others
}

fn add_state(path: &Path, others: &mut OtherCode) {
    let Ok(state) = read_state(path) else { return };
    let managed = state.resources.values().filter(|resource| !resource.is_data);
    for instance in managed.flat_map(|resource| resource.instances.values()) {
        let Some(target) = &instance.target else { continue };
        for part in &instance.parts {
            others.parts.insert((target.clone(), part.key.clone()), path.to_owned());
        }
    }
}

/// Any quoted text that starts like such an ID counts, so that the code need not be parsed.
fn add_imports(path: &Path, others: &mut OtherCode) {
    let text = files::read_text(path, MOST_FILE_BYTES).unwrap_or_default();
    let is_an_id = |piece: &&str| ["sgr-", "sg-", "pl-", "acl-"].iter().any(|start| piece.starts_with(start));
    for id in text.split('"').filter(is_an_id) {
        others.import_ids.insert(id.to_owned(), path.to_owned());
    }
}
