/// The topics in a classic consumer's subscription. Every version of it starts with a version and this list.
pub fn read_subscription(metadata: &[u8]) -> Option<Vec<&str>> {
    let (count, mut rest) = metadata.get(2..)?.split_first_chunk()?;
    let mut topics = Vec::new();
    for _ in 0..u32::from_be_bytes(*count) {
        let (length, after) = rest.split_first_chunk()?;
        let (name, after) = after.split_at_checked(u16::from_be_bytes(*length).into())?;
        topics.push(str::from_utf8(name).ok()?);
        rest = after;
    }
    Some(topics)
}
