//! A real S3 server on loopback: SeaweedFS, which `tests/run` installs. Without it the test fails.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use serde_json::json;
use tempfile::TempDir;

use crate::server::eventually;

pub const BUCKET: &str = "logs";
const ACCESS_KEY: &str = "loopback";
const SECRET_KEY: &str = "loopback-only";
const PORTS: [&str; 8] = [
    "s3.port",
    "s3.port.grpc",
    "master.port",
    "master.port.grpc",
    "volume.port",
    "volume.port.grpc",
    "filer.port",
    "filer.port.grpc",
];

pub struct S3 {
    /// Ends the server when its input closes, so also when the tests are killed.
    keeper: Child,
    command: Command,
    _folder: TempDir,
    filer: String,
    endpoint: String,
}

impl S3 {
    pub fn start() -> Self {
        let (folder, weed) =
            (tempfile::tempdir().unwrap(), concat!(env!("CARGO_TARGET_TMPDIR"), "/seaweedfs/bin/weed"));
        assert!(fs::exists(weed).unwrap(), "there is no {weed}; tests/run installs it");
        let keys = json!([{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]);
        let users = json!({"identities": [{"name": "rrsi", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}]});
        fs::write(folder.path().join("users.json"), users.to_string()).unwrap();
        let ports =
            PORTS.map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).map(|held| held.local_addr().unwrap().port());
        let script = r#""$0" server -ip=127.0.0.1 -ip.bind=127.0.0.1 -dir=. -master.telemetry=false -master.volumeSizeLimitMB=64 \
            -volume.max=32 -s3 -s3.config=users.json -s3.port.iceberg=0 "$@" & read -r _; kill -9 $!; wait"#;
        let (log, mut keeper) = (File::create(folder.path().join("s3.log")).unwrap(), Command::new("sh"));
        keeper.current_dir(&folder).args(["-c", script, weed]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log);
        keeper.args(PORTS.iter().zip(ports).map(|(name, port)| format!("-{name}={port}")));
        let [endpoint, filer] = [ports[0], ports[6]].map(|port| format!("http://127.0.0.1:{port}"));
        let s3 = Self { keeper: keeper.spawn().unwrap(), command: keeper, _folder: folder, filer, endpoint };
        s3.await_start();
        s3
    }

    fn await_start(&self) {
        // A folder under /buckets is a bucket.
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let file = format!("{}/buckets/{BUCKET}/ready", self.filer);
        // A small one would be kept with its name, and need no volume.
        eventually("SeaweedFS stores a file", || agent.put(&file).send(vec![0; 100_000]).ok());
        eventually("its S3 port answers", || agent.get(format!("{}/status", self.endpoint)).call().ok());
    }

    /// With SIGKILL: waiting closes the keeper's input.
    pub fn kill(&mut self) {
        self.keeper.wait().unwrap();
    }

    /// In place of the server that was killed: its port takes connections and never answers, until this is dropped.
    pub fn freeze(&self) -> TcpListener {
        TcpListener::bind(self.endpoint.trim_start_matches("http://")).unwrap()
    }

    pub fn start_again(&mut self) {
        self.keeper = self.command.spawn().unwrap();
        self.await_start();
    }

    /// With keys, so that the client never asks a cloud's metadata address for them.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let settings = [
            ("AWS_ENDPOINT_URL", self.endpoint.as_str()),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
        ];
        settings.map(|(name, value)| (name, value.to_owned())).into()
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        self.kill();
    }
}
