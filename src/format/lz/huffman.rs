//! Deflate's Huffman codes: <https://www.rfc-editor.org/rfc/rfc1951>, section 3.2.2.

#[derive(Clone, Copy, Default)]
pub struct Code {
    /// The first bit to be sent is the lowest.
    pub bits: u16,
    /// Zero if the symbol has no code.
    pub len: u8,
}

/// A code of at most `max_len` bits for each symbol that has a count.
pub fn codes<const N: usize>(mut counts: [u32; N], max_len: u8) -> [Code; N] {
    // A lone symbol would have an incomplete code, which readers may refuse.
    counts[..2].iter_mut().for_each(|count| *count = (*count).max(1));
    let mut symbols: Vec<_> = (0..N).filter(|symbol| counts[*symbol] > 0).collect();
    symbols.sort_unstable_by_key(|symbol| counts[*symbol]);
    let mut weights: Vec<_> = symbols.iter().map(|symbol| counts[*symbol]).collect();
    let mut lens = depths(&weights);
    while lens.iter().any(|len| *len > max_len) {
        // Flatter weights make a flatter tree.
        weights.iter_mut().for_each(|weight| *weight = weight.div_ceil(2));
        lens = depths(&weights);
    }

    let (mut codes, mut next_code) = ([Code::default(); N], [0u32; 16]);
    for (symbol, len) in symbols.into_iter().zip(lens) {
        codes[symbol].len = len;
        next_code[usize::from(len)] += 1;
    }
    // The count of each length becomes its first code.
    next_code.iter_mut().fold(0, |first, count| (first + std::mem::replace(count, first)) << 1);
    for code in codes.iter_mut().filter(|code| code.len > 0) {
        let next = &mut next_code[usize::from(code.len)];
        code.bits = (*next as u16).reverse_bits() >> (16 - code.len);
        *next += 1;
    }
    codes
}

/// The depth of each leaf in Huffman's tree. There are at least two, in ascending order of weight.
fn depths(leaves: &[u32]) -> Vec<u8> {
    // Inner nodes are made in ascending order too, so the lightest node is the first unused one of either kind.
    let (mut weights, mut parents) = (leaves.to_vec(), vec![0; 2 * leaves.len() - 1]);
    let (mut leaf, mut inner) = (0, leaves.len());
    for parent in leaves.len()..parents.len() {
        let mut sum = 0;
        for _ in 0..2 {
            let takes_leaf = leaf < leaves.len() && (inner == parent || weights[leaf] <= weights[inner]);
            let child = if takes_leaf { &mut leaf } else { &mut inner };
            (sum, parents[*child]) = (sum + weights[*child], parent);
            *child += 1;
        }
        weights.push(sum);
    }
    let mut depths = vec![0; parents.len()];
    for node in (0..parents.len() - 1).rev() {
        depths[node] = depths[parents[node]] + 1;
    }
    depths.truncate(leaves.len());
    depths
}
