//! Opens a line of a file in the user's own editor.

use std::ffi::OsString;
use std::path::Path;

use crate::analysis::ownership::SourceLine;
use crate::model::Failure;

fn arguments_for(program: &str, line: &SourceLine) -> Result<Vec<OsString>, Failure> {
    // A relative path could be taken for an option.
    let file = std::path::absolute(&line.file).map_err(|error| Failure::failed(error.to_string()))?;
    let with_line = OsString::from(format!("{}:{}", file.display(), line.number));
    Ok(match Path::new(program).file_name().and_then(|name| name.to_str()) {
        Some("code" | "codium") => vec!["--goto".into(), with_line],
        Some("subl" | "zed") => vec![with_line],
        _ => vec![format!("+{}", line.number).into(), file.into()],
    })
}

/// Returns when the editor has ended.
pub async fn open(line: &SourceLine) -> Result<(), Failure> {
    let named =
        ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok()).find(|text| !text.is_empty());
    let words = shlex::split(named.as_deref().unwrap_or("vi")).unwrap_or_default();
    let Some((program, own_arguments)) = words.split_first() else {
        return Err(Failure::failed("sgtui cannot tell which program EDITOR names"));
    };
    let mut editor = tokio::process::Command::new(program);
    let ended = editor.args(own_arguments).args(arguments_for(program, line)?).status().await;
    ended
        .map(drop)
        .map_err(|error| Failure::failed(format!("cannot start {program}: {error}. Set EDITOR to your editor")))
}
