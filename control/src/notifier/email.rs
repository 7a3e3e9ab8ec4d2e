//! Plain-text mail over SMTP.

use std::time::Duration;

use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::transport::smtp::authentication::Credentials;
use lettre::{Address, Message, SmtpTransport, Transport};
use rrsi_config::{Email, MailSecurity};

pub struct Mailer {
    transport: SmtpTransport,
    from: Mailbox,
    to: Mailbox,
}

impl Mailer {
    pub fn for_each_recipient(email: &Email, timeout: Duration) -> Result<Vec<Self>, String> {
        let builder = match email.security {
            MailSecurity::StartTls => SmtpTransport::starttls_relay(&email.host),
            MailSecurity::Tls => SmtpTransport::relay(&email.host),
            MailSecurity::Plain => Ok(SmtpTransport::builder_dangerous(&email.host)),
        };
        let mut builder = builder.map_err(|error| format!("notify.email: {error}"))?.timeout(Some(timeout));
        if let Some(port) = email.port {
            builder = builder.port(port);
        }
        match (&email.username, &email.password) {
            (None, None) => {}
            _ if email.security == MailSecurity::Plain => {
                return Err("notify.email: a password needs `security` starttls or tls".into());
            }
            (Some(username), Some(password)) => {
                builder = builder.credentials(Credentials::new(username.clone(), password.clone()))
            }
            _ => return Err("notify.email: `username` and `password` go together".into()),
        }
        if email.to.is_empty() {
            return Err("notify.email: `to` names nobody".into());
        }
        let mailbox = |text: &String| {
            text.parse::<Mailbox>().map_err(|error| format!("notify.email: `{text}` is not an address: {error}"))
        };
        let transport = builder.build();
        let from = mailbox(&email.from)?;
        email
            .to
            .iter()
            .map(|to| Ok(Self { transport: transport.clone(), from: from.clone(), to: mailbox(to)? }))
            .collect()
    }

    pub fn recipient(&self) -> &Address {
        &self.to.email
    }

    pub fn send(&self, key: &str, subject: &str, body: &str) -> Result<(), String> {
        let message = Message::builder()
            .from(self.from.clone())
            .to(self.to.clone())
            .message_id(Some(format!("<{key}@{}>", self.from.email.domain())))
            .subject(format!("[rrsi] {subject}"))
            .header(ContentType::TEXT_PLAIN)
            .body(body.to_owned());
        self.transport.send(&message.map_err(|error| error.to_string())?).map(drop).map_err(|error| error.to_string())
    }
}
