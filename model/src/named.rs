//! Enums whose variants have one fixed name in JSON, YAML, Parquet and SQL.

#[doc(hidden)]
pub use {schemars, utoipa};

/// Declares an enum with `name`, `from_name`, `ALL`, `Display`, serde support, and schemas for config files and OpenAPI.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $vis:vis enum $enum:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $name:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $vis enum $enum {
            $($(#[$variant_meta])* #[serde(rename = $name)] $variant,)+
        }

        impl $enum {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }

        impl $crate::named::schemars::JsonSchema for $enum {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($enum).into()
            }

            fn json_schema(_: &mut $crate::named::schemars::SchemaGenerator) -> $crate::named::schemars::Schema {
                $crate::named::schemars::json_schema!({"type": "string", "enum": [$($name),+]})
            }
        }

        impl $crate::named::utoipa::ToSchema for $enum {}

        impl $crate::named::utoipa::PartialSchema for $enum {
            fn schema() -> $crate::named::utoipa::openapi::RefOr<$crate::named::utoipa::openapi::Schema> {
                use $crate::named::utoipa::openapi::{ObjectBuilder, Type};
                ObjectBuilder::new().schema_type(Type::String).enum_values(Some([$($name),+])).into()
            }
        }

        impl std::fmt::Display for $enum {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.name())
            }
        }
    };
}
