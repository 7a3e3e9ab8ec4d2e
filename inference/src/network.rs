//! A tokenizer and an ONNX graph: one text in, the graph's first output out.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use tokenizers::{EncodeOptions, Override, Tokenizer, TruncationParams};
use tract_onnx::prelude::*;

use crate::hub::ModelFiles;

const MAX_TOKENS: usize = 128;
/// No 128 tokens are longer, so the rest of a large text need not be split.
const MAX_BYTES: usize = 8 << 10;

#[derive(Clone, Copy)]
enum Input {
    Ids,
    Mask,
    Segments,
}

pub struct OnnxNetwork {
    tokenizer: Tokenizer,
    plan: Arc<TypedRunnableModel>,
    inputs: Vec<(Input, DatumType)>,
}

impl OnnxNetwork {
    /// For any number of tokens, so that a short text is not padded, and one copy of the weights serves all.
    pub fn load(files: &ModelFiles) -> Result<Self> {
        let tokenizer = tokenizers::from_file(&files.tokenizer).map_err(|error| anyhow!("tokenizer.json: {error}"))?;
        let onnx = tract_onnx::onnx().with_ignore_output_shapes(true).with_ignore_value_info(true);
        let mut graph = onnx.model_for_path(&files.network).context("its ONNX file cannot be read")?;
        let tokens = graph.symbols.sym("tokens");
        let mut inputs = Vec::new();
        for (at, outlet) in graph.input_outlets()?.to_vec().into_iter().enumerate() {
            let input = match graph.node(outlet.node).name.as_str() {
                "input_ids" => Input::Ids,
                "attention_mask" => Input::Mask,
                "token_type_ids" => Input::Segments,
                other => bail!("it takes `{other}`, and rrsi has only input_ids, attention_mask and token_type_ids"),
            };
            let kind = graph.input_fact(at)?.datum_type().unwrap_or(DatumType::I64);
            graph.set_input_fact(at, InferenceFact::dt_shape(kind, [1.to_dim(), tokens.to_dim()]))?;
            inputs.push((input, kind));
        }
        let plan = graph.into_optimized().and_then(IntoRunnable::into_runnable).context("tract cannot run it")?;
        Ok(Self { tokenizer, plan, inputs })
    }

    /// Its shape, and its values.
    pub fn run(&self, text: &str) -> Result<(Vec<usize>, Vec<f32>)> {
        let options =
            EncodeOptions::default().with_padding(Override::Off).with_truncation(TruncationParams::new(MAX_TOKENS));
        let encodings = self.tokenizer.encode(&text[..text.floor_char_boundary(MAX_BYTES)], &options).wait();
        let encodings = encodings.map_err(|error| anyhow!("the text cannot be split into tokens: {error}"))?;
        let ids = encodings.first().context("the text has no tokens")?.ids();
        let tensor = |(input, kind): &(Input, DatumType)| {
            let value = |id: &u32| match input {
                Input::Ids => i64::from(*id),
                Input::Mask => 1,
                Input::Segments => 0,
            };
            let tensor = Tensor::from_shape(&[1, ids.len()], &Vec::from_iter(ids.iter().map(value)))?;
            Ok(tensor.cast_to_dt(*kind)?.into_owned().into())
        };
        let outputs = self.plan.run(self.inputs.iter().map(tensor).collect::<Result<_>>()?)?;
        let first = outputs.first().context("it has no output")?.cast_to::<f32>()?;
        let values = Vec::from_iter(first.to_plain_array_view::<f32>()?.iter().copied());
        if values.is_empty() || !values.iter().all(|value| value.is_finite()) {
            bail!("its output is not a list of numbers");
        }
        Ok((first.shape().to_vec(), values))
    }
}
