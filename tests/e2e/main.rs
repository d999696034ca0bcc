//! The real binary, against the stand-in on loopback and against moto. `tests/run` starts moto.
#![cfg(test)]

mod commands;
mod files;
mod layers;
mod moto;
mod support;
mod terminal;
