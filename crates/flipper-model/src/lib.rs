//! A warp interpreter for SASS on the CPU.
