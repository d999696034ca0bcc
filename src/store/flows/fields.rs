//! Cuts a line into fields and reads numbers and addresses from them. This is most of a load's time after inflating, so
//! it works on a word at a time and hardly branches.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};

use crate::analysis::flows::Address;

/// A text must run on for this many bytes after its last field.
pub const PADDING: usize = 64;

const ONES: u64 = 0x0101_0101_0101_0101;

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub text: &'a [u8],
    /// Where each begins, and where it ends.
    pub edges: &'a [usize],
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// It, and whatever follows.
    rest: &'a [u8],
    length: usize,
}

/// Fields that come one by one.
#[derive(Default)]
pub struct Cells {
    text: Vec<u8>,
    edges: Vec<usize>,
}

/// The runs without blanks in the first `length` bytes.
#[inline]
pub fn split<'a>(text: &'a [u8], length: usize, edges: &'a mut Vec<usize>) -> Fields<'a> {
    edges.clear();
    let mut was_filled = 0;
    for (start, block) in (0..=length).step_by(64).zip(text.as_chunks::<64>().0) {
        let mut filled = 0;
        for (place, word) in block.as_chunks::<8>().0.iter().enumerate() {
            let word = u64::from_le_bytes(*word);
            let above_space = (((word & (ONES * 0x7f)) + ONES * 0x5f) | word) & (ONES * 0x80);
            filled |= (above_space.wrapping_mul(0x0002_0408_1020_4081) >> 56) << (8 * place);
        }
        filled &= !u64::MAX.unbounded_shl((length - start) as u32);
        let mut turns = filled ^ (filled << 1 | was_filled);
        was_filled = filled >> 63;
        edges.extend((0..turns.count_ones()).map(|_| {
            let edge = start + turns.trailing_zeros() as usize;
            turns &= turns.wrapping_sub(1);
            edge
        }));
    }
    Fields { text, edges }
}

impl<'a> Fields<'a> {
    pub fn count(self) -> usize {
        self.edges.len() / 2
    }

    #[inline]
    pub fn get(self, place: usize) -> Option<Field<'a>> {
        let &[start, end] = self.edges.as_chunks().0.get(place)?;
        Some(Field { rest: self.text.get(start..)?, length: end - start })
    }

    pub fn all(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.count()).filter_map(move |place| self.get(place)).map(Field::bytes)
    }

    pub fn without_first(self) -> Self {
        Self { edges: self.edges.get(2..).unwrap_or_default(), ..self }
    }
}

/// One to eight digits.
#[inline(always)]
fn digits(bytes: &[u8], length: usize) -> Option<u64> {
    let word = (u64::from_le_bytes(*bytes.first_chunk()?) ^ (ONES * 0x30)) << (64 - 8 * length);
    let pairs = word.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    ((word.wrapping_add(ONES * 0x76) | word) & (ONES * 0x80) == 0).then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

impl<'a> Field<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        &self.rest[..self.length]
    }

    #[inline]
    pub fn is_dash(self) -> bool {
        self.length == 1 && self.rest.first() == Some(&b'-')
    }

    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(self) -> Option<T> {
        let number = match self.length {
            1..=8 => digits(self.rest, self.length)?,
            9..=16 => digits(self.rest, self.length - 8)? * 100_000_000 + digits(&self.rest[self.length - 8..], 8)?,
            _ => return None,
        };
        number.try_into().ok()
    }

    #[inline(always)]
    pub fn address(self) -> Option<Address> {
        match self.ipv4() {
            Some(address) => Some(IpAddr::V4(address).into()),
            None => self.ipv6(),
        }
    }

    #[inline(never)]
    fn ipv6(self) -> Option<Address> {
        Some(IpAddr::V6(str::from_utf8(self.bytes()).ok()?.parse().ok()?).into())
    }

    #[inline(always)]
    fn ipv4(self) -> Option<Ipv4Addr> {
        let (text, mut at, mut address, mut is_sound) = (self.rest.first_chunk::<36>()?, 0, 0, true);
        for part in 0..4 {
            let word = u32::from_le_bytes(*text[at & 31..].first_chunk()?) ^ 0x3030_3030;
            let length = ((word.wrapping_add(0x7676_7676) | word) & 0x8080_8080).trailing_zeros() / 8;
            let [_, hundreds, tens, ones] = word.wrapping_shl(32 - 8 * length).to_le_bytes().map(u32::from);
            let (value, next) = (100 * hundreds + 10 * tens + ones, word.wrapping_shr(8 * length) as u8 ^ 0x30);
            is_sound &= (1..=3).contains(&length) & (value < 256) & (part == 3 || next == b'.');
            (address, at) = (address << 8 | value, at + length as usize + 1);
        }
        (is_sound && at == self.length + 1).then_some(Ipv4Addr::from_bits(address))
    }

    /// Its bytes with zeros after them, if there are at most 24, as in the ID of an interface.
    #[inline]
    pub fn words(self) -> Option<[u64; 3]> {
        let words = self.rest.first_chunk::<24>().filter(|_| self.length <= 24)?.as_chunks::<8>().0;
        let kept = |place: usize| !u64::MAX.unbounded_shl(8 * self.length.saturating_sub(8 * place) as u32);
        Some([0, 1, 2].map(|place| u64::from_le_bytes(words[place]) & kept(place)))
    }
}

impl Cells {
    pub fn clear(&mut self) {
        self.text.clear();
        self.edges.clear();
    }

    /// An empty one is `-`, as in a text log.
    pub fn push(&mut self, cell: &[u8]) {
        let cell = Some(cell.trim_ascii()).filter(|cell| !cell.is_empty()).unwrap_or(b"-");
        self.edges.extend([self.text.len(), self.text.len() + cell.len()]);
        self.text.extend_from_slice(cell);
        self.text.push(b' ');
    }

    pub fn push_number(&mut self, number: impl std::fmt::Display) {
        let start = self.text.len();
        let _ = write!(self.text, "{number} ");
        self.edges.extend([start, self.text.len() - 1]);
    }

    pub fn fields(&mut self) -> Fields<'_> {
        self.text.resize(self.edges.last().unwrap_or(&0) + PADDING, b' ');
        Fields { text: &self.text, edges: &self.edges }
    }
}
