//! Cuts a line into fields and reads numbers and addresses from them. This is most of a load's time after inflating, so
//! it works on a word at a time and hardly branches.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};

use wide::u8x16;

use crate::analysis::flows::PackedAddress;

/// A text needs this many bytes after its last field, because fields are read in whole blocks.
pub const PADDING: usize = 64;

const ONE_IN_EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// The fields of one row, as offsets into its text.
#[derive(Clone, Copy)]
pub struct LogFields<'a> {
    text: &'a [u8],
    /// The offset of each field, and of where one more would start. Exactly one blank separates two fields.
    starts: &'a [usize],
}

/// One field of a row.
#[derive(Clone, Copy)]
pub struct LogField<'a> {
    /// The text from the start of the field on, so that whole words can be read from it.
    rest: &'a [u8],
    length: usize,
}

/// An ID of at most 24 bytes, with zeros after it. It is quicker to copy and to hash than a string.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PackedId(pub u64, pub u64, pub u64);

/// A buffer in which a row is built one field at a time.
pub struct Cells {
    text: Vec<u8>,
    starts: Vec<usize>,
}

/// A bit for each byte that is a space or a control character.
#[inline(always)]
fn blanks_in(block: &[u8; 64]) -> u64 {
    let mut blanks = 0;
    for (index, bytes) in block.as_chunks::<16>().0.iter().enumerate() {
        let is_blank = u8x16::from_array(*bytes).saturating_sub(u8x16::splat(b' ')).simd_eq(u8x16::ZERO);
        blanks |= u64::from(is_blank.to_bitmask()) << (16 * index);
    }
    blanks
}

/// Splits the first `length` bytes at blanks. The byte after them must be a blank. `cells` is scratch space.
#[inline(always)]
pub fn split<'a>(text: &'a [u8], length: usize, cells: &'a mut Cells) -> LogFields<'a> {
    cells.clear();
    let mut follows_a_blank = 1;
    for (offset, block) in (0..=length).step_by(64).zip(text.as_chunks::<64>().0) {
        let within_line = !u64::MAX.unbounded_shl((length + 1 - offset) as u32);
        let mut blanks = blanks_in(block) & within_line;
        let has_empty_field = blanks & (blanks << 1 | follows_a_blank) != 0;
        if has_empty_field {
            return split_unevenly_spaced(&text[..length], cells);
        }
        follows_a_blank = blanks >> 63;
        // A field starts after each blank. With a range of known length, `extend` checks the capacity only once.
        cells.starts.extend((0..blanks.count_ones()).map(|_| {
            let start = offset + blanks.trailing_zeros() as usize + 1;
            blanks &= blanks.wrapping_sub(1);
            start
        }));
    }
    LogFields { text, starts: &cells.starts }
}

#[cold]
fn split_unevenly_spaced<'a>(line: &[u8], cells: &'a mut Cells) -> LogFields<'a> {
    cells.clear();
    for word in line.split(|byte| *byte <= b' ').filter(|word| !word.is_empty()) {
        cells.push(word);
    }
    cells.fields()
}

impl<'a> LogFields<'a> {
    #[inline(always)]
    pub fn count(self) -> usize {
        self.starts.len().saturating_sub(1)
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> Option<LogField<'a>> {
        let &[start, next] = self.starts.get(index..)?.first_chunk()?;
        Some(LogField { rest: self.text.get(start..)?, length: next - 1 - start })
    }

    pub fn all(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.count()).filter_map(move |index| self.get(index)).map(LogField::bytes)
    }

    pub fn without_first(self) -> Self {
        Self { starts: self.starts.get(1..).unwrap_or_default(), ..self }
    }
}

/// Parses one to eight decimal digits at once, as the bytes of one `u64`.
#[inline(always)]
fn digits(bytes: &[u8], length: usize) -> Option<u64> {
    // Each byte becomes its digit's value. The shift drops what follows the field and leaves leading zeros.
    let word = (u64::from_le_bytes(*bytes.first_chunk()?) ^ (ONE_IN_EACH_BYTE * 0x30)) << (64 - 8 * length);
    // Each multiplication joins neighbours: digits into pairs, pairs into fours, and fours into the number.
    let pairs = word.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    let number = fours.wrapping_mul(10_000 << 32 | 1) >> 32;
    // Adding 0x76 sets the high bit of any byte above 9.
    let non_digits = (word.wrapping_add(ONE_IN_EACH_BYTE * 0x76) | word) & (ONE_IN_EACH_BYTE * 0x80);
    (non_digits == 0).then_some(number)
}

/// Parses one part of an IPv4 address. The first `length` bytes must be digits.
#[inline(always)]
fn octet(bytes: &[u8], length: u32) -> Option<u32> {
    if !(1..=3).contains(&length) {
        return None;
    }
    // The hundreds, the tens and the ones, in the three high bytes.
    let places = (u32::from_le_bytes(*bytes.first_chunk()?) & 0x0f0f_0f0f) << (32 - 8 * length);
    if places.swap_bytes() > 0x02_05_05 {
        return None;
    }
    Some(places.wrapping_mul(100 << 16 | 10 << 8 | 1) >> 24)
}

impl<'a> LogField<'a> {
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
            // A Unix time. Two digits are quicker to parse one by one than as a word.
            10 if let [tens @ b'0'..=b'9', ones @ b'0'..=b'9', low @ ..] = self.rest => {
                u64::from((tens - b'0') * 10 + (ones - b'0')) * 100_000_000 + digits(low, 8)?
            }
            9..=16 => digits(self.rest, self.length - 8)? * 100_000_000 + digits(&self.rest[self.length - 8..], 8)?,
            _ => return None,
        };
        number.try_into().ok()
    }

    #[inline(always)]
    pub fn address(self) -> Option<PackedAddress> {
        match self.ipv4() {
            Some(address) => Some(IpAddr::V4(address).into()),
            None => self.ipv6(),
        }
    }

    #[inline(never)]
    fn ipv6(self) -> Option<PackedAddress> {
        Some(IpAddr::V6(str::from_utf8(self.bytes()).ok()?.parse().ok()?).into())
    }

    #[inline(always)]
    fn ipv4(self) -> Option<Ipv4Addr> {
        if self.length >= 16 {
            return None;
        }
        let text = self.rest.first_chunk::<20>()?;
        let bytes = u8x16::from_array(*text.first_chunk()?);
        // Each of these masks has a bit for each byte.
        let inside = (1 << self.length) - 1;
        let dots = bytes.simd_eq(u8x16::splat(b'.')).to_bitmask() & inside;
        let digits = (bytes - u8x16::splat(b'0')).saturating_sub(u8x16::splat(9)).simd_eq(u8x16::ZERO).to_bitmask();
        if (digits | dots) & inside != inside {
            return None;
        }

        let mut ends = dots | 1 << self.length;
        let mut start = 0;
        let mut address = 0;
        for _ in 0..4 {
            let end = ends.trailing_zeros();
            let octet = octet(text.get(start as usize..)?, end.wrapping_sub(start))?;
            address = address << 8 | octet;
            start = end + 1;
            ends &= ends.wrapping_sub(1);
        }
        (ends == 0).then_some(Ipv4Addr::from_bits(address))
    }

    #[inline(always)]
    pub fn packed(self) -> Option<PackedId> {
        let bytes = self.rest.first_chunk::<24>()?;
        if self.length > 24 {
            return None;
        }
        let (words, _) = bytes.as_chunks::<8>();
        let word = |index: usize| {
            let length = self.length.saturating_sub(8 * index);
            u64::from_le_bytes(words[index]) & !u64::MAX.unbounded_shl(8 * length as u32)
        };
        Some(PackedId(word(0), word(1), word(2)))
    }
}

impl PackedId {
    #[inline(always)]
    pub fn is_of_an_interface(&self) -> bool {
        self.0.to_le_bytes().starts_with(b"eni-")
    }

    pub fn text(self) -> String {
        let bytes = [self.0, self.1, self.2].map(u64::to_le_bytes);
        String::from_utf8_lossy(bytes.as_flattened()).trim_end_matches('\0').to_owned()
    }
}

impl Default for Cells {
    fn default() -> Self {
        Self { text: Vec::new(), starts: vec![0] }
    }
}

impl Cells {
    pub fn clear(&mut self) {
        self.text.clear();
        self.starts.truncate(1);
    }

    /// Adds a field. An empty cell becomes `-`, as in a text log.
    pub fn push(&mut self, cell: &[u8]) {
        let cell = cell.trim_ascii();
        let cell = if cell.is_empty() { b"-" } else { cell };
        self.text.extend_from_slice(cell);
        self.text.push(b' ');
        self.starts.push(self.text.len());
    }

    pub fn push_number(&mut self, number: impl std::fmt::Display) {
        let _ = write!(self.text, "{number} ");
        self.starts.push(self.text.len());
    }

    pub fn fields(&mut self) -> LogFields<'_> {
        self.text.resize(self.starts.last().unwrap_or(&0) + PADDING, b' ');
        LogFields { text: &self.text, starts: &self.starts }
    }
}
