//! Functions that keep anchors short.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use rrsi_model::text::short_number;

/// `words(text)`: lower-case words with one space between them. NULL has none.
pub fn words() -> ScalarUDF {
    text_function("words", DataType::Utf8, |texts| {
        texts.as_string::<i32>().iter().map(|text| Some(split_words(text.unwrap_or_default()))).collect()
    })
}

/// `show(number)`: for a reason, with at most two decimals and no trailing zeros.
pub fn show() -> ScalarUDF {
    text_function("show", DataType::Float64, |numbers| {
        numbers.as_primitive::<Float64Type>().iter().map(|number| number.map(short_number)).collect()
    })
}

fn text_function(name: &str, argument: DataType, apply: fn(&ArrayRef) -> StringArray) -> ScalarUDF {
    let function = move |arguments: &[ColumnarValue]| {
        Ok(ColumnarValue::Array(Arc::new(apply(&ColumnarValue::values_to_arrays(arguments)?[0]))))
    };
    create_udf(name, vec![argument], DataType::Utf8, Volatility::Immutable, Arc::new(function))
}

fn split_words(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    let mut previous = ' ';
    for character in text.chars() {
        let is_word = character.is_alphanumeric();
        let starts_word = !previous.is_alphanumeric() || (previous.is_lowercase() && character.is_uppercase());
        if is_word && starts_word && !spaced.is_empty() {
            spaced.push(' ');
        }
        if is_word {
            spaced.extend(character.to_lowercase());
        }
        previous = character;
    }
    spaced
}
