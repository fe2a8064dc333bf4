use super::encode::NoteKind;
use super::plan::Plan;
use super::walk::Walker;
use crate::json::Cursor;
use crate::schema::{DecimalType, Property, Scalar, Target, Type};

const VALUES: [&str; 16] = [
    "null",
    "true",
    "false",
    "0",
    "-12345678",
    "123456789012345",
    "-1234.5678901",
    "0.25",
    r#""fifteen letters""#,
    r#""sixty-three letters, which is the most that a short string has.""#,
    r#""2024-02-29""#,
    r#""2024-02-29T00:00:00.000000000Z""#,
    "9999.99",
    r#""2099-12-31 23:59:59Z""#,
    r#""1900-01-01T10:00:00.123456789-17:30""#,
    r#""2024-03-05T12:00:00.5""#,
];

/// With nothing after the object, there is too little input for any value to take a fast path.
fn walk(plan: &Plan, object: &str, after: usize) -> Option<(Vec<u8>, usize, usize)> {
    let text = object.to_owned() + &"\n".repeat(after);
    let (mut walker, mut cursor) = (Walker::default(), Cursor::new(text.as_bytes()));
    walker.object(&plan.root, &mut cursor).ok()?;
    Some((walker.row.columns.clone(), walker.row.notes().len(), cursor.position()))
}

#[test]
fn fast_paths_give_the_bytes_that_the_general_path_gives() {
    use Scalar::*;
    let money = Decimal(DecimalType { precision: 6, scale: 2 });
    let scalars =
        [String, Integer, Double, money, Boolean, Date, Timestamp { zoned: true }, Timestamp { zoned: false }];
    let typed = scalars.map(|scalar| Plan::typed(&[Property::new("a", Type::Scalar(scalar))], Target::Avro));
    let cells = Plan::cells(&["a".into()], b",");
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut value = rng.choice(VALUES).unwrap().to_owned();
        for _ in 0..rng.u8(..3) {
            let at = rng.usize(..value.len());
            let noise = char::from(*rng.choice(b"0123456789-+.:eE TZ\"\\\t").unwrap()).to_string();
            value.replace_range(at..at + rng.usize(..2), &noise);
        }
        let object = format!(r#"{{"a":{value}}}"#);
        for plan in typed.iter().chain([&cells]) {
            assert_eq!(walk(plan, &object, 100), walk(plan, &object, 0), "{object}");
        }
    }
}

#[test]
fn keys_in_any_order_give_the_row_of_their_last_values_in_order() {
    let name = |member: usize| format!("{}{member}", "k".repeat(member * 5));
    let object = |ty: Type| (0..8).map(|member| Property::new(name(member), ty.clone())).collect::<Vec<_>>();
    let plan = Plan::typed(&object(Type::Object(object(Type::Scalar(Scalar::Integer)))), Target::Avro);
    let row = |text: &str| {
        let (mut walker, text) = (Walker::default(), format!("{text}{:100}", ""));
        walker.object(&plan.root, &mut Cursor::new(text.as_bytes())).unwrap();
        // Repeats of an undeclared key are all kept, so those notes do not compare.
        let declared = walker.row.notes().iter().filter(|note| note.kind != NoteKind::Undeclared);
        (walker.row.columns.clone(), declared.map(|note| note.field).collect::<Vec<_>>())
    };
    // An object with runs of keys that may overlap, and the same one in order.
    let spellings = |rng: &mut fastrand::Rng, value: &dyn Fn(&mut fastrand::Rng) -> [String; 2]| {
        let (mut given, mut ordered) = (Vec::new(), std::collections::BTreeMap::new());
        for _ in 0..rng.u8(..4) {
            let first = rng.usize(..9);
            for member in first..first + rng.usize(1..4) {
                let [as_given, in_order] = value(rng).map(|value| format!(r#""{}":{value}"#, name(member)));
                given.push(as_given);
                ordered.insert(member, in_order);
            }
        }
        [given, ordered.into_values().collect()].map(|members| format!("{{{}}}", members.join(",")))
    };
    let scalar = |rng: &mut fastrand::Rng| {
        let value = if rng.u8(..5) == 0 { "true".into() } else { rng.u32(..).to_string() };
        [value.clone(), value]
    };
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3_000 {
        let [given, ordered] = spellings(&mut rng, &|rng| spellings(rng, &scalar));
        assert_eq!(row(&given), row(&ordered), "{given}");
    }
}
