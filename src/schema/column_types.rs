//! The types that a user chooses in place of the catalog's: the settings `number_type` and `column_types`.

use super::types::{DecimalType, Property, Scalar, Type};
use crate::error::Error;
use crate::protocol::catalog::StreamName;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnTypes {
    /// The type of every `number` column that `by_path` does not name. `None` is a double.
    pub number: Option<DecimalType>,
    /// A path is the source's field names, joined by dots. Of two entries for one column, the later counts.
    pub by_path: Vec<(String, Scalar)>,
}

/// A path in `ColumnTypes` that the schema does not have.
#[derive(Debug, PartialEq)]
pub struct UnknownColumn(pub String);

impl UnknownColumn {
    pub fn error(&self, stream: &StreamName) -> Error {
        Error::config(format!(
            "`column_types` names the column `{}`, which stream `{stream}` does not have. Use the field's name in the \
             source, with dots for a nested one, and check that the field is selected.",
            self.0
        ))
    }
}

impl ColumnTypes {
    /// The types that a setting can name, apart from decimals.
    pub const NAMED: [(&str, Scalar); 7] = [
        ("double", Scalar::Double),
        ("integer", Scalar::Integer),
        ("string", Scalar::String),
        ("boolean", Scalar::Boolean),
        ("date", Scalar::Date),
        ("timestamptz", Scalar::Timestamp { zoned: true }),
        ("timestamp", Scalar::LocalTimestamp),
    ];

    /// Reads a type's name, ignoring case and blanks.
    pub fn parse_type(text: &str) -> Option<Scalar> {
        let name: String = text.split_whitespace().collect::<String>().to_ascii_lowercase();
        if let Some((_, scalar)) = Self::NAMED.iter().find(|(known, _)| *known == name) {
            return Some(*scalar);
        }
        let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
        let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
        let is_valid = (1..=DecimalType::MAX_PRECISION).contains(&precision) && scale <= precision;
        is_valid.then_some(Scalar::Decimal(DecimalType { precision, scale }))
    }

    pub(super) fn apply(&self, properties: &mut [Property]) -> Result<(), UnknownColumn> {
        if let Some(decimal) = self.number {
            properties.iter_mut().for_each(|property| replace_doubles(&mut property.ty, decimal));
        }
        for (path, scalar) in &self.by_path {
            if !set_in_object(properties, path, *scalar) {
                return Err(UnknownColumn(path.clone()));
            }
        }
        Ok(())
    }
}

fn replace_doubles(ty: &mut Type, decimal: DecimalType) {
    match ty {
        Type::Scalar(scalar @ Scalar::Double) => *scalar = Scalar::Decimal(decimal),
        Type::Null | Type::Scalar(_) => {}
        Type::Object(properties) => {
            properties.iter_mut().for_each(|property| replace_doubles(&mut property.ty, decimal));
        }
        Type::Array(items) => replace_doubles(items, decimal),
        Type::Union(options) => options.iter_mut().for_each(|option| replace_doubles(option, decimal)),
    }
}

/// Returns whether the path exists. A name may itself hold dots, and a field that has the whole path as its name wins.
fn set_in_object(properties: &mut [Property], path: &str, scalar: Scalar) -> bool {
    if let Some(property) = properties.iter_mut().find(|property| property.name == path) {
        property.ty = Type::Scalar(scalar);
        return true;
    }
    properties.iter_mut().any(|Property { name, ty, .. }| {
        let rest = path.strip_prefix(name.as_str()).and_then(|rest| rest.strip_prefix('.'));
        rest.is_some_and(|rest| set_inside(ty, rest, scalar))
    })
}

/// The step `[]` stands for an array's items. It may be left out if another step follows.
fn set_inside(ty: &mut Type, path: &str, scalar: Scalar) -> bool {
    match ty {
        Type::Null | Type::Scalar(_) => false,
        Type::Object(properties) => set_in_object(properties, path, scalar),
        Type::Array(items) if path == "[]" => {
            **items = Type::Scalar(scalar);
            true
        }
        Type::Array(items) => set_inside(items, path.strip_prefix("[].").unwrap_or(path), scalar),
        Type::Union(options) => options.iter_mut().any(|option| set_inside(option, path, scalar)),
    }
}
