//! Whether an edit has removed something that other code still refers to.

use super::Draft;
use super::drift::{Drift, DriftKind};
use crate::terraform::code::Project;

impl Draft<'_> {
    pub(super) fn has_dangling_reference(&self, earlier: &Self, mended: &Drift) -> bool {
        self.lacks_a_resource(earlier) || self.lacks_a_named_key(earlier) || earlier.has_dependent_instances(mended)
    }

    fn lacks_a_resource(&self, earlier: &Self) -> bool {
        self.project.modules.iter().zip(&earlier.project.modules).any(|(now, before)| {
            let mut symbols = before.blocks_of("resource").map(|block| block.symbol());
            symbols.any(|symbol| now.block(&symbol).is_none() && now.users_of(&symbol) > 0)
        })
    }

    /// A key can reach a resource through variables and modules, so this goes by the text of all the files.
    fn lacks_a_named_key(&self, earlier: &Self) -> bool {
        let mut keys = self.project.modules.iter().flat_map(|module| &module.named_keys);
        keys.any(|key| definitions_of(key, &self.project) < definitions_of(key, &earlier.project))
    }

    fn has_dependent_instances(&self, mended: &Drift) -> bool {
        let Some((_, syntax)) = self.declaration(mended) else { return false };
        let home = &syntax.home;
        let is_counted =
            self.module_of(home).is_some_and(|module| module.counted_symbols.contains(&home.block.symbol()));
        mended.kind == DriftKind::Missing && home.is_repeated && home.kind.is_separate() && is_counted
    }
}

/// How often the code has the key as a string, or before the `=` of an object's field.
fn definitions_of(key: &str, project: &Project) -> usize {
    let mut count = 0;
    for file in &project.files {
        for (start, _) in file.text.match_indices(key) {
            let before = &file.text[..start];
            let after = &file.text[start + key.len()..];
            let is_a_string = before.ends_with('"') && after.starts_with('"');
            let is_a_field =
                before.ends_with([' ', '\t', '\n', '{', ',']) && after.trim_start().starts_with(['=', ':']);
            if is_a_string || is_a_field {
                count += 1;
            }
        }
    }
    count
}
