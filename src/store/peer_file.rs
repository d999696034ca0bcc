//! A list of peers, as `@FILE` names it: separated by lines, commas, semicolons or spaces, with `#` comments.

use std::path::{Path, PathBuf};

use super::files;
use crate::model::line::{MOST_RULES, PEER_SEPARATORS};
use crate::model::{PeerSpec, Problem, refuse};

const MOST_BYTES: u64 = 1 << 20;

/// For a path that no shell has seen.
pub fn with_home(path: &str) -> PathBuf {
    path.strip_prefix("~/").zip(std::env::home_dir()).map_or(path.into(), |(rest, home)| home.join(rest))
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

fn parse(text: &str, path: &Path) -> Result<Vec<PeerSpec>, Problem> {
    let (mut peers, mut problems) = (Vec::new(), Vec::new());
    for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
        let words = line
            .split('#')
            .next()
            .unwrap_or_default()
            .split(|c: char| c.is_whitespace() || PEER_SEPARATORS.contains(&c));
        for word in words.map(|word| word.trim_matches('"')).filter(|word| !word.is_empty()) {
            match PeerSpec::parse(word) {
                Ok(peer) => peers.push(peer),
                Err(problem) => problems.push(problem.at(format!("{}:{number}", path.display()))),
            }
            if peers.len() + problems.len() > MOST_RULES {
                refuse!("{} is beyond the limit of {MOST_RULES} peers", path.display());
            }
        }
    }
    Problem::all(problems)?;
    if peers.is_empty() {
        refuse!("{} lists no peer", path.display());
    }
    Ok(peers)
}
