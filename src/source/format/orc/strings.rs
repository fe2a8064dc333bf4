//! Strings and binary values. The library would hold their whole stream twice, and refuses text that is not UTF-8.

use std::io::{self, Read};

use arrow::array::builder::make_view;
use arrow::array::{Array, ArrayData, BinaryArray, BinaryViewArray};
use arrow::buffer::{Buffer, OffsetBuffer};

use super::integers::Integers;
use crate::source::format::wire::malformed;

pub enum Strings {
    Direct { lengths: Integers, bytes: Box<dyn Read> },
    Indexed { indices: Integers, views: Vec<u128>, bytes: Buffer },
}

impl Strings {
    /// `size` is the sum of the entries' lengths.
    pub fn indexed(indices: Integers, mut lengths: Integers, entries: impl Read, size: usize) -> io::Result<Self> {
        let (bytes, mut views, mut start) = (read(entries, size)?, Vec::new(), 0);
        while let Some(len) = lengths.next()? {
            views.push(make_view(&bytes[start..][..len as usize], 0, start as u32));
            start += len as usize;
        }
        Ok(Self::Indexed { indices, views, bytes })
    }

    /// A value for each place that is not null.
    pub fn fill(&mut self, places: &dyn Array) -> io::Result<ArrayData> {
        let nulls = places.nulls().cloned();
        let array = match self {
            Self::Direct { lengths, bytes } => {
                let lengths = lengths.spread(places, |len| Some(len as usize))?;
                let bytes = read(bytes, lengths.iter().sum())?;
                BinaryArray::try_new(OffsetBuffer::from_lengths(lengths), bytes, nulls).map(Array::into_data)
            }
            Self::Indexed { indices, views, bytes } => {
                let views = indices.spread(places, |index| views.get(index as usize).copied())?;
                BinaryViewArray::try_new(views.into(), vec![bytes.clone()], nulls).map(Array::into_data)
            }
        };
        array.map_err(|_| malformed())
    }
}

fn read(input: impl Read, len: usize) -> io::Result<Buffer> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len)?;
    if input.take(len as u64).read_to_end(&mut bytes)? == len { Ok(bytes.into()) } else { Err(malformed()) }
}
