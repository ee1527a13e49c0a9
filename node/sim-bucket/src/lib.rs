//! An in-process S3 server with settable distance and failures.
