//! The shapes of the lines that programs print when they fail.
//!
//! Every shape is anchored at the start of a line. That is what tells an error from a mention
//! of one: source listings, diffs, search hits and prose put something else there.

use std::sync::LazyLock;

use regex::Regex;

pub fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("built-in patterns are valid")
}

/// What a line is. A line that has several shapes has the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The harness says that the command exited with 0.
    CleanExit,
    /// The harness gave up on the command.
    Killed,
    /// The harness says that the command exited with something else.
    FailedExit,
    FailingSummary,
    PassingSummary,
    /// Announces an error that a later line names.
    Banner,
    Exception,
    /// The system, a shell or a utility could not do as asked.
    Refusal,
    /// A compiler, build tool or other program reports an error.
    Diagnostic,
    /// One test of a run failed.
    FailedTest,
}

impl Shape {
    const ALL: [Self; 10] = [
        Self::CleanExit,
        Self::Killed,
        Self::FailedExit,
        Self::FailingSummary,
        Self::PassingSummary,
        Self::Banner,
        Self::Exception,
        Self::Refusal,
        Self::Diagnostic,
        Self::FailedTest,
    ];
}

/// What comes before the number in a harness's report of an exit code.
const EXIT: &str = r"[\[(<]?\s* (?i: (error:\s)? ((the\s)?(last\s)?(command|process|program|script|execution)\s)?
    ( (failed|finished|exited|completed|terminated|returned)\s(with\s)?(a\snon-zero\s)?(exit\s|return\s)?(code|status)
    | (exit|return)[\s_]?(code|status) ) ) \s*[:=>]?\s*";
/// The C library's and Windows's words for a failed system call.
const SYSTEM_ERROR: &str = r"(?i: no\ssuch\s(file|device|process|host|container|user) | permission\sdenied
    | operation\snot\s(permitted|supported) | (not|is)\sa\sdirectory | file\sexists | directory\snot\sempty
    | read-only\sfile\ssystem | no\sspace\sleft | too\smany\s(open\sfiles|levels|arguments) | invalid\sargument
    | connection\s(refused|reset|timed\sout) | (network|host)\sis\sunreachable | no\sroute\sto\shost
    | name\sor\sservice\snot\sknown | temporary\sfailure | address\salready\sin\suse | device\sor\sresource\sbusy
    | argument\slist\stoo\slong | exec\sformat\serror | input/output\serror | broken\spipe | access\sis\sdenied )";
/// How a program's complaint starts, after its name.
const COMPLAINT: &str = r"(?i: cannot\s | can't\s | could\s?n[o']t\s | unable\sto\s | failed\s(to|with)\s
    | (invalid|illegal|unrecogni[sz]ed|unknown|unexpected|missing|extra|bad|unterminated|unmatched)\s
    | option\s.*requires\s | no\smodule\snamed\s | command\snot\sfound | not\sfound$ | no\smatches\sfound
    | (syntax|parse|compile)\serror | (fatal\s)?error(\s?:|\s(while|loading|reading|opening|is\snot)) | fatal: | unbound\svariable
    | not\s(in\sgzip\sformat|a\svalid|enough\sarguments) | this\sdoes\snot\slook\slike | refusing\sto\s
    | -r\snot\sspecified | exiting\swith\sfailure | [a-z]+(\s[a-z]+)?\sexpected$ | ambiguous\sredirect )";
const COUNT: &str = r"[1-9][0-9]*";

fn pattern(shape: Shape) -> String {
    match shape {
        Shape::CleanExit => format!(r"{EXIT} 0 ([^0-9a-zA-Z\s].*)?$"),
        Shape::Killed => r"(?i: \[?(error:\s)?(the\s)?(command|process|execution|script|tool(\scall)?)\s
              (['\x22`].*['\x22`]\s)?(has\s|was\s)?(timed\sout|killed|terminated\s(after|due)) )
            | (Killed|Terminated|Segmentation\sfault|Aborted|Bus\serror|Illegal\sinstruction)(\s+\(core\sdumped\))?$"
            .into(),
        Shape::FailedExit => format!(r"{EXIT} -?{COUNT} ([^0-9a-zA-Z\s].*)?$"),
        Shape::FailingSummary => format!(
            r"(=+\s)? ([0-9]+\s[a-z]+,\s)* {COUNT}\s(failed|errors?) (,\s[0-9]+\s[a-z]+)* (\sin\s[0-9.]+\s?s.*)?$
            | (=+\s)? no\stests\sran\sin\s | !+\s(Interrupted:|stopping\safter)
            | FAILED\s\((failures|errors)= | test\sresult:\sFAILED | (FAIL|FAILED|FAILURES!|ERRORS!)$ | FAIL\t
            | \s*(Tests|Test\sSuites|Test\sFiles):?\s+{COUNT}\sfailed | \s*{COUNT}\sfailing$ | [\#ℹ]\sfail\s{COUNT}
            | (\[[A-Z]+\]\s)?(BUILD\sFAIL(ED|URE)|Tests\srun:.*(Failures|Errors):\s{COUNT})
            | [0-9]+\s(examples?|tests?|runs?),.*\s{COUNT}\s(failures?|errors?)
            | \[\s+FAILED\s+\]\s{COUNT}\stests? | [0-9]+%\stests\spassed,\s{COUNT}\stests?\sfailed
            | Found\s{COUNT}\serrors?(\sin\s|\.$) | ✖\s{COUNT}\sproblems?\s\({COUNT}\serror
            | {COUNT}\serrors?\sgenerated | (Build|Compilation)\s(FAILED|failed)"
        ),
        Shape::PassingSummary => format!(
            r"(=+\s)? {COUNT}\spassed (,\s[0-9]+\s[a-z]+)* \sin\s[0-9.]+\s?s | OK(\s\([a-z0-9=,\s]+\))?$
            | test\sresult:\sok | Tests:\s+{COUNT}\spassed | (\[INFO\]\s)?BUILD\sSUCCESS | Successfully\s(installed|built)\s"
        ),
        Shape::Banner => r"Traceback\s\(most\srecent\scall\slast\) | \s*\+\sException\sGroup\sTraceback
            | \S*(Error|Exception)\s+Traceback\s\(most | ImportError\swhile\s | thread\s'.*\spanicked\sat\s.*:$
            | Error\sin\s.*\s:$ | Execution\shalted$"
            .into(),
        Shape::Exception => r"(E\s{3}|Uncaught\s|Caused\sby:\s|Unhandled\s[Ee]xception[.:]\s|Exception\sin\sthread\s\x22.*\x22\s)?
              ([a-zA-Z_][a-zA-Z0-9_]*(\.|::))* ( [A-Z][a-zA-Z0-9]*(Error|Exception|Interrupt|Expired|Timeout|NotFound|DoesNotExist|Denied)
              | Exception ) (\s\[[A-Z_]+\])? (:\s|:?$|\(['\x22])
            | E\s{3}(assert\s|Failed:|\s*fixture\s) | \S+:[0-9]+:in\s.*\([A-Z][A-Za-z:]*(Error|E[A-Z]+)\)$"
            .into(),
        Shape::Refusal => format!(
            r"(\./|/|\.\./)?[a-z(-][a-zA-Z0-9_.+/()@-]* (:[a-z.]+)? (:\s?(line\s)?[0-9]+)? :\s ([^\s:][^:]*:\s){{0,3}} {COMPLAINT}
            | [a-zA-Z./(-][a-zA-Z0-9_.+/()@-]* (:[a-z.]+)? (:[0-9]+)? :\s ([^\s].*[:\s(])? {SYSTEM_ERROR}
            | (/usr)?(/bin/)?-?(ba|z|da)?sh:\s(line\s)?[0-9]+:\s | \(eval\):([a-z.]+:)?[0-9]+:\s
            | curl:\s\([0-9]+\) | sed:\s-e\sexpression | ([a-z]+:\s)?(Try|try|Run|See)\s['`].*help['`].*\sfor\s(more|usage)
            | Connecting\sto\s.*\sfailed: | no\ssuch\soption: | fatal:\s
            | ('[^']*'|\S+\s?:\sThe\sterm\s'[^']*')\sis\snot\srecognized\sas\s(an\sinternal|the\sname\sof) | Command\s'.*'\snot\sfound
            | \[(Errno|WinError)\s-?[0-9]+\]"
        ),
        Shape::Diagnostic => r"(error|ERROR|Error|FATAL|(PHP\s)?(Fatal|Parse|Runtime)(\sPython)?\serror|fatal\serror|panic|PANIC)
              (\[[A-Za-z0-9_-]+\]|\s[A-Z]*[0-9]+(\s\([0-9A-Z]+\))?(\sat\sline\s[0-9]+)?)? :\s+[^\s0-9]
            | E:\s[A-Z] | npm\s(ERR!|error)\s | error\sCommand\sfailed | g?make(\[[0-9]+\])?:\s\*\*\* | ninja:\sbuild\sstopped
            | [^\s:]+ (:[0-9]+(:[0-9]+)?:|\([0-9]+,[0-9]+\):|:[0-9]+:[0-9]+\s-) \s(fatal\s)?error(\s[A-Z]+[0-9]+)?:
            | (vet:\s)?\S+\.go:[0-9]+:[0-9]+:\s | \S+:\s.*undefined\sreference\sto | CMake\sError | \[ERROR\]\sFailed\sto\sexecute
            | thread\s'.*\spanicked\sat\s | (docker:\s)?Error\s(response\s)?from\s(daemon|server) | Cannot\sconnect\sto\s
            | Execution\sof\s\S+\saborted | CONFLICT\s\( | \s!\s\[(remote\s)?rejected\] | HTTP\s[45][0-9][0-9]:\s | <(tool_use_)?error>"
            .into(),
        Shape::FailedTest => r"(FAILED|ERROR)\s\S+(::|\.py) | (FAIL|ERROR):\s\S+\s\( | ---\sFAIL: | not\sok\s[0-9]
            | \s?FAIL\s+\S+\.[jt]sx? | \S+::\S+\s(FAILED|ERROR)(\s|$)"
            .into(),
    }
}

static SHAPES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    Shape::ALL.iter().map(|shape| compile(&format!("(?x)^(?:{})", ascii(&pattern(*shape))))).collect()
});

/// One test that most lines fail within their first word.
static ANY_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    let patterns: Vec<_> = Shape::ALL.iter().map(|shape| ascii(&pattern(*shape))).collect();
    compile(&format!("(?x)^(?:{})", patterns.join("|")))
});

/// ASCII classes keep the automaton small.
fn ascii(pattern: &str) -> String {
    pattern.replace(r"\s", "[[:space:]]").replace(r"\S", "[[:^space:]]")
}

pub fn shape_of(line: &str) -> Option<Shape> {
    if !ANY_SHAPE.is_match(line) {
        return None;
    }
    Shape::ALL.iter().zip(SHAPES.iter()).find(|(_, pattern)| pattern.is_match(line)).map(|(shape, _)| *shape)
}

/// Whether an output that opens with this line is an error message. These wordings are too
/// common to trust further down.
pub fn opens_an_error(line: &str) -> bool {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        compile(&ascii(
            r"(?xi) ^[\[<(*\#\s❌✗✖⚠\x{FE0F}]*
            ( ((tool|api|mcp|http|sql|database|db|query|request|client|server|internal|network|connection|validation|syntax
                |parse|parser|binder|catalog|runtime|execution|unexpected|unknown|fatal|critical|authentication|search|input)[\s_]){0,2}
              (error|exception|failure) (\s?[:!\]>(]|\s-\s|\.?$|\s-?[0-9]{3,}|\scode:?\s-?[1-9])
            | (fatal|failed|err|panic)(\s?[:!\]]|\.?$) | (?-i:-?ERR\s[a-z]|ERROR\s+[^\s0-9]|ORA-[0-9]+:|E[A-Z]{3,12}:\s)
            | (error|exception)\s (in\s\S+\s?[:(]|from\s|when\s|while\s|during\s|at\s|on\sline|occurred|encountered|raised|thrown|with\s.*:)
            | error\s (execut|call|runn|read|writ|fetch|process|pars|load|open|connect|send|creat|gett|search|retriev
                |invok|updat|delet|edit|list|sav|access|evaluat|generat|download|upload|query|perform|navigat|install)ing
            | (an?\s)?((unexpected|unknown|internal|unhandled)\s)?(error|exception)\s(has\s|was\s)?(occurred|encountered|raised|thrown)
            | (there\swas|encountered|(i|we)\sencountered)\s(an?\s|the\sfollowing\s)(error|exception|problem) | something\swent\swrong
            | failed\sto\s | ([a-z_]+\s){0,2}(request|call|execution|command|query|operation|connection|authentication|validation|tool
                |upload|download|search|login|transaction|edit|patch|verification)\sfailed(\s(with|for|due|because|at|after)\s|[:.!]|$)
            | (HTTP(/[0-9.]+)?\s(status\s)?|status(\scode)?:?\s|request\sfailed\swith\sstatus\s(code\s)?)[45][0-9][0-9]([^0-9]|$)
            | [45][0-9][0-9]:?\s(-\s)?((client|server)\serror|bad\s(request|gateway)|unauthorized|forbidden|(page\s)?not\sfound|conflict
                |too\smany|internal\sserver|service\s(temporarily\s)?unavailable|gateway\stime|method\snot|unprocessable|request\stime)
            | [0-9]+\svalidation\serrors?\sfor\s | (错误|异常|失败|出错)\s?[:：] | \p{Han}{2,4}(失败|超时|出错)([:：，。]|$) )",
        ))
    });
    OPENING.is_match(line)
}

/// Whether a short output that opens with this line is a refusal in plain words.
pub fn opens_a_refusal(line: &str) -> bool {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        compile(&ascii(&format!(
            r"(?xi) ^( {SYSTEM_ERROR} | (unable\sto|could\s?n[o']t|cannot|can't)\s[a-z]+[\s:]
            | (invalid|unknown|unsupported|unrecognized|missing\srequired)\s ([a-z]+\s)?
              (argument|parameter|input|option|request|json|url|path|tool|function|command|action|key|token|format|value|field|id|syntax|credentials)
            | (access\sdenied|unauthorized|forbidden|not\sfound|bad\s(request|gateway)|internal\sserver\serror|too\smany\srequests
               |service\s(temporarily\s)?unavailable|not\sauthori[sz]ed|socket\shang\sup|time-?out)\s?([:.!(,]|$)
            | (api\s)?(rate\slimit|quota|(context\s)?deadline)\s(exceeded|reached) | time-?out\s(after|of|exceeded|while|waiting)
            | (the\s)?([a-z_]+\s){{0,2}}timed\sout(\s(after|while|waiting|in)\s|[:.!]|$)
            | (the\s)?(file|path|directory|folder|tool|function|command|module|table|element|resource|string\sto\sreplace)\s(\S+\s)?
              (does\s?n[o']t\sexist|(was\s)?not\sfound|has\snot\sbeen\sread)
            | \S+\sis\snot\sa\svalid\s | no\sreplacement\swas\sperformed | usage:\s.*error
            | (file|output|input|response|request|result)\s.*exceeds\s(the\s)?(max|limit) )"
        )))
    });
    OPENING.is_match(line)
}

/// Whether an error line reports a timeout, and does not just name a `timeout` argument.
pub fn says_timed_out(line: &str) -> bool {
    static TIMED_OUT: LazyLock<Regex> = LazyLock::new(|| {
        compile(&ascii(
            r"(?xi) timed[\s_-]?out | deadline[\s_]?exceeded | time\slimit\s(exceeded|reached) | 超时
            | (?-i: Timeout(Error|Exception|Expired)?(:|\(|$) | (^|[^A-Z_])TIMEOUT([^A-Z_]|$) | TimeoutError )
            | time-?out\s(after|of\s[0-9]|[0-9]+\s?m?s|exceeded|expired|reached|occurred|error|while|waiting|during|when|on\s|connecting|\()
            | (request|connect|connection|read|write|gateway|statement|query|operation|execution|i/o|socket|wait|upstream
               |handshake|tool|command|network|due\sto(\sa)?|exceeded(\sthe)?)[\s_]time-?out([^a-z_=]|$)
            | (^|:\s)time-?out([.!:]|$) | exit\s(code|status):?\s124([^0-9]|$)",
        ))
    });
    TIMED_OUT.is_match(line)
}
