//! Holds the layers to what docs/architecture.md draws.

use std::path::{Path, PathBuf};

/// Each layer, and the others that it may name.
const LAYERS: [(&str, &str); 13] = [
    ("model", ""),
    ("analysis", "model threads"),
    ("engine", "model analysis"),
    ("rollout", "model analysis engine"),
    ("terraform", "model analysis engine"),
    ("aws", "model engine clock"),
    ("demo", "model clock"),
    ("store", "model analysis engine rollout terraform threads"),
    ("workflow", "model analysis engine rollout terraform aws demo store clock threads"),
    ("present", "model analysis engine rollout terraform store workflow"),
    ("commands", "model analysis engine rollout terraform store workflow present"),
    ("tui", "model analysis engine rollout store workflow present commands signals"),
    ("cli", "model analysis engine rollout aws demo store workflow present commands signals clock tui"),
];

/// Paths into other crates, and the only layers that may use them.
const OUTSIDE: [(&str, &[&str]); 7] = [
    ("aws_sdk_", &["aws"]),
    ("aws_smithy_", &["aws", "demo"]),
    ("ratatui::", &["tui"]),
    ("crossterm::", &["tui", "cli"]),
    ("std::fs", &["aws", "demo", "store"]),
    ("tokio::", &["aws", "demo", "workflow", "commands", "tui", "cli"]),
    ("Timestamp::now", &[]),
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        _ if path.file_stem().unwrap() == "tests" => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => {
            path.extension().filter(|extension| *extension == "rs").map(|_| path.to_owned()).into_iter().collect()
        }
    }
}

#[test]
fn no_screen_reaches_a_session() {
    for file in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tui/screens")) {
        let code = std::fs::read_to_string(&file).unwrap();
        assert!(!code.contains(".session"), "{} uses .session", file.display());
        let imports = code.lines().filter(|line| line.starts_with("use "));
        for name in imports.flat_map(|line| line.split(|character: char| !character.is_alphanumeric())) {
            assert!(name != "Session" && name != "Sites", "{} uses {name}", file.display());
        }
    }
}

#[test]
fn each_layer_uses_only_those_below_it() {
    for (layer, allowed) in LAYERS {
        let files = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer));
        assert!(!files.is_empty());
        for file in files {
            let text = std::fs::read_to_string(&file).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for path in code.split("crate::").skip(1) {
                let used = path.split(|c: char| !c.is_alphanumeric()).next().unwrap();
                assert!(
                    used == layer || allowed.split(' ').any(|below| below == used),
                    "{} uses {used}",
                    file.display()
                );
            }
            for (path, users) in OUTSIDE {
                assert!(users.contains(&layer) || !code.contains(path), "{} uses {path}", file.display());
            }
        }
    }
}
