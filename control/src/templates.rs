//! Fills a template from a finding. Logged text is only ever a value here, never template source.

use minijinja::value::{Serde, Value as Jinja};
use minijinja::{Environment, UndefinedBehavior};
use rrsi_config::{Config, ConfigVersion, Parameter, ParameterType, Template, same_value};
use rrsi_decisions::suggestion::Suggestion;
use rrsi_findings::Finding;
use serde_json::{Map, Value, json};

use crate::day_figures::{CallFigures, percent, significant};

#[derive(Debug, thiserror::Error)]
#[error("templates/{template}.yaml: `{key}`: {problem}")]
pub struct TemplateError {
    pub template: String,
    key: String,
    problem: String,
}

fn environment<'source>() -> Environment<'source> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.add_filter("significant", significant);
    environment.add_filter("percent", percent);
    environment.add_filter("after", |items: Vec<Jinja>, item: Jinja| {
        items.iter().skip_while(|other| **other != item).nth(1).cloned().unwrap_or(item)
    });
    environment
}

fn fault<E: std::fmt::Display>(template: &str, key: &str) -> impl FnOnce(E) -> TemplateError {
    move |error| TemplateError { template: template.to_owned(), key: key.to_owned(), problem: error.to_string() }
}

fn texts(template: &Template) -> [(&str, &String); 3] {
    [("trigger", &template.trigger), ("expected_gain", &template.expected_gain), ("risk", &template.risk)]
}

/// Finds syntax errors before any finding needs the template.
pub fn check_templates(config: &Config) -> Result<(), TemplateError> {
    let environment = environment();
    for (name, template) in &config.templates {
        let parameters = template.parameters.iter().map(|(key, expression)| (key.as_str(), expression));
        for (key, expression) in parameters.chain(template.when.iter().map(|when| ("when", when))) {
            environment.compile_expression(expression).map_err(fault(name, key))?;
        }
        for (key, text) in texts(template) {
            environment.template_from_str(text).map_err(fault(name, key))?;
        }
    }
    Ok(())
}

/// Whether the template is for this class of failure, and all that it sets is declared.
pub fn fits(template: &Template, finding: &Finding, config: &Config) -> bool {
    let declared = config.tasks.parameters(&finding.agent, finding.module());
    // An agent's own failure has the class of a tool's, but no call that could be changed.
    let is_of_agent = finding.failure_class.is_failed_call() && finding.tool.is_none() && finding.model.is_none();
    template.failure_class == finding.failure_class
        && !is_of_agent
        && declared.is_some_and(|declared| template.parameters.keys().all(|name| declared.contains_key(name)))
}

/// For a template that [`fits`]. `None` if its condition is false or it would change nothing.
/// `failed` holds the values that rollouts on this config have tried in vain, and `own` the settings of rrsi.
pub fn fill(
    (name, template): (&str, &Template),
    finding: &Finding,
    day: &CallFigures,
    current: &ConfigVersion,
    failed: &Map<String, Value>,
    own: &ConfigVersion,
    config: &Config,
) -> Result<Option<Suggestion>, TemplateError> {
    let module = finding.module();
    let (Some(declared), Some(old)) = (config.tasks.parameters(&finding.agent, module), current.values.get(module))
    else {
        return Ok(None);
    };
    let tool = config.tasks.tool(&finding.agent, module);
    let mut context = json!({"finding": finding, "day": day, "tool": tool, "declared": declared, "old": old, "failed": failed, "tuned": own.values.get("reflector")});
    let environment = environment();
    let evaluate = |key: &str, expression| {
        environment
            .compile_expression(expression)
            .and_then(|compiled| compiled.eval(Serde(&context)))
            .map_err(fault(name, key))
    };
    if let Some(when) = &template.when
        && !evaluate("when", when)?.is_true()
    {
        return Ok(None);
    }

    let mut parameters = Map::new();
    for (parameter, expression) in &template.parameters {
        let value = serde_json::to_value(evaluate(parameter, expression)?).map_err(fault(name, parameter))?;
        parameters.insert(parameter.clone(), within_range(value, &declared[parameter]));
    }
    if parameters.iter().all(|(parameter, new)| old.get(parameter).is_some_and(|old| same_value(old, new))) {
        return Ok(None);
    }

    context["new"] = parameters.clone().into();
    let [trigger, expected_gain, risk] =
        texts(template).map(|(key, text)| environment.render_str(text, Serde(&context)).map_err(fault(name, key)));
    Ok(Some(Suggestion {
        agent: finding.agent.clone(),
        target_module: module.to_owned(),
        action: name.to_owned(),
        parameters,
        trigger: trigger?,
        expected_gain: expected_gain?,
        risk: risk?,
        verification: template.verification.name().to_owned(),
        budget: template.budget,
        ..Suggestion::default()
    }))
}

fn within_range(value: Value, declared: &Parameter) -> Value {
    let Some(number) = value.as_f64() else { return value };
    let min = declared.min.unwrap_or(f64::MIN);
    let max = declared.max.unwrap_or(f64::MAX);
    match declared.kind {
        ParameterType::Integer => (number.round().max(min.ceil()).min(max.floor()) as i64).into(),
        ParameterType::Number => number.max(min).min(max).into(),
        _ => value,
    }
}
