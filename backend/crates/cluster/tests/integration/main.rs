//! Tests of the cluster model and the placement check.
#![cfg(test)]

mod acl;
mod analysis;
mod fit;
mod health;
mod releases;
mod volumes;
