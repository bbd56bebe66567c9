//! The 128-bit instruction word, and positions in and between words.

use std::fmt;

/// One instruction of sm_70 or later. Bit 0 is the lowest bit of its first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(pub u128);

/// The number of one bit of a [`Word`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bit(u8);

/// A half-open range of at most 64 bits of a [`Word`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bits {
    start: u8,
    end: u8,
}

/// An instruction's distance in bytes from the start of its code section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Offset(pub u32);

impl Word {
    /// The size of a word in bytes.
    pub const BYTES: usize = 16;

    /// Every whole word of a code section, with its offset.
    pub fn all(code: &[u8]) -> impl ExactSizeIterator<Item = (Offset, Word)> + '_ {
        let (words, _) = code.as_chunks::<{ Word::BYTES }>();
        words
            .iter()
            .enumerate()
            .map(|(index, bytes)| (Offset::of_index(index), Word(u128::from_le_bytes(*bytes))))
    }

    /// The word at `offset`, if one starts there.
    pub fn at(code: &[u8], offset: Offset) -> Option<Word> {
        let (words, _) = code.as_chunks::<{ Word::BYTES }>();
        let bytes = words.get(offset.index()).filter(|_| offset.is_aligned())?;
        Some(Word(u128::from_le_bytes(*bytes)))
    }

    /// The word as it lies in a file.
    pub const fn to_bytes(self) -> [u8; Word::BYTES] {
        self.0.to_le_bytes()
    }

    /// The value of `bits`.
    pub const fn get(self, bits: Bits) -> u64 {
        (self.0 >> bits.start) as u64 & bits.max()
    }

    /// The value of `bits` as a two's complement number.
    pub const fn get_signed(self, bits: Bits) -> i64 {
        let unused = 64 - bits.width();
        (self.get(bits) << unused) as i64 >> unused
    }

    /// This word with `bits` holding `value`, or `None` if the value does not fit.
    pub const fn with(self, bits: Bits, value: u64) -> Option<Word> {
        if value > bits.max() {
            return None;
        }
        Some(Word(self.0 & !bits.mask() | (value as u128) << bits.start))
    }

    /// This word with one bit inverted.
    pub const fn flip(self, bit: Bit) -> Word {
        Word(self.0 ^ 1 << bit.0)
    }

    /// The bits in which two words differ, lowest first.
    pub fn differences(self, other: Word) -> impl Iterator<Item = Bit> {
        Bit::all().filter(move |bit| (self.0 ^ other.0) >> bit.0 & 1 == 1)
    }
}

/// 32 hex digits, bit 127 first.
impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl Bit {
    /// The bit with this number, if it is below 128.
    pub const fn new(number: u8) -> Option<Bit> {
        if number < 128 {
            Some(Bit(number))
        } else {
            None
        }
    }

    /// Bits 0 to 127.
    pub fn all() -> impl Iterator<Item = Bit> {
        (0..128).map(Bit)
    }

    /// The bit's number.
    pub const fn number(self) -> u8 {
        self.0
    }
}

impl fmt::Display for Bit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Bits {
    /// Bits `start..end`.
    ///
    /// # Panics
    /// If the range is empty, wider than 64 bits or ends past the word.
    pub const fn new(start: u8, end: u8) -> Bits {
        assert!(start < end && end <= 128 && end - start <= 64);
        Bits { start, end }
    }

    /// The range that holds only bit `number`.
    pub const fn one(number: u8) -> Bits {
        Bits::new(number, number + 1)
    }

    /// How many bits the range holds.
    pub const fn width(self) -> u32 {
        (self.end - self.start) as u32
    }

    /// The largest value that fits.
    pub const fn max(self) -> u64 {
        u64::MAX >> (64 - self.width())
    }

    /// A word-sized mask of the range.
    pub const fn mask(self) -> u128 {
        (self.max() as u128) << self.start
    }

    /// Whether `bit` lies in the range.
    pub const fn contains(self, bit: Bit) -> bool {
        self.start <= bit.0 && bit.0 < self.end
    }
}

impl fmt::Display for Bits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.start, self.end)
    }
}

impl Offset {
    /// The offset of the section's `index`-th word.
    pub const fn of_index(index: usize) -> Offset {
        Offset((index * Word::BYTES) as u32)
    }

    /// Which word of the section this offset lies in.
    pub const fn index(self) -> usize {
        self.0 as usize / Word::BYTES
    }

    /// Whether a word starts here.
    pub const fn is_aligned(self) -> bool {
        (self.0 as usize).is_multiple_of(Word::BYTES)
    }

    /// The offset of the following word.
    pub const fn next(self) -> Offset {
        Offset(self.0.wrapping_add(Word::BYTES as u32))
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:#x}", self.0))
    }
}
