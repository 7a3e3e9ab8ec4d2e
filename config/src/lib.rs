//! The config folder, parsed and checked. A missing file or key takes its default.

mod boundary;
mod environment;
pub mod folder;
mod harness;
mod learning;
pub mod litellm;
pub mod lookup;
mod mapping;
mod notify;
mod otlp;
mod own_sql;
pub mod phrases;
mod prices;
mod regularization;
mod rollout;
mod schema;
mod scope;
mod serving;
mod storage;
mod tasks;
mod template;
mod version;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};

use regex::Regex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::lookup::LookupFile;
use crate::lookup::Lookup;

pub use self::boundary::*;
pub use self::environment::is_setting;
pub use self::harness::*;
pub use self::learning::*;
pub use self::mapping::*;
pub use self::notify::*;
pub use self::otlp::*;
pub use self::own_sql::*;
pub use self::prices::*;
pub use self::regularization::*;
pub use self::rollout::*;
pub use self::schema::schema_of;
pub use self::scope::Scope;
pub use self::serving::*;
pub use self::storage::*;
pub use self::tasks::*;
pub use self::template::*;
pub use self::version::*;

pub const TASKS_FILE: &str = "task_config.yaml";
pub const REGULARIZATION_FILE: &str = "regularization.yaml";
pub const HARNESS_FILE: &str = "harness_config.yaml";
pub const PRICES_FILE: &str = "prices.yaml";
/// JSON, since it holds thousands of models and every command reads it.
pub const IMPORTED_PRICES_FILE: &str = "imported_prices.json";
/// Not a file: the variables that are settings, as a JSON object. It goes with the files wherever they are sent.
pub const ENVIRONMENT: &str = "environment";

/// The text of each file, by its path in the config folder.
pub type ConfigFiles = BTreeMap<String, String>;

#[derive(Debug, thiserror::Error)]
#[error("{file}: {problem}")]
pub struct ConfigError {
    pub file: String,
    pub problem: String,
}

/// It serializes with every default filled in and without credentials, which is the form
/// that the journal keeps and the query runner gets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Config {
    pub tasks: Tasks,
    pub regularization: Regularization,
    pub harness: Harness,
    pub prices: Prices,
    /// SQL by name.
    pub anchors: BTreeMap<String, String>,
    #[serde(default)]
    pub views: BTreeMap<String, String>,
    #[serde(default)]
    pub metrics: BTreeMap<String, String>,
    #[serde(default)]
    pub monitors: BTreeMap<String, String>,
    pub tables: BTreeMap<String, LookupFile>,
    pub templates: BTreeMap<String, Template>,
}

impl Config {
    pub fn parse(files: &ConfigFiles) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        let in_file = |file: &str| {
            let file = file.to_owned();
            move |problem| ConfigError { file, problem }
        };
        for (path, text) in
            files.iter().filter(|(path, _)| ![ENVIRONMENT, IMPORTED_PRICES_FILE].contains(&path.as_str()))
        {
            config.add_file(path, text).map_err(in_file(path))?;
        }
        if let Some(variables) = files.get(ENVIRONMENT) {
            config.harness = environment::apply(&config.harness, variables).map_err(in_file(ENVIRONMENT))?;
        }
        if let Some(text) = files.get(IMPORTED_PRICES_FILE) {
            let imported = serde_json::from_str(text).map_err(|error| error.to_string());
            config.prices.add_imported(imported.map_err(in_file(IMPORTED_PRICES_FILE))?);
        }
        config.prices.check().map_err(in_file(PRICES_FILE))?;
        let unknown = config.regularization.anchors.keys().find(|name| !config.anchors.contains_key(*name));
        if let Some(name) = unknown {
            let problem = format!("`anchors` has a switch for `{name}`, but there is no such anchor");
            return Err(ConfigError { file: REGULARIZATION_FILE.into(), problem });
        }
        if let Some(agent) =
            config.regularization.rollout.agents.keys().find(|agent| !config.tasks.agents.contains_key(*agent))
        {
            let problem = format!("`rollout.agents` has settings for `{agent}`, which {TASKS_FILE} does not declare");
            return Err(ConfigError { file: REGULARIZATION_FILE.into(), problem });
        }
        config.check_names().map(|()| config)
    }

    /// Those that one file gives to another.
    fn check_names(&self) -> Result<(), ConfigError> {
        let fault = |file: String, problem: String| Err(ConfigError { file, problem });
        if let Some(name) = self.regularization.metrics.keys().find(|name| !self.metrics.contains_key(*name)) {
            let problem = format!("`metrics` has `{name}`, but there is no {}", SqlKind::Metric.path(name));
            return fault(REGULARIZATION_FILE.into(), problem);
        }
        if let Some((name, table)) = self.tables.iter().find(|(name, _)| self.views.contains_key(*name)) {
            return fault(SqlKind::View.path(name), format!("{} has the same name; rename one", table.path(name)));
        }
        if let Some(name) = self.views.keys().find(|name| Stream::from_name(name).is_some()) {
            return fault(SqlKind::View.path(name), format!("`{name}` is a built-in stream; rename the file"));
        }
        let mut published = self.harness.publish.iter().flat_map(|publish| publish.topics.keys());
        match published.find(|name| Stream::from_name(name).is_none() && !self.views.contains_key(*name)) {
            Some(name) => {
                let known = Stream::ALL.iter().map(|stream| stream.name()).chain(self.views.keys().map(String::as_str));
                fault(
                    HARNESS_FILE.into(),
                    format!("publish.topics: `{name}` is not one of {}", Vec::from_iter(known).join(", ")),
                )
            }
            None => Ok(()),
        }
    }

    fn add_table(&mut self, name: &str, file: LookupFile) -> Result<(), String> {
        let name = name.to_lowercase();
        let earlier = self.tables.insert(name.clone(), file);
        earlier.map_or(Ok(()), |earlier| Err(format!("{} has the same name; remove one", earlier.path(&name))))
    }

    fn add_file(&mut self, path: &str, text: &str) -> Result<(), String> {
        let (folder, file) = path.split_once('/').unwrap_or(("", path));
        let (name, extension) = file.rsplit_once('.').unwrap_or((file, ""));
        match (folder, file, extension.to_ascii_lowercase().as_str()) {
            ("", TASKS_FILE, _) => {
                self.tasks = yaml(text)?;
                self.tasks.check()?;
            }
            ("", REGULARIZATION_FILE, _) => {
                self.regularization = yaml(text)?;
                self.regularization.rollout.check()?;
                self.regularization.lessons.check()?;
                self.regularization.boundary.check()?;
            }
            ("", HARNESS_FILE, _) => {
                self.harness = yaml(text).map_err(|problem| without_values(&problem))?;
                self.harness.check()?;
            }
            ("", PRICES_FILE, _) => self.prices = yaml(text)?,
            (_, _, "sql") if let Some(kind) = SqlKind::from_name(folder) => drop(self.add_sql(kind, name, text)?),
            ("tables", _, "csv") => {
                Lookup::parse(text)?;
                self.add_table(name, LookupFile::Csv(text.into()))?;
            }
            ("tables", _, "parquet") => self.add_table(name, LookupFile::Parquet { base64: text.into() })?,
            ("templates", _, "yaml" | "yml") => drop(self.templates.insert(name.into(), yaml(text)?)),
            _ => {
                return Err(format!(
                    "not a config file; expected {TASKS_FILE}, {REGULARIZATION_FILE}, {HARNESS_FILE}, {PRICES_FILE}, \
                     or a file in anchors, views, metrics, monitors, templates or tables"
                ));
            }
        }
        Ok(())
    }

    /// Whether a running dataflow is still right under `other`. It reads no anchor, monitor or template, and only the
    /// lookup tables and thresholds of its views and metrics.
    pub fn has_same_dataflow(&self, other: &Self) -> bool {
        let parts = |config: &Self| {
            let Regularization { boundary, evaluator, .. } = &config.regularization;
            let tables = config.tables.iter().filter(|(name, _)| config.views_mention(name));
            let tables = BTreeMap::from_iter(tables.map(|(name, file)| (name, file.digest())));
            let mut parameters = config.regularization.parameters();
            parameters.retain(|name, _| config.views_mention(&format!("${name}")));
            let judged = Vec::from_iter(config.regularization.metrics.keys());
            let own_sql = serde_json::json!([config.views, config.metrics, judged, tables, parameters]);
            serde_json::json!([config.tasks, config.harness, config.prices, boundary, evaluator, own_sql])
        };
        parts(self) == parts(other)
    }

    pub fn switch_of(&self, anchor: &str) -> Switch {
        self.regularization.anchors.get(anchor).copied().unwrap_or(Switch::On)
    }

    /// The anchors that are asked, those in shadow too, as name and SQL.
    pub fn active_anchors(&self) -> impl Iterator<Item = (&str, &str)> {
        let active = self.anchors.iter().filter(|(name, _)| self.switch_of(name) != Switch::Off);
        active.map(|(name, sql)| (name.as_str(), sql.as_str()))
    }
}

/// An error leaves out the lines around the fault, which may hold a password.
pub fn yaml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    // Copied from a web page, it looks like a space, and YAML takes it for part of a key or a value.
    let misplaced = Pattern::built_in(r"^[ -]*([\w.-]+: *)?\u{a0}");
    if let Some(line) = text.lines().position(|line| misplaced.0.is_match(line)) {
        return Err(format!("line {} has a no-break space where a plain one belongs", line + 1));
    }
    serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())
}

/// For a file with credentials. A slip such as `password:hunter2`, with no space, makes one part of a key.
fn without_values(problem: &str) -> String {
    let value = Pattern::built_in(r#"(?s)(string|integer|floating point) ("(\\.|[^"\\])*"|`[^`]*`)"#);
    let rest_of_key = Pattern::built_in(r"(?s)((?:field|key|variant):? `?[\w.-]*)[:= ].*?(`, expected|, set |$)");
    rest_of_key.0.replace_all(&value.0.replace_all(problem, "$1"), "$1…$2").into_owned()
}

pub(crate) const fn positive(number: u32) -> NonZeroU32 {
    NonZeroU32::new(number).expect("defaults are positive")
}

/// A regular expression that is known to compile.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(pub Regex);

impl Pattern {
    /// Each is compiled once, though every section that is read asks for its defaults.
    fn built_in(pattern: &'static str) -> Self {
        static COMPILED: Mutex<BTreeMap<&str, Regex>> = Mutex::new(BTreeMap::new());
        let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
        Self(
            compiled
                .entry(pattern)
                .or_insert_with(|| Regex::new(pattern).expect("built-in patterns are valid"))
                .clone(),
        )
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;
    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        Regex::new(&pattern).map(Self)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().into()
    }
}

/// A number from 0 to `MAX`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct UpTo<const MAX: u32>(pub f64);

pub type Share = UpTo<1>;
pub type Amount = UpTo<1_000_000>;

impl<const MAX: u32> TryFrom<f64> for UpTo<MAX> {
    type Error = String;
    fn try_from(number: f64) -> Result<Self, String> {
        let fits = (0.0..=f64::from(MAX)).contains(&number);
        fits.then_some(Self(number)).ok_or_else(|| format!("{number} is not from 0 to {MAX}"))
    }
}

impl<const MAX: u32> From<UpTo<MAX>> for f64 {
    fn from(number: UpTo<MAX>) -> Self {
        number.0
    }
}

/// Declares a config section with each key's default beside its type.
macro_rules! section {
    ($(#[$meta:meta])* $name:ident { $($(#[$key_meta:meta])* $key:ident: $type:ty = $default:expr,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, serde::Serialize, schemars::JsonSchema)]
        #[schemars(default, deny_unknown_fields, transform = crate::schema::allow_null)]
        pub struct $name {
            $($(#[$key_meta])* pub $key: $type,)+
        }

        /// Null is absent: that is what YAML makes of a key whose contents are commented out.
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                #[derive(Default, serde::Deserialize)]
                #[serde(deny_unknown_fields)]
                struct Given {
                    $($key: Option<$type>,)+
                }
                let given = Option::<Given>::deserialize(deserializer)?.unwrap_or_default();
                let defaults = Self::default();
                Ok(Self { $($key: given.$key.unwrap_or(defaults.$key),)+ })
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)+ }
            }
        }
    };
}
pub(crate) use section;

#[cfg(test)]
mod tests;
