//! Changes a table's columns so that they also hold the rows of another schema.

use hashbrown::HashSet;
use iceberg::spec::{ListType, NestedField, NestedFieldRef, PrimitiveType, StructType, TableMetadata, Type};

use super::fields::{
    Fields, Ids, children, counterparts, descendants, rebuild, recorded_source, source_name, with_children,
};
use crate::store::sha256_hex;

/// Marks a changed column between two commits, in a catalog that cannot reuse a name at once.
const TEMPORARY: &str = "__airbyte_new";

pub struct Evolution {
    pub fields: Vec<NestedFieldRef>,
    /// The table has given out the ids up to this one. A schema's own id above it is kept, which spares a rewrite.
    last_table_id: i32,
    given: Ids,
    last_fresh_id: i32,
    /// A new top-level column may not be named like a partition field.
    partition_names: HashSet<String>,
}

#[derive(Clone, Copy)]
struct Rules<'a> {
    pinned: &'a Ids,
    replaces: bool,
}

impl Evolution {
    /// `schemas` are all that will be merged in.
    pub fn new<'a>(table: &TableMetadata, schemas: impl Iterator<Item = &'a Fields>) -> Self {
        let highest = schemas.flat_map(descendants).map(|field| field.id).fold(table.last_column_id(), i32::max);
        let partition_fields = table.partition_specs_iter().flat_map(|spec| spec.fields());
        let was_column = |name: &str| table.schemas_iter().any(|schema| schema.field_by_name(name).is_some());
        Self {
            fields: table.current_schema().as_struct().fields().into(),
            last_table_id: table.last_column_id(),
            given: Ids::new(),
            last_fresh_id: highest,
            partition_names: partition_fields
                .filter(|field| !was_column(&field.name))
                .map(|field| field.name.to_lowercase())
                .collect(),
        }
    }

    /// If it `replaces`, no row of the columns so far stays, and they give only their ids and names.
    pub fn merge(&mut self, wanted: &Fields, pinned: &Ids, replaces: bool) {
        let (stored, reserved) = (std::mem::take(&mut self.fields), self.partition_names.clone());
        self.fields = self.members(&stored, wanted, Rules { pinned, replaces }, reserved);
    }

    /// Turns these columns into text.
    pub fn make_text(&mut self, ids: &Ids) {
        let wanted = rebuild(&self.fields, &|field| match ids.contains(&field.id) {
            true => NestedField { id: -1, field_type: Box::new(PrimitiveType::String.into()), ..field },
            false => field,
        });
        self.merge(&wanted, &Ids::new(), false);
    }

    fn members(
        &mut self,
        stored: &Fields,
        wanted: &Fields,
        rules: Rules,
        mut taken: HashSet<String>,
    ) -> Vec<NestedFieldRef> {
        let places = counterparts(wanted, stored);
        let staying: Vec<_> =
            if rules.replaces { places.iter().flatten().copied().collect() } else { (0..stored.len()).collect() };
        taken.extend(staying.into_iter().map(|place| lasting_name(&stored[place]).to_lowercase()));
        let mut fields = if rules.replaces { Vec::new() } else { stored.to_vec() };
        for (field, place) in wanted.iter().zip(&places) {
            match *place {
                Some(place) if rules.replaces => fields.push(self.change(&stored[place], field, rules)),
                Some(place) => fields[place] = self.change(&stored[place], field, rules),
                None => {
                    let mut name = field.name.clone();
                    while !taken.insert(name.to_lowercase()) {
                        name = format!("{name}_{:.6}", sha256_hex(source_name(field).as_bytes()));
                    }
                    fields.push(NestedField { name, ..self.add(field) }.into());
                }
            }
        }
        fields
    }

    fn change(&mut self, stored: &NestedField, wanted: &NestedField, rules: Rules) -> NestedFieldRef {
        let (id, ty) = match (&*stored.field_type, &*wanted.field_type) {
            (Type::Struct(old), Type::Struct(new)) => {
                (stored.id, StructType::new(self.members(old.fields(), new.fields(), rules, HashSet::new())).into())
            }
            (Type::List(old), Type::List(new)) => {
                let element = self.change(&old.element_field, &new.element_field, rules);
                // Engines expect a list to keep its element for life.
                let id = if element.id == old.element_field.id { stored.id } else { self.new_id(wanted.id) };
                (id, ListType::new(element).into())
            }
            (old, new) => {
                let is_outright = rules.replaces || rules.pinned.contains(&wanted.id);
                match if is_outright || old == new { new.clone() } else { common_type(old, new).into() } {
                    ty if ty == *old => (stored.id, ty),
                    ty if ty == *new => {
                        let added = self.add(wanted);
                        (added.id, *added.field_type)
                    }
                    ty => (self.new_id(-1), ty),
                }
            }
        };
        let required = stored.required && id == stored.id;
        NestedField { id, name: lasting_name(stored).into(), required, field_type: ty.into(), ..stored.clone() }.into()
    }

    fn add(&mut self, wanted: &NestedField) -> NestedField {
        let id = self.new_id(wanted.id);
        let inner = children(wanted).iter().map(|child| self.add(child).into()).collect();
        NestedField { id, ..with_children(wanted, inner) }
    }

    fn new_id(&mut self, preferred: i32) -> i32 {
        if preferred > self.last_table_id && self.given.insert(preferred) {
            return preferred;
        }
        self.last_fresh_id += 1;
        self.last_fresh_id
    }
}

/// The narrowest type that holds the values of both.
fn common_type(old: &Type, new: &Type) -> PrimitiveType {
    use PrimitiveType::{Date, Decimal, Double, Float, Int, Long, String, Timestamp, Timestamptz};
    match (old.as_primitive_type(), new.as_primitive_type()) {
        (Some(Int), Some(Long)) => Long,
        (Some(Int | Long | Float), Some(Double)) | (Some(Float | Double), Some(Long)) => Double,
        // A long has up to 19 digits.
        (Some(wide @ Decimal { precision, scale }), Some(Long)) if *precision >= scale + 19 => wide.clone(),
        (Some(Date), Some(moment @ (Timestamp | Timestamptz)))
        | (Some(moment @ (Timestamp | Timestamptz)), Some(Date)) => moment.clone(),
        _ => String,
    }
}

fn lasting_name(field: &NestedField) -> &str {
    field
        .name
        .strip_suffix(TEMPORARY)
        .filter(|_| !recorded_source(field).is_some_and(|name| name.ends_with(TEMPORARY)))
        .unwrap_or(&field.name)
}

/// Renames each column of `new` that takes the name of another in `old`. The next `merge` gives the name back.
pub fn with_temporary_names(old: &Fields, new: &Fields) -> Vec<NestedFieldRef> {
    let rename = |field: &NestedFieldRef| match old.iter().find(|stored| stored.name == field.name) {
        Some(stored) if stored.id == field.id => {
            with_children(field, with_temporary_names(&children(stored), &children(field))).into()
        }
        Some(_) => NestedField { name: format!("{}{TEMPORARY}", field.name), ..(**field).clone() }.into(),
        None => field.clone(),
    };
    new.iter().map(rename).collect()
}
