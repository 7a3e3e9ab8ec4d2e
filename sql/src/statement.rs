//! SQL text to one statement, with each `$` parameter replaced by its value.
//!
//! Values go into the syntax tree, never into the text, so no value can be read as SQL.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::ops::ControlFlow;

use datafusion::common::ScalarValue;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{self, Expr, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use rrsi_config::SqlKind;
use rrsi_model::time::Time;
use rrsi_store::columns::TIME_ZONE;
use serde_json::Value;

use crate::fault::{last_token, placed};
use crate::json_operators;

const MAX_SQL_BYTES: usize = 1 << 20;
/// Planning a longer chain of operators takes minutes, or overflows the stack.
const MAX_EXPRESSION_DEPTH: usize = 1000;

#[derive(Clone, Debug)]
pub enum Literal {
    Json(Value),
    Time(Time),
}

pub type Literals = BTreeMap<String, Literal>;

pub fn parse(sql: &str, literals: &Literals) -> Result<Statement> {
    if sql.len() > MAX_SQL_BYTES {
        return plan_err!("the SQL is longer than the limit of 1 MiB");
    }
    let mut statements = parse_statements(sql).map_err(|error| placed(error, last_token(sql)))?;
    let (Some(mut statement), None) = (statements.pop_front(), statements.pop_front()) else {
        return plan_err!("expected exactly one SQL statement");
    };
    if let Some(inner) = innermost(&mut statement)
        && let ControlFlow::Break(error) = inner.visit(&mut Binder { literals, depth: 0 })
    {
        return Err(error);
    }
    Ok(statement)
}

fn parse_statements(sql: &str) -> Result<VecDeque<Statement>> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(ParserError::from)?;
    DFParserBuilder::new(Vec::from_iter(tokens.into_iter().flat_map(json_operators::disguise)))
        .build()?
        .parse_statements()
}

/// Those that are not empty. `None` while the last one has no semicolon yet.
pub fn split_statements(script: &str) -> Option<Vec<String>> {
    // With its escapes left in, each token prints as it was written.
    let tokens = Tokenizer::new(&GenericDialect, script).with_unescape(false).tokenize().ok()?;
    let has_content = |part: &&[Token]| part.iter().any(|token| !matches!(token, Token::Whitespace(_)));
    let mut parts = tokens.split(|token| *token == Token::SemiColon);
    let text = |part: &[Token]| String::from_iter(part.iter().map(Token::to_string)).trim().to_owned();
    parts.next_back().filter(has_content).is_none().then(|| parts.filter(has_content).map(text).collect())
}

fn innermost(statement: &mut Statement) -> Option<&mut ast::Statement> {
    match statement {
        Statement::Statement(inner) => Some(inner),
        Statement::Explain(explain) => innermost(&mut explain.statement),
        _ => None,
    }
}

/// `kind` is that of its file, if it is from one.
pub fn check_read_only(statement: &Statement, kind: Option<SqlKind>) -> Result<()> {
    use ast::Statement::{ExplainTable, Query, ShowColumns, ShowFunctions, ShowTables};
    match statement {
        Statement::Statement(inner) if matches!(**inner, Query(_)) => Ok(()),
        _ if kind == Some(SqlKind::Anchor) => plan_err!("an anchor must be one SELECT"),
        _ if let Some(kind) = kind => plan_err!("a {} must be one SELECT", kind.noun()),
        Statement::Explain(explain) => check_read_only(&explain.statement, None),
        Statement::Statement(inner)
            if matches!(
                **inner,
                ExplainTable { .. } | ShowTables { .. } | ShowColumns { .. } | ShowFunctions { .. }
            ) =>
        {
            Ok(())
        }
        _ => plan_err!("SQL here only reads: use SELECT, EXPLAIN, DESCRIBE or SHOW TABLES"),
    }
}

struct Binder<'a> {
    literals: &'a Literals,
    depth: usize,
}

impl VisitorMut for Binder<'_> {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Self::Break> {
        json_operators::restore(expression);
        self.depth += 1;
        if self.depth > MAX_EXPRESSION_DEPTH {
            return ControlFlow::Break(plan_datafusion_err!(
                "an expression chains more than {MAX_EXPRESSION_DEPTH} operators"
            ));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        if let Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), span }) = expression {
            let start = span.start;
            match self.bind(name) {
                Ok(value) => *expression = value,
                Err(error) => return ControlFlow::Break(placed(error, Some(start))),
            }
        }
        ControlFlow::Continue(())
    }
}

impl Binder<'_> {
    fn bind(&self, placeholder: &str) -> Result<Expr> {
        match self.literals.get(placeholder.trim_start_matches('$')) {
            Some(Literal::Json(value)) => json(value),
            Some(Literal::Time(time)) => fixed(&time_sql(*time)),
            None => {
                let known: Vec<_> = self.literals.keys().map(|name| format!("${name}")).collect();
                plan_err!("there is no parameter {placeholder}; there are {}", known.join(", "))
            }
        }
    }
}

fn json(value: &Value) -> Result<Expr> {
    Ok(match value {
        Value::Null => Expr::value(ast::Value::Null),
        Value::Bool(flag) => Expr::value(ast::Value::Boolean(*flag)),
        Value::Number(number) => Expr::value(ast::Value::Number(number.to_string(), false)),
        Value::String(text) => Expr::value(ast::Value::SingleQuotedString(text.clone())),
        Value::Array(items) if items.is_empty() => fixed("CAST([] AS VARCHAR[])")?,
        Value::Array(items) => {
            Expr::Array(ast::Array { elem: items.iter().map(json).collect::<Result<_>>()?, named: false })
        }
        Value::Object(_) => Expr::value(ast::Value::SingleQuotedString(value.to_string())),
    })
}

/// For text that holds nothing of the user's.
fn fixed(sql: &str) -> Result<Expr> {
    Ok(Parser::new(&GenericDialect).try_with_sql(sql)?.parse_expr()?)
}

/// An expression as one of the stored times, whose type it then has.
pub fn as_stored_time(sql: impl Display) -> String {
    format!("arrow_cast({sql}, 'Timestamp(Microsecond, Some(\"{TIME_ZONE}\"))')")
}

pub fn time_sql(time: Time) -> String {
    as_stored_time(time.0)
}

pub fn time_literal(time: Time) -> logical_expr::Expr {
    logical_expr::lit(ScalarValue::TimestampMicrosecond(Some(time.0), Some(TIME_ZONE.into())))
}
