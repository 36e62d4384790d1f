//! Profiles as text, JSON and pictures. Users' text stays text in all of them.

pub mod flamegraph;
pub mod folded;
pub mod json;
mod labels;
mod no_match;
mod report;
mod strings;
pub mod text;
mod units;

pub use no_match::{explain_filter_error, find_function};
pub use report::Report;
pub use strings::printable;
