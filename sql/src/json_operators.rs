//! Makes `->` and `->>` bind more tightly than comparisons, as they do in PostgreSQL.
//!
//! DataFusion's parser reads `input->>'a' = 'x'` as `input ->> ('a' = 'x')`, and its precedences cannot be set.
//! So `a ->> b` is parsed as `a || MARKER || b`, and turned back in the syntax tree.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Value, ValueWithSpan};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

const OPERATORS: [(Token, BinaryOperator); 2] =
    [(Token::Arrow, BinaryOperator::Arrow), (Token::LongArrow, BinaryOperator::LongArrow)];

/// The marker is a placeholder with the operator as its name, which no SQL text can produce.
pub fn disguise(token: TokenWithSpan) -> Vec<TokenWithSpan> {
    if !OPERATORS.iter().any(|(operator, _)| token == *operator) {
        return vec![token];
    }
    [Token::StringConcat, Token::Placeholder(token.to_string()), Token::StringConcat]
        .map(|part| TokenWithSpan::new(part, token.span))
        .into()
}

/// Leaves any other expression as it is.
pub fn restore(expression: &mut Expr) {
    if let Expr::BinaryOp { left, op, .. } = expression
        && let Expr::BinaryOp { left: document, right: marker, .. } = &mut **left
        && let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) = &**marker
        && let Some((_, operator)) = OPERATORS.iter().find(|(token, _)| token.to_string() == *name)
    {
        *op = operator.clone();
        **left = std::mem::replace(&mut **document, Expr::value(Value::Null));
    }
}
