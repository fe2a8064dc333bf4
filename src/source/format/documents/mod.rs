//! Files that people write: workbooks, Markdown, PDF and Office documents.

mod element;
pub mod excel;
pub mod markdown;
mod office;
pub mod pdf;
pub mod unstructured;
