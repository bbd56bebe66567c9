//! Changing one instruction word: `set`, `flip`, `add` and `off`.

use flipper_sass::{Bit, Field, Form, Offset, Table, Word, illegal_stall};

use crate::select::number;
use crate::{listing, sync};

/// What to do to each selected word.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Gives fields new values, by name or number.
    Set(Vec<(String, String)>),
    /// Inverts bits.
    Flip(Vec<Bit>),
    /// Adds to numeric fields.
    Add(Vec<(String, i64)>),
    /// Switches a sync off: it keeps its place and its scheduling, and no lane executes it.
    Off,
}

impl Edit {
    /// A flip of the bits with these numbers.
    pub fn flip(numbers: impl IntoIterator<Item = i64>) -> Result<Edit, String> {
        let mut bits = Vec::new();
        for number in numbers {
            let bit = u8::try_from(number).ok().and_then(Bit::new);
            let bit =
                bit.ok_or_else(|| format!("there is no bit {number}; a word has bits 0 to 127"))?;
            if bits.contains(&bit) {
                return Err(format!("bit {bit} is listed twice"));
            }
            bits.push(bit);
        }
        Ok(Edit::Flip(bits))
    }

    /// The edited word. An illegal encoding is refused with its reason.
    pub fn apply(&self, table: &Table, word: Word, offset: Offset) -> Result<Word, String> {
        let edited =
            self.edited(table, word)
                .and_then(|edited| match illegal(table, edited, offset) {
                    Some(reason) => Err(format!("the result would be illegal: {reason}")),
                    None => Ok(edited),
                });
        edited.map_err(|reason| {
            format!(
                "at {offset} (`{}`): {reason}",
                listing::text(table, word, offset)
            )
        })
    }

    fn edited(&self, table: &Table, word: Word) -> Result<Word, String> {
        match self {
            Edit::Flip(bits) => Ok(bits.iter().fold(word, |word, &bit| word.flip(bit))),
            Edit::Off => match sync::SyncKind::of(table, word) {
                Some(_) => store(word, &Field::GUARD, sync::NEVER.into()),
                None => Err(
                    "`off` takes a BAR, a WARPSYNC or a convergence barrier; to skip another instruction, set its guard to !PT"
                        .into(),
                ),
            },
            Edit::Set(values) => values.iter().try_fold(word, |edited, (name, text)| {
                let field = field(table, word, name)?;
                store(edited, &field, value(&field, text)?.into())
            }),
            Edit::Add(amounts) => amounts.iter().try_fold(word, |edited, (name, amount)| {
                let field = field(table, word, name)?;
                if !field.is_numeric() {
                    return Err(format!("{} is not a quantity; use `set`", field.name));
                }
                store(
                    edited,
                    &field,
                    i128::from(field.get(edited)) + i128::from(*amount),
                )
            }),
        }
    }
}

/// Reads bits such as `72,105-108`. As in the tables of encodings, `72..74` leaves its end out.
pub fn bit_numbers(text: &str) -> Result<Vec<i64>, String> {
    let mut numbers = Vec::new();
    for item in text.split(',') {
        let whole = |text: &str| text.trim().parse::<i16>().ok().map(i64::from);
        let range = |(sign, left_out): (&str, i64)| {
            let (first, end) = item.split_once(sign)?;
            Some(whole(first)?..=whole(end)? - left_out)
        };
        let ranges = [("-", 0), ("..=", 0), ("..", 1)].into_iter();
        let bits = whole(item).map(|bit| bit..=bit);
        let bits = bits.into_iter().chain(ranges.filter_map(range)).next();
        numbers.extend(bits.filter(|bits| !bits.is_empty()).ok_or_else(|| {
            format!("`{item}` is not a bit from 0 to 127, or a rising range of them such as 72-75")
        })?);
    }
    Ok(numbers)
}

/// Why `word` is illegal, where flipper's tables can tell.
fn illegal(table: &Table, word: Word, offset: Offset) -> Option<String> {
    if let Some(control) = table.decode(word, offset) {
        return control.illegal();
    }
    let code = word.get(Form::CODE) as u16;
    match table
        .forms()
        .iter()
        .find(|form| form.example().operation() == word.operation())
    {
        Some(form) => Some(format!(
            "{} has no form {code:#x} on {}",
            form.opcode.name(),
            table.target()
        )),
        None => illegal_stall(word),
    }
}

fn field(table: &Table, word: Word, name: &str) -> Result<Field, String> {
    let name = name.trim().to_ascii_lowercase().replace('_', "-");
    table.fields(word).find(|field| field.name == name).ok_or_else(|| {
        if name == "class" && !table.has_classes() {
            return format!(
                "{} has no barrier classes, which came with sm_100; as a negative control, flip bit 72 or 73",
                table.target()
            );
        }
        let names: Vec<&str> = table.fields(word).map(|field| field.name).collect();
        format!("it has no field `{name}`, only {}", names.join(", "))
    })
}

fn value(field: &Field, text: &str) -> Result<u64, String> {
    let wanted = text.trim().trim_start_matches(['.', '@']);
    let names = field.named_values();
    let named = names
        .iter()
        .find(|(_, name)| name.eq_ignore_ascii_case(wanted))
        .map(|&(value, _)| value);
    // BREAK's table lacks this class; taking it here lets the legality check give the reason.
    let reconvergent =
        (field.name == "class" && wanted.eq_ignore_ascii_case("reconvergent")).then_some(2);
    named
        .or(reconvergent)
        .or_else(|| number(wanted))
        .ok_or_else(|| {
            let mut choices: Vec<&str> = names
                .iter()
                .take(16)
                .map(|(_, name)| name.as_str())
                .collect();
            choices.push("a number");
            format!(
                "{} cannot be `{text}`; it takes {}",
                field.name,
                choices.join(", ")
            )
        })
}

fn store(word: Word, field: &Field, value: i128) -> Result<Word, String> {
    let stored = u64::try_from(value)
        .ok()
        .and_then(|value| word.with(field.bits, value));
    stored.ok_or_else(|| {
        format!(
            "{} would be {value}, but holds 0 to {}",
            field.name,
            field.bits.max()
        )
    })
}

#[cfg(test)]
mod tests {
    use flipper_sass::Target;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    const BSYNC: Word = Word(0x000f_ea00_0380_0000_0000_0000_0000_7941);
    const BREAK: Word = Word(BSYNC.0 + 1);

    fn set(name: &str, value: impl ToString) -> Edit {
        Edit::Set(vec![(name.into(), value.to_string())])
    }

    fn apply(sm: u16, word: Word, edit: &Edit) -> Result<Word, String> {
        edit.apply(
            &Table::for_target(Target::new(sm)).unwrap(),
            word,
            Offset(0),
        )
    }

    #[test]
    fn values_are_taken_by_name_or_number() {
        let changed = |edit| apply(120, BSYNC, &edit).unwrap().0 ^ BSYNC.0;
        assert_eq!(changed(set("class", ".RECONVERGENT")), 2 << 72);
        assert_eq!(changed(set("class", 1)), 1 << 72);
        assert_eq!(changed(set("guard", "@!PT")), 1 << 15);
        assert_eq!(changed(Edit::Off), 1 << 15);
        assert_eq!(changed(Edit::Add(vec![("stall".into(), -1)])), 1 << 105);
    }

    #[test]
    fn an_impossible_edit_gives_its_reason() {
        let add = |name: &str, amount| Edit::Add(vec![(name.into(), amount)]);
        for (sm, word, edit, reason) in [
            (
                120,
                BREAK,
                set("class", "reconvergent"),
                "BREAK cannot be RECONVERGENT",
            ),
            (
                120,
                BREAK,
                Edit::flip([73]).unwrap(),
                "BREAK cannot be RECONVERGENT",
            ),
            (120, BSYNC, Edit::flip([72, 73]).unwrap(), "no class 3"),
            (120, BSYNC, Edit::flip([9]).unwrap(), "no form 0xb41"),
            (
                120,
                BSYNC,
                set("class", "firm"),
                "plain, reliable, reconvergent",
            ),
            (120, BSYNC, set("mode", "u"), "no field `mode`"),
            (90, BSYNC, set("class", "reliable"), "no barrier classes"),
            (120, BSYNC, add("stall", 7), "1 to 11"),
            (120, BSYNC, add("stall", -6), "holds 0 to 15"),
            (120, BSYNC, add("class", 1), "not a quantity"),
        ] {
            assert!(
                apply(sm, word, &edit).unwrap_err().contains(reason),
                "{reason}"
            );
        }
        assert!(
            Edit::flip([128]).is_err() && Edit::flip([-1]).is_err() && Edit::flip([3, 3]).is_err()
        );
    }

    #[test]
    fn bits_are_given_one_by_one_or_in_ranges() {
        assert_eq!(
            bit_numbers("9, 1-3,72..74,5..=6").unwrap(),
            [9, 1, 2, 3, 72, 73, 5, 6]
        );
        for text in ["", "3-1", "4..4", "1-", "a", "0-99999999999"] {
            assert!(bit_numbers(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn only_the_chosen_bits_change(
            [table, form, field]: [Index; 3],
            value in 0..16_u64,
            bits in prop::collection::btree_set(0..128_i64, 1..4),
        ) {
            let table = *table.get(&Table::all().collect::<Vec<_>>());
            let word = form.get(table.forms()).example();
            let field = *field.get(&table.fields(word).collect::<Vec<_>>());
            if let Ok(edited) = set(field.name, value).apply(&table, word, Offset(0)) {
                prop_assert_eq!((edited.0 ^ word.0) & !field.bits.mask(), 0);
                prop_assert_eq!(field.get(edited), value);
            }
            if let Ok(edited) = Edit::flip(bits.clone()).unwrap().apply(&table, word, Offset(0)) {
                prop_assert!(word.differences(edited).map(|bit| i64::from(bit.number())).eq(bits));
            }
        }
    }
}
