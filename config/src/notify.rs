//! `alerts` and `notify` in `harness_config.yaml`: what a person is told, and how.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use rrsi_model::named_enum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Share, UpTo, positive, section};

/// In a spend limit: each agent or tenant, counted apart.
pub const EACH: &str = "*";

section! {
    AlertSettings {
        spend_limits: Vec<SpendLimit> = Vec::new(),
        invented_tools: bool = true,
        /// Each Monday, of what changed in the week before.
        digest: bool = true,
        /// This many refusals in a row of one agent, tool and action make a report.
        escalate_refusals: NonZeroU32 = positive(3),
        /// So do this many hours under a baseline, or of a failure that nothing is mending,
        escalate_hours: NonZeroU32 = positive(5),
        /// if it is in at least this share of a tool's calls.
        escalate_share: Share = UpTo(0.05),
    }
}

named_enum! {
    #[derive(Default)]
    pub enum SpendPeriod {
        #[default]
        Day = "day",
        Month = "month",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SpendLimit {
    pub agent: Option<String>,
    pub tenant: Option<String>,
    pub usd: UpTo<{ u32::MAX }>,
    #[serde(default)]
    pub per: SpendPeriod,
}

impl AlertSettings {
    pub(crate) fn check(&self) -> Result<(), String> {
        match self.spend_limits.iter().any(|limit| limit.agent.is_none() && limit.tenant.is_none()) {
            true => Err(format!("a spend limit needs `agent` or `tenant`; \"{EACH}\" stands for each one")),
            false => Ok(()),
        }
    }
}

section! {
    Notify {
        email: Option<Email> = None,
        webhook: Option<Webhook> = None,
        /// Logs hold secrets, so by default no logged text leaves with a report.
        include_samples: bool = false,
    }
}

named_enum! {
    #[derive(Default)]
    pub enum MailSecurity {
        #[default]
        StartTls = "starttls",
        Tls = "tls",
        Plain = "none",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Email {
    pub host: String,
    pub port: Option<u16>,
    #[serde(default)]
    pub security: MailSecurity,
    pub username: Option<String>,
    pub password: Option<String>,
    pub from: String,
    pub to: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}
