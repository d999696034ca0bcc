//! Shortens names so that no two look the same: `pay…prod-ledger-db`, not `payments-platform…`.
//!
//! A name's short form depends on all the names that there are, and not on which of them are on screen.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::{Snapshot, qualified_readings};

pub const GAP: char = '…';
/// Enough of a name's start to say what family it is of.
const HEAD: usize = 3;
/// A longer word is a generated suffix, of which a few characters will do.
const LONGEST_WORD: usize = 12;

const MOST_FORKS: usize = 3;

/// What a short form keeps first. A fork is a place where other names part from this one.
#[derive(Clone, Copy)]
enum Keep {
    /// The word with the last fork, and all that leads up to it from so many forks before.
    Stretch(usize),
    /// The start of each word with a fork.
    Traces,
}

#[derive(Debug, Default)]
pub struct Lexicon {
    sorted: Vec<String>,
    /// By a name's index and the width.
    known: RefCell<HashMap<(usize, usize), String>>,
}

/// What an account names.
#[derive(Debug)]
pub struct Names {
    groups_and_lists: Lexicon,
    vpcs: Lexicon,
}

impl Names {
    pub fn of(snapshot: &Snapshot) -> Self {
        let groups = snapshot.groups().map(|group| &group.name);
        let lists = snapshot.lists().map(|list| &list.name);
        let vpcs = BTreeSet::from_iter(snapshot.groups().map(|group| snapshot.vpc_label(group)));
        Self { groups_and_lists: Lexicon::new(groups.chain(lists)), vpcs: Lexicon::new(vpcs) }
    }

    /// Each half of a `VPC/NAME` is kept apart from its own like.
    pub fn shorten(&self, text: &str, width: usize) -> Option<String> {
        let halves = |(vpc, name): (&str, &str)| {
            let vpc = self.vpcs.shorten(vpc, (width / 3).max(width.saturating_sub(name.width() + 1)))?;
            Some(format!("{vpc}/{}", self.groups_and_lists.shorten(name, width - vpc.width() - 1)?))
        };
        let whole = self.groups_and_lists.shorten(text, width).or_else(|| self.vpcs.shorten(text, width));
        whole.or_else(|| qualified_readings(text).filter(|_| width >= 4 * HEAD).find_map(halves))
    }
}

impl Lexicon {
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut sorted: Vec<String> = names.into_iter().map(Into::into).collect();
        sorted.sort_unstable();
        sorted.dedup();
        Self { sorted, known: RefCell::default() }
    }

    /// `None` for a name that it does not hold.
    pub fn shorten(&self, name: &str, width: usize) -> Option<String> {
        let index = self.sorted.binary_search_by(|known| known.as_str().cmp(name)).ok()?;
        Some(self.known.borrow_mut().entry((index, width)).or_insert_with(|| self.short_form(index, width)).clone())
    }

    /// A short form fits its own name as a pattern does, so only a name that it fits too can have the same one.
    fn short_form(&self, index: usize, width: usize) -> String {
        let name = &self.sorted[index];
        let rivals = |short: &str| {
            let parts: Vec<String> = short.split(GAP).map(str::to_owned).collect();
            starting_with(&self.sorted, &parts[0]).iter().filter(move |other| *other != name && fits(&parts, other))
        };
        if name.width() <= width {
            return name.clone();
        }
        let mut readable = (0..MOST_FORKS).map(|forks| self.sketch(name, width, Keep::Stretch(forks)));
        if let Some(short) = readable.find(|short| rivals(short).next().is_none()) {
            return short;
        }
        let thorough = self.sketch(name, width, Keep::Traces);
        if rivals(&thorough).all(|rival| self.sketch(rival, width, Keep::Traces) != thorough) {
            return thorough;
        }
        let number = format!("#{index:x}");
        self.sketch(name, width.saturating_sub(number.len()), Keep::Stretch(0))
            + &number[number.len().saturating_sub(width)..]
    }

    /// In characters, and the last first.
    fn forks(&self, name: &str) -> Vec<usize> {
        let mut kin = &self.sorted[..];
        let mut forks = Vec::new();
        while let [first, .., last] = kin {
            let shared = first.chars().zip(last.chars()).take_while(|(a, b)| a == b).count();
            forks.insert(0, shared);
            let Some((at, next)) = name.char_indices().nth(shared) else { break };
            kin = starting_with(kin, &name[..at + next.len_utf8()]);
        }
        forks
    }

    /// Keeps what matters most while there is room.
    fn sketch(&self, name: &str, width: usize, keep: Keep) -> String {
        if name.width() <= width {
            return name.to_owned();
        }
        let mut sketch = Sketch::new(name, width);
        let length = sketch.characters.len();
        let mut words: Vec<(usize, Range<usize>)> = Vec::new();
        for fork in self.forks(name).into_iter().map(|fork| fork.min(length - 1)) {
            if words.iter().all(|(_, word)| !word.contains(&fork)) {
                words.push((fork, sketch.word_at(fork)));
            }
        }
        match (keep, words.first()) {
            (Keep::Stretch(forks), Some((last, word))) => {
                // One that starts inside a word is harder to read than traces are.
                if !sketch.add(words[forks.min(words.len() - 1)].1.start..*last + 1) {
                    return self.sketch(name, width, Keep::Traces);
                }
                sketch.grow(word.clone());
                sketch.grow(0..HEAD.min(length));
                words.iter().for_each(|(_, word)| _ = sketch.add(word.clone()));
            }
            _ => {
                for (fork, word) in words.iter() {
                    sketch.grow((word.start..=*fork).rev());
                }
                sketch.grow(0..HEAD.min(length));
                for (_, word) in words.iter() {
                    sketch.grow(word.clone());
                }
            }
        }
        if let Some((_, deepest)) = words.first().filter(|(_, deepest)| deepest.end + 1 < length) {
            let next = deepest.end..sketch.word_at(deepest.end + 1).end;
            if !sketch.add(next.clone()) && next.len() > 3 && sketch.add(next.start..next.start + 3) {
                sketch.grow(next);
            }
        }
        sketch.fill();
        sketch.text()
    }
}

fn starting_with<'a>(sorted: &'a [String], start: &str) -> &'a [String] {
    let rest = &sorted[sorted.partition_point(|name| name.as_str() < start)..];
    &rest[..rest.partition_point(|name| name.starts_with(start))]
}

/// Whether the name could be these parts with gaps between them.
fn fits(parts: &[String], name: &str) -> bool {
    let [first, middle @ .., last] = parts else { return false };
    let inner = name.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
    inner
        .and_then(|inner| middle.iter().try_fold(inner, |rest, part| Some(rest.split_once(part.as_str())?.1)))
        .is_some()
}

/// A name, and which of its characters are to show.
struct Sketch {
    characters: Vec<char>,
    is_kept: Vec<bool>,
    width: usize,
}

impl Sketch {
    fn new(name: &str, width: usize) -> Self {
        let characters: Vec<char> = name.chars().collect();
        Self { is_kept: vec![false; characters.len()], characters, width }
    }

    /// Words end at punctuation and before a capital that follows a small letter.
    fn word_at(&self, at: usize) -> Range<usize> {
        let text = &self.characters;
        let is_hump = |index: usize| text[index - 1].is_lowercase() && text[index].is_uppercase();
        let starts = |index: &usize| *index == 0 || !text[index - 1].is_alphanumeric() || is_hump(*index);
        let ends = |index: &usize| *index == text.len() || !text[*index].is_alphanumeric() || is_hump(*index);
        let start = (at.saturating_sub(LONGEST_WORD)..=at).rev().find(starts).unwrap_or(at.saturating_sub(2));
        let end = (at + 1..=text.len().min(start + LONGEST_WORD)).find(ends);
        start..end.unwrap_or(text.len().min(at + 4))
    }

    /// A gap of one character takes no more room than the character.
    fn shown(&self) -> impl Iterator<Item = char> {
        let is_kept = |index: Option<usize>| index.and_then(|index| self.is_kept.get(index)).is_none_or(|kept| *kept);
        self.characters.iter().enumerate().filter_map(move |(index, character)| {
            match [Some(index), index.checked_sub(1), Some(index + 1)].map(is_kept) {
                [true, ..] => Some(*character),
                [false, true, true] if character.width() == Some(1) => Some(*character),
                [false, true, _] => Some(GAP),
                [false, false, _] => None,
            }
        })
    }

    /// Keeps all of these or none, and says which.
    fn add(&mut self, range: Range<usize>) -> bool {
        let new: Vec<usize> = range.filter(|index| !self.is_kept[*index]).collect();
        for index in new.iter() {
            self.is_kept[*index] = true;
        }
        let has_room = new.is_empty() || self.shown().filter_map(char::width).sum::<usize>() <= self.width;
        for index in new.iter() {
            self.is_kept[*index] = has_room;
        }
        has_room
    }

    /// Keeps one after another while there is room.
    fn grow(&mut self, mut indexes: impl Iterator<Item = usize>) {
        indexes.all(|index| self.add(index..index + 1));
    }

    /// Spends what room is left from the start on: in whole words up to the last part that is kept, and then freely.
    fn fill(&mut self) {
        let last = self.is_kept.iter().rposition(|kept| *kept).unwrap_or_default();
        while let Some(gap) = self.is_kept[..last].iter().position(|kept| !kept) {
            if !self.add(gap..self.word_at(gap + 1).end) {
                return;
            }
        }
        self.grow(last..self.characters.len());
    }

    fn text(&self) -> String {
        self.shown().filter(|_| self.width > 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_part_that_differs_shows() {
        let ends = ["ledger-api", "ledger-db", "fraud-scoring"];
        let names = ends.map(|end| format!("payments-platform-prod-{end}"));
        let lexicon = Lexicon::new(names.clone());
        let short = names.map(|name| lexicon.shorten(&name, 17).unwrap());
        assert_eq!(short, ["pay…ledger-api", "pay…ledger-db", "pay…fraud-scoring"]);
    }

    #[test]
    fn vpcs_and_qualified_names_stay_apart_though_never_on_screen_together() {
        let vpcs = ["company-network-eu-prod", "company-network-eu-test"];
        let groups = ["orders-stack-database", "orders-stack-service"];
        let names = Names { groups_and_lists: Lexicon::new(groups), vpcs: Lexicon::new(vpcs) };
        let qualified = vpcs.iter().flat_map(|vpc| groups.map(|group| format!("{vpc}/{group}")));
        let all: Vec<_> = qualified.chain(vpcs.map(str::to_owned)).collect();
        for width in 12..50 {
            assert_eq!(
                HashSet::<String>::from_iter(all.iter().map(|name| names.shorten(name, width).unwrap())).len(),
                6
            );
        }
    }

    #[test]
    fn no_two_names_look_the_same_at_any_width() {
        let words =
            ["payments", "pay", "prod", "Prod", "staging", "db", "20240918131207554300000001", "1", "11", "支払"];
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut name = |_| {
                let parts: Vec<&str> = (0..rng.usize(1..7)).map(|_| words[rng.usize(..words.len())]).collect();
                parts.join(["-", "", "/"][rng.usize(..3)])
            };
            let names: HashSet<String> = (0..60).map(&mut name).collect();
            let lexicon = Lexicon::new(names.clone());
            for width in 3..40 {
                let short: HashSet<String> = names.iter().map(|name| lexicon.shorten(name, width).unwrap()).collect();
                assert_eq!(short.len(), names.len(), "seed {seed}, width {width}: {short:?}");
                assert!(short.iter().all(|short| short.width() <= width), "seed {seed}, width {width}: {short:?}");
            }
        }
    }
}
