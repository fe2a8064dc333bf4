//! A stream's columns: first as its catalog asks for them, and then as its files are written for one table.

use iceberg::spec::{ListType, NestedField, NestedFieldRef, PrimitiveType, Schema, StructType, Type as IcebergType};

use super::fields::{
    Fields, Ids, children, counterparts, descendants, pair, rebuild, source_doc, to_schema, with_children,
};
use super::value::{iceberg_type, scalar_of};
use crate::error::{Error, Result};
use crate::format::TableColumns;
use crate::protocol::catalog::ConfiguredStream;
use crate::schema::names::{DATA_FIELD, METADATA_FIELDS};
use crate::schema::{ColumnTypes, DecimalType, Property, Scalar, StreamSchema, Target, Type};

/// A struct takes three levels of JSON in a table's metadata, and serde_json reads no more than 128.
const MAX_DEPTH: usize = 30;

pub struct CatalogColumns {
    /// Without the metadata. There are none if the schema declares no properties.
    pub properties: Vec<Property>,
    /// The same, before the user's choices of type, and with their unions.
    pub declared: Vec<Property>,
    /// With the metadata. Their ids are negative, since a table has yet to give them their own.
    pub fields: Vec<NestedFieldRef>,
    /// The fields whose type is set outright, whatever a table has.
    pub pinned: Ids,
}

/// The catalog's columns, with the ids, names and types that they have in a table.
pub struct WriteColumns {
    pub for_encoder: TableColumns,
    pub fields: Vec<NestedFieldRef>,
    pub pinned: Ids,
}

impl CatalogColumns {
    pub fn new(configured: &ConfiguredStream, types: &ColumnTypes) -> Result<Self> {
        let as_declared = |types: ColumnTypes| {
            let columns = StreamSchema::new(configured, types).columns(Target::Parquet);
            columns.map_err(|unknown| unknown.error(&configured.stream.full_name()))
        };
        let read = |types: ColumnTypes| {
            let mut properties = as_declared(types)?;
            properties.iter_mut().for_each(|property| fit(&mut property.ty, MAX_DEPTH));
            Ok::<_, Error>(properties)
        };
        let properties = read(types.clone())?;
        let fields = iceberg_fields(&properties);
        // Only a setting gives a decimal. So where every setting names one, the decimals are what the user has chosen.
        let marker = Scalar::Decimal(DecimalType { precision: 1, scale: 0 });
        let by_path = types.by_path.iter().map(|(path, _)| (path.clone(), marker)).collect();
        let marked = descendants(&iceberg_fields(&read(ColumnTypes { number: types.number, by_path })?));
        let is_chosen =
            |field: &NestedFieldRef| matches!(*field.field_type, IcebergType::Primitive(PrimitiveType::Decimal { .. }));
        let pinned = marked.into_iter().filter(is_chosen).chain(descendants(&fields[..METADATA_FIELDS.len()]));
        let pinned = pinned.map(|field| field.id).collect();
        Ok(Self { properties, declared: as_declared(ColumnTypes::default())?, fields, pinned })
    }

    /// For a new table.
    pub fn schema(&self) -> Result<Schema> {
        to_schema(&rebuild(&self.fields, &|field| NestedField { id: -field.id, ..field }))
    }

    /// `table` must have a counterpart of every field.
    pub fn for_table(&self, table: &Fields) -> WriteColumns {
        let fields = adopt(&self.fields, table);
        let pinned = pair(&self.fields, &fields).into_iter().filter(|(own, _)| self.pinned.contains(&own.id));
        let pinned = pinned.map(|(_, written)| written.id).collect();
        let mut columns = self.properties.clone();
        let own_fields = &fields[METADATA_FIELDS.len()..];
        retype(&mut columns, own_fields);
        let data_column = own_fields.first().map_or(DATA_FIELD, |field| &field.name).into();
        let field_ids = descendants(&fields).iter().map(|field| field.id).collect();
        WriteColumns { for_encoder: TableColumns { columns, data_column, field_ids }, fields, pinned }
    }
}

/// The type at a path of source names, which leads through objects only.
pub fn property_at<'a>(properties: &'a [Property], path: &[String]) -> Option<&'a Type> {
    let (name, rest) = path.split_first()?;
    match &properties.iter().find(|property| property.name == *name)?.ty {
        ty if rest.is_empty() => Some(ty),
        Type::Object(members) => property_at(members, rest),
        _ => None,
    }
}

/// Replaces what Iceberg has no type for, and what lies more than `depth` levels down.
fn fit(ty: &mut Type, depth: usize) {
    match ty {
        Type::Null | Type::Union(_) => *ty = Type::TEXT,
        Type::Object(_) | Type::Array(_) if depth == 0 => *ty = Type::TEXT,
        Type::Scalar(scalar @ Scalar::Timestamp { zoned: false }) => *scalar = Scalar::LocalTimestamp,
        Type::Scalar(_) => {}
        Type::Object(properties) => properties.iter_mut().for_each(|property| fit(&mut property.ty, depth - 1)),
        Type::Array(items) => fit(items, depth - 1),
    }
}

fn iceberg_fields(properties: &[Property]) -> Vec<NestedFieldRef> {
    let named = |name: &str, ty| Property { name: name.into(), column: name.into(), ty };
    let (long, [raw_id, extracted_at, meta, generation_id]) = (Type::Scalar(Scalar::Integer), METADATA_FIELDS);
    let change = Type::Object(["field", "change", "reason"].map(|name| named(name, Type::TEXT)).into());
    let metadata = [
        named(raw_id, Type::TEXT),
        named(extracted_at, Type::Scalar(Scalar::Timestamp { zoned: true })),
        named(meta, Type::Object(vec![named("sync_id", long.clone()), named("changes", Type::Array(change.into()))])),
        named(generation_id, long),
    ];
    let (whole_record, last_id) = ([named(DATA_FIELD, Type::TEXT)], &mut 0);
    let own = if properties.is_empty() { &whole_record[..] } else { properties };
    [members(&metadata, false, last_id), members(own, true, last_id)].concat()
}

fn members(properties: &[Property], from_source: bool, last_id: &mut i32) -> Vec<NestedFieldRef> {
    let member = |Property { name, column, ty }: &Property| {
        NestedField { doc: from_source.then(|| source_doc(name)), ..field(column, ty, from_source, last_id) }.into()
    };
    properties.iter().map(member).collect()
}

fn field(name: &str, ty: &Type, from_source: bool, last_id: &mut i32) -> NestedField {
    *last_id -= 1;
    let id = *last_id;
    let ty = match ty {
        Type::Null | Type::Union(_) => PrimitiveType::String.into(),
        Type::Scalar(scalar) => iceberg_type(*scalar).into(),
        Type::Object(properties) => StructType::new(members(properties, from_source, last_id)).into(),
        Type::Array(items) => ListType::new(field("element", items, from_source, last_id).into()).into(),
    };
    NestedField::optional(id, name, ty)
}

fn adopt(own: &Fields, table: &Fields) -> Vec<NestedFieldRef> {
    let adopt_field = |(field, place): (&NestedFieldRef, Option<usize>)| {
        let stored = place.map_or(field, |place| &table[place]);
        NestedField { doc: field.doc.clone(), ..with_children(stored, adopt(&children(field), &children(stored))) }
            .into()
    };
    own.iter().zip(counterparts(own, table)).map(adopt_field).collect()
}

/// `fields` are those that `adopt` made of the properties.
fn retype(properties: &mut [Property], fields: &Fields) {
    for (property, field) in properties.iter_mut().zip(fields) {
        property.column.clone_from(&field.name);
        retype_value(&mut property.ty, &field.field_type);
    }
}

fn retype_value(ty: &mut Type, stored: &IcebergType) {
    match (ty, stored) {
        (Type::Object(properties), IcebergType::Struct(members)) => retype(properties, members.fields()),
        (Type::Array(items), IcebergType::List(list)) => retype_value(items, &list.element_field.field_type),
        (Type::Scalar(scalar), IcebergType::Primitive(stored)) if iceberg_type(*scalar) == *stored => {}
        (ty, stored) => *ty = Type::Scalar(stored.as_primitive_type().map_or(Scalar::String, scalar_of)),
    }
}
