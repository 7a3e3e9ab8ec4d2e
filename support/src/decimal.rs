//! Decimal text read exactly, because money and nanosecond times do not survive a float.

/// `mantissa × 10^exponent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    mantissa: i128,
    exponent: i32,
    /// False if a digit past the 36th was dropped.
    exact: bool,
}

const FULL_MANTISSA: i128 = 10i128.pow(35);

/// A float holds any number of this many digits exactly.
const PLAIN_DIGITS: usize = 15;

pub const POWERS_OF_TEN: [u64; PLAIN_DIGITS] = {
    let mut powers = [1; PLAIN_DIGITS];
    let mut exponent = 1;
    while exponent < PLAIN_DIGITS {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// Nearly every number is a few digits and at most a point. Returns the digits, and how many follow the point.
#[inline(always)]
pub fn plain_digits(text: &str) -> Option<(u64, usize)> {
    if !(1..=PLAIN_DIGITS).contains(&text.len()) {
        return None;
    }
    let mut digits = 0;
    let mut places = 0;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
            b'.' if places == 0 && at + 1 < text.len() => places = text.len() - at - 1,
            _ => return None,
        }
    }
    Some((digits, places))
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let mut number = Self { mantissa: 0, exponent: 0, exact: true };
        let mut in_fraction = false;
        let mut has_digit = false;
        for (at, byte) in unsigned.bytes().enumerate() {
            match byte {
                b'0'..=b'9' if number.mantissa < FULL_MANTISSA => {
                    number.mantissa = number.mantissa * 10 + i128::from(byte - b'0');
                    number.exponent -= i32::from(in_fraction);
                    has_digit = true;
                }
                b'0'..=b'9' => {
                    number.exponent += i32::from(!in_fraction);
                    number.exact &= byte == b'0';
                }
                b'.' if !in_fraction => in_fraction = true,
                b'e' | b'E' => {
                    number.exponent += i32::from(unsigned[at + 1..].parse::<i16>().ok()?);
                    break;
                }
                _ => return None,
            }
        }
        if negative {
            number.mantissa = -number.mantissa;
        }
        has_digit.then_some(number)
    }

    /// The number as its author wrote it: 0.3 is three tenths, not the nearest float.
    pub fn from_f64(number: f64) -> Option<Self> {
        Self::parse(&format!("{number:e}"))
    }

    pub fn is_negative(self) -> bool {
        self.mantissa < 0
    }

    /// The number times `10^scale`, with halves rounded away from zero. `None` if too large.
    pub fn scaled(self, scale: i32) -> Option<i128> {
        let shift = self.exponent + scale;
        match 10i128.checked_pow(shift.unsigned_abs()) {
            Some(power) if shift >= 0 => self.mantissa.checked_mul(power),
            Some(power) => Some((self.mantissa + self.mantissa.signum() * (power / 2)) / power),
            None => (shift < 0 || self.mantissa == 0).then_some(0),
        }
    }

    /// The one form that all spellings of the number share, unless it has too many digits.
    pub fn normalized(mut self) -> Option<(i128, i32)> {
        while self.mantissa != 0 && self.mantissa % 10 == 0 {
            self.mantissa /= 10;
            self.exponent += 1;
        }
        self.exact.then_some((self.mantissa, if self.mantissa == 0 { 0 } else { self.exponent }))
    }

    pub fn whole(self) -> Option<i64> {
        let (_, exponent) = self.normalized()?;
        i64::try_from(self.scaled(0)?).ok().filter(|_| exponent >= 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scales_without_float_error() {
        for (text, nanos) in [
            ("0.1", Some(100_000_000)),
            ("1.5e-9", Some(2)),
            ("1.4999e-9", Some(1)),
            ("-2.5E-9", Some(-3)),
            ("123456.123456789", Some(123_456_123_456_789)),
            ("0.30000000000000004", Some(300_000_000)),
            ("1e-400", Some(0)),
            ("1e400", None),
        ] {
            assert_eq!(Decimal::parse(text).unwrap().scaled(9), nanos, "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_number() {
        for text in ["", "-", ".", "1,5", "1.2.3", "1..2", "NaN", "e5", "1e", "0x10"] {
            assert_eq!((Decimal::parse(text), plain_digits(text)), (None, None), "{text}");
        }
    }

    #[test]
    fn whole_numbers_may_have_a_point() {
        let whole = |text| Decimal::parse(text).unwrap().whole();
        assert_eq!([whole("3.0"), whole("1e3"), whole("3.5"), whole("1e30")], [Some(3), Some(1000), None, None]);
    }
}
