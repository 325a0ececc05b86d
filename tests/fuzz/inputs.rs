//! Inputs for the property tests, which each crate's `fuzz` modules include. `PROPTEST_CASES` makes a run longer.

// No crate needs all of them.
#![allow(dead_code)]

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

pub const MARKDOWN: &str =
    "**¦*¦`¦```¦\n¦\n\n¦> ¦- ¦1. ¦|¦|-|¦[¦](http://a)¦!¦<b>¦~~¦# ¦    ¦word¦👨‍👩‍👧¦\\¦$¦$$¦\\(¦\\)¦字¦。¦&#0;";

/// The same cases in every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Pieces of a format, which `¦` separates, in any order and among any other characters.
pub fn soup(pieces: &str) -> impl Strategy<Value = String> + use<> {
    soup_of_at_most(40, pieces)
}

/// For a format in which few long inputs are valid.
pub fn soup_of_at_most(count: usize, pieces: &str) -> impl Strategy<Value = String> + use<> {
    let piece = select(pieces.split('¦').map(str::to_owned).collect::<Vec<_>>());
    prop::collection::vec(prop_oneof![9 => piece, 1 => any::<char>().prop_map(String::from)], 0..count)
        .prop_map(|it| it.concat())
}

/// One of the samples, with up to three of its values replaced by odd ones, or by text made of `pieces`.
pub fn damaged(samples: Vec<Value>, pieces: &str) -> impl Strategy<Value = Value> + use<> {
    let odd = json!([null, true, 0, -1, 1.5, 1e308, u64::MAX, "", "0", u64::MAX.to_string(), [], [null], [[]], {}]);
    let odd = select(odd.as_array().cloned().unwrap_or_default());
    let replacement = prop_oneof![odd, soup_of_at_most(8, pieces).prop_map(Value::from)];
    (select(samples), prop::collection::vec((any::<Index>(), replacement), 0..4)).prop_map(|(mut sample, changes)| {
        for (place, replacement) in changes {
            let pointer = place.get(&pointers(&sample)).clone();
            sample.pointer_mut(&pointer).into_iter().for_each(|value| *value = replacement.clone());
        }
        sample
    })
}

/// To the value itself, and to everything in it.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), field)).collect(),
        _ => Vec::new(),
    };
    let below = |(step, child): (String, &Value)| pointers(child).into_iter().map(move |rest| format!("/{step}{rest}"));
    [String::new()].into_iter().chain(children.into_iter().flat_map(below)).collect()
}
