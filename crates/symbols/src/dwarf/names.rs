//! Gives a function the same name from DWARF as the symbol table gives it.
//!
//! Most entries hold their linker name. GCC leaves it out for C++ functions that are private to a
//! file. Such a function takes the symbol of its copy that was not inlined, if there is one, and
//! otherwise a name built from the scopes around its declaration.

use super::calls::CodeEntry;
use super::units::{Reference, UnitIn};
use super::{LiveCode, Reader};
use crate::demangle::{Spelling, is_mangled};
use gimli::{AttributeValue, DebuggingInformationEntry, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::sync::Arc;

/// Ends loops of references in damaged files. Real chains have three links, and few scopes.
const MAX_STEPS: usize = 32;

pub struct SourceName {
    /// Mangled, or ready to show.
    pub text: Arc<str>,
    /// The address of a copy that was not inlined, whose symbol is the better name.
    pub copy: Option<u64>,
    /// The function's own identifier, with no scope or template arguments.
    identifier: String,
    /// Where it is defined.
    pub line: Option<u64>,
}

impl SourceName {
    /// Linkers fold identical functions, so the symbol at the copy may be a stranger's.
    pub fn may_be_called(&self, symbol: &str) -> bool {
        let identifier = self.identifier.as_str();
        identifier.starts_with("operator")
            || symbol.contains(identifier)
            || identifier.ends_with(symbol)
    }
}

/// Names the functions that one unit refers to.
pub struct Namer<'a, 'data> {
    home: UnitIn<'a, 'data>,
    live: LiveCode,
    known: FxHashMap<Reference, Option<Arc<SourceName>>>,
}

impl<'a, 'data> Namer<'a, 'data> {
    pub fn new(home: UnitIn<'a, 'data>, live: LiveCode) -> Self {
        Namer { home, live, known: FxHashMap::default() }
    }

    pub fn name(&mut self, function: Reference) -> Option<Arc<SourceName>> {
        if let Some(known) = self.known.get(&function) {
            return known.clone();
        }
        let name = self.read(function).map(Arc::new);
        self.known.insert(function, name.clone());
        name
    }

    fn read(&self, function: Reference) -> Option<SourceName> {
        let (unit, offset) = self.home.follow(function)?;
        let declaration = Declaration::read(unit, offset)?;
        if let Some(mangled) = declaration.linker_name.as_deref().filter(|name| is_mangled(name)) {
            return Some(SourceName {
                text: mangled.into(),
                copy: None,
                identifier: String::new(),
                line: declaration.line,
            });
        }
        let name = declaration.name.as_deref().or(declaration.linker_name.as_deref())?;
        let has_scopes =
            has_scopes(declaration.unit).or_else(|| has_scopes(self.home)) == Some(true);
        // The C library exports `__libc_malloc` as `malloc`.
        let may_be_renamed = has_scopes
            || declaration.linker_name.is_some()
            || (declaration.is_exported_function && name.starts_with("__"));
        let copy =
            may_be_renamed.then(|| self.home.outline(self.live).copies.get(&function)).flatten();
        Some(SourceName {
            text: if has_scopes { self.qualified(&declaration).into() } else { name.into() },
            copy: copy.copied(),
            line: declaration.line,
            identifier: name.trim_start_matches('~').split('<').next().unwrap_or(name).to_owned(),
        })
    }

    fn qualified(&self, function: &Declaration<'a, 'data>) -> String {
        let mut parts = vec![function.label("unnamed")];
        let mut scope = self.scope_of(function);
        while let Some(outer) = scope.filter(|_| parts.len() < MAX_STEPS) {
            if let Some(mangled) = outer.linker_name.as_deref().filter(|name| is_mangled(name)) {
                // Demanglers spell a function that is a scope with its parameters.
                parts.push(Spelling { signatures: true, keep_dots: false }.display(mangled).into());
                break;
            }
            let is_lambda = parts.last().is_some_and(|member| member.starts_with("operator()"));
            parts.push(outer.label(if is_lambda { "lambda" } else { "unnamed" }));
            scope = self.scope_of(&outer);
        }
        parts.reverse();
        parts.join("::")
    }

    fn scope_of(&self, inner: &Declaration<'a, 'data>) -> Option<Declaration<'a, 'data>> {
        let offset = inner.unit.outline(self.live).scope_around(inner.offset)?;
        // An exported function with no mangled name is `extern "C"`, whatever namespace holds it.
        Declaration::read(inner.unit, offset)
            .filter(|scope| !(inner.is_exported_function && scope.tag == gimli::DW_TAG_namespace))
    }
}

/// `None` for the units that dwz makes, which have no language.
fn has_scopes(unit: UnitIn) -> Option<bool> {
    let root = unit.unit().entry(unit.unit().header.root_offset()).ok()?;
    let AttributeValue::Language(language) = root.attr_value(gimli::DW_AT_language)? else {
        return None;
    };
    let name = language.static_string().unwrap_or_default();
    Some(name.contains("plus_plus") || language == gimli::DW_LANG_Rust)
}

/// What an entry says of itself, together with the entries that it completes.
struct Declaration<'a, 'data> {
    /// Where the chain of entries ends: that one stands in the scope of the declaration.
    unit: UnitIn<'a, 'data>,
    offset: UnitOffset,
    tag: gimli::DwTag,
    name: Option<Cow<'data, str>>,
    linker_name: Option<Cow<'data, str>>,
    line: Option<u64>,
    is_exported_function: bool,
}

impl<'a, 'data> Declaration<'a, 'data> {
    fn read(unit: UnitIn<'a, 'data>, offset: UnitOffset) -> Option<Self> {
        let mut found = Declaration {
            unit,
            offset,
            tag: gimli::DW_TAG_null,
            name: None,
            linker_name: None,
            line: None,
            is_exported_function: false,
        };
        for _ in 0..MAX_STEPS {
            let entry = found.unit.unit().entry(found.offset).ok()?;
            let next = found.absorb(&entry);
            match next.filter(|_| !found.linker_name.as_deref().is_some_and(is_mangled)) {
                Some(next) => (found.unit, found.offset) = found.unit.follow(next)?,
                None => return Some(found),
            }
        }
        None
    }

    /// Returns the next entry of the chain.
    fn absorb(&mut self, entry: &DebuggingInformationEntry<Reader<'data>>) -> Option<Reference> {
        let unit = self.unit.unit();
        let mut next = None;
        self.tag = entry.tag();
        for attribute in entry.attrs() {
            let text = || {
                let text = unit.attr_string(attribute.value()).ok().filter(|text| !text.is_empty());
                Some(String::from_utf8_lossy(text?.slice()))
            };
            match attribute.name() {
                gimli::DW_AT_name => self.name = self.name.take().or_else(text),
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    self.linker_name = self.linker_name.take().or_else(text);
                }
                gimli::DW_AT_decl_line => self.line = self.line.or(attribute.udata_value()),
                gimli::DW_AT_external => {
                    self.is_exported_function = self.tag == gimli::DW_TAG_subprogram
                }
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                    next = Reference::from_value(attribute.value());
                }
                _ => {}
            }
        }
        next
    }

    /// Its part of a qualified name; `kind` stands in if it has none.
    fn label(&self, kind: &str) -> Cow<'data, str> {
        match (&self.name, self.line) {
            (Some(name), _) => name.clone(),
            (None, _) if self.tag == gimli::DW_TAG_namespace => "(anonymous namespace)".into(),
            (None, Some(line)) => format!("{{{kind} at line {line}}}").into(),
            (None, None) => format!("{{{kind}}}").into(),
        }
    }
}

/// What only a full pass over a unit tells, since entries do not point to their parents or copies.
#[derive(Default)]
pub struct Outline {
    /// From each of these offsets on, entries stand directly in this scope.
    scopes: Vec<(UnitOffset, Option<UnitOffset>)>,
    /// For functions that are inlined somewhere: the start of a copy that is not.
    copies: FxHashMap<Reference, u64>,
}

impl Outline {
    pub fn read(unit: UnitRef<Reader>, live: LiveCode) -> Outline {
        let mut outline = Outline::default();
        // The pass that finds calls reports damage; here it only ends the outline.
        let _ = outline.fill(unit, live);
        outline
    }

    fn fill(&mut self, unit: UnitRef<Reader>, live: LiveCode) -> gimli::Result<()> {
        let mut entries = unit.entries_raw(None)?;
        let mut open: Vec<Option<UnitOffset>> = Vec::new();
        let mut scope = None;
        while !entries.is_empty() {
            let (offset, scope_before) = (entries.next_offset(), scope);
            if let Some(abbreviation) = entries.read_abbreviation()? {
                if abbreviation.tag() == gimli::DW_TAG_subprogram && has_origin(abbreviation) {
                    self.add_copy(&CodeEntry::read(&mut entries, abbreviation)?, unit, live)?;
                } else {
                    entries.skip_attributes(abbreviation.attributes())?;
                }
                if abbreviation.has_children() {
                    open.push(scope);
                    scope = is_scope(abbreviation.tag()).then_some(offset).or(scope);
                }
            } else {
                scope = open.pop().flatten();
            }
            if scope != scope_before {
                self.scopes.push((entries.next_offset(), scope));
            }
        }
        Ok(())
    }

    fn add_copy<'data>(
        &mut self,
        entry: &CodeEntry<'data>,
        unit: UnitRef<Reader<'data>>,
        live: LiveCode,
    ) -> gimli::Result<()> {
        let Some(origin) = entry.origin else { return Ok(()) };
        entry.for_each_range(unit, live, |range| {
            self.copies.entry(origin).or_insert(range.start);
        })
    }

    fn scope_around(&self, offset: UnitOffset) -> Option<UnitOffset> {
        self.scopes[..self.scopes.partition_point(|change| change.0 <= offset)].last()?.1
    }
}

fn has_origin(abbreviation: &gimli::Abbreviation) -> bool {
    abbreviation.attributes().iter().any(|field| field.name() == gimli::DW_AT_abstract_origin)
}

fn is_scope(tag: gimli::DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_namespace
            | gimli::DW_TAG_class_type
            | gimli::DW_TAG_structure_type
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_enumeration_type
            | gimli::DW_TAG_subprogram
    )
}
