//! What the type of a setting must be able to do.

/// What sort of value a setting has, for tools that show it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Kind {
    Switch,
    Text,
    /// Sizes and times too.
    Integer,
    Fraction,
    /// Words between commas.
    List,
}

/// A type that a setting can have.
pub trait Value: Sized {
    const KIND: Kind = Kind::Text;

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
    const KIND: Kind = Kind::Switch;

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
            const KIND: Kind = Kind::Integer;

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

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fraction(pub f64);

impl Value for Fraction {
    const KIND: Kind = Kind::Fraction;

    fn parse(text: &str) -> Result<Self, String> {
        let number = text.trim().parse().ok().filter(|number| (0.0..=1.0).contains(number));
        number.map(Self).ok_or_else(|| "a number from 0 to 1".to_owned())
    }

    fn show(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// Makes a [`Value`] of a type whose every value has a word: `words!(Colour: "red" = Colour::Red, ...)`.
#[macro_export]
macro_rules! words {
    ($type:ty: $($word:literal = $value:expr),+ $(,)?) => {
        impl $crate::Value for $type {
            fn parse(text: &str) -> ::core::result::Result<Self, ::std::string::String> {
                match text.trim() {
                    $($word => Ok($value),)+
                    _ => Err(format!("one of {}", [$($word),+].join(", "))),
                }
            }

            fn show(&self) -> ::std::string::String {
                let found = [$(($word, $value)),+].into_iter().find(|(_, value)| value == self);
                found.expect("every value has a word").0.to_owned()
            }
        }
    };
}
