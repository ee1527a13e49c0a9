//! Topics and their settings.
