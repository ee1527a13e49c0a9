//! The envelope of every metadata file and object.
