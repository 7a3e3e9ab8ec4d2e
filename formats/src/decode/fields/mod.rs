//! Splits a record into the JSON of each field, in one pass.

pub(super) mod fingerprint;

use rrsi_model::record::Field;

use super::DecodeError;
use super::value::{Kind, RawValue};
use crate::json::{Expected, Fault, Scanned, Scanner, repair_surrogates};

/// Fields that rrsi does not know, as the JSON of name and value. None is null.
pub type Unknown<'a> = Vec<(&'a str, &'a str)>;

const FIELDS: usize = Field::ALL.len();
/// The record, its `tool_call` and its `model_call`.
const OBJECTS: usize = 3;

static OPENINGS: [Expected; FIELDS] = {
    let mut openings = [Expected::member(""); _];
    let mut index = 0;
    while index < FIELDS {
        openings[index] = Expected::member(Field::ALL[index].key());
        index += 1;
    }
    openings
};

#[inline(always)]
fn object_number(object: Option<Field>) -> usize {
    object.map_or(0, |call| if call == Field::ToolCall { 1 } else { 2 })
}

#[inline(always)]
fn members_of(object: Option<Field>) -> impl Iterator<Item = Field> {
    Field::ALL.iter().copied().filter(move |field| field.parent() == object)
}

#[inline]
fn find(key: &str, object: Option<Field>) -> Option<Field> {
    members_of(object).find(|field| field.key() == key)
}

/// For `Cost_USD`, `costUsd` and `cost-usd`.
fn find_in_other_case(key: &str, object: Option<Field>) -> Option<Field> {
    fn letters(key: &str) -> impl Iterator<Item = u8> {
        key.bytes().filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    if !key.bytes().any(|byte| byte.is_ascii_uppercase() || b"- ".contains(&byte)) {
        return None;
    }
    members_of(object).find(|field| letters(field.key()).eq(letters(key)))
}

/// A bit for each field that the object at the start of `json` names exactly.
#[cold]
fn exact_names(json: &str, object: Option<Field>) -> u64 {
    let mut names = 0;
    // A fault is reported when reading gets there.
    let _ = Scanner::new(json).members(|scanner, name| {
        names |= find(&Scanner::unquote(name), object).map_or(0, |field| 1 << field as u32);
        scanner.skip_value()
    });
    names
}

/// Which field came after which in the last record. A producer keeps to one order, so checking
/// for that field is nearly always enough, and is quicker than reading a name.
pub struct Order {
    /// For each object: the first field, then the one after each.
    next: [[Option<Field>; FIELDS + 1]; OBJECTS],
}

impl Default for Order {
    fn default() -> Self {
        Self { next: [[None; _]; _] }
    }
}

/// Where a value's content is: in the record, or for a string with escapes, in its unescaped text.
#[derive(Clone, Copy, Default)]
struct Slot {
    kind: Kind,
    is_unescaped: bool,
    start: u32,
    end: u32,
}

/// The record or one of its calls, while it is read.
struct Object {
    start: usize,
    call: Option<Field>,
    exact_names: Option<u64>,
}

pub struct Fields<'a> {
    json: &'a str,
    slots: [Slot; FIELDS],
    unescaped: &'a str,
    unknown: [Unknown<'a>; OBJECTS],
    /// The sum of the digests of the fields that are fingerprinted as unknown ones are.
    pub later_fields: Option<u128>,
    /// The field being read, for the error if its value is broken.
    reading: Option<&'a str>,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn new() -> Self {
        let slots = [Slot::default(); _];
        let unknown = Default::default();
        Self { json: "", slots, unescaped: "", unknown, later_fields: None, reading: None }
    }

    /// `unescaped` is working space, which the fields borrow from.
    #[inline]
    pub fn split(&mut self, json: &'a str, order: &mut Order, unescaped: &'a mut Vec<u8>) -> Result<(), DecodeError> {
        if !json.starts_with('{') {
            return Err(DecodeError::NotAnObject);
        }
        unescaped.clear();
        self.json = json;
        let mut scanner = Scanner::new(json);
        self.read_object(&mut scanner, None, order, unescaped)
            .map_err(|fault| self.explain(fault, json, scanner.position()))?;
        scanner.end().map_err(|fault| match json[scanner.position()..].starts_with('{') {
            true => DecodeError::Several(scanner.position() + 1),
            false => self.explain(fault, json, scanner.position()),
        })?;
        self.unescaped = simdutf8::basic::from_utf8(unescaped).expect("escapes decode to whole characters");
        match self.get(Field::ToolCall) {
            RawValue { kind: Kind::Absent | Kind::Call, .. } => Ok(()),
            not_an_object => Err(not_an_object.invalid("an object with the tool's `name`")),
        }
    }

    fn read_object(
        &mut self,
        scanner: &mut Scanner<'a>,
        call: Option<Field>,
        order: &mut Order,
        unescaped: &mut Vec<u8>,
    ) -> Scanned<()> {
        let mut previous = 0;
        let mut object = Object { start: scanner.position(), call, exact_names: None };
        scanner.object(|scanner| {
            let member_start = scanner.position();
            let expected = &mut order.next[object_number(call)][previous];
            let field = match *expected {
                Some(field) if scanner.skip_if(&OPENINGS[field as usize]) => field,
                _ => match self.read_name_or_unknown(scanner, &mut object)? {
                    Some(field) => *expected.insert(field),
                    None => return Ok(()),
                },
            };
            previous = field as usize + 1;
            let is_later = call.is_none() && !fingerprint::has_own_place(field);
            if is_later && !can_be(field, scanner.peek()) {
                let quoted_name = Scanner::new(scanner.since(member_start)).name()?;
                return self.read_unknown(scanner, quoted_name, None);
            }
            self.reading = Some(field.name());
            self.read_value(scanner, field, order, unescaped)?;
            self.reading = None;
            if is_later {
                let digest = fingerprint::member(scanner.since(member_start));
                self.later_fields = Some(self.later_fields.unwrap_or(0).wrapping_add(digest));
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn read_value(
        &mut self,
        scanner: &mut Scanner<'a>,
        field: Field,
        order: &mut Order,
        unescaped: &mut Vec<u8>,
    ) -> Scanned<()> {
        let first = scanner.peek();
        let start = scanner.position() as u32;
        self.slots[field as usize] = match (field, first) {
            (_, Some(b'"')) => {
                let kind = Kind::String;
                let from = unescaped.len() as u32;
                match scanner.string(unescaped)? {
                    true => Slot { kind, is_unescaped: true, start: from, end: unescaped.len() as u32 },
                    false => Slot { kind, is_unescaped: false, start: start + 1, end: scanner.position() as u32 - 1 },
                }
            }
            (Field::ToolCall | Field::ModelCall, Some(b'{')) => {
                self.read_object(scanner, Some(field), order, unescaped)?;
                // An earlier member of this name that was no object is still refused.
                let known = self.slots[field as usize];
                if known.kind == Kind::Absent { Slot { kind: Kind::Call, ..Slot::default() } } else { known }
            }
            _ => {
                scanner.skip_value()?;
                let kind = match first {
                    Some(b'n') => Kind::Absent,
                    Some(b'{' | b'[') => Kind::Structure,
                    _ => Kind::Scalar,
                };
                Slot { kind, is_unescaped: false, start, end: scanner.position() as u32 }
            }
        };
        Ok(())
    }

    /// Of an unknown field, it reads and keeps the value too.
    #[inline(never)]
    fn read_name_or_unknown(&mut self, scanner: &mut Scanner<'a>, object: &mut Object) -> Scanned<Option<Field>> {
        let quoted_name = scanner.name()?;
        let key = Scanner::unquote(quoted_name);
        let call = object.call;
        // Beside the exact name, another spelling is just an unknown field.
        let field = find(&key, call).or_else(|| {
            let field = find_in_other_case(&key, call)?;
            let exact = *object.exact_names.get_or_insert_with(|| exact_names(&self.json[object.start..], call));
            (exact >> field as u32 & 1 == 0).then_some(field)
        });
        if field.is_none() {
            self.read_unknown(scanner, quoted_name, call)?;
        }
        Ok(field)
    }

    fn read_unknown(&mut self, scanner: &mut Scanner<'a>, quoted_name: &'a str, call: Option<Field>) -> Scanned<()> {
        self.reading = Some(quoted_name.trim_matches('"'));
        let json = scanner.value()?;
        self.unknown[object_number(call)].extend((json != "null").then_some((quoted_name, json)));
        self.reading = None;
        Ok(())
    }

    #[cold]
    fn explain(&self, fault: Fault, json: &str, at: usize) -> DecodeError {
        let field = self.reading.map(|name| format!("{name:.60}"));
        let detail = match (fault, json.get(at..).unwrap_or_default()) {
            (Fault::TooDeep, _) => return DecodeError::TooDeep { field: field.unwrap_or_default() },
            (Fault::Syntax, "") => format!("it breaks off after {at} bytes"),
            (Fault::Syntax, rest) => format!("unexpected `{rest:.12}` at byte {}", at + 1),
        };
        DecodeError::Syntax { place: field.map(|name| format!(" in `{name}`")).unwrap_or_default(), detail }
    }

    #[inline(always)]
    pub fn get(&self, field: Field) -> RawValue<'a> {
        let Slot { kind, is_unescaped, start, end } = self.slots[field as usize];
        let text = if is_unescaped { self.unescaped } else { self.json };
        let content = if kind == Kind::Absent { "" } else { &text[start as usize..end as usize] };
        RawValue { name: field.name(), kind, content }
    }

    /// The unknown members of a call, or of the record.
    #[inline(always)]
    pub fn unknown(&self, call: Option<Field>) -> &Unknown<'a> {
        &self.unknown[object_number(call)]
    }

    /// Whether the call has any member that is not null.
    #[inline]
    pub fn has_members(&self, call: Field) -> bool {
        let is_given = |field: Field| self.slots[field as usize].kind != Kind::Absent;
        is_given(call) && (members_of(Some(call)).any(is_given) || !self.unknown(Some(call)).is_empty())
    }

    /// The unknown fields as one JSON object. Those of a call are under its name.
    pub fn extra(&self) -> Option<String> {
        if self.unknown.iter().all(Vec::is_empty) {
            return None;
        }
        let [of_record, of_tool, of_model] = &self.unknown;
        let calls = [("\"tool_call\"", of_tool), ("\"model_call\"", of_model)]
            .map(|(name, members)| (!members.is_empty()).then(|| (name, object(members.iter().copied()))));
        let nested = calls.iter().flatten().map(|(name, json)| (*name, json.as_str()));
        Some(repair_surrogates(&object(of_record.iter().copied().chain(nested))).into_owned())
    }
}

/// Whether a value that starts so can be this field. Logs had their own `user` and `release` before rrsi read
/// them, and one of another shape stays an unknown field.
#[inline]
fn can_be(field: Field, first: Option<u8>) -> bool {
    match first {
        Some(b'n') => false,
        _ if field == Field::ModelCall => first == Some(b'{'),
        Some(b'{' | b'[' | b't' | b'f') => !field.is_label(),
        _ => true,
    }
}

fn object<'a>(members: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut text = String::from("{");
    for (quoted_name, json) in members {
        text.extend([if text.len() > 1 { "," } else { "" }, quoted_name, ":", json]);
    }
    text + "}"
}
