//! What a saved state says about one file.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileStatus {
    Unread,
    /// The state lists it at this generation.
    Read,
    /// The state of Airbyte's connector lists it, but with no generation.
    ReadByUpstream,
    /// It is taken as read, but may never have been. Such a file must not be deleted.
    PassedOver,
}
