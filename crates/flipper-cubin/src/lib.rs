//! Readers for cubins and the containers that hold them.
