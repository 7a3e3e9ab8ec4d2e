//! Lets a lookup table's column of whole numbers be joined to a label.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, binary_expr, cast};

/// Where text is tested for equality with a column of integers, they are compared as text. DataFusion would read the
/// text as a number, and fail on the first name that is none.
#[derive(Debug)]
pub struct IdsAsText;

impl FunctionRewrite for IdsAsText {
    fn name(&self) -> &str {
        "ids_as_text"
    }

    fn rewrite(&self, expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::NotEq), right }) = &expr else {
            return Ok(Transformed::no(expr));
        };
        let is_id =
            |side: &Expr| side.try_as_col().is_some() && side.get_type(schema).is_ok_and(|kind| kind.is_integer());
        let is_name = |side: &Expr| {
            side.any_column_refs()
                && side.get_type(schema).is_ok_and(|kind| matches!(kind, DataType::Utf8 | DataType::Utf8View))
        };
        let as_text = |side: &Expr| if is_id(side) { cast(side.clone(), DataType::Utf8) } else { side.clone() };
        Ok(match (is_id(left) && is_name(right)) || (is_name(left) && is_id(right)) {
            true => Transformed::yes(binary_expr(as_text(left), *op, as_text(right))),
            false => Transformed::no(expr),
        })
    }
}
