//! FITS files with any header, put together without the writer under test.

const BLOCK: usize = 2880;

/// One header and its data. Cards are written `KEY=value; KEY='text'`. A card replaces an earlier
/// one of its key, and `KEY=` removes that.
pub fn unit(lengths: &[usize], cards: &str, data: &[u8]) -> Vec<u8> {
    let axes = (lengths.iter().zip(1..)).map(|(length, axis)| format!("NAXIS{axis}={length};"));
    let first = match cards.contains("XTENSION") {
        true => "XTENSION='IMAGE   '",
        false => "SIMPLE=T",
    };
    let all = format!(
        "{first}; BITPIX=-32; NAXIS={}; {} {cards}",
        lengths.len(),
        String::from_iter(axes)
    );
    let mut header = Vec::<(&str, &str)>::new();
    for (key, value) in all
        .split(';')
        .filter_map(|card| card.trim().split_once('='))
    {
        match header.iter_mut().find(|(other, _)| *other == key) {
            Some(card) => card.1 = value,
            None => header.push((key, value)),
        }
    }
    let card = |(key, value): &(&str, &str)| match value.chars().next()? {
        '\'' => Some(format!("{key:8}= {value:70}")),
        _ => Some(format!("{key:8}= {:70}", format!("{value:>20}"))),
    };
    let mut bytes = (String::from_iter(header.iter().filter_map(card)) + "END").into_bytes();
    bytes.resize(bytes.len().next_multiple_of(BLOCK), b' ');
    bytes.extend(data);
    bytes.resize(bytes.len().next_multiple_of(BLOCK), 0);
    bytes
}

pub fn floats(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_be_bytes).collect()
}
