//! Binary formats that state their types: Parquet, ORC and Avro.

mod arrow;
pub mod avro;
mod decimal;
pub mod orc;
pub mod parquet;
mod scalar;
mod time;
mod wire;
