//! Tests of the cluster model and the placement check.
#![cfg(test)]

mod acl;
mod analysis;
mod fit;
mod health;
mod nomad_releases;
mod volumes;
