//! The real binary, against the stand-in on loopback and against moto. `tests/run` starts moto.
#![cfg(test)]

mod advice;
mod commands;
mod completion;
mod controls;
mod doctor;
mod expiry_job;
mod files;
mod fleet;
mod flows;
mod follow;
mod handing_over;
mod layers;
mod limits;
mod mock;
mod moto;
mod parity;
mod paths;
mod policy;
mod schema;
mod signin;
mod spreadsheets;
mod starting;
mod support;
mod team;
mod terminal;
mod terraform;
mod tutorial;
mod unknown;
mod watchdog;
