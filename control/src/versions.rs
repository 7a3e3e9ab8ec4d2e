//! Which config each agent is served: declared, then changed by promotions and rollbacks.

use rrsi_model::config::{AgentConfig, Config, ConfigVersion};
use rrsi_model::rollout::{Phase, Rollout};
use rrsi_model::suggestion::Suggestion;
use rrsi_model::time::Time;
use rrsi_store::catalog::Catalog;
use rrsi_store::journal::{Promotion, Recorded};
use serde_json::json;

use crate::Result;

/// `None` if the agent is not declared. An edit that is not yet recorded is taken into account.
pub(crate) fn current(catalog: &Catalog, config: &Config, agent: &str) -> Result<Option<ConfigVersion>> {
    let Some(declared) = config.tasks.agents.get(agent) else { return Ok(None) };
    Ok(Some(match catalog.promoted(agent)?.zip(catalog.declaration(agent)?) {
        Some((promoted, before)) => promoted.value.config.after_edit(&before, declared),
        None => ConfigVersion::declared(agent, declared),
    }))
}

pub(crate) fn after(suggestion: &Suggestion, base: Option<ConfigVersion>) -> ConfigVersion {
    let base = base.unwrap_or_else(|| ConfigVersion::declared(&suggestion.agent, &AgentConfig::default()));
    base.with_changes(&suggestion.target_module, &suggestion.parameters)
}

/// Records each agent whose declaration is new, with the version that follows, and ends its rollouts.
pub fn declare(catalog: &Catalog, config: &Config) -> Result<()> {
    let now = Time::now();
    catalog.atomically(|| {
        for (agent, declared) in &config.tasks.agents {
            let before = catalog.declaration(agent)?;
            let is_edited = json!(before) != json!(declared);
            let Some(version) = current(catalog, config, agent)?.filter(|_| is_edited) else { continue };
            catalog.record_declaration(agent, declared)?;
            let reason = if before.is_some() { "the declared config changed" } else { "declared" };
            end_open_rollouts(catalog, agent, |_| true, reason, now)?;
            let promoted = catalog.promoted(agent)?;
            if promoted.as_ref().is_none_or(|promoted| promoted.value.config != version) {
                let (previous, reason) = (promoted.map(|promoted| promoted.entry), reason.to_owned());
                serve(
                    catalog,
                    &Promotion { config: version, at: now, suggestion_id: None, previous, by: None, reason },
                )?;
            }
        }
        Ok(())
    })
}

/// The caller is in a transaction, and has made sure that the rollout's base is still promoted.
pub(crate) fn promote(catalog: &Catalog, rollout: &Rollout, config: ConfigVersion, now: Time) -> Result<()> {
    let (id, agent) = (&rollout.suggestion_id, &rollout.agent);
    catalog.record_rollout(rollout)?;
    let is_outdated = |other: &Rollout| other.suggestion_id != *id && other.phase != Phase::Waiting;
    end_open_rollouts(catalog, agent, is_outdated, &format!("{id} was promoted"), now)?;
    let (previous, by, reason) =
        (catalog.promoted(agent)?.map(|old| old.entry), rollout.by.clone(), rollout.reason.clone());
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
            catalog.promoted(agent)?.zip(catalog.declaration(agent)?)
        else {
            return Ok(None);
        };
        let mut candidate = undone.previous;
        while let Some(earlier) = candidate.map(|entry| catalog.promotion(entry)).transpose()?.flatten() {
            candidate = earlier.previous;
            let config = earlier.config.after_edit(&declared, &declared);
            if config == undone.config {
                continue;
            }
            if let Some(Recorded { value: mut rollout, .. }) =
                undone.suggestion_id.as_deref().map(|id| catalog.rollout(id)).transpose()?.flatten()
            {
                rollout.end(Phase::RolledBack, reason.to_owned(), now);
                catalog.record_rollout(&Rollout { by: by.map(str::to_owned), ..rollout })?;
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
    catalog.record_promotion(promotion)?;
    Ok(catalog.keep_version(&promotion.config, promotion.suggestion_id.as_deref(), promotion.at)?)
}

/// One that is promoted stays so, and is no longer watched.
fn end_open_rollouts(
    catalog: &Catalog,
    agent: &str,
    is_meant: impl Fn(&Rollout) -> bool,
    reason: &str,
    now: Time,
) -> Result<()> {
    let open = catalog.open_rollouts()?.into_iter().map(|open| open.value);
    for mut rollout in open.filter(|rollout| rollout.agent == agent && is_meant(rollout)) {
        match rollout.phase {
            Phase::Watch => rollout.keep(),
            _ => rollout.end(Phase::Cancelled, reason.to_owned(), now),
        }
        catalog.record_rollout(&rollout)?;
    }
    Ok(())
}
