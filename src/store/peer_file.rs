//! A list of peers, as `@FILE` names it: separated by lines, commas, semicolons or spaces, with `#` comments.

use std::path::{Path, PathBuf};

use super::files;
use crate::model::line::{MOST_RULES, PEER_SEPARATORS};
use crate::model::{PeerSpec, Problem, refuse};

const MOST_BYTES: u64 = 1 << 20;

/// Expands a leading `~/`, for a path that no shell has seen.
pub fn with_home(path: &str) -> PathBuf {
    if let Some(rest) = path.strip_prefix("~/")
        && let Some(home) = std::env::home_dir()
    {
        return home.join(rest);
    }
    PathBuf::from(path)
}

/// `-` is stdin.
pub fn read(path: &str) -> Result<Vec<PeerSpec>, Problem> {
    parse(&files::read_text(&with_home(path), MOST_BYTES)?, Path::new(path))
}

/// For a path that is still being typed, and may pass by a device or a pipe that would never end.
pub fn read_plain(path: &str) -> Result<Vec<PeerSpec>, Problem> {
    if path == "-" || std::fs::metadata(with_home(path)).is_ok_and(|found| !found.is_file()) {
        refuse!("{path} is not a file");
    }
    read(path)
}

/// The words outside comments, each with the number of its line.
pub(super) fn words(text: &str) -> impl Iterator<Item = (&str, usize)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    lines.zip(1..).flat_map(|(line, number)| words_of_line(line).map(move |word| (word, number)))
}

fn words_of_line(line: &str) -> impl Iterator<Item = &str> {
    let before_comment = line.split('#').next().unwrap_or_default();
    let words = before_comment.split(|c: char| c.is_whitespace() || PEER_SEPARATORS.contains(&c));
    words.map(|word| word.trim_matches('"')).filter(|word| !word.is_empty())
}

fn parse(text: &str, path: &Path) -> Result<Vec<PeerSpec>, Problem> {
    let mut peers = Vec::new();
    let mut problems = Vec::new();
    for (word, number) in words(text) {
        match PeerSpec::parse(word) {
            Ok(peer) => peers.push(peer),
            Err(problem) => problems.push(problem.at(format!("{}:{number}", path.display()))),
        }
        if peers.len() + problems.len() > MOST_RULES {
            refuse!("{} is beyond the limit of {MOST_RULES} peers", path.display());
        }
    }
    Problem::all(problems)?;
    if peers.is_empty() {
        refuse!("{} lists no peer", path.display());
    }
    Ok(peers)
}
