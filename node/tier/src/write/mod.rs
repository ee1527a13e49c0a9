//! Changes to a partition's objects: offload and expiry, and the commit protocol that both follow.

mod commit;
mod expire;
mod offload;
mod parts;
mod purge;
mod sweep;
mod upload;

pub(crate) use self::sweep::OFFLOAD_GARBAGE_LIMIT;
pub(crate) use self::upload::UploadLimits;
