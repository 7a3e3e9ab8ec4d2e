//! `harness_config.yaml`: how rrsi itself runs.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::time::Duration;

use crate::ViewSettings;
use crate::{
    AlertSettings, Mapping, ModelSettings, Notify, OtlpSettings, Pattern, Publish, RecallSettings, Share, Storage,
    Suite, Tls, Tokens, UpTo, positive, section,
};

section! {
    /// What may hold a credential is never serialized.
    Harness {
        /// What `serve` follows if its command line names nothing.
        #[serde(skip_serializing)]
        sources: Vec<String> = Vec::new(),
        listen: SocketAddr = (Ipv4Addr::LOCALHOST, 8790).into(),
        #[serde(skip_serializing)]
        tokens: Tokens = Tokens::default(),
        #[serde(skip_serializing)]
        tls: Option<Tls> = None,
        commit_seconds: NonZeroU32 = positive(3),
        reflect_seconds: NonZeroU32 = positive(30),
        /// Past this much in a UTC day, only counts and samples of rejected records are kept.
        rejected_mib_per_day: u32 = 1024,
        /// librdkafka properties.
        #[serde(skip_serializing)]
        kafka: BTreeMap<String, String> = BTreeMap::new(),
        #[serde(skip_serializing)]
        storage: Storage = Storage::default(),
        #[serde(skip_serializing)]
        publish: Option<Publish> = None,
        #[serde(skip_serializing)]
        suite: Option<Suite> = None,
        #[serde(skip_serializing)]
        notify: Notify = Notify::default(),
        otlp: OtlpSettings = OtlpSettings::default(),
        /// For logs in another format. The first that fits a record is used.
        mappings: Vec<Mapping> = Vec::new(),
        alerts: AlertSettings = AlertSettings::default(),
        classes: ClassSettings = ClassSettings::default(),
        /// An `environment` that matches is shown, and decides nothing.
        non_production_pattern: Pattern = Pattern::built_in(concat!(
            r"(?i)(^|[^a-z])(stag(e|ing)|stg|dev(el(op(ment)?)?)?|test(s|ing)?|qa|uat|sandbox|local(host)?|preview|ci|demo|",
            r"integration|(pre|non).?prod(uction)?)([^a-z]|$)"
        )),
        drift: DriftSettings = DriftSettings::default(),
        reflector: ReflectorSettings = ReflectorSettings::default(),
        models: ModelSettings = ModelSettings::default(),
        recall: RecallSettings = RecallSettings::default(),
        memory: MemorySettings = MemorySettings::default(),
        sql: SqlLimits = SqlLimits::default(),
        views: ViewSettings = ViewSettings::default(),
    }
}

impl Harness {
    pub(crate) fn with_credentials(&self) -> serde_json::Value {
        let Self { sources, tokens, tls, kafka, storage, publish, suite, notify, .. } = self;
        let mut all = serde_json::json!({
            "sources": sources, "tokens": tokens, "tls": tls, "kafka": kafka,
            "storage": storage, "publish": publish, "suite": suite, "notify": notify,
        });
        serde_json::json!(self).as_object().into_iter().flatten().for_each(|(key, value)| all[key] = value.clone());
        all
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        self.tokens.check()?;
        // Errors name a property, so its value must not have slipped into the name.
        let is_name = |key: &String| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte));
        if !self.kafka.keys().all(is_name) {
            return Err("a key under `kafka` is not a property's name; write `name: value`, with a space".into());
        }
        self.mappings.iter().try_for_each(Mapping::check)?;
        self.alerts.check()?;
        self.storage.check()?;
        self.publish.iter().try_for_each(Publish::check)?;
        self.suite.iter().try_for_each(Suite::check)
    }
}

section! {
    #[derive(Copy)]
    ClassSettings {
        slow_ms: UpTo<{ u32::MAX }> = UpTo(5000.0),
        low_score: Share = UpTo(0.6),
    }
}

section! {
    #[derive(Copy)]
    DriftSettings {
        min_fall: Share = UpTo(0.02),
        standard_errors: UpTo<100> = UpTo(5.0),
        baseline_sessions: u32 = 100,
        window_sessions: u32 = 30,
    }
}

section! {
    ReflectorSettings {
        batch_steps: u32 = 5,
        batch_sessions: u32 = 3,
        batch_share: Share = UpTo(0.01),
        streak_steps: NonZeroU32 = positive(3),
        wait_after_failure_hours: u32 = 6,
        timeout_multiplier: UpTo<100> = UpTo(1.5),
        backoff_multiplier: UpTo<100> = UpTo(4.0),
        /// Whether rrsi may change those two, and the similarity and half-life of recall.
        self_tuning: bool = true,
        draft_lessons: bool = true,
        /// So many must have got past an error in the same way.
        lesson_sessions: NonZeroU32 = positive(3),
        /// An error line that matches may succeed if the call is tried again.
        transient_pattern: Pattern = Pattern::built_in(concat!(
        r"(?i)rate.?limit|too many (requests|connections)|throttl|overloaded|temporar(y|ily)|unavailable|",
        r"(try again|retry) (later|in|after)|please retry|connection (refused|reset|aborted|closed|error|lost)|",
        r"ConnectionError|ECONN|EAI_AGAIN|broken pipe|socket hang up|deadlock|database is locked|",
        r"bad gateway|internal server error|(http|status|code|error)\W{1,4}(429|50[0234])(\D|$)"
    )),
    }
}

section! {
    /// How many items all workers together keep in memory. Past that, history is consulted.
    #[derive(Copy)]
    MemorySettings {
        fingerprints: usize = 5_000_000,
        /// How far back a record with no timestamp is checked for resends.
        untimed_fingerprints: usize = 10_000_000,
        sessions: usize = 250_000,
        /// How far back a late record finds its session.
        session_index: usize = 20_000_000,
        /// The label combinations of each live view. Further ones count under `other`.
        live_keys: usize = 20_000,
        /// How far back a late span or score finds its trace.
        spans: usize = 500_000,
        /// Past this, the spans that have waited longest go with what is known.
        waiting_spans_mib: u32 = 256,
    }
}

section! {
    #[derive(Copy)]
    SqlLimits {
        memory_mib: NonZeroU32 = positive(2048),
        seconds: NonZeroU32 = positive(120),
        result_mib: NonZeroU32 = positive(256),
    }
}

impl SqlLimits {
    /// Twice the limit of one query, since a decision asks several under one snapshot.
    pub fn longest_snapshot(&self) -> Duration {
        Duration::from_secs(2 * u64::from(self.seconds.get()))
    }
}
