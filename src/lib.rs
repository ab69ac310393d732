//! wtile
