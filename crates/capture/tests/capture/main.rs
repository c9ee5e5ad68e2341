//! The crate as its users see it, in one test binary.

mod build;
mod damage;
mod filter;
mod formats;
mod headers;
mod links;
mod payloads;
mod properties;
mod tunnels;
