//! Sends each alert to each channel until it has been taken.

mod email;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rrsi_model::alert::one_line;
use rrsi_model::config::Notify;
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use rrsi_store::outbox::Undelivered;
use serde_json::json;

use self::email::Mailer;
use crate::endpoint::Endpoint;
use crate::{ControlError, Result};

const TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_WAIT: Duration = Duration::from_secs(1);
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
        let (key, body) = (format!("rrsi-{id}-{}", raised_at.0), alert.text(with_samples));
        match self {
            Self::Email(mailer) => mailer.send(&key, &alert.subject, body),
            Self::Webhook(endpoint) => {
                // Chat services show `text`, and read these three as markup.
                let text = format!("{}\n\n{body}", alert.subject)
                    .replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;");
                let (kind, agent, subject) = (alert.kind, &alert.agent, &alert.subject);
                let message = json!({"id": id, "raised_at": raised_at, "kind": kind, "agent": agent, "subject": subject, "body": body, "text": text});
                endpoint.post(&message, &key).map(drop)
            }
        }
    }
}

#[derive(Default)]
struct Backlog {
    /// All alerts up to this one have been delivered.
    done_to: i64,
    /// When to try again after a failure, and how long that wait was.
    retry: Option<(Instant, Duration)>,
}

pub struct Courier {
    channels: Vec<Channel>,
    with_samples: bool,
    backlogs: HashMap<String, Backlog>,
}

impl Courier {
    pub fn new(notify: &Notify) -> Result<Self> {
        let channels = channels(notify).map_err(ControlError::Setting)?;
        Ok(Self { channels, with_samples: notify.include_samples, backlogs: HashMap::new() })
    }

    pub fn deliver(&mut self, catalog: &Catalog) -> Result<()> {
        for channel in &self.channels {
            let (name, newest) = (channel.name(), catalog.newest_alert()?);
            let backlog = self.backlogs.entry(name.clone()).or_default();
            if backlog.done_to >= newest || backlog.retry.is_some_and(|(at, _)| Instant::now() < at) {
                continue;
            }
            let pending = catalog.undelivered(&name, Time::now())?;
            if pending.is_empty() {
                backlog.done_to = newest;
            }
            for undelivered in pending {
                let error = channel.send(&undelivered, self.with_samples).err().map(|error| one_line(&error, 300));
                catalog.note_attempt(undelivered.id, &name, error.as_deref(), Time::now())?;
                let wait = backlog.retry.take().map_or(FIRST_WAIT, |(_, last)| (2 * last).min(LONGEST_WAIT));
                if let Some(error) = error {
                    tracing::warn!(
                        "alert {} did not reach {name}; trying again in {} s: {error}",
                        undelivered.id,
                        wait.as_secs()
                    );
                    backlog.retry = Some((Instant::now() + wait, wait));
                    break;
                }
            }
        }
        Ok(())
    }
}
