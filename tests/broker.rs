//! A real Apache Kafka broker on loopback, with a plain listener and one with TLS and SASL.
//! It needs Java, and Maven to fetch its jars; without them the test fails.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tempfile::TempDir;

pub const TIMEOUT: Duration = Duration::from_secs(120);
pub const PASSWORD: &str = "loopback-only";
const POM: &str = include_str!("kafka/pom.xml");

pub struct Broker {
    /// Ends the broker when its input closes, so also when the tests are killed.
    keeper: Child,
    command: Command,
    folder: TempDir,
    pub address: String,
    pub secure_address: String,
}

fn run(command: &mut Command) {
    let program = command.get_program().to_owned();
    let output =
        command.output().unwrap_or_else(|error| panic!("cannot run {program:?}: {error}; tests/run installs it"));
    assert!(
        output.status.success(),
        "{command:?}: {}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

fn class_path() -> PathBuf {
    // The benchmarks use this file too, and are given no such folder.
    let scratch = option_env!("CARGO_TARGET_TMPDIR").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/../target/tmp"));
    let folder = Path::new(scratch).join("kafka-jars");
    if fs::read_to_string(folder.join("pom.xml")).ok().as_deref() != Some(POM) {
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        let pom = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/kafka/pom.xml");
        let goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
        run(Command::new("mvn")
            .args(["-q", "-B", goal, "-f"])
            .arg(pom)
            .arg(format!("-DoutputDirectory={}", folder.display())));
        fs::write(folder.join("pom.xml"), POM).unwrap();
    }
    folder.join("*")
}

impl Broker {
    /// One for all tests that run at the same time. It ends with the last of them.
    pub fn shared() -> Arc<Self> {
        static RUNNING: Mutex<Weak<Broker>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let broker = running.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *running = Arc::downgrade(&broker);
        broker
    }

    pub fn start() -> Self {
        Self::start_with("-Xmx512m -XX:TieredStopAtLevel=1", &std::env::temp_dir())
    }

    pub fn start_with(java_options: &str, scratch: &Path) -> Self {
        let (folder, jars) = (tempfile::tempdir_in(scratch).unwrap(), class_path());
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [address, secure_address, controller] =
            listeners.map(|listener| listener.local_addr().unwrap().to_string());
        let keytool = |arguments: &str| {
            let store = ["-keystore", "broker.p12", "-storepass", PASSWORD, "-alias", "broker"];
            run(Command::new("keytool").current_dir(&folder).args(arguments.split(' ')).args(store));
        };
        keytool("-genkeypair -keyalg RSA -dname CN=127.0.0.1 -ext SAN=ip:127.0.0.1 -validity 2");
        keytool("-exportcert -rfc -file broker.pem");
        let settings = format!(
            "process.roles=broker,controller
             node.id=1
             controller.quorum.voters=1@{controller}
             controller.listener.names=CONTROLLER
             listeners=PLAINTEXT://{address},SASL_SSL://{secure_address},CONTROLLER://{controller}
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
             sasl.enabled.mechanisms=PLAIN
             listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule \
                 required user_rrsi=\"{PASSWORD}\";
             ssl.keystore.type=PKCS12
             ssl.keystore.location=broker.p12
             ssl.keystore.password={PASSWORD}
             log.dirs=logs
             auto.create.topics.enable=false
             offsets.topic.replication.factor=1
             offsets.topic.num.partitions=1
             transaction.state.log.replication.factor=1
             transaction.state.log.min.isr=1
             transaction.state.log.num.partitions=1
             log.cleaner.backoff.ms=200
             log.cleaner.dedupe.buffer.size=4194304
             broker.session.timeout.ms=3000
             broker.heartbeat.interval.ms=500
             log.retention.ms=-1"
        );
        fs::write(folder.path().join("broker.properties"), settings).unwrap();
        let format = "kafka.tools.StorageTool format -t AAAAAAAAAAAAAAAAAAAAAg -c broker.properties";
        run(Command::new("java").current_dir(&folder).arg("-cp").arg(&jars).args(format.split(' ')));

        let script = r#"java $1 -cp "$0" kafka.Kafka broker.properties & read -r _; kill -9 $!; wait"#;
        let log = File::options().create(true).append(true).open(folder.path().join("broker.log")).unwrap();
        let mut keeper = Command::new("sh");
        keeper
            .current_dir(&folder)
            .args(["-c", script])
            .arg(jars)
            .arg(java_options)
            .stdin(Stdio::piped())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        let broker = Self { keeper: keeper.spawn().unwrap(), command: keeper, folder, address, secure_address };
        broker.await_start();
        broker
    }

    fn await_start(&self) {
        let (started, log) = (Instant::now(), || fs::read_to_string(self.folder.path().join("broker.log")).unwrap());
        while !log().contains("Kafka Server started") || TcpStream::connect(&self.address).is_err() {
            assert!(started.elapsed() < TIMEOUT, "the broker did not start:\n{}", log());
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// With SIGKILL: waiting closes the keeper's input.
    pub fn kill(&mut self) {
        self.keeper.wait().unwrap();
    }

    pub fn start_again(&mut self) {
        File::create(self.folder.path().join("broker.log")).unwrap();
        self.keeper = self.command.spawn().unwrap();
        self.await_start();
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("broker.pem")
    }

    pub fn client(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let all = settings.iter().copied().chain([("bootstrap.servers", self.address.as_str())]);
        all.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    pub fn admin(&self) -> (AdminClient<DefaultClientContext>, AdminOptions) {
        (self.client(&[]).create().unwrap(), AdminOptions::new().operation_timeout(Some(TIMEOUT)))
    }

    /// Returns the topic as a source.
    pub fn create_topic(&self, name: &str, partitions: i32) -> String {
        self.create_topic_with(name, partitions, &[])
    }

    pub fn create_topic_with(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> String {
        let (admin, options) = self.admin();
        let topic =
            NewTopic { config: settings.to_vec(), ..NewTopic::new(name, partitions, TopicReplication::Fixed(1)) };
        futures::executor::block_on(admin.create_topics([&topic], &options)).unwrap().remove(0).unwrap();
        // The controller answers before the broker leads the partitions.
        let started = Instant::now();
        while (0..partitions).any(|partition| admin.inner().fetch_watermarks(name, partition, TIMEOUT).is_err()) {
            assert!(started.elapsed() < TIMEOUT, "the topic did not appear");
            std::thread::sleep(Duration::from_millis(50));
        }
        format!("kafka://{}/{name}", self.address)
    }

    pub fn delete_topic(&self, name: &str) {
        let (admin, options) = self.admin();
        futures::executor::block_on(admin.delete_topics(&[name], &options)).unwrap().remove(0).unwrap();
    }

    /// As retention would.
    pub fn delete_before(&self, topic: &str, partition: i32, offset: i64) {
        let ((admin, options), mut offsets) = (self.admin(), TopicPartitionList::new());
        offsets.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
        futures::executor::block_on(admin.delete_records(&offsets, &options)).unwrap();
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
    }
}
