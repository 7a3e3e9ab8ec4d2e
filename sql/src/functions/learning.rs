//! What `signals`, `episodes` and `corrections` need to read logged text.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, ListBuilder, StringArray, StringBuilder};
use datafusion::arrow::datatypes::DataType::{self, Float64, Int64, Utf8};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use rrsi_memory::lesson;
use rrsi_model::text::value_text;
use serde_json::Value;

fn of_two(name: &str, second: DataType, result: DataType, apply: fn(&StringArray, &ArrayRef) -> ArrayRef) -> ScalarUDF {
    let function = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        Ok(ColumnarValue::Array(apply(columns[0].as_string(), &columns[1])))
    };
    create_udf(name, vec![Utf8, second], result, Volatility::Immutable, Arc::new(function))
}

/// `json_texts(object, key)`: the items of that field as text, or the field as the only one. NULL if it has none.
pub fn json_texts() -> ScalarUDF {
    of_two("json_texts", Utf8, DataType::new_list(Utf8, true), |objects, keys| {
        let field = |(object, key): (Option<&str>, Option<&str>)| {
            let field = serde_json::from_str::<Value>(object?).ok()?.get_mut(key?)?.take();
            let items = field.as_array().map_or(std::slice::from_ref(&field), Vec::as_slice);
            (!field.is_null()).then(|| Vec::from_iter(items.iter().map(|item| Some(value_text(item)))))
        };
        let mut lists = ListBuilder::new(StringBuilder::new());
        lists.extend(objects.iter().zip(keys.as_string::<i32>()).map(field));
        Arc::new(lists.finish())
    })
}

/// `kept_share(first, second)`: the share of one input's words that another has. NULL if they say the same.
pub fn kept_share() -> ScalarUDF {
    of_two("kept_share", Utf8, Float64, |firsts, seconds| {
        let shares =
            firsts.iter().zip(seconds.as_string::<i32>()).map(|(first, second)| lesson::kept_share(first?, second?));
        Arc::new(shares.collect::<Float64Array>())
    })
}

/// `one_line(text, characters)`: with a space for each control character, and cut with an ellipsis.
pub fn one_line() -> ScalarUDF {
    of_two("one_line", Int64, Utf8, |texts, lengths| {
        let line = |(text, length): (Option<&str>, Option<i64>)| {
            Some(rrsi_model::text::one_line(text?, length?.max(0) as usize))
        };
        Arc::new(texts.iter().zip(lengths.as_primitive::<Int64Type>()).map(line).collect::<StringArray>())
    })
}
