//! Finds the fields of a config that nothing reads, which are mostly typing mistakes.

use serde_json::{Map, Value};

/// Not in the spec, but sent by Airbyte's API or left in the configs of upstream's early versions.
const HARMLESS: [&str; 3] = ["destinationType", "part_size", "part_size_mb"];

/// Each unknown field's path, with the nearest name that the spec has in its place.
pub fn unknown_fields(config: &Value, spec: &str) -> Vec<String> {
    let spec: Value = serde_json::from_str(spec).unwrap_or_default();
    let mut found = Vec::new();
    visit(config, &spec["connectionSpecification"], "", &mut found);
    found
}

fn visit(value: &Value, schema: &Value, path: &str, found: &mut Vec<String>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        visit(item, &schema["items"], &format!("{path}[{index}]"), found);
    }
    let Some(fields) = value.as_object() else { return };
    let known = known_fields(fields, schema);
    // A name that starts with two underscores is one that the platform has injected.
    let is_checked = |name: &str| !name.starts_with("__") && !HARMLESS.contains(&name);
    for (name, value) in fields.iter().filter(|(name, value)| is_checked(name) && !value.is_null()) {
        let path = format!("{path}{}{name:.100}", if path.is_empty() { "" } else { "." });
        if let Some((_, schema)) = known.iter().find(|(known, _)| *known == name) {
            visit(value, schema, &path, found);
            continue;
        }
        let likeness = |known: &&String| strsim::jaro_winkler(&name.to_lowercase(), known);
        let nearest = known.iter().map(|(known, _)| *known).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        // Where the spec has no fields, as in a key file that is pasted as an object, nothing is unknown.
        found.extend(nearest.map(|nearest| format!("`{path}` (nearest: `{nearest}`)")));
    }
}

/// Of a `oneOf`, only the branch that the config selects counts, or all of them if it selects none.
fn known_fields<'a>(fields: &Map<String, Value>, schema: &'a Value) -> Vec<(&'a String, &'a Value)> {
    let properties = |schema: &'a Value| schema["properties"].as_object().into_iter().flatten();
    let Some(branches) = schema["oneOf"].as_array() else { return properties(schema).collect() };
    let selects = |(name, property): (&String, &Value)| {
        let (given, only) = (fields.get(name).and_then(Value::as_str), property["enum"].as_array().map(Vec::as_slice));
        matches!((given, only), (Some(given), Some([Value::String(only)])) if only.eq_ignore_ascii_case(given.trim()))
    };
    match branches.iter().find(|branch| properties(branch).any(selects)) {
        Some(branch) => properties(branch).collect(),
        None => branches.iter().flat_map(properties).collect(),
    }
}
