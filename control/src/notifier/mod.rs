//! Sends each alert to each channel until it has been taken.

mod email;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rrsi_config::Notify;
use rrsi_model::text::one_line;
use rrsi_model::time::Time;
use rrsi_store::Workspace;
use rrsi_store::catalog::mailbox::Undelivered;
use rrsi_support::backoff::Backoff;
use serde_json::json;

use self::email::Mailer;
use crate::endpoint::Endpoint;
use crate::{ControlError, Result};

const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_mins(5);

pub enum Channel {
    /// One for each recipient, so that a wrong address holds up no other.
    Email(Box<Mailer>),
    Webhook(Endpoint),
}

pub fn channels(Notify { email, webhook, .. }: &Notify) -> std::result::Result<Vec<Channel>, String> {
    let mailers = email.as_ref().map(|email| Mailer::for_each_recipient(email, TIMEOUT)).transpose()?;
    let webhook =
        webhook.as_ref().map(|hook| Endpoint::new("notify.webhook", &hook.url, &hook.headers, TIMEOUT)).transpose()?;
    Ok(mailers.into_iter().flatten().map(Box::new).map(Channel::Email).chain(webhook.map(Channel::Webhook)).collect())
}

impl Channel {
    fn name(&self) -> String {
        match self {
            Self::Email(mailer) => format!("email:{}", mailer.recipient()),
            Self::Webhook(_) => "webhook".into(),
        }
    }

    fn send(
        &self,
        Undelivered { id, raised_at, alert }: &Undelivered,
        with_samples: bool,
    ) -> std::result::Result<(), String> {
        // A crash between sending and noting it repeats the message; this lets a receiver tell.
        let key = format!("rrsi-{id}-{}", raised_at.0);
        let body = alert.text(with_samples);
        match self {
            Self::Email(mailer) => mailer.send(&key, &alert.subject, body),
            Self::Webhook(endpoint) => {
                // Chat services show `text`, and read these three as markup.
                let text = format!("{}\n\n{body}", alert.subject)
                    .replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;");
                let kind = alert.kind;
                let agent = &alert.agent;
                let subject = &alert.subject;
                let message = json!({"id": id, "raised_at": raised_at, "kind": kind, "agent": agent, "subject": subject, "body": body, "text": text,
                    "severity": alert.severity, "resolves": alert.resolves});
                endpoint.post(&message, &key).map(drop)
            }
        }
    }
}

struct Backlog {
    /// All alerts up to this one have been delivered.
    done_to: i64,
    retry_at: Instant,
    backoff: Backoff,
}

impl Default for Backlog {
    fn default() -> Self {
        Self { done_to: 0, retry_at: Instant::now(), backoff: Backoff::up_to(LONGEST_WAIT) }
    }
}

pub struct Notifier {
    channels: Vec<Channel>,
    with_samples: bool,
    backlogs: HashMap<String, Backlog>,
}

impl Notifier {
    pub fn new(notify: &Notify) -> Result<Self> {
        let channels = channels(notify).map_err(ControlError::Setting)?;
        Ok(Self { channels, with_samples: notify.include_samples, backlogs: HashMap::new() })
    }

    pub fn deliver(&mut self, Workspace { catalog, heartbeat, .. }: &Workspace) -> Result<()> {
        for channel in &self.channels {
            let name = channel.name();
            let newest = catalog.mailbox().newest_alert()?;
            let backlog = self.backlogs.entry(name.clone()).or_default();
            if backlog.done_to >= newest || Instant::now() < backlog.retry_at {
                continue;
            }
            let pending = catalog.mailbox().undelivered(&name, Time::now())?;
            if pending.is_empty() {
                backlog.done_to = newest;
            }
            for undelivered in pending {
                // Each send has time limits of its own.
                let sent = heartbeat.while_waiting(|| channel.send(&undelivered, self.with_samples));
                let error = sent.err().map(|error| one_line(&error, 300));
                catalog.mailbox().note_attempt(undelivered.id, &name, error.as_deref(), Time::now())?;
                if let Some(error) = error {
                    let wait = backlog.backoff.next_wait();
                    tracing::warn!(
                        alert = undelivered.id,
                        channel = name,
                        "alert {} did not reach {name}; trying again in {} s: {error}",
                        undelivered.id,
                        wait.as_secs().max(1)
                    );
                    backlog.retry_at = Instant::now() + wait;
                    break;
                }
                backlog.backoff.reset();
            }
        }
        Ok(())
    }
}
