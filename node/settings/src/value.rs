//! What the type of a setting must be able to do.

/// A type that a setting can have.
pub trait Value: Sized {
    /// The range that holds when a declaration names none.
    const DEFAULT_RANGE: Option<&'static str> = None;

    /// Reads a value.
    ///
    /// # Errors
    /// What is allowed instead, worded to follow "expected": `"true or false"`.
    fn parse(text: &str) -> Result<Self, String>;

    /// The canonical text, which [`Value::parse`] reads back. Sizes and times are plain numbers, as Kafka shows them.
    fn show(&self) -> String;

    /// The value's place in a range, for types that have an order.
    fn numeric(&self) -> Option<i128> {
        None
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        text.trim().to_ascii_lowercase().parse().map_err(|_| "true or false".to_owned())
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }

    fn show(&self) -> String {
        self.clone()
    }
}

macro_rules! integer_values {
    ($($integer:ty),*) => {$(
        impl Value for $integer {
            fn parse(text: &str) -> Result<Self, String> {
                let bits = Self::BITS;
                let sign = if Self::MIN == 0 { "an unsigned" } else { "a signed" };
                text.trim().parse().map_err(|_| format!("a whole number ({sign} {bits}-bit integer)"))
            }

            fn show(&self) -> String {
                self.to_string()
            }

            fn numeric(&self) -> Option<i128> {
                Some(*self as i128)
            }
        }
    )*};
}

integer_values!(u16, u32, u64, usize, i16, i32, i64);
