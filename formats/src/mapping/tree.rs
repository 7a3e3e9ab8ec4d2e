//! A JSON object that is opened only along the paths that are asked for. Values stay their exact text.

use std::borrow::Cow;

use crate::json::Scanner;

pub struct Object<'a>(pub Vec<Member<'a>>);

pub struct Member<'a> {
    pub name: Cow<'a, str>,
    pub quoted_name: &'a str,
    pub json: &'a str,
    opened: Option<Object<'a>>,
    is_used: bool,
}

impl<'a> Object<'a> {
    /// `None` if it is no JSON object.
    pub fn parse(json: &'a str) -> Option<Self> {
        let mut scanner = Scanner::new(json);
        let mut members = Vec::new();
        let scanned = scanner.members(|scanner, quoted_name| {
            let name = Scanner::unquote(quoted_name);
            let json = scanner.value()?;
            members.push(Member { name, quoted_name, json, opened: None, is_used: false });
            Ok(())
        });
        scanned.and_then(|()| scanner.end()).ok().map(|()| Self(members))
    }

    /// The JSON there, unless it is null. A name may have dots itself, and a number picks from a list.
    /// What is taken can be found again, but is left out of [`Member::write_rest`].
    pub fn find(&mut self, path: &str, takes: bool) -> Option<&'a str> {
        self.0.iter_mut().rev().find_map(|member| match path.strip_prefix(&*member.name)? {
            "" => {
                member.is_used |= takes;
                Some(member.json).filter(|json| *json != "null")
            }
            rest if member.json.starts_with('[') => find_in_list(member.json, rest.strip_prefix('.')?),
            rest => {
                let rest = rest.strip_prefix('.')?;
                member.opened = member.opened.take().or_else(|| Self::parse(member.json));
                member.opened.as_mut()?.find(rest, takes)
            }
        })
    }
}

fn find_in_list<'a>(json: &'a str, path: &str) -> Option<&'a str> {
    let (index, rest) = path.split_once('.').unwrap_or((path, ""));
    let mut items = Vec::new();
    Scanner::new(json).items(|scanner| scanner.value().map(|item| items.push(item))).ok()?;
    let index: isize = index.parse().ok()?;
    let item = *items.get(if index < 0 { items.len().checked_add_signed(index)? } else { index as usize })?;
    match rest {
        "" => Some(item).filter(|json| *json != "null"),
        _ if item.starts_with('[') => find_in_list(item, rest),
        _ => Object::parse(item)?.find(rest, false),
    }
}

impl Member<'_> {
    pub fn has_rest(&self) -> bool {
        !self.is_used && self.opened.as_ref().is_none_or(|object| object.0.iter().any(Self::has_rest))
    }

    /// Its value, less what was taken.
    pub fn write_rest(&self, out: &mut String) {
        let Some(object) = &self.opened else { return out.push_str(self.json) };
        out.push('{');
        for (place, member) in object.0.iter().filter(|member| member.has_rest()).enumerate() {
            out.extend([if place > 0 { "," } else { "" }, member.quoted_name, ":"]);
            member.write_rest(out);
        }
        out.push('}');
    }
}
