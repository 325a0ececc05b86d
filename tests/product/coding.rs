//! A day of coding in the default sandbox.
