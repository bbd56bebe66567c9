//! From timing samples to effect, no effect or inconclusive.
