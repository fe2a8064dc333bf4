use std::io::Read;

use fastrand::Rng;

use super::matcher::BLOCK;
use super::{DeflateEncoder, SnappyEncoder, huffman, is_prose};

/// Gives the sizes in deflate and in Snappy, once both have been read back by another implementation.
fn round_trip((deflate, snappy): &mut (DeflateEncoder, SnappyEncoder), input: &[u8]) -> [usize; 2] {
    let (mut deflated, mut inflated) = (vec![0; DeflateEncoder::room_for(input.len())], Vec::new());
    let deflated_len = deflate.compress(input, &mut deflated);
    let with_final_block = deflated[..deflated_len].chain(&[3, 0][..]);
    flate2::read::DeflateDecoder::new(with_final_block).read_to_end(&mut inflated).unwrap();
    assert!(inflated == input, "deflate, {} bytes", input.len());

    let mut snapped = vec![0; SnappyEncoder::room_for(input.len())];
    let snapped_len = snappy.compress(input, &mut snapped);
    let unsnapped = snap::raw::Decoder::new().decompress_vec(&snapped[..snapped_len]).unwrap();
    assert!(unsnapped == input, "Snappy, {} bytes", input.len());
    [deflated_len, snapped_len]
}

/// Noise, runs, very uneven bytes, and copies from near and from around the edge of the window.
pub fn mixed_input(len: usize, rng: &mut Rng) -> Vec<u8> {
    let (mut input, longest_part) = (Vec::new(), 70_000 >> rng.u8(..14));
    while input.len() < len {
        let count = 1 + (rng.usize(..longest_part) >> rng.u8(..16));
        let distance = if rng.bool() { 1 + (rng.usize(..70_000) >> rng.u8(..16)) } else { rng.usize(32_760..32_776) };
        match rng.u8(..5) {
            0 => input.extend((0..count).map(|_| rng.u8(..))),
            1 => input.extend(std::iter::repeat_n(rng.u8(..), count)),
            2 => input.extend((0..count).map(|_| rng.u32(..).leading_zeros() as u8)),
            _ if distance <= input.len() => (0..count).for_each(|_| input.push(input[input.len() - distance])),
            _ => {}
        }
    }
    input.truncate(len);
    input
}

#[test]
fn other_implementations_read_back_any_input() {
    let (mut rng, mut encoders) = (Rng::with_seed(1), Default::default());
    for len in (0..530).chain([65_535, 65_536, 65_537, BLOCK - 1, BLOCK, BLOCK + 1, BLOCK + 5]) {
        let noise: Vec<_> = (0..len).map(|_| rng.u8(..)).collect();
        for input in [mixed_input(len, &mut rng), noise, vec![0; len]] {
            round_trip(&mut encoders, &input);
        }
    }
    for _ in 0..30 {
        round_trip(&mut encoders, &mixed_input(rng.usize(..200_000), &mut rng));
    }
}

/// Words of a skewed vocabulary, and now and then a copy of what came up to 70,000 bytes before.
fn prose(len: usize, longest_word: u8, rng: &mut Rng) -> Vec<u8> {
    let mut word = || (0..rng.u8(1..=longest_word)).map(|_| rng.lowercase()).chain([' ']).collect::<String>();
    let (words, mut text): (Vec<_>, _) = ((0..5000).map(|_| word()).collect(), Vec::new());
    while text.len() < len {
        text.extend(words[(5000.0 * rng.f32().powi(3)) as usize].bytes());
        if rng.u16(..2000) == 0 {
            let distance = rng.usize(1..=text.len().min(70_000));
            (0..rng.usize(..3000) >> rng.u8(..8)).for_each(|_| text.push(text[text.len() - distance]));
        }
    }
    text.truncate(len);
    text
}

#[test]
fn other_implementations_read_back_words_of_any_length() {
    let (mut rng, mut encoders) = (Rng::with_seed(1), Default::default());
    for _ in 0..100 {
        let (len, longest_word) = (rng.usize(..300_000) >> rng.u8(..12), 1 + (rng.u8(..60) >> rng.u8(..6)));
        round_trip(&mut encoders, &prose(len, longest_word, &mut rng));
    }
}

#[test]
fn prose_comes_out_about_as_small_as_from_the_libraries() {
    let text = prose(250_000, 10, &mut Rng::with_seed(1));
    let deflated = sirocco::compress(sirocco::Format::Deflate, sirocco::deflate::Level::new(1), &text);
    let snapped = snap::raw::Encoder::new().compress_vec(&text).unwrap();
    assert!(is_prose(&text));
    for (ours, theirs) in round_trip(&mut Default::default(), &text).into_iter().zip([deflated.len(), snapped.len()]) {
        assert!(ours < theirs / 100 * 110, "{ours} and {theirs}");
    }
}

#[test]
fn words_among_long_stretches_without_any_are_not_taken_for_prose() {
    let words = prose(100_000, 6, &mut Rng::with_seed(1));
    let mixed: Vec<_> = words.chunks(2000).flat_map(|part| [part, "東京".repeat(80).as_bytes()].concat()).collect();
    assert!(is_prose(&words) && !is_prose(&mixed));
}

#[test]
fn huffman_codes_are_complete_and_within_their_limit_however_uneven_the_counts() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2_000 {
        let counts: [u32; 30] = std::array::from_fn(|_| rng.u32(..1 << 20) >> rng.u8(..24));
        let max_len = rng.u8(5..=15);
        let codes = huffman::codes(counts, max_len);
        assert!(codes.iter().zip(counts).all(|(code, count)| code.len <= max_len && (code.len > 0 || count == 0)));
        let used = codes.iter().filter(|code| code.len > 0);
        assert_eq!(used.map(|code| 1 << (15 - code.len)).sum::<u32>(), 1 << 15);
    }
}
