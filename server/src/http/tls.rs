//! TLS 1.2 and 1.3, with a certificate that can be renewed while `serve` runs.

use std::path::{Path, PathBuf};
use std::pin::Pin;

use anyhow::{Context, Result, bail};
use openssl::pkey::PKey;
use openssl::ssl::{AlpnError, Ssl, SslAcceptor, SslMethod, select_next_proto};
use openssl::x509::X509;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use crate::context::AppContext;

const PROTOCOLS: &[u8] = b"\x02h2\x08http/1.1";

#[derive(Clone)]
pub struct Tls {
    /// The certificate's and the key's.
    paths: [PathBuf; 2],
    contents: [Vec<u8>; 2],
    acceptor: SslAcceptor,
}

impl Tls {
    pub fn load(context: &AppContext) -> Result<Option<Self>> {
        let folder = context.config_path.as_deref().unwrap_or(Path::new(""));
        let paths =
            context.config.harness.tls.as_ref().map(|tls| [folder.join(&tls.certificate), folder.join(&tls.key)]);
        paths.map(|paths| Self::new(read(&paths)?, paths)).transpose()
    }

    /// After an error, the last certificate stays in use.
    pub fn renew(&mut self) -> Result<()> {
        let contents = read(&self.paths)?;
        if contents != self.contents {
            *self = Self::new(contents, self.paths.clone())?;
            tracing::info!("the new TLS certificate is in use");
        }
        Ok(())
    }

    fn new(contents: [Vec<u8>; 2], paths: [PathBuf; 2]) -> Result<Self> {
        let chain = X509::stack_from_pem(&contents[0]).unwrap_or_default();
        let Some((own, others)) = chain.split_first() else { bail!("tls.certificate: it holds no certificate in PEM") };
        // With a passphrase given, OpenSSL does not ask the terminal for one.
        let key = PKey::private_key_from_pem_passphrase(&contents[1], b"");
        let Ok(key) = key else { bail!("tls.key: it holds no private key in PEM, or one that needs a passphrase") };
        if !own.public_key()?.public_eq(&key) {
            bail!("tls.key is not the key of the first certificate in tls.certificate");
        }
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        acceptor.set_certificate(own).context("tls.certificate")?;
        acceptor.set_private_key(&key).context("tls.key")?;
        others.iter().try_for_each(|other| acceptor.add_extra_chain_cert(other.clone()))?;
        acceptor.set_alpn_select_callback(|_, offered| select_next_proto(PROTOCOLS, offered).ok_or(AlpnError::NOACK));
        Ok(Self { paths, contents, acceptor: acceptor.build() })
    }

    pub fn accept(&self, socket: TcpStream) -> impl Future<Output = Result<SslStream<TcpStream>>> + use<> {
        let session = Ssl::new(self.acceptor.context());
        async move {
            let mut stream = SslStream::new(session?, socket)?;
            Pin::new(&mut stream).accept().await?;
            Ok(stream)
        }
    }
}

/// An error names the setting and not its value, where the key itself may have been pasted.
fn read([certificate, key]: &[PathBuf; 2]) -> Result<[Vec<u8>; 2]> {
    let read = |path, name| std::fs::read(path).with_context(|| format!("cannot read the file that tls.{name} names"));
    Ok([read(certificate, "certificate")?, read(key, "key")?])
}
