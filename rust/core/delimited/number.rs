//! Parses one cell as a number, and records how it was written.

/// The bits of a format that count the digits after the decimal separator. All are set if that count is unknown.
pub const DECIMALS_MASK: u8 = 0x1F;
/// The number was written with a decimal point.
pub const POINT_FLAG: u8 = 0x20;
/// The number was written with a decimal comma.
pub const COMMA_FLAG: u8 = 0x40;
/// The cell's text is stored, because its value and format do not reproduce it.
pub const TEXT_FLAG: u8 = 0x80;

/// With at most 15 digits, both the mantissa and the power of ten are exact, so their quotient is correctly rounded.
const POWERS_OF_TEN: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
/// The most digits that fit a `u64`.
const MAX_DIGIT_COUNT: usize = 19;
/// That many digits and a separator.
const MAX_LENGTH: usize = MAX_DIGIT_COUNT + 1;
const MAX_LITERAL_LENGTH: usize = 64;
const INTEGER_POWERS_OF_TEN: [u64; MAX_DIGIT_COUNT] = {
    let (mut powers, mut exponent) = ([1; MAX_DIGIT_COUNT], 1);
    while exponent < MAX_DIGIT_COUNT {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};
/// ⌊2¹²⁷ / d⌋, where d is each power of ten above 1, shifted until its highest bit is set.
const RECIPROCALS: [u64; MAX_DIGIT_COUNT] = {
    let (mut reciprocals, mut exponent) = ([0; MAX_DIGIT_COUNT], 1);
    while exponent < MAX_DIGIT_COUNT {
        let power = INTEGER_POWERS_OF_TEN[exponent];
        reciprocals[exponent] = ((1 << 127) / (power << power.leading_zeros()) as u128) as u64;
        exponent += 1;
    }
    reciprocals
};
const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

#[derive(Clone, Copy)]
pub(super) struct Number {
    /// The value is `numerator` / `denominator`. Dividing a whole column at once is faster than dividing each cell.
    pub numerator: f64,
    pub denominator: f64,
    pub format: u8,
}

pub(super) const NOT_A_NUMBER: Number = Number { numerator: f64::NAN, denominator: 1.0, format: TEXT_FLAG };

/// Returns the `count` bytes at `position`, from 1 to 8, as the last bytes of a little-endian word.
///
/// Each is XORed with `'0'`, so that a digit is its value and the bytes before the first are leading zeros.
#[inline(always)]
fn load_digits(text: &[u8], position: usize, count: usize) -> u64 {
    #[cold]
    fn load_padded(rest: &[u8]) -> u64 {
        rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
    let word = match text.get(position..position + 8) {
        Some(bytes) => u64::from_le_bytes(bytes.try_into().expect("the range has eight bytes")),
        None => load_padded(&text[position..]),
    };
    (word ^ (u64::from(b'0') * EACH_BYTE)) << (64 - 8 * count)
}

/// Returns a word in which the highest bit of each byte says whether that byte of `digits` is above 9.
#[inline(always)]
fn mask_non_digits(digits: u64) -> u64 {
    (((digits & (0x7F * EACH_BYTE)) + 0x76 * EACH_BYTE) | digits) & (0x80 * EACH_BYTE)
}

/// Returns the integer that has these eight digits.
#[inline(always)]
fn convert_digits(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let quadruples = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    quadruples.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// Digits with at most one separator.
struct Digits {
    mantissa: u64,
    /// [`POINT_FLAG`], [`COMMA_FLAG`], or 0 if it has no separator.
    flag: u8,
    /// The number of digits after the separator.
    decimal_count: usize,
}

/// Parses the `count` bytes at `position`, from 1 to 8, if they are digits and at most one separator.
#[inline(always)]
fn parse_word(text: &[u8], position: usize, count: usize) -> Option<Digits> {
    let digits = load_digits(text, position, count);
    let non_digits = mask_non_digits(digits);
    if non_digits == 0 {
        return Some(Digits { mantissa: convert_digits(digits), flag: 0, decimal_count: 0 });
    }
    let shift = non_digits.trailing_zeros() - 7;
    let flag = match (digits >> shift) as u8 ^ b'0' {
        _ if !non_digits.is_power_of_two() => return None,
        b'.' => POINT_FLAG,
        b',' => COMMA_FLAG,
        _ => return None,
    };
    let decimals_mask = !0xFF << shift;
    let mantissa = convert_digits(digits & decimals_mask | (digits << 8) & !decimals_mask);
    Some(Digits { mantissa, flag, decimal_count: 7 - shift as usize / 8 })
}

/// The same for a `count` from 9 to 24.
#[inline(always)]
fn parse_words(text: &[u8], start: usize, count: usize) -> Option<Digits> {
    let first = parse_word(text, start, 8)?;
    if count > 16 {
        first.append_word(text, start + 8, 8)?.append_word(text, start + 16, count - 16)
    } else {
        first.append_word(text, start + 8, count - 8)
    }
}

impl Digits {
    /// Returns these digits followed by the `count` bytes at `position`.
    #[inline(always)]
    fn append_word(self, text: &[u8], position: usize, count: usize) -> Option<Self> {
        let next = parse_word(text, position, count).filter(|next| next.flag == 0 || self.flag == 0)?;
        let scale = INTEGER_POWERS_OF_TEN[count - usize::from(next.flag != 0)];
        Some(Self {
            mantissa: self.mantissa.wrapping_mul(scale).wrapping_add(next.mantissa),
            flag: self.flag | next.flag,
            decimal_count: if self.flag == 0 { next.decimal_count } else { self.decimal_count + count },
        })
    }

    /// Returns the unsigned number, which was written in `length` bytes.
    #[inline(always)]
    fn convert(self, length: usize, starts_with_zero: bool) -> Option<Number> {
        let Self { mantissa, flag, decimal_count } = self;
        let digit_count = length - usize::from(flag != 0);
        let integer_digit_count = digit_count - decimal_count;
        let has_leading_zero = (integer_digit_count > 1) & starts_with_zero;
        if has_leading_zero || integer_digit_count == 0 || (flag != 0 && decimal_count == 0) {
            None
        } else if digit_count < POWERS_OF_TEN.len() {
            let (numerator, denominator) = (mantissa as i64 as f64, POWERS_OF_TEN[decimal_count]);
            Some(Number { numerator, denominator, format: flag | decimal_count as u8 })
        } else if decimal_count > 0 && mantissa > 0 {
            let numerator = divide_exactly(mantissa, decimal_count);
            Some(Number { numerator, denominator: 1.0, format: flag | DECIMALS_MASK })
        } else {
            None
        }
    }
}

/// Parses the first `length` bytes of `text`, at least one, if they have the form `-123.45` with no leading zero.
///
/// An integer has at most 15 digits, and a decimal 19.
#[inline(always)]
pub(super) fn parse_number(text: &[u8], length: usize) -> Option<Number> {
    let start = usize::from(text[0] == b'-');
    let unsigned_length = length - start;
    let starts_with_zero = *text.get(start)? == b'0';
    let number = match unsigned_length {
        1..=8 => parse_word(text, start, unsigned_length)?.convert(unsigned_length, starts_with_zero),
        9..=MAX_LENGTH => parse_words(text, start, unsigned_length)?.convert(unsigned_length, starts_with_zero),
        _ => None,
    }?;
    Some(Number { numerator: f64::from_bits(number.numerator.to_bits() | (start as u64) << 63), ..number })
}

/// Returns `numerator` / 10^`exponent`, correctly rounded. Both must be positive.
#[inline(always)]
fn divide_exactly(numerator: u64, exponent: usize) -> f64 {
    let denominator = INTEGER_POWERS_OF_TEN[exponent];
    let (numerator_shift, denominator_shift) = (numerator.leading_zeros(), denominator.leading_zeros());
    let scaled_numerator = u128::from(numerator << numerator_shift);
    // The quotient has 63 or 64 bits, and this estimate is less than 2 below it.
    let mut quotient = ((scaled_numerator * u128::from(RECIPROCALS[exponent])) >> 64) as u64;
    let mut is_inexact = true;
    // The conversion drops 10 or 11 bits, so the estimate rounds correctly unless it is near a multiple of 2⁹.
    if quotient.wrapping_add(2) % 512 <= 2 {
        let scaled_denominator = u128::from(denominator << denominator_shift);
        quotient = ((scaled_numerator << 63) / scaled_denominator) as u64;
        is_inexact = u128::from(quotient) * scaled_denominator != scaled_numerator << 63;
    }
    let rounded = 2.0 * (quotient >> 1 | quotient & 1 | u64::from(is_inexact)) as i64 as f64;
    let biased_exponent = 1023 + denominator_shift - numerator_shift - 63;
    rounded * f64::from_bits(u64::from(biased_exponent) << 52)
}

/// Parses any other cell. The value is NaN unless it is a floating-point literal with either decimal separator.
pub(super) fn parse_float(cell: &[u8]) -> Number {
    if cell.len() > MAX_LITERAL_LENGTH {
        return NOT_A_NUMBER;
    }
    let mut buffer = [0; MAX_LITERAL_LENGTH];
    let literal = &mut buffer[..cell.len()];
    literal.copy_from_slice(cell);
    let separator_index = cell.iter().position(|&byte| byte == b'.' || byte == b',');
    if let Some(index) = separator_index {
        literal[index] = b'.';
    }
    let Some(value) = str::from_utf8(literal).ok().and_then(|literal| literal.parse().ok()) else {
        return NOT_A_NUMBER;
    };
    let Some(index) = separator_index else {
        // 007 and 1E5 may be labels.
        return Number { numerator: value, ..NOT_A_NUMBER };
    };
    let flag = if cell[index] == b'.' { POINT_FLAG } else { COMMA_FLAG };
    let format = if cell.len() > POWERS_OF_TEN.len() || cell.iter().any(u8::is_ascii_alphabetic) {
        flag | DECIMALS_MASK
    } else {
        flag | TEXT_FLAG | (cell.len() - index - 1) as u8
    };
    Number { numerator: value, denominator: 1.0, format }
}
