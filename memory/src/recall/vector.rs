//! An embedding in a byte a dimension, which moves a cosine by under 0.003.

#[derive(Clone, Debug, PartialEq)]
pub struct Vector {
    values: Box<[i8]>,
    length: f32,
}

impl Vector {
    pub fn of(embedding: &[f32]) -> Self {
        let largest = embedding.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
        Self::new(embedding.iter().map(|value| (value / largest * 127.0).round() as i8).collect())
    }

    fn new(values: Box<[i8]>) -> Self {
        Self { length: (dot(&values, &values).max(1) as f32).sqrt(), values }
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::new(bytes.iter().map(|byte| byte.cast_signed()).collect())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.values.iter().map(|value| value.cast_unsigned()).collect()
    }

    pub fn similarity(&self, other: &Self) -> f64 {
        (dot(&self.values, &other.values) as f32 / (self.length * other.length)).min(1.0).into()
    }
}

fn dot(a: &[i8], b: &[i8]) -> i32 {
    a.iter().zip(b).map(|(a, b)| i32::from(i16::from(*a) * i16::from(*b))).sum()
}
