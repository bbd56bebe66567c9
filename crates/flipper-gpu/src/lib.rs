//! A supervised CUDA worker that loads and launches cubins.
