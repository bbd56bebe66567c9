//! What C++ or PTX says about a kernel's parameters. It is read loosely: whatever is understood
//! is later held against the sizes in the cubin.

use std::num::NonZeroU8;

use flipper_core::buffer::Element::{self, *};
use flipper_core::spec::POINTER_BYTES;
use regex::Regex;

/// How deep structs are followed, and how many fields each may have.
const MAX_DEPTH: usize = 2;
const MAX_FIELDS: usize = 64;
const QUALIFIERS: [&str; 8] = [
    "const",
    "volatile",
    "restrict",
    "__restrict",
    "__restrict__",
    "__grid_constant__",
    "struct",
    "std",
];
/// Each type's spellings. The first few also name vector types, as in `float4`.
const TYPES: [(Element, &str); 12] = [
    (U8, "uchar,unsigned char,uint8_t,bool"),
    (I8, "char,signed char,int8_t"),
    (U16, "ushort,unsigned short,uint16_t"),
    (I16, "short,int16_t"),
    (U32, "uint,unsigned,unsigned int,uint32_t"),
    (I32, "int,signed,int32_t"),
    (
        U64,
        "ulong,ulonglong,unsigned long,unsigned long long,unsigned long long int,uint64_t,size_t",
    ),
    (
        I64,
        "long,longlong,long long,long long int,int64_t,ptrdiff_t",
    ),
    (F16, "half,__half"),
    (Bf16, "nv_bfloat16,__nv_bfloat16"),
    (F32, "float"),
    (F64, "double"),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declared {
    pub name: Option<String>,
    pub kind: TypeKind,
    /// What the user should know besides.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum TypeKind {
    #[default]
    Unknown,
    /// So many elements, with this alignment.
    Scalar(Element, usize, usize),
    Pointer {
        element: Option<Element>,
        is_const: bool,
    },
    /// A pointer to pointers, or to structs that hold some.
    PointerTable,
    Struct(Vec<Declared>),
    /// One of Triton's hidden pointers, to so many bytes for each block.
    Scratch(usize),
}

impl TypeKind {
    pub fn scalar(element: Element) -> TypeKind {
        TypeKind::Scalar(element, 1, element.size())
    }

    fn holds_pointer(&self) -> bool {
        match self {
            TypeKind::Pointer { .. } | TypeKind::PointerTable => true,
            TypeKind::Struct(fields) => fields.iter().any(|declared| declared.kind.holds_pointer()),
            _ => false,
        }
    }

    /// Its size and alignment.
    pub fn layout(&self) -> Option<(usize, usize)> {
        match self {
            TypeKind::Unknown => None,
            TypeKind::Scalar(element, count, alignment) => {
                Some((element.size() * count, *alignment))
            }
            TypeKind::Pointer { .. } | TypeKind::PointerTable | TypeKind::Scratch(_) => {
                Some((POINTER_BYTES, POINTER_BYTES))
            }
            TypeKind::Struct(fields) => {
                let (end, widest) =
                    fields
                        .iter()
                        .try_fold((0usize, 1), |(end, widest), field| {
                            let (size, alignment) = field.kind.layout()?;
                            Some((
                                end.next_multiple_of(alignment) + size,
                                alignment.max(widest),
                            ))
                        })?;
                Some((end.next_multiple_of(widest), widest))
            }
        }
    }
}

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

pub fn without_comments(source: &str) -> String {
    regex(r"//.*|(?s:/\*.*?\*/)")
        .replace_all(source, " ")
        .into_owned()
}

/// The items of the list that `text` starts inside of, up to its closing bracket.
pub fn items(text: &str) -> Vec<&str> {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in text.char_indices() {
        match (character, depth) {
            (',' | ')', 0) => {
                items.push(text[start..at].trim());
                start = at + 1;
                if character == ')' {
                    break;
                }
            }
            ('(' | '<' | '[' | '{', _) => depth += 1,
            (')' | '>' | ']' | '}', _) => depth -= 1,
            _ => {}
        }
    }
    items
}

/// The parameters as the C++ source declares them, with their names.
pub fn from_source(source: &str, kernel: &str) -> Option<Vec<Declared>> {
    let head = Regex::new(&format!(
        r"__global__[^;{{]*?\b{}\s*\(",
        regex::escape(kernel)
    ))
    .ok()?;
    let mut lists: Vec<_> = head
        .find_iter(source)
        .map(|head| items(&source[head.end()..]))
        .collect();
    lists.dedup();
    // Overloads cannot be told apart here.
    let [list] = &lists[..] else { return None };
    Some(list.iter().map(|item| declare(item, source, 0)).collect())
}

/// The parameters of a demangled name such as `void f<int>(float*, int)`.
pub fn from_signature(signature: &str, source: &str) -> Option<Vec<Declared>> {
    let list = items(signature.rsplit_once('(')?.1);
    let unnamed = |item: &&str| Declared {
        name: None,
        ..declare(&format!("{item} x"), source, 0)
    };
    Some(list.iter().map(unnamed).collect())
}

pub fn from_ptx(ptx: &str, kernel: &str) -> Option<Vec<Declared>> {
    let head = Regex::new(&format!(r"\.entry\s+{}\s*\(", regex::escape(kernel))).ok()?;
    let declare = |item: &&str| Declared {
        // PTX does not tell a pointer from a 64-bit integer.
        kind: match item.split_whitespace().nth(1) {
            Some(".f32") => TypeKind::scalar(F32),
            Some(".f64") => TypeKind::scalar(F64),
            Some(".s32") => TypeKind::scalar(I32),
            _ => TypeKind::Unknown,
        },
        ..Declared::default()
    };
    Some(
        items(&ptx[head.find(ptx)?.end()..])
            .iter()
            .map(declare)
            .collect(),
    )
}

/// Reads one declaration such as `const float* in` or `int sizes[3]`.
fn declare(text: &str, source: &str, depth: usize) -> Declared {
    let text = text.split('=').next().unwrap_or(text);
    let (text, length) = match text.split_once('[') {
        Some((text, rest)) => (text, Some(rest.trim().trim_end_matches(']'))),
        None => (text, None),
    };
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut words: Vec<&str> = words
        .filter(|word| !word.is_empty() && !QUALIFIERS.contains(word))
        .collect();
    let name = (words.len() > 1)
        .then(|| words.pop())
        .flatten()
        .map(str::to_owned);
    let numbers = numbers(&words.join(" "));
    // An array parameter is a pointer.
    // Those among a template's or a function's parameters are not its own.
    let own = text.rsplit(['>', ')']).next().unwrap_or(text);
    let stars = own.matches('*').count() + usize::from(length.is_some() && depth == 0);
    let fields = || {
        let name = words.last().filter(|_| depth < MAX_DEPTH)?;
        fields(name, source, depth + 1).map(TypeKind::Struct)
    };
    let kind = if stars > 1 || (stars == 1 && fields().is_some_and(|kind| kind.holds_pointer())) {
        TypeKind::PointerTable
    } else if stars == 1 {
        let pointee = text.split('*').next().unwrap_or(text);
        TypeKind::Pointer {
            element: numbers.map(|(element, _)| element),
            is_const: pointee.split_whitespace().any(|word| word == "const"),
        }
    } else if let Some((element, lanes)) = numbers {
        let alignment = element.size() * if lanes == 3 { 1 } else { lanes };
        let count = length.map_or(Ok(NonZeroU8::MIN), str::parse);
        count.map_or(TypeKind::Unknown, |count| {
            TypeKind::Scalar(element, lanes * usize::from(count.get()), alignment.min(16))
        })
    } else {
        fields().unwrap_or_default()
    };
    Declared {
        name,
        kind,
        note: None,
    }
}

/// A scalar or vector type's element, and how many of them it has.
fn numbers(name: &str) -> Option<(Element, usize)> {
    let element = |name: &str| {
        let found = TYPES
            .iter()
            .find(|(_, names)| names.split(',').any(|known| known == name));
        found.map(|&(element, _)| element)
    };
    let vector = |lanes: usize| Some((element(name.strip_suffix(&lanes.to_string())?)?, lanes));
    element(name)
        .map(|element| (element, 1))
        .or_else(|| (2..=4).find_map(vector))
}

/// The fields of a plain struct that the source defines.
fn fields(name: &str, source: &str, depth: usize) -> Option<Vec<Declared>> {
    let definition = Regex::new(&format!(r"\bstruct\s+{name}\s*\{{([^{{}}()]*)\}}")).ok()?;
    let mut fields = Vec::new();
    for line in definition.captures(source)?[1]
        .split(';')
        .filter(|line| !line.trim().is_empty())
    {
        // In `float *a, b`, the type goes with both names and the star with one.
        let first = line.split([',', '[', '=']).next()?.trim_end();
        let kind = first.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
        let kind = kind.split('*').next()?;
        for declarator in line[kind.len()..].split(',') {
            if fields.len() == MAX_FIELDS {
                return None;
            }
            fields.push(declare(&format!("{kind} {declarator}"), source, depth));
        }
    }
    (!fields.is_empty()).then_some(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(declared: Option<Vec<Declared>>) -> Vec<TypeKind> {
        declared
            .unwrap()
            .into_iter()
            .map(|declared| declared.kind)
            .collect()
    }

    #[test]
    fn a_table_of_pointers_is_told_from_a_pointer() {
        let source = "struct T { float* p; }; struct N { int a; };";
        let signature = "k(float* const*, T*, N*, Pair<int*, int*>)";
        let tables = kinds(from_signature(signature, source)).into_iter();
        assert!(
            tables
                .map(|kind| kind == TypeKind::PointerTable)
                .eq([true, true, false, false])
        );
    }

    #[test]
    fn source_signature_and_ptx_give_the_types() {
        let source = "struct P { float *a, b; int4 v; char c[3]; };\n__global__ void __launch_bounds__(64) \
                      k(const __half* __restrict__ in, unsigned long long n, P p, T<1, 2> t) {}";
        let found = from_source(source, "k").unwrap();
        let names: Vec<_> = found
            .iter()
            .map(|declared| declared.name.as_deref().unwrap())
            .collect();
        assert_eq!(names, ["in", "n", "p", "t"]);
        let layouts: Vec<_> = found
            .iter()
            .map(|declared| declared.kind.layout())
            .collect();
        assert_eq!(layouts, [Some((8, 8)), Some((8, 8)), Some((48, 16)), None]);
        let signature = "void k<3>(__half const*, unsigned long long, P, T<1, 2>)";
        assert_eq!(kinds(from_signature(signature, source)), kinds(Some(found)));
        let ptx = ".entry k(\n.param .u64 a,\n.param .f32 b\n)";
        assert_eq!(
            kinds(from_ptx(ptx, "k")),
            [TypeKind::Unknown, TypeKind::scalar(F32)]
        );
    }
}
