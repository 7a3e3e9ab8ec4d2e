//! What went wrong in a query, and where in its text.

use datafusion::common::{DataFusionError, Diagnostic, Location, Span};
use datafusion::parquet::errors::ParquetError;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{self, Token, Tokenizer};
use rrsi_decisions::query::QueryError;

/// The cause, without the layers that DataFusion wraps it in.
pub fn describe(error: &DataFusionError) -> QueryError {
    let error = error.iter().next().unwrap_or(error);
    let problem = match error.find_root() {
        DataFusionError::ParquetError(cause) if let ParquetError::External(cause) = &**cause => cause.to_string(),
        DataFusionError::External(cause) => cause.to_string(),
        DataFusionError::Plan(message) | DataFusionError::Execution(message) => message.clone(),
        DataFusionError::SQL(cause, _) => cause.to_string(),
        DataFusionError::ResourcesExhausted(_) => {
            "the query passed its memory limit (sql.memory_mib in harness_config.yaml)".into()
        }
        other => other.strip_backtrace(),
    };
    match stated_place(&problem) {
        Some((problem, place)) => QueryError { problem: problem.to_owned(), place: Some(place) },
        None => QueryError { problem, place: span_of(error).map(|span| (span.start.line, span.start.column)) },
    }
}

fn span_of(error: &DataFusionError) -> Option<Span> {
    error.iter().next()?.diagnostic()?.span.filter(|span| span.start.line > 0)
}

/// The parser has its place only in its message.
fn stated_place(message: &str) -> Option<(&str, (u64, u64))> {
    let (problem, place) = message.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    Some((problem, (line.parse().ok()?, column.parse().ok()?)))
}

/// An error that has a place keeps it.
pub fn placed(error: DataFusionError, place: Option<tokenizer::Location>) -> DataFusionError {
    match place.filter(|_| span_of(&error).is_none()) {
        Some(tokenizer::Location { line, column }) => {
            let start = Location { line, column };
            error.with_diagnostic(Diagnostic::new_error("", Some(Span::new(start, start))))
        }
        None => error,
    }
}

/// Where each token that is no space or comment starts.
fn tokens(sql: &str) -> impl DoubleEndedIterator<Item = (Token, tokenizer::Location)> {
    let all = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().unwrap_or_default();
    all.into_iter()
        .map(|token| (token.token, token.span.start))
        .filter(|(token, _)| !matches!(token, Token::Whitespace(_)))
}

pub fn first_token(sql: &str) -> tokenizer::Location {
    tokens(sql).next().map_or(tokenizer::Location::new(1, 1), |(_, start)| start)
}

pub fn last_token(sql: &str) -> Option<tokenizer::Location> {
    tokens(sql).next_back().map(|(_, start)| start)
}

pub fn first_mention(sql: &str, name: &str) -> Option<tokenizer::Location> {
    let is_name = |token: &Token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(name));
    tokens(sql).find(|(token, _)| is_name(token)).map(|(_, start)| start)
}

pub fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
