//! Shortens names so that no two look the same: `pay…prod-ledger-db`, not `payments-platform…`.
//!
//! A name's short form depends on all the names that there are, and not on which of them are on screen.
//!
//! A fork of a name is a position at which other names, equal up to there, start to differ from it. The words with a
//! fork are what tells the name apart, so a short form keeps those first.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::{Snapshot, qualified_readings};

/// Stands for the characters that are left out.
pub const GAP: char = '…';
/// Enough of a name's start to say what family it is of.
const HEAD: usize = 3;
/// A longer word is a generated suffix, of which a few characters will do.
const LONGEST_WORD: usize = 12;
/// How many words with a fork one unbroken stretch may span.
const MOST_FORKS: usize = 3;
/// A `VPC/NAME` with less room than this is not shortened half by half.
const LEAST_QUALIFIED_WIDTH: usize = 4 * HEAD;

/// What a short form keeps first.
#[derive(Clone, Copy)]
enum KeepFirst {
    /// One unbroken stretch up to the last fork. It starts this many words with a fork earlier.
    Stretch(usize),
    /// The start of each word with a fork.
    WordStarts,
}

/// A word with a fork in it. Both are given in characters from the start of the name.
struct ForkedWord {
    fork: usize,
    range: Range<usize>,
}

/// A set of names, each of which it can shorten so that it stays distinct from the others.
#[derive(Debug, Default)]
pub struct Abbreviator {
    sorted: Vec<String>,
    /// The short forms worked out so far, by the name's index and the width.
    cache: RefCell<HashMap<(usize, usize), String>>,
}

/// Shortens the names of an account's groups, prefix lists and VPCs.
#[derive(Debug)]
pub struct AccountAbbreviator {
    groups_and_lists: Abbreviator,
    vpcs: Abbreviator,
}

impl AccountAbbreviator {
    pub fn of(snapshot: &Snapshot) -> Self {
        let groups = snapshot.groups().map(|group| &group.name);
        let lists = snapshot.lists().map(|list| &list.name);
        let vpcs: BTreeSet<&str> = snapshot.groups().map(|group| snapshot.vpc_label(group)).collect();
        Self { groups_and_lists: Abbreviator::new(groups.chain(lists)), vpcs: Abbreviator::new(vpcs) }
    }

    /// `None` if the text is neither a name in the account nor a `VPC/NAME` made of two.
    pub fn shorten(&self, text: &str, width: usize) -> Option<String> {
        if let Some(short) = self.groups_and_lists.shorten(text, width) {
            return Some(short);
        }
        if let Some(short) = self.vpcs.shorten(text, width) {
            return Some(short);
        }
        if width < LEAST_QUALIFIED_WIDTH {
            return None;
        }
        qualified_readings(text).find_map(|(vpc, name)| self.shorten_qualified(vpc, name, width))
    }

    /// The VPC gets what room the name leaves, and at least a third.
    fn shorten_qualified(&self, vpc: &str, name: &str, width: usize) -> Option<String> {
        let vpc_width = width.saturating_sub(name.width() + 1).max(width / 3);
        let short_vpc = self.vpcs.shorten(vpc, vpc_width)?;
        let short_name = self.groups_and_lists.shorten(name, width - short_vpc.width() - 1)?;
        Some(format!("{short_vpc}/{short_name}"))
    }
}

impl Abbreviator {
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut sorted: Vec<String> = names.into_iter().map(Into::into).collect();
        sorted.sort_unstable();
        sorted.dedup();
        Self { sorted, cache: RefCell::default() }
    }

    /// `None` for a name that it does not hold.
    pub fn shorten(&self, name: &str, width: usize) -> Option<String> {
        let index = self.sorted.binary_search_by(|known| known.as_str().cmp(name)).ok()?;
        let mut cache = self.cache.borrow_mut();
        let short = cache.entry((index, width)).or_insert_with(|| self.unique_short_form(index, width));
        Some(short.clone())
    }

    /// The most readable short form that no other name has.
    fn unique_short_form(&self, index: usize, width: usize) -> String {
        let name = &self.sorted[index];
        if name.width() <= width {
            return name.clone();
        }

        for earlier_words in 0..MOST_FORKS {
            let short = self.abbreviate(name, width, KeepFirst::Stretch(earlier_words));
            if self.lookalikes(name, &short).next().is_none() {
                return short;
            }
        }

        let short = self.abbreviate(name, width, KeepFirst::WordStarts);
        let is_taken =
            self.lookalikes(name, &short).any(|other| self.abbreviate(other, width, KeepFirst::WordStarts) == short);
        if !is_taken {
            return short;
        }

        // As a last resort, the name's index tells it apart.
        let number = format!("#{index:x}");
        let stem = self.abbreviate(name, width.saturating_sub(number.len()), KeepFirst::Stretch(0));
        stem + &number[number.len().saturating_sub(width)..]
    }

    /// The other names that `short` could stand for. Only those can have the same short form as `name`.
    fn lookalikes(&self, name: &str, short: &str) -> impl Iterator<Item = &String> {
        let parts: Vec<String> = short.split(GAP).map(str::to_owned).collect();
        let same_start = starting_with(&self.sorted, &parts[0]);
        same_start.iter().filter(move |other| other.as_str() != name && matches_parts(&parts, other))
    }

    /// The positions of the name's forks, in characters, with the last fork first.
    fn forks(&self, name: &str) -> Vec<usize> {
        let mut same_start = &self.sorted[..];
        let mut forks = Vec::new();
        while let [first, .., last] = same_start {
            // The names are sorted, so all of them share what the first and the last share.
            let shared = first.chars().zip(last.chars()).take_while(|(a, b)| a == b).count();
            forks.insert(0, shared);
            let Some((at, next)) = name.char_indices().nth(shared) else { break };
            same_start = starting_with(same_start, &name[..at + next.len_utf8()]);
        }
        forks
    }

    /// The words of the name that have a fork, with the last word first.
    fn forked_words(&self, name: &str, sketch: &PartialName) -> Vec<ForkedWord> {
        let mut words: Vec<ForkedWord> = Vec::new();
        for fork in self.forks(name) {
            let fork = fork.min(sketch.characters.len() - 1);
            if !words.iter().any(|word| word.range.contains(&fork)) {
                words.push(ForkedWord { fork, range: sketch.word_at(fork) });
            }
        }
        words
    }

    /// One short form, which may not be unique. It keeps the most telling parts first, for as long as there is room.
    fn abbreviate(&self, name: &str, width: usize, keep: KeepFirst) -> String {
        if name.width() <= width {
            return name.to_owned();
        }
        let mut sketch = PartialName::new(name, width);
        let words = self.forked_words(name, &sketch);

        let has_stretch = match keep {
            KeepFirst::Stretch(earlier_words) => sketch.keep_stretch(&words, earlier_words),
            KeepFirst::WordStarts => false,
        };
        if !has_stretch {
            sketch.keep_word_starts(&words);
        }
        if let Some(last_word) = words.first() {
            sketch.keep_word_after(last_word);
        }
        sketch.fill();
        sketch.text()
    }
}

fn starting_with<'a>(sorted: &'a [String], start: &str) -> &'a [String] {
    let first = sorted.partition_point(|name| name.as_str() < start);
    let count = sorted[first..].partition_point(|name| name.starts_with(start));
    &sorted[first..first + count]
}

/// Whether the name could be these parts with gaps between them.
fn matches_parts(parts: &[String], name: &str) -> bool {
    let [first, middle @ .., last] = parts else { return false };
    let Some(rest) = name.strip_prefix(first.as_str()) else { return false };
    let Some(mut rest) = rest.strip_suffix(last.as_str()) else { return false };
    for part in middle {
        let Some((_, after)) = rest.split_once(part.as_str()) else { return false };
        rest = after;
    }
    true
}

/// A short form in the making: a name, and which of its characters are to show.
struct PartialName {
    characters: Vec<char>,
    is_kept: Vec<bool>,
    width: usize,
}

impl PartialName {
    fn new(name: &str, width: usize) -> Self {
        let characters: Vec<char> = name.chars().collect();
        Self { is_kept: vec![false; characters.len()], characters, width }
    }

    /// The word around a position. Words end at punctuation, and before a capital that follows a small letter. Of an
    /// overlong word, only a few characters around the position count.
    fn word_at(&self, at: usize) -> Range<usize> {
        let text = &self.characters;
        let is_camel_hump = |index: usize| text[index - 1].is_lowercase() && text[index].is_uppercase();
        let is_start = |&index: &usize| index == 0 || !text[index - 1].is_alphanumeric() || is_camel_hump(index);
        let is_end = |&index: &usize| index == text.len() || !text[index].is_alphanumeric() || is_camel_hump(index);

        let earliest_start = at.saturating_sub(LONGEST_WORD);
        let start = (earliest_start..=at).rev().find(is_start).unwrap_or(at.saturating_sub(2));
        let latest_end = text.len().min(start + LONGEST_WORD);
        let end = (at + 1..=latest_end).find(is_end).unwrap_or(text.len().min(at + 4));
        start..end
    }

    /// The kept characters, with one [`GAP`] for each run of the others.
    fn shown(&self) -> impl Iterator<Item = char> {
        (0..self.characters.len()).filter_map(|index| self.shown_at(index))
    }

    fn shown_at(&self, index: usize) -> Option<char> {
        let character = self.characters[index];
        if self.is_kept[index] {
            return Some(character);
        }
        let starts_gap = index == 0 || self.is_kept[index - 1];
        if !starts_gap {
            return None;
        }
        // A gap for a single narrow character would save no room.
        let ends_gap = index + 1 == self.characters.len() || self.is_kept[index + 1];
        if ends_gap && character.width() == Some(1) { Some(character) } else { Some(GAP) }
    }

    /// Keeps all of these characters if there is room, and otherwise none. Returns whether there was room.
    fn try_keep(&mut self, range: Range<usize>) -> bool {
        let added: Vec<usize> = range.filter(|index| !self.is_kept[*index]).collect();
        if added.is_empty() {
            return true;
        }
        for &index in &added {
            self.is_kept[index] = true;
        }

        let shown_width: usize = self.shown().filter_map(char::width).sum();
        let has_room = shown_width <= self.width;
        if !has_room {
            for &index in &added {
                self.is_kept[index] = false;
            }
        }
        has_room
    }

    /// Keeps one character after another while there is room.
    fn grow(&mut self, indexes: impl Iterator<Item = usize>) {
        for index in indexes {
            if !self.try_keep(index..index + 1) {
                break;
            }
        }
    }

    fn keep_head(&mut self) {
        self.grow(0..HEAD.min(self.characters.len()));
    }

    /// Follows [`KeepFirst::Stretch`]. If the stretch does not fit, it keeps nothing and returns false, because a stretch
    /// that starts inside a word is harder to read than the starts of the words.
    fn keep_stretch(&mut self, words: &[ForkedWord], earlier_words: usize) -> bool {
        let Some(last_word) = words.first() else { return false };
        let first_word = &words[earlier_words.min(words.len() - 1)];
        if !self.try_keep(first_word.range.start..last_word.fork + 1) {
            return false;
        }

        self.grow(last_word.range.clone());
        self.keep_head();
        for word in words {
            self.try_keep(word.range.clone());
        }
        true
    }

    /// Follows [`KeepFirst::WordStarts`].
    fn keep_word_starts(&mut self, words: &[ForkedWord]) {
        for word in words {
            // Going backwards keeps the character at the fork even if nothing else fits.
            self.grow((word.range.start..=word.fork).rev());
        }
        self.keep_head();
        for word in words {
            self.grow(word.range.clone());
        }
    }

    /// Keeps the next word, or as much of it as fits if that is at least three characters.
    fn keep_word_after(&mut self, word: &ForkedWord) {
        let start = word.range.end;
        if start + 1 >= self.characters.len() {
            return;
        }
        let next_word = start..self.word_at(start + 1).end;
        if self.try_keep(next_word.clone()) {
            return;
        }
        if next_word.len() > 3 && self.try_keep(start..start + 3) {
            self.grow(next_word);
        }
    }

    /// Spends the room that is left, from the start on. It adds whole words up to the last kept character, and single
    /// characters after that.
    fn fill(&mut self) {
        let last_kept = self.is_kept.iter().rposition(|kept| *kept).unwrap_or_default();
        while let Some(gap) = self.is_kept[..last_kept].iter().position(|kept| !kept) {
            if !self.try_keep(gap..self.word_at(gap + 1).end) {
                return;
            }
        }
        self.grow(last_kept..self.characters.len());
    }

    fn text(&self) -> String {
        if self.width == 0 { String::new() } else { self.shown().collect() }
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
        let abbreviator = Abbreviator::new(names.clone());
        let short = names.map(|name| abbreviator.shorten(&name, 17).unwrap());
        assert_eq!(short, ["pay…ledger-api", "pay…ledger-db", "pay…fraud-scoring"]);
    }

    #[test]
    fn vpcs_and_qualified_names_stay_apart_though_never_on_screen_together() {
        let vpcs = ["company-network-eu-prod", "company-network-eu-test"];
        let groups = ["orders-stack-database", "orders-stack-service"];
        let names = AccountAbbreviator { groups_and_lists: Abbreviator::new(groups), vpcs: Abbreviator::new(vpcs) };
        let qualified = vpcs.iter().flat_map(|vpc| groups.map(|group| format!("{vpc}/{group}")));
        let all: Vec<_> = qualified.chain(vpcs.map(str::to_owned)).collect();
        for width in 12..50 {
            let short: HashSet<String> = all.iter().map(|name| names.shorten(name, width).unwrap()).collect();
            assert_eq!(short.len(), 6);
        }
    }

    fn random_name(rng: &mut fastrand::Rng) -> String {
        let words =
            ["payments", "pay", "prod", "Prod", "staging", "db", "20240918131207554300000001", "1", "11", "支払"];
        let parts: Vec<&str> = (0..rng.usize(1..7)).map(|_| words[rng.usize(..words.len())]).collect();
        let separator = ["-", "", "/"][rng.usize(..3)];
        parts.join(separator)
    }

    #[test]
    fn no_two_names_look_the_same_at_any_width() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let names: HashSet<String> = (0..60).map(|_| random_name(&mut rng)).collect();
            let abbreviator = Abbreviator::new(names.clone());
            for width in 3..40 {
                let short: HashSet<String> =
                    names.iter().map(|name| abbreviator.shorten(name, width).unwrap()).collect();
                assert_eq!(short.len(), names.len(), "seed {seed}, width {width}: {short:?}");
                assert!(short.iter().all(|short| short.width() <= width), "seed {seed}, width {width}: {short:?}");
            }
        }
    }
}
