//! The spans of one trace that have come, and what follows from them for its work.
//!
//! The innermost span with tokens is billed. If an outer one was billed before the inner one came,
//! that stands, so tokens are billed once in any order.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rrsi_config::Config;
use rrsi_model::Label;
use rrsi_model::time::Time;
use rrsi_model::trace::work::Fate;
use rrsi_model::trace::{FieldValues, Labels, Node, Role, Settled, SpanId, Work};

/// Ids come from outside, and may form a loop.
const MAX_DEPTH: usize = 256;
/// Bounds the search for a span with a broken link, in a trace of any size.
const MAX_SEARCHED: usize = 10_000;
/// A program may evaluate any number of flags.
const MAX_VARIANTS: usize = 64;

/// What lies below a span. A model call is direct if no tool or agent is in between.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Below {
    usage: bool,
    direct_call: bool,
    direct_usage: bool,
}

impl Below {
    fn with(self, other: Self) -> Self {
        Self {
            usage: self.usage | other.usage,
            direct_call: self.direct_call | other.direct_call,
            direct_usage: self.direct_usage | other.direct_usage,
        }
    }

    /// As the node's parent sees it.
    fn through(self, node: &Node) -> Self {
        let usage = self.usage | node.has_usage;
        match node.role {
            Role::Model => Self { usage, direct_call: true, direct_usage: self.direct_usage | node.has_usage },
            Role::Other => Self { usage, ..self },
            Role::Tool | Role::Agent => Self { usage, ..Self::default() },
        }
    }
}

/// A span, or a parent that has not come.
#[derive(Default)]
struct Place {
    node: Option<Node>,
    below: Below,
}

#[derive(Clone, Copy)]
pub enum Awaited {
    Ancestor(SpanId),
    AnySpan,
}

#[derive(Default)]
pub struct Tree {
    places: HashMap<SpanId, Place>,
    /// Parents that have not come, with tokens below them.
    missing_links: HashSet<SpanId>,
    /// The first of each label that any span named.
    anywhere: Labels,
    last_labels: Option<Arc<Labels>>,
    has_root: bool,
    has_step: bool,
}

impl Tree {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether it is new.
    pub fn add(&mut self, node: &Node) -> bool {
        if let Some(known) = self.places.get_mut(&node.id).and_then(|place| place.node.as_mut()) {
            known.is_billed |= node.is_billed;
            return false;
        }
        if let Some(labels) = node.labels.as_ref().filter(|_| node.labels != self.last_labels) {
            self.note(labels);
            self.last_labels = Some(Arc::clone(labels));
        }
        self.has_root |= node.parent == SpanId::NONE;
        self.has_step |= node.role != Role::Other;
        self.missing_links.remove(&node.id);
        let place = self.places.entry(node.id).or_default();
        // Some senders repeat the labels on every span.
        place.node = Some(Node { labels: node.labels.as_ref().and(self.last_labels.as_ref()).cloned(), ..*node });
        let mut parent = node.parent;
        let mut news = place.below.through(node);
        while parent != SpanId::NONE && news != Below::default() {
            let Place { node, below } = self.places.entry(parent).or_default();
            let before = std::mem::replace(below, below.with(news));
            if node.is_none() && below.usage && !before.usage {
                self.missing_links.insert(parent);
            }
            let Some(node) = node.as_ref().filter(|_| before != *below) else { break };
            parent = node.parent;
            news = below.through(node);
        }
        true
    }

    fn note(&mut self, labels: &Labels) {
        let Labels { session, agent, tenant, capability, variants, fields } = &mut self.anywhere;
        fields.fill_from(&labels.fields);
        let news = [&labels.session, &labels.agent, &labels.tenant, &labels.capability];
        for (known, new) in [session, agent, tenant, capability].into_iter().zip(news) {
            if known.is_none() {
                known.clone_from(new);
            }
        }
        for new in &labels.variants {
            if variants.len() < MAX_VARIANTS && variants.iter().all(|(key, _)| *key != new.0) {
                variants.push(new.clone());
            }
        }
    }

    fn node(&self, id: SpanId) -> Option<&Node> {
        self.places.get(&id)?.node.as_ref()
    }

    pub fn lacks(&self, awaited: Awaited) -> bool {
        matches!(awaited, Awaited::Ancestor(id) if self.node(id).is_none())
    }

    /// That span and its ancestors, as far as they have come.
    fn upward(&self, from: SpanId) -> impl Iterator<Item = &Node> + Clone {
        std::iter::successors(self.node(from), |node| self.node(node.parent)).take(MAX_DEPTH)
    }

    /// The nearest ancestor that has not come. None if all have.
    fn missing_above(&self, parent: SpanId) -> SpanId {
        self.upward(parent).last().map_or(parent, |top| top.parent)
    }

    /// It must wait while more of the trace could change the outcome, unless its wait is over.
    pub fn settle(&self, work: &Arc<Work>, is_due: bool, config: &Config) -> Result<Settled, Awaited> {
        let above = Vec::from_iter(self.upward(work.parent));
        let missing = above.last().map_or(work.parent, |top| top.parent);
        let lineage = || work.labels.iter().chain(above.iter().flat_map(|node| &node.labels)).chain(&work.resource);
        let inherited = |label: fn(&Labels) -> &Option<Label>| lineage().find_map(|labels| label(labels).as_ref());
        let session = inherited(|labels| &labels.session);
        let agent = inherited(|labels| &labels.agent);
        let tenant = inherited(|labels| &labels.tenant);
        let capability = inherited(|labels| &labels.capability);
        let version_of = |agent: &Label| lineage().find_map(|labels| labels.version_of(agent));

        let is_rooted = missing == SpanId::NONE;
        let settings = &config.harness.otlp;
        let is_labelled = if work.is_score() {
            session.is_some() || (is_rooted && (self.anywhere.session.is_some() || self.has_root && self.has_step))
        } else {
            let has_version =
                |agent: &Label| !config.tasks.agents.contains_key(&**agent) || version_of(agent).is_some();
            is_rooted
                || session.is_some()
                    && agent.is_some_and(has_version)
                    && tenant.is_some() >= settings.tenant_attribute.is_some()
                    && capability.is_some() >= settings.capability_attribute.is_some()
        };
        if !(is_labelled || is_due) {
            return Err(if work.is_score() { Awaited::AnySpan } else { Awaited::Ancestor(missing) });
        }
        let fate = self.fate(work, &above, missing, is_due).ok_or(Awaited::AnySpan)?;
        let repeats_error = self.repeats_error(work, is_due).ok_or(Awaited::AnySpan)?;
        let mut fields = FieldValues::default();
        lineage().map(|labels| &**labels).chain([&self.anywhere]).for_each(|labels| fields.fill_from(&labels.fields));
        // A rooted span is under no agent, so one that is elsewhere in the trace is another.
        let agent = agent.or(self.anywhere.agent.as_ref().filter(|_| !is_rooted)).or(work.service.as_ref());
        // A score is of its session. Under the evaluator's name, a rollout of the agent would not see it.
        let agent = agent.filter(|_| !work.is_score());
        let session = session.or(self.anywhere.session.as_ref());
        Ok(Settled {
            work: Arc::clone(work),
            session: session.cloned().unwrap_or_else(|| format!("{:032x}", work.trace.0).into()),
            config_version: agent.and_then(|agent| version_of(agent).or(self.anywhere.version_of(agent))).cloned(),
            agent: agent.cloned(),
            tenant: tenant.or(self.anywhere.tenant.as_ref()).cloned(),
            capability: capability.or(self.anywhere.capability.as_ref()).cloned(),
            fields,
            fate,
            repeats_error,
        })
    }

    /// Whether it is an agent that failed only because a call of its own did: with the same error, or right after it.
    /// `None` while none of its calls has come.
    fn repeats_error(&self, work: &Work, is_due: bool) -> Option<bool> {
        let is_call = matches!(work.role, Role::Tool | Role::Model);
        let Some(error) = self.node(work.span).and_then(|node| node.error).filter(|_| !is_call) else {
            return Some(false);
        };
        let is_its_step =
            |node: &&Node| node.role != Role::Other && self.upward(node.parent).any(|above| above.id == work.span);
        let steps = Vec::from_iter(self.nodes_since(work).filter(is_its_step));
        let Some(last) = steps.iter().max_by_key(|node| (node.ended, node.error)) else {
            return is_due.then_some(false);
        };
        Some(last.error.is_some() || steps.iter().any(|node| node.error == Some(error)))
    }

    fn fate(&self, work: &Work, above: &[&Node], missing: SpanId, is_due: bool) -> Option<Fate> {
        let below = self.places.get(&work.span).map(|place| place.below).unwrap_or_default();
        let is_billed_above = above.iter().any(|node| node.is_billed && node.role != Role::Model);
        let mut wrappers = above.iter().take_while(|node| matches!(node.role, Role::Model | Role::Other));
        if work.role == Role::Model {
            let wraps = if work.usage.is_some() { below.direct_usage } else { below.direct_call };
            if wraps || wrappers.any(|node| node.is_billed && node.role == Role::Model) {
                return Some(Fate::Repeat);
            }
            let is_in_doubt = !is_due && !is_billed_above && work.usage.is_some() && self.may_be_billed(work, missing);
            return (!is_in_doubt).then_some(if is_billed_above { Fate::Unbilled } else { Fate::Whole });
        }
        let is_in_call = work.role == Role::Other && wrappers.any(|node| node.has_usage && node.role == Role::Model);
        if !work.usage.is_some() {
            Some(Fate::Whole)
        } else if below.usage || is_billed_above || is_in_call || is_due && self.has_stray_usage_within(work, missing) {
            Some(if work.role == Role::Other { Fate::Repeat } else { Fate::Unbilled })
        } else {
            // Its descendants may be on another partition.
            is_due.then_some(Fate::Whole)
        }
    }

    /// Those that had not ended when the work began.
    fn nodes_since(&self, work: &Work) -> impl Iterator<Item = &Node> {
        let began = Time(work.content.step_id.unwrap_or_default());
        self.places.values().take(MAX_SEARCHED).flat_map(|place| &place.node).filter(move |node| node.ended >= began)
    }

    /// Whether a span that has not come could link it to one that was billed.
    fn may_be_billed(&self, work: &Work, missing: SpanId) -> bool {
        !self.missing_links.is_empty()
            && self.nodes_since(work).any(|node| node.is_billed && self.missing_above(node.parent) != missing)
    }

    /// Whether a span with tokens, whose link to it may have been filtered out, ended while it ran.
    fn has_stray_usage_within(&self, work: &Work, missing: SpanId) -> bool {
        let is_stray = |node: &Node| ![missing, SpanId::NONE].contains(&self.missing_above(node.parent));
        self.missing_links.iter().any(|link| *link != missing)
            && self.nodes_since(work).any(|node| node.has_usage && node.ended <= work.stated_ts && is_stray(node))
    }

    /// Returns its node, if that is news to the descendants which may still come.
    pub fn note_billed(&mut self, settled: &Settled) -> Option<&Node> {
        let is_billed = settled.fate == Fate::Whole && settled.work.usage.is_some();
        let node = self.places.get_mut(&settled.work.span).filter(|_| is_billed)?.node.as_mut()?;
        (!std::mem::replace(&mut node.is_billed, true)).then_some(node)
    }
}
