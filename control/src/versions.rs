//! Which config each agent is served: declared, then changed by promotions and rollbacks.

use rrsi_config::{AgentConfig, Config, ConfigVersion, OWN_AGENT, Scope};
use rrsi_decisions::suggestion::Suggestion;
use rrsi_decisions::tuning::{self, Tuning, TuningStatus};
use rrsi_judge::rollout::{Phase, Rollout};
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use rrsi_store::catalog::journal::{Promotion, Recorded};
use serde_json::{Map, json};

use crate::Result;

pub(crate) fn after(suggestion: &Suggestion, base: Option<ConfigVersion>) -> ConfigVersion {
    let base = base.unwrap_or_else(|| ConfigVersion::declared(&suggestion.agent, &AgentConfig::default()));
    base.with_changes(&suggestion.target_module, &suggestion.parameters, &suggestion.scope)
}

/// Records each agent whose declaration is new, with the version that follows, and ends its rollouts.
pub fn declare(catalog: &Catalog, config: &Config) -> Result<()> {
    catalog.atomically(|| {
        config.tasks.agents.iter().try_for_each(|(agent, declared)| declare_one(catalog, agent, declared))?;
        // Its own settings enter the journal only once one is tuned.
        if catalog.journal().declaration(OWN_AGENT)?.is_some() { declare_own(catalog, config) } else { Ok(()) }
    })
}

fn declare_own(catalog: &Catalog, config: &Config) -> Result<()> {
    declare_one(catalog, OWN_AGENT, &tuning::declaration(&config.harness))
}

fn declare_one(catalog: &Catalog, agent: &str, declared: &AgentConfig) -> Result<()> {
    let before = catalog.journal().declaration(agent)?;
    let now = Time::now();
    if json!(before) == json!(declared) {
        return Ok(());
    }
    let version = catalog.journal().version_under(agent, declared)?;
    catalog.journal().record_declaration(agent, declared)?;
    let reason = if before.is_some() { "the declared config changed" } else { "declared" };
    end_open_rollouts(catalog, agent, |_| true, reason, now)?;
    let promoted = catalog.journal().promoted(agent)?;
    if promoted.as_ref().is_some_and(|promoted| promoted.value.config == version) {
        return Ok(());
    }
    let previous = promoted.map(|promoted| promoted.entry);
    let reason = reason.to_owned();
    serve(catalog, &Promotion { config: version, at: now, suggestion_id: None, previous, by: None, reason })
}

/// Puts the tuning's new value in force, or once it is reverted, its old one. The caller is in a transaction.
pub(crate) fn serve_own(catalog: &Catalog, config: &Config, tuning: &Tuning, now: Time) -> Result<()> {
    declare_own(catalog, config)?;
    let promoted = catalog.journal().promoted(OWN_AGENT)?;
    let id = &tuning.suggestion_id;
    let is_reverted = tuning.status == TuningStatus::Reverted;
    if is_reverted && promoted.as_ref().is_some_and(|last| last.value.suggestion_id.as_ref() == Some(id)) {
        return step_back(catalog, OWN_AGENT, None, &tuning.reason, now).map(drop);
    }
    let change =
        Map::from_iter([(tuning.setting.to_string(), json!(if is_reverted { tuning.old } else { tuning.new }))]);
    let config = catalog.journal().version_under(OWN_AGENT, &tuning::declaration(&config.harness))?.with_changes(
        tuning.setting.module(),
        &change,
        &Scope::default(),
    );
    let suggestion_id = (!is_reverted).then(|| id.clone());
    let previous = promoted.map(|last| last.entry);
    serve(catalog, &Promotion { config, at: now, suggestion_id, previous, by: None, reason: tuning.reason.clone() })
}

/// The caller is in a transaction, and has made sure that the rollout's base is still promoted.
pub(crate) fn promote(catalog: &Catalog, rollout: &Rollout, config: ConfigVersion, now: Time) -> Result<()> {
    let id = &rollout.suggestion_id;
    let agent = &rollout.agent;
    catalog.journal().record_rollout(rollout)?;
    let is_outdated = |other: &Rollout| other.suggestion_id != *id && other.phase != Phase::Waiting;
    end_open_rollouts(catalog, agent, is_outdated, &format!("{id} was promoted"), now)?;
    let previous = catalog.journal().promoted(agent)?.map(|old| old.entry);
    let by = rollout.by.clone();
    let reason = rollout.reason.clone();
    serve(catalog, &Promotion { config, at: now, suggestion_id: Some(id.clone()), previous, by, reason })
}

/// Returns to the config before the promoted one, as far as today's declaration allows it.
/// `None` if there is none.
pub(crate) fn step_back(
    catalog: &Catalog,
    agent: &str,
    by: Option<&str>,
    reason: &str,
    now: Time,
) -> Result<Option<Promotion>> {
    catalog.atomically(|| {
        let Some((Recorded { value: undone, .. }, declared)) =
            catalog.journal().promoted(agent)?.zip(catalog.journal().declaration(agent)?)
        else {
            return Ok(None);
        };
        let mut candidate = undone.previous;
        while let Some(earlier) = candidate.map(|entry| catalog.journal().promotion(entry)).transpose()?.flatten() {
            candidate = earlier.previous;
            let config = earlier.config.after_edit(&declared, &declared);
            if config == undone.config {
                continue;
            }
            if let Some(Recorded { value: mut rollout, .. }) =
                undone.suggestion_id.as_deref().map(|id| catalog.journal().rollout(id)).transpose()?.flatten()
            {
                rollout.end(Phase::RolledBack, reason.to_owned(), now);
                catalog.journal().record_rollout(&Rollout { by: by.map(str::to_owned), ..rollout })?;
            }
            end_open_rollouts(
                catalog,
                agent,
                |other| other.phase != Phase::Waiting,
                "its base config was rolled back",
                now,
            )?;
            let promotion =
                Promotion { config, at: now, by: by.map(str::to_owned), reason: reason.to_owned(), ..earlier };
            serve(catalog, &promotion)?;
            return Ok(Some(promotion));
        }
        Ok(None)
    })
}

fn serve(catalog: &Catalog, promotion: &Promotion) -> Result<()> {
    catalog.journal().record_promotion(promotion)?;
    Ok(catalog.journal().keep_version(&promotion.config, promotion.suggestion_id.as_deref(), promotion.at)?)
}

/// One that is promoted stays so, and is no longer watched.
fn end_open_rollouts(
    catalog: &Catalog,
    agent: &str,
    is_meant: impl Fn(&Rollout) -> bool,
    reason: &str,
    now: Time,
) -> Result<()> {
    let open = catalog.journal().open_rollouts()?.into_iter().map(|open| open.value);
    for mut rollout in open.filter(|rollout| rollout.agent == agent && is_meant(rollout)) {
        match rollout.phase {
            Phase::Watch | Phase::Recheck => rollout.keep(),
            _ => rollout.end(Phase::Cancelled, reason.to_owned(), now),
        }
        catalog.journal().record_rollout(&rollout)?;
    }
    Ok(())
}
