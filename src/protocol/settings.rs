//! Reads a connector's config field by field. Null and blank mean "default", and errors never quote a secret.

use std::ops::RangeInclusive;

use serde_json::Value;

use crate::error::{Error, Result};

/// One object of the config. An absent object reads as one with no fields.
#[derive(Clone)]
pub struct Settings<'a> {
    value: &'a Value,
    /// What goes before a field's name in errors.
    path: String,
}

impl<'a> Settings<'a> {
    pub fn root(value: &'a Value) -> Result<Self> {
        match value {
            Value::Object(_) => Ok(Self { value, path: String::new() }),
            _ => Err(Error::config("The config must be a JSON object. Run `spec` to see its fields.")),
        }
    }

    /// `problem` completes a sentence about the field.
    pub fn invalid(&self, name: &str, problem: impl std::fmt::Display) -> Error {
        Error::config(format!("{} {problem}.", self.describe(name)))
    }

    pub fn require<T>(&self, name: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.invalid(name, "is missing or blank, and it is required"))
    }

    pub fn get(&self, name: &str) -> Option<&'a Value> {
        self.value
            .get(name)
            .filter(|value| !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty()))
    }

    pub fn section(&self, name: &str) -> Result<Self> {
        let path = format!("{}{name}.", self.path);
        match self.get(name) {
            None => Ok(Self { value: &Value::Null, path }),
            Some(value @ Value::Object(_)) => Ok(Self { value, path }),
            Some(_) => Err(self.invalid(name, "must be an object; run `spec` to see its fields")),
        }
    }

    pub fn sections(&self, name: &str) -> Result<Vec<Self>> {
        let section = |(index, value)| Self { value, path: format!("{}{name}[{index}].", self.path) };
        match self.get(name) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) if items.iter().all(Value::is_object) => {
                Ok(items.iter().enumerate().map(section).collect())
            }
            Some(_) => Err(self.invalid(name, "must be a list of objects")),
        }
    }

    pub fn text(&self, name: &str) -> Result<Option<&'a str>> {
        self.get(name)
            .map(|value| value.as_str().ok_or_else(|| self.invalid(name, "must be text in quotes")))
            .transpose()
    }

    pub fn required_text(&self, name: &str) -> Result<&'a str> {
        self.require(name, self.text(name)?)
    }

    /// The error of `parse` completes a sentence about the field.
    pub fn parsed<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>> {
        self.text(name)?.map(|text| parse(text).map_err(|problem| self.invalid(name, problem))).transpose()
    }

    /// Text that may be a blank, such as a tab.
    pub fn verbatim(&self, name: &str) -> Result<Option<&'a str>> {
        match self.value.get(name) {
            Some(Value::String(text)) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            _ => self.text(name),
        }
    }

    /// Whether the field is there, as text of nothing but spaces.
    pub fn is_blank(&self, name: &str) -> bool {
        self.value[name].as_str().is_some_and(|text| text.trim_matches(' ').is_empty())
    }

    /// One text stands for a list of one.
    pub fn texts(&self, name: &str) -> Result<Option<Vec<String>>> {
        let text = |item: &Value| item.as_str().map(String::from);
        let texts = |value: &Value| match value {
            Value::Array(items) => items.iter().map(text).collect(),
            _ => text(value).map(|only| vec![only]),
        };
        self.get(name)
            .map(|value| texts(value).ok_or_else(|| self.invalid(name, "must be a list of texts in quotes")))
            .transpose()
    }

    /// JSON in a string. A hand-written config may hold it as an object instead.
    pub fn json_text(&self, name: &str) -> Result<Option<String>> {
        match self.get(name) {
            Some(object @ Value::Object(_)) => Ok(Some(object.to_string())),
            _ => Ok(self.text(name)?.map(String::from)),
        }
    }

    /// How errors name the field.
    pub fn describe(&self, name: &str) -> String {
        format!("The config's `{}{name}`", self.path)
    }

    pub fn integer(&self, name: &str, range: RangeInclusive<i64>) -> Result<Option<i64>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        match number.filter(|number| number.fract() == 0.0).map(|number| number as i64) {
            Some(number) if range.contains(&number) => Ok(Some(number)),
            _ if *range.end() == i64::MAX => {
                Err(self.invalid(name, format!("must be a whole number from {} up", range.start())))
            }
            _ => Err(self.invalid(name, format!("must be a whole number from {} to {}", range.start(), range.end()))),
        }
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        match self.get(name) {
            Some(Value::Bool(flag)) => Ok(Some(*flag)),
            _ => self.choice(name, &[("true", true), ("false", false)]),
        }
    }

    /// Letter case is ignored.
    pub fn choice<T: Copy>(&self, name: &str, options: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let text = value.as_str().unwrap_or_default().trim();
        match options.iter().find(|(label, _)| label.eq_ignore_ascii_case(text)) {
            Some(&(_, option)) => Ok(Some(option)),
            None => {
                let labels: Vec<_> = options.iter().map(|(label, _)| format!("\"{label}\"")).collect();
                Err(self.invalid(name, format!("must be one of {}", labels.join(", "))))
            }
        }
    }
}
