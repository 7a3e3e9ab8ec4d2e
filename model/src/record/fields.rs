//! The one table of a record's fields.
//!
//! A new label, text or duration is one row here. The row gives it its place in the decoder, in mappings, in OTLP,
//! in stored records, in the table `steps` and in that table's reference. Files that were written before it read as null.

use std::borrow::Cow;

use crate::named_enum;

/// Where OTLP has a field. Of several attributes, the first wins.
#[derive(Clone, Copy)]
pub enum Otlp {
    /// Nowhere, or where a rule of its own in `otlp` finds it.
    None,
    /// On the step's own span. A duration is in seconds there.
    Span(&'static [&'static str]),
    /// On that span, one of its ancestors or its resource.
    Trace(&'static [&'static str]),
}

macro_rules! record_fields {
    (
        with_own_rules { $($own:ident = $own_path:literal,)+ }
        labels { $($label:ident($label_column:ident) = $label_path:literal, $label_otlp:expr, $label_about:literal;)+ }
        texts { $($text:ident($text_column:ident) = $text_path:literal, $text_otlp:expr, $text_about:literal;)+ }
        durations { $($time:ident($time_column:ident) = $time_path:literal, $time_otlp:expr, $time_about:literal;)+ }
    ) => {
        named_enum! {
            /// A field that a record may have, named by its path.
            pub enum Field {
                $($own = $own_path,)+
                $($label = $label_path,)+
                $($text = $text_path,)+
                $($time = $time_path,)+
            }
        }

        impl Field {
            /// The column and description of each field that is stored as it comes.
            pub const COLUMNS: &[(&str, &str)] = &[
                $((stringify!($label_column), $label_about),)+
                $((stringify!($text_column), $text_about),)+
                $((stringify!($time_column), $time_about),)+
            ];

            pub const fn is_label(self) -> bool {
                matches!(self, $(Self::$label)|+)
            }

            pub const fn is_duration(self) -> bool {
                matches!(self, Self::DurationMs | Self::ModelDurationMs | $(Self::$time)|+)
            }

            pub const fn in_otlp(self) -> Otlp {
                match self {
                    $(Self::$label => $label_otlp,)+
                    $(Self::$text => $text_otlp,)+
                    $(Self::$time => $time_otlp,)+
                    _ => Otlp::None,
                }
            }
        }

        /// Text that many records share, which a batch keeps as a number.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum LabelField { SessionId, Agent, Capability, $($label,)+ ErrorSignature, BoundaryRule }

        impl LabelField {
            pub const ALL: &[Self] =
                &[Self::SessionId, Self::Agent, Self::Capability, $(Self::$label,)+ Self::ErrorSignature, Self::BoundaryRule];

            /// Of its column.
            pub const fn name(self) -> &'static str {
                ["session_id", "agent", "capability", $(stringify!($label_column),)+ "error_signature", "boundary_rule"][self as usize]
            }
        }

        /// Any other text.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum TextField { $($text,)+ Extra, ErrorLine }

        impl TextField {
            pub const ALL: &[Self] = &[$(Self::$text,)+ Self::Extra, Self::ErrorLine];

            /// Of its column.
            pub const fn name(self) -> &'static str {
                [$(stringify!($text_column),)+ "extra", "error_line"][self as usize]
            }
        }

        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Texts<'a> {
            pub session_id: &'a str,
            pub agent: &'a str,
            pub capability: &'a str,
            $(pub $label_column: Option<&'a str>,)+
            $(pub $text_column: Option<Cow<'a, str>>,)+
            /// Unknown fields, as a JSON object.
            pub extra: Option<Cow<'a, str>>,
            /// The line of the output that says what went wrong.
            pub error_line: Option<String>,
            pub error_signature: Option<String>,
            /// The rule that `final_output` breaks.
            pub boundary_rule: Option<String>,
        }

        impl<'a> Texts<'a> {
            /// With each label and text of the table, and nothing else.
            #[inline(always)]
            pub fn read<E>(
                label: impl Fn(Field, LabelField) -> Result<Option<&'a str>, E>,
                text: impl Fn(Field, TextField) -> Option<Cow<'a, str>>,
            ) -> Result<Self, E> {
                Ok(Self {
                    $($label_column: label(Field::$label, LabelField::$label)?,)+
                    $($text_column: text(Field::$text, TextField::$text),)+
                    ..Self::default()
                })
            }

            /// In the order of [`LabelField::ALL`].
            #[inline(always)]
            pub fn labels(&self) -> [Option<&str>; LabelField::ALL.len()] {
                [
                    Some(self.session_id), Some(self.agent), Some(self.capability), $(self.$label_column,)+
                    self.error_signature.as_deref(), self.boundary_rule.as_deref(),
                ]
            }

            /// In the order of [`TextField::ALL`].
            #[inline(always)]
            pub fn texts(&self) -> [Option<&str>; TextField::ALL.len()] {
                [$(self.$text_column.as_deref(),)+ self.extra.as_deref(), self.error_line.as_deref()]
            }

            /// Moves what belongs to `model_call` into a copy that has the same labels, and no other text.
            pub fn take_model_call(&mut self) -> Self {
                let is_of = |field: Field, object| field.parent() == Some(object);
                Self {
                    session_id: self.session_id,
                    agent: self.agent,
                    capability: self.capability,
                    $($label_column: match is_of(Field::$label, Field::ModelCall) {
                        true => self.$label_column.take(),
                        false => self.$label_column.filter(|_| !is_of(Field::$label, Field::ToolCall)),
                    },)+
                    $($text_column: self.$text_column.take_if(|_| is_of(Field::$text, Field::ModelCall)),)+
                    ..Self::default()
                }
            }
        }

        /// The times within a model call, in milliseconds.
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct Durations {
            $(pub $time_column: Option<f64>,)+
        }

        impl Durations {
            pub const COLUMNS: &[&str] = &[$(stringify!($time_column)),+];

            #[inline(always)]
            pub fn read<E>(duration: impl Fn(Field) -> Result<Option<f64>, E>) -> Result<Self, E> {
                Ok(Self { $($time_column: duration(Field::$time)?,)+ })
            }

            /// In the order of [`Self::COLUMNS`].
            #[inline(always)]
            pub fn values(&self) -> [Option<f64>; Self::COLUMNS.len()] {
                [$(self.$time_column),+]
            }
        }
    };
}

record_fields! {
    with_own_rules {
        SessionId = "session_id",
        StepId = "step_id",
        Timestamp = "timestamp",
        Agent = "agent",
        Capability = "capability",
        EvalScore = "eval_score",
        InputTokens = "input_tokens",
        CacheReadTokens = "cache_read_tokens",
        CacheWriteTokens = "cache_write_tokens",
        OutputTokens = "output_tokens",
        CostUsd = "cost_usd",
        AgentError = "agent_error",
        ToolCall = "tool_call",
        DurationMs = "tool_call.duration_ms",
        IsError = "tool_call.is_error",
        ModelCall = "model_call",
        ModelDurationMs = "model_call.duration_ms",
        ModelIsError = "model_call.is_error",
        ModelError = "model_call.error",
    }
    labels {
        Tenant(tenant) = "tenant", Otlp::None, "";
        Model(model) = "model", Otlp::None, "";
        ConfigVersion(config_version) = "config_version", Otlp::None, "The version that the agent was given";
        Tool(tool) = "tool_call.name", Otlp::None, "";
        Environment(environment) = "environment", Otlp::Trace(&["deployment.environment.name", "deployment.environment"]),
            "Where the agent ran. Only production decides anything";
        Release(release) = "release", Otlp::Trace(&["service.version"]), "The version of the agent's own code";
        User(user) = "user", Otlp::Trace(&["user.id", "enduser.id"]), "Whom the agent worked for";
        Provider(provider) = "provider", Otlp::Span(&["gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"]),
            "Who ran the model";
        RequestedModel(requested_model) = "model_call.requested_model", Otlp::None,
            "The name that was asked for, where `model` is another, such as a dated one";
        FinishReason(finish_reason) = "model_call.finish_reason", Otlp::Span(&["gen_ai.response.finish_reasons", "llm.finish_reason"]),
            "Why the model stopped, in its provider's words";
    }
    texts {
        Input(input) = "tool_call.input", Otlp::None, "";
        Output(output) = "tool_call.output", Otlp::None, "What the tool returned, or the error of a model call or of the agent";
        Task(task) = "task", Otlp::None, "";
        FinalOutput(final_output) = "final_output", Otlp::None, "";
        ResponseId(response_id) = "model_call.response_id", Otlp::Span(&["gen_ai.response.id"]), "The provider's id of the answer";
    }
    durations {
        FirstTokenMs(first_token_ms) = "model_call.first_token_ms", Otlp::Span(&["gen_ai.response.time_to_first_chunk"]),
            "Until the model's first token";
    }
}

impl Field {
    /// The parent and the key of each.
    const PLACES: [(Option<Self>, &str); Self::ALL.len()] = {
        let mut places = [(None, ""); _];
        let mut index = 0;
        while index < places.len() {
            let path = Self::ALL[index].name();
            places[index] = match (key_within(Self::ToolCall, path), key_within(Self::ModelCall, path)) {
                (Some(key), _) => (Some(Self::ToolCall), key),
                (_, Some(key)) => (Some(Self::ModelCall), key),
                _ => (None, path),
            };
            index += 1;
        }
        places
    };

    /// The object that it is a member of, unless that is the record.
    #[inline(always)]
    pub const fn parent(self) -> Option<Self> {
        Self::PLACES[self as usize].0
    }

    /// Its name within that object.
    #[inline(always)]
    pub const fn key(self) -> &'static str {
        Self::PLACES[self as usize].1
    }
}

/// What follows the object's name and a dot.
const fn key_within(object: Field, path: &'static str) -> Option<&'static str> {
    match path.split_at_checked(object.name().len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(object.name()) && !rest.is_empty() => {
            Some(rest.split_at(1).1)
        }
        _ => None,
    }
}
