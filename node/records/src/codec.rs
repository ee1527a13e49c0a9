//! The compression codecs of a batch, in the framings that Kafka's clients use.

use std::fmt;
use std::io::{self, Read, Write};
use std::str::FromStr;

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use zstd::zstd_safe;

use crate::BatchError;

/// Java frames snappy as this magic, two version numbers, and then blocks that each follow their length.
const JAVA_SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
const JAVA_SNAPPY_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
const JAVA_SNAPPY_BLOCK_BYTES: usize = 32 << 10;
/// Snappy's densest element turns 3 bytes into 64.
const SNAPPY_MAX_RATIO: usize = 22;

/// zstd returns its error numbers negated; this is `ZSTD_error_dstSize_tooSmall`, which is part of its stable API.
const ZSTD_OUTPUT_TOO_SMALL: usize = 70usize.wrapping_neg();

/// The levels above it take hundreds of megabytes for a large batch.
const ZSTD_MAX_LEVEL: i32 = 19;

/// How the records of a batch are compressed. The numbers are Kafka's.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum Codec {
    #[default]
    None = 0,
    Gzip = 1,
    /// Read both raw and in Java's framing; written in Java's.
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

    /// The name in a producer's `compression.type`.
    pub fn name(self) -> &'static str {
        match self {
            Codec::None => "none",
            Codec::Gzip => "gzip",
            Codec::Snappy => "snappy",
            Codec::Lz4 => "lz4",
            Codec::Zstd => "zstd",
        }
    }

    pub(crate) fn from_id(id: u8) -> Option<Codec> {
        Codec::ALL.get(usize::from(id)).copied()
    }

    /// Appends the compressed form of `input` to `output`. Only gzip and zstd have levels.
    pub(crate) fn compress(self, input: &[u8], level: Option<i32>, output: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Codec::None => output.extend_from_slice(input),
            Codec::Gzip => {
                let level = level.and_then(|level| u32::try_from(level).ok()).map(flate2::Compression::new);
                let mut encoder = flate2::write::GzEncoder::new(output, level.unwrap_or_default());
                encoder.write_all(input)?;
                encoder.finish()?;
            }
            Codec::Snappy => compress_snappy(input, output)?,
            Codec::Lz4 => {
                let mut encoder =
                    FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), output);
                encoder.write_all(input)?;
                encoder.finish()?;
            }
            Codec::Zstd => {
                let level = level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL).min(ZSTD_MAX_LEVEL);
                output.extend_from_slice(&zstd::bulk::compress(input, level)?);
            }
        }
        Ok(())
    }

    /// Allocates at most `limit_bytes` for the output, whatever the input claims. The only other memory that the input
    /// has a say in is LZ4's block buffers, which its format caps at 4 MiB a block.
    pub(crate) fn decompress(self, input: &[u8], limit_bytes: usize) -> Result<Vec<u8>, BatchError> {
        let output = match self {
            Codec::None => read_bounded(input, input.len(), limit_bytes),
            Codec::Gzip => read_bounded(flate2::bufread::MultiGzDecoder::new(input), input.len(), limit_bytes),
            Codec::Snappy => decompress_snappy(input, limit_bytes),
            Codec::Lz4 => read_bounded(FrameDecoder::new(input), input.len(), limit_bytes),
            Codec::Zstd => decompress_zstd(input, limit_bytes),
        };
        output
            .map_err(|error| BatchError::Decompression { codec: self, reason: error.to_string().into() })?
            .ok_or(BatchError::TooLarge { limit_bytes })
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Codec {
    type Err = String;

    fn from_str(name: &str) -> Result<Codec, String> {
        let codec = Codec::ALL.into_iter().find(|codec| codec.name() == name);
        codec.ok_or_else(|| format!("{name:?} is not a codec; use one of {}", Codec::ALL.map(Codec::name).join(", ")))
    }
}

/// `None` when the output would pass the limit.
type Bounded = io::Result<Option<Vec<u8>>>;

fn read_bounded(mut decoder: impl Read, input_bytes: usize, limit_bytes: usize) -> Bounded {
    let mut output = Vec::new();
    let mut step_bytes = input_bytes.saturating_mul(4).max(4096);
    while output.len() < limit_bytes {
        // Left to itself the vector would double past the limit.
        let room_bytes = step_bytes.min(limit_bytes - output.len());
        output.reserve_exact(room_bytes);
        if decoder.by_ref().take(room_bytes as u64).read_to_end(&mut output)? < room_bytes {
            return Ok(Some(output));
        }
        step_bytes = output.len();
    }
    Ok((decoder.read(&mut [0])? == 0).then_some(output))
}

/// Decodes in one pass, where the output is the window: the streaming decoder would allocate the window that a frame
/// asks for, up to 128 MiB for a few bytes. Streamed frames do not give their size, so it is found by retrying.
fn decompress_zstd(input: &[u8], limit_bytes: usize) -> Bounded {
    let mut context = zstd_safe::DCtx::create();
    let mut capacity_bytes = input.len().saturating_mul(16).max(64 << 10);
    loop {
        let mut output = Vec::with_capacity(capacity_bytes.min(limit_bytes));
        match context.decompress(&mut output, input) {
            Ok(_) => return Ok(Some(output)),
            Err(ZSTD_OUTPUT_TOO_SMALL) if capacity_bytes >= limit_bytes => return Ok(None),
            Err(ZSTD_OUTPUT_TOO_SMALL) => capacity_bytes = capacity_bytes.saturating_mul(4),
            Err(code) => return Err(io::Error::other(zstd_safe::get_error_name(code))),
        }
    }
}

fn compress_snappy(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    output.extend_from_slice(JAVA_SNAPPY_MAGIC);
    output.extend_from_slice(&JAVA_SNAPPY_VERSIONS);
    let mut encoder = snap::raw::Encoder::new();
    for block in input.chunks(JAVA_SNAPPY_BLOCK_BYTES) {
        let start = output.len() + 4;
        output.resize(start + snap::raw::max_compress_len(block.len()), 0);
        let length = encoder.compress(block, &mut output[start..])?;
        output[start - 4..start].copy_from_slice(&(length as u32).to_be_bytes());
        output.truncate(start + length);
    }
    Ok(())
}

fn decompress_snappy(input: &[u8], limit_bytes: usize) -> Bounded {
    let mut size_bytes = 0usize;
    for_each_snappy_block(input, |block| {
        size_bytes = size_bytes.saturating_add(snap::raw::decompress_len(block)?);
        Ok(())
    })?;
    if size_bytes > input.len().saturating_mul(SNAPPY_MAX_RATIO) {
        return Err(io::Error::other("it claims more bytes than it can hold"));
    }
    if size_bytes > limit_bytes {
        return Ok(None);
    }
    let mut output = vec![0; size_bytes];
    let mut filled_bytes = 0;
    for_each_snappy_block(input, |block| {
        filled_bytes += snap::raw::Decoder::new().decompress(block, &mut output[filled_bytes..])?;
        Ok(())
    })?;
    Ok(Some(output))
}

fn for_each_snappy_block(input: &[u8], mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let Some(framed) = input.strip_prefix(JAVA_SNAPPY_MAGIC) else {
        return visit(input);
    };
    let cut_off = || io::Error::from(io::ErrorKind::UnexpectedEof);
    let mut rest = framed.get(JAVA_SNAPPY_VERSIONS.len()..).ok_or_else(cut_off)?;
    while !rest.is_empty() {
        let (length, after) = rest.split_first_chunk().ok_or_else(cut_off)?;
        let (block, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or_else(cut_off)?;
        visit(block)?;
        rest = after;
    }
    Ok(())
}
