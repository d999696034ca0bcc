//! The real binary, against the stand-in on loopback and against moto. `tests/run` starts moto.
#![cfg(test)]

mod commands;
mod files;
mod keeper;
mod layers;
mod moto;
mod schema;
mod signin;
mod support;
mod terminal;
